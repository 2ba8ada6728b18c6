"""Agents that Poetry or Pipenv starts, from an environment that it keeps outside the project."""

import os
import venv

import pytest

from cacheeval.core.errors import InputError
from cacheeval.recording.lacks import what_it_lacks
from cacheeval.recording.own_suite import as_typed
from cacheeval.suite.model import Suite, Version
from cacheeval.versions.packages.dependencies import own_setup
from cacheeval.versions.packages.managed import managed_project
from cacheeval.versions.packages.python_packages import sites_of
from cacheeval.versions.stand_in import StandIn
from support.project import Project
from support.recording import git

# Like the real ones, it finds its environment by HOME, unless one is active.
MANAGER = """#!/bin/sh
place=${VIRTUAL_ENV:-$HOME/environments/bot}
case $1 in env|--venv) test -d "$place" && echo "$place"; exit;; esac
while [ "$1" != run ]; do shift; done
program=$2; shift 2
exec "$place/bin/$program" "$@"
"""
MANIFEST = '[project]\nname = "bot"\ndependencies = ["openai=={}"]\n'


@pytest.fixture
def top(tmp_path, monkeypatch):
    (tools := tmp_path / "tools").mkdir()
    for name in ("poetry", "pipenv"):
        (tools / name).write_text(MANAGER)
        (tools / name).chmod(0o755)
    (top := tmp_path / "bot").mkdir()
    (top / "pyproject.toml").write_text(MANIFEST.format(1))
    for name in ("poetry.lock", "Pipfile"):
        (top / name).touch()
    git(top, "init", "-q")
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    return top


def install(top):
    venv.create(prefix := top.parent / "home/environments/bot", symlinks=True)
    (sites_of(prefix)[0] / "bot.pth").write_text(f"{top}\n")
    return prefix


@pytest.mark.parametrize(
    "command",
    [
        "poetry run bot {prompt}",
        "poetry -C {root} run bot /tmp",
        "pipenv run bot",
        """sh -c 'cd "$0" && poetry run bot' {root}""",
    ],
)
def test_the_manager_is_asked_for_the_environment(top, command):
    prefix = install(top)
    version = as_typed([command], None, top).version(Suite("s", str(top), ()), top)
    assert managed_project(version, top).environment() == prefix


@pytest.mark.parametrize("command", ["python bot.py --write poetry", "poetry --version; go run ."])
def test_another_command_has_no_manager(top, command):
    assert managed_project(Version("a", command, str(top)), top) is None


def test_a_project_that_is_not_installed_is_told_so(top):
    version = Version("a", "poetry run bot", str(top))
    assert "Run `poetry install`" in what_it_lacks("Command not found: bot", Suite("s", "", ()), version)


def test_a_ref_with_other_dependencies_installs_its_own_once_the_tree_has_its(top):
    site = sites_of(install(top))[0]
    git(top, "add", ".")
    git(top, "commit", "-qm", "Start")
    git(top.parent, "clone", "-q", "bot", "old")
    version, ref = Version("a", "poetry run bot", str(top)), StandIn(top, top.parent / "old", top, "HEAD")
    assert own_setup(version, ref) == ""

    (top / "pyproject.toml").write_text(MANIFEST.format(2))
    (site / "openai-1.dist-info").mkdir()
    with pytest.raises(InputError, match="Run `poetry install`"):
        own_setup(version, ref)
    (site / "openai-1.dist-info").rename(site / "openai-2.dist-info")
    assert own_setup(version, ref).endswith('VIRTUAL_ENV="$PWD"/.venv poetry install')

    venv.create(ref.checkout / ".venv", symlinks=True)
    assert managed_project(version, top).environment(ref) == top / ".venv"


def test_each_version_runs_its_own_code_in_that_environment(top):
    install(top)
    command = "poetry --project={root} run python -m agent {prompt}"
    project = Project(top, tasks=1, versions={"same": command}, old=None)
    git(top, "add", ".")
    git(top, "commit", "-qm", "Start")
    source = (top / "agent.py").read_text()
    (top / "agent.py").write_text(f"import os\nos.environ['FAULT'] = 'timestamp'\n{source}")

    result = project.cacheeval("run", "--old", "git:HEAD", env={"HOME": os.environ["HOME"]})
    assert result.status == 1 and "dynamic-value (new)" in result.output, result.output
