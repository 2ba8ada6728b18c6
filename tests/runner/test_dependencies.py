"""With no `setup`, a ref still runs on its own dependencies and its own build."""

import json
import os
import subprocess
import sys
from pathlib import Path
from shutil import which

import pytest

from cacheeval.core.errors import InputError
from cacheeval.sandbox.confinement import confinement_works
from cacheeval.versions.packages.manifests import NODE, PYTHON, allows, needs_in
from support.projects import environment, prepared, says, tarball, wheel
from support.sandboxes import commit, write_files

PATH = f"{os.environ['PATH']}:{Path(sys.executable).parent}"
AGENT = "{root}/.venv/bin/python {root}/agent.py"
PROJECT = "[project]\nname = 'bot'\nversion = '{}'\nrequires-python = '>=3.11'\ndependencies = [{}]\n"


def needs(program):
    return pytest.mark.skipif(not which(program, path=PATH), reason=f"{program} is not installed")


@pytest.fixture
def root(tmp_path, monkeypatch):
    settings = {"HOME": tmp_path / "home", "PATH": PATH, "UV_OFFLINE": 1, "UV_NO_CONFIG": 1}
    settings |= {f"npm_config_{name}": "false" for name in ("audit", "fund", "update_notifier")}
    for name, value in (settings | {"npm_config_offline": "true"}).items():
        monkeypatch.setenv(name, str(value))
    root = tmp_path / "home/project"
    commit(
        root, {"agent.py": "import sdk; print(sdk.VERSION)", ".gitignore": ".cacheeval\nnode_modules\ndist\n"}
    )
    return root


def both(root, command):
    return [says(root, command, ref, confined=confinement_works()) for ref in ("main", None)]


def shell(root, script):
    subprocess.run(script, shell=True, cwd=root, check=True, capture_output=True)


@needs("uv")
def test_uv_installs_the_refs_lock_and_a_stale_working_tree_is_refused(root, tmp_path):
    def depend_on(release):
        link = f"'sdk @ {wheel(tmp_path / 'wheels', release).as_uri()}'"
        write_files(root, {"pyproject.toml": PROJECT.format(1, link)})
        shell(root, f"uv lock --python {sys.executable}")

    depend_on("1.0")
    shell(root, f"uv sync --python {sys.executable}")
    commit(root, {name: (root / name).read_text() for name in ("pyproject.toml", "uv.lock")})
    depend_on("2.0")
    with pytest.raises(InputError, match=r"asks for sdk==2\.0, and 1\.0 is installed\. Run `uv sync"):
        prepared(root, AGENT)
    shell(root, "uv sync")
    assert both(root, AGENT) == ["1.0", "2.0"]
    assert both(root, "uv run --project {root} python {root}/agent.py") == ["1.0", "2.0"]


@needs("npm")
def test_a_workspace_gets_its_own_packages_and_build(root, tmp_path):
    def package(name, release, **more):
        depends = {"sdk": f"file:{tarball(tmp_path / 'tarballs', release)}"}
        return json.dumps({"name": name, "version": "1.0.0", "dependencies": depends, **more})

    build = {"main": "dist/index.js", "scripts": {"build": "mkdir -p dist && cp index.js dist"}}
    files = {
        "package.json": json.dumps({"workspaces": ["packages/*"]}),
        "packages/core/package.json": package("core", "1.0.0", **build),
        "packages/core/index.js": "console.log('old', require('sdk'))",
        "agent.js": "require('core')",
    }
    commit(root, files)
    files["packages/core/package.json"] = package("core", "2.0.0", **build)
    write_files(root, files | {"packages/core/index.js": "console.log('new', require('sdk'))"})
    shell(root, "npm install --no-package-lock && cd packages/core && mkdir dist && cp index.js dist")
    assert both(root, "node {root}/agent.js") == ["old 1.0.0", "new 2.0.0"]
    os.utime(root / "packages/core/dist/index.js", (0, 0))
    with pytest.raises(InputError, match=r"index\.js has changed since dist was built"):
        prepared(root, "node {root}/agent.js")


@pytest.mark.parametrize("own_environment", [True, False])
def test_a_python_from_elsewhere_is_refused_with_the_line_to_paste(root, own_environment):
    commit(root, {"requirements.txt": "sdk==1.0"})
    write_files(root, {"requirements.txt": "sdk==2.0"})
    if own_environment:
        environment(root / ".venv")
    with pytest.raises(
        InputError, match=r'setup: ".* -m venv \.venv && \.venv/bin/pip install -r requirements\.txt"'
    ):
        prepared(root, "{python} {root}/agent.py")
    assert prepared(root, "{python} {root}/agent.py", setup="true").origin


def test_a_members_bump_that_is_neither_locked_nor_installed_is_refused(root):
    member = '{"dependencies": {"sdk": "^%s.0.0"}}'
    files = {"package.json": '{"workspaces": ["app"]}', "package-lock.json": npm_lock("1", "1.0.0")}
    commit(root, files | {"app/package.json": member % 1})
    write_files(
        root, {"app/package.json": member % 2, "node_modules/sdk/package.json": '{"version": "1.0.0"}'}
    )
    with pytest.raises(InputError, match=r"sdk>=2\.0\.0,<3, and 1\.0\.0 is installed\. Run `npm install`"):
        prepared(root, "node {root}/app/main.js")


def npm_lock(own, sdk):
    return json.dumps(
        {"version": own, "packages": {"": {"version": own}, "node_modules/sdk": {"version": sdk}}}
    )


UV_LOCK = (
    "[[package]]\nname='bot'\nversion='{}'\nsource={{editable='.'}}\n[[package]]\nname='sdk'\nversion='{}'\n"
)


@pytest.mark.parametrize(
    ("name", "before", "same", "other"),
    [
        (
            "pyproject.toml",
            PROJECT.format(1, "'a', 'sdk>=1'"),
            PROJECT.format(2, "'sdk >= 1', 'a'") + "[tool.ruff]\nline-length = 9",
            PROJECT.format(1, "'a', 'sdk>=2'"),
        ),
        ("uv.lock", UV_LOCK.format(1, 1), UV_LOCK.format(2, 1), UV_LOCK.format(1, 2)),
        ("requirements.txt", "a\nsdk==1", "\ufeff# Why\r\nsdk == 1  # Pinned\r\n\r\na", "a\nsdk==2"),
        ("package-lock.json", npm_lock("1", "1"), npm_lock("2", "1"), npm_lock("1", "2")),
        ("package.json", '{"version": "1"}', '{"version": "2"}', '{"dependencies": {"sdk": "2"}}'),
        ("pnpm-lock.yaml", "packages: {sdk@1: {}}", "a: b\npackages: {sdk@1: {}}", "packages: {sdk@2: {}}"),
    ],
    ids=["pyproject", "uv", "pip", "npm", "package", "pnpm"],
)
def test_only_dependencies_count(tmp_path, name, before, same, other):
    read = [needs_in(write_files(tmp_path, {name: text}), PYTHON + NODE) for text in (before, same, other)]
    assert read[0] == read[1] != read[2]


def test_a_broken_manifest_is_named(tmp_path):
    with pytest.raises(InputError, match=r"package\.json: cannot read its dependencies: .*line 1"):
        needs_in(write_files(tmp_path, {"package.json": "<<<<<<< HEAD"}), NODE)


def test_which_versions_a_requirement_allows():
    versions = ("1.9", "2", "2.0.1", "2.10", "3.0")
    assert [v for v in versions if allows("==2.0", v)] == ["2"]
    assert [v for v in versions if allows(">=2.0.1, <3", v)] == ["2.0.1", "2.10"]


@needs("npm")
def test_a_build_in_a_hidden_folder_is_made_for_the_ref_and_checked_in_the_working_tree(root):
    scripts = {"build": "mkdir -p .out && cp main.js .out", "start": "cd .out && node main"}
    files = {"package.json": json.dumps({"scripts": scripts}), ".gitignore": ".cacheeval\n.out"}
    commit(root, files | {"main.js": "old"})
    write_files(root, {".out/main.js": "old", "main.js": "new", ".out/server.db": "written since"})
    os.utime(root / ".out/main.js", (0, 0))
    with pytest.raises(InputError, match=r"main\.js has changed since \.out was built"):
        prepared(root, "npm --prefix={root} start")
    write_files(root, {".out/main.js": "new"})
    assert Path(prepared(root, "npm --prefix={root} start").root, ".out/main.js").read_text() == "old"
