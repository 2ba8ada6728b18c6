"""What an agent has on the user's terminal and lacks in a trial, found from its output and their machine."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from shutil import which

from cacheeval.recording.project import projects_of
from cacheeval.sandbox.hiding import secrets_in
from cacheeval.suite.model import Suite, Version
from cacheeval.suite.secrets import PROVIDER_KEY
from cacheeval.versions.packages.managed import managed_project
from cacheeval.versions.packages.manifests import allows, at, document
from cacheeval.versions.stand_in import stand_in_of, working_root

_READ = 4000
_NO_PROGRAM = re.compile(
    r"([\w.+-]+): (?:command )?not found$|spawn(?:Sync)? ([\w.+-]+) ENOENT"
    r"|env: \W?([\w.+-]+)\W?: No such file|(?s:subprocess\.py.*)No such file or directory: '([\w.+-]+)'",
    re.MULTILINE,
)
_NO_PACKAGE = re.compile(r"(?:No module named|Cannot find (?:package|module)) '?([\w@][\w@/.-]*)")
_IN_HOME = re.compile(r"(?:~|/cacheeval[\w./-]*?/home)/([\w.][\w./-]*\w)")
# Set in a trial too, or named by output that is about something else.
_ALWAYS_SET = {"PATH", "HOME", "LANG", "PWD", "TMPDIR", "PORT", "USER", "TERM", "SHELL", "DEBUG"}


def what_it_lacks(output: str, suite: Suite, version: Version) -> str:
    """The cause and its fix. Empty where nothing shows one."""
    output = output[-_READ:]
    return (
        _environment(version)
        or _program(output)
        or _newer_node(version)
        or _package(output, version)
        or _setting(output, suite, version)
        or _home_file(output)
    )


def hidden_settings(suite: Suite, version: Version) -> str:
    """For a failure that names no cause."""
    files = _env_files(suite, version)
    return _hidden(files[0], suite) if files else ""


def node_release() -> str:
    if not (node := which("node")):
        return ""
    said = subprocess.run([node, "--version"], capture_output=True, text=True, check=False)
    return said.stdout.strip().removeprefix("v")


def _environment(version: Version) -> str:
    managed = managed_project(version, working_root(version))
    if managed and not managed.environment(stand_in_of(version)):
        return f"{managed.tool} has no environment for {managed.folder}. Run `{managed.tool} install` there."
    return ""


def _program(output: str) -> str:
    names = ("".join(found) for found in _NO_PROGRAM.findall(output))
    if name := next((name for name in names if not which(name)), None):
        return (
            f"It starts {name}, which is not on PATH. Install that, or add its folder to `PATH` under `env`."
        )
    return ""


def _newer_node(version: Version) -> str:
    """Many packages run on an older Node than they ask for, so this is said only of one that failed."""
    root = Path(version.root)
    if "npm install" not in (version.setup or "") or not (have := node_release()):
        return ""
    for name in at(document(root / "package.json"), "dependencies"):
        wanted = str(at(document(root / "node_modules" / name / "package.json"), "engines.node") or "")
        if not any(allows(choice.replace("^", ">="), have) for choice in wanted.split("||")):
            return f"{name} asks for Node {wanted}, and this is {have}. Put a newer one on PATH."
    return ""


def _package(output: str, version: Version) -> str:
    if not (found := _NO_PACKAGE.search(output)):
        return ""
    is_python = found[0].startswith("No module")
    if is_python and (managed := managed_project(version, working_root(version))):
        return f"The package {found[1]} is not installed for it. Run `{managed.tool} install`."
    for project in projects_of(version):
        if bool(project.venv) == is_python:
            line = project.install_from(Path(version.root).resolve()).replace("{python}", "python3")
            start = f", and start it with {project.venv}/bin/python" * is_python
            return f"The package {found[1]} is not installed for it. Run `{line}`{start}."
    return f"The package {found[1]} is not installed for it. Install that, or give the version a `setup`."


def _setting(output: str, suite: Suite, version: Version) -> str:
    words = set(re.findall(r"\w+", output))
    given = {*_ALWAYS_SET, *version.env, *suite.sandbox.pass_env}

    def is_missed(name: str) -> bool:
        # pydantic-settings names a variable in lower case.
        is_named = name in words or ("_" in name and name.lower() in words)
        is_ours = PROVIDER_KEY.fullmatch(name) or name.endswith(("_BASE_URL", "_PROXY"))
        return len(name) > 3 and name.isupper() and is_named and name not in given and not is_ours

    for file in _env_files(suite, version):
        with suppress(OSError):
            names = re.findall(r"(?m)^\s*(?:export\s+)?(\w+)\s*=", file.read_text("utf-8-sig", "replace"))
            if missed := [name for name in names if is_missed(name)]:
                return f"It needs {', '.join(missed)}. {_hidden(file, suite)}"
        if re.search(rf"(?<![\w.]){re.escape(file.name)}\b", output):
            return _hidden(file, suite)
    if missed := sorted(filter(is_missed, os.environ)):
        listed = ", ".join(missed)
        return (
            f"It gets none of your variables. To pass on {listed}, set `sandbox: {{pass_env: [{listed}]}}`."
        )
    return ""


def _env_files(suite: Suite, version: Version) -> list[Path]:
    opened = {Path(suite.folder, name).resolve() for name in suite.sandbox.read}
    hidden = secrets_in(Path(version.root).resolve()) if version.root else ()
    files = (file for file in hidden if ".env" in file.name and file.is_file() and file not in opened)
    return sorted(files, key=lambda file: (len(file.parts), file))


def _hidden(file: Path, suite: Suite) -> str:
    return (
        f"A trial does not get your {file.name}, which may hold real keys. In suite.yaml, give test values "
        f"under `env`, or show the file with `sandbox: {{read: [{os.path.relpath(file, suite.folder)}]}}`."
    )


def _home_file(output: str) -> str:
    if name := next((name for name in _IN_HOME.findall(output) if os.path.lexists(Path.home() / name)), None):
        return f"It gets a fresh HOME, which lacks your ~/{name}. Write that under the version's `files`."
    return ""
