"""The projects that an agent's command runs in: how each is installed and built in a fresh clone."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from shlex import quote
from shutil import which
from typing import NamedTuple

from cacheeval.core.git import ask
from cacheeval.processes.command import fill, split
from cacheeval.suite.model import Version
from cacheeval.versions.packages.dependencies import PYTHON_LOCKS, workspace_members
from cacheeval.versions.packages.install_lines import (
    NODE_INSTALLS,
    has_build,
    node_setup,
    python_setup,
    runs_its_build,
)
from cacheeval.versions.packages.managed import managed_project
from cacheeval.versions.packages.manifests import NODE, PYTHON, at, document
from cacheeval.versions.packages.python_packages import environment_of

NODE_PROGRAMS = frozenset({"node", "npx", "npm", "pnpm", "yarn", "bun", "bunx", "tsx", "ts-node"})
PYTHON_TOOLS = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm", "Pipfile.lock": "pipenv"}


class Project(NamedTuple):
    folder: Path
    """Where it is installed from: the top of its workspace, if it is a member of one."""
    tool: str
    """Its package manager."""
    install: str
    """A shell command for `folder`, in which `{python}` is an interpreter."""
    builds: bool = False
    """The agent runs what `install` builds."""
    venv: str = ""
    """A Python project's environment, in `folder`."""

    def install_from(self, place: Path) -> str:
        way = os.path.relpath(self.folder, place)
        return self.install if way == "." else f"(cd {quote(way)} && {self.install})"


def top_of(folder: Path) -> Path | None:
    found = ask(folder, "rev-parse", "--show-toplevel")
    return None if found is None else Path(found).resolve()


def projects_of(version: Version) -> list[Project]:
    """At most one of each language. A published agent has none."""
    if not version.root:
        return []
    root = Path(version.root).resolve()
    top, words = top_of(root) or root, words_of(version)
    paths = (Path(os.path.normpath(root / word)) for word in words if "/" in word)
    named = [path for path in paths if path.is_relative_to(top)]
    own = [path for path in named if not _installed(path, top)]
    start = max(own, key=lambda path: len(path.parts), default=root)
    around = [folder for folder in (start, *start.parents) if folder.is_relative_to(top)]
    names = {Path(word).name for word in words}
    is_node = bool(names & NODE_PROGRAMS) or any("node_modules" in path.parts for path in named)
    is_python = bool(names & {*PYTHON_TOOLS.values()}) or any(map(environment_of, _programs(words)))
    # A script that shows neither may start either.
    found = [
        _python(around, words) if is_python or not is_node else None,
        _node(around, words, own, service=bool(version.serve) and is_node)
        if is_node or not is_python
        else None,
    ]
    return [project for project in found if project]


def words_of(version: Version) -> list[str]:
    return [fill(word, {"root": version.root, "python": sys.executable}) for word in split(version.start)]


def python_release(version: Version, project: Project | None) -> str:
    """As `3.12`: the one that the agent runs on here."""
    own = [project.folder / project.venv] if project else []
    if (managed := managed_project(version, Path(version.root))) and (prefix := managed.environment()):
        own.insert(0, prefix)
    used = filter(None, map(environment_of, _programs(words_of(version))))
    libraries = (lib for prefix in (*own, *used) for lib in sorted(prefix.glob("lib/python3.*")))
    found = re.search(r"3\.\d+", next(libraries, Path()).name)
    return found[0] if found else f"{sys.version_info.major}.{sys.version_info.minor}"


def _programs(words: list[str]) -> Iterator[Path]:
    return (Path(found) for word in words if (found := word if word.startswith("/") else which(word)))


def _installed(path: Path, top: Path) -> bool:
    within = (folder for folder in path.parents if folder.is_relative_to(top))
    return any(f.name in ("node_modules", ".venv") or (f / "pyvenv.cfg").exists() for f in within)


def _home(around: list[Path], manifests: tuple[str, ...], locks: tuple[str, ...]) -> list[Path]:
    """The folders with a manifest, from the nearest up to the first that has a lock file."""
    found = [folder for folder in around if any(any(folder.glob(name)) for name in manifests)]
    locked = (n for n, folder in enumerate(found) if any((folder / lock).exists() for lock in locks))
    return found[: next(locked, 0) + 1]


def _python(around: list[Path], words: list[str]) -> Project | None:
    if not (found := _home(around, PYTHON[:-1], PYTHON_LOCKS)):
        return None
    folder = found[-1]
    present = sorted(file.parent for file in folder.glob("*/pyvenv.cfg"))
    named = (venv for venv in present if any(Path(word).is_relative_to(venv) for word in words))
    like = next(named, present[0] if present else None)
    venv = like.name if like else ".venv"
    itself = any(folder.glob("src/*/__init__.py"))
    install = python_setup(folder, venv, like=like, itself=itself, portable=True)
    tool = next((tool for lock, tool in PYTHON_TOOLS.items() if (folder / lock).exists()), "pip")
    return Project(folder, "conda" if install.startswith("conda ") else tool, install, venv=venv)


def _node(around: list[Path], words: list[str], named: list[Path], *, service: bool) -> Project | None:
    if not (found := _home(around, NODE, tuple(NODE_INSTALLS))):
        return None
    package, members = found[0], workspace_members(found[-1])
    if package not in members:
        members = [package]
    builds = [member for member in _needed(package, members) if has_build(member)]
    if runs_its_build(package, [*words, *map(str, named)], service=service):
        builds.append(package)
    install = node_setup(members[0], builds)
    return Project(members[0], install.split()[0], install, builds=" run build" in install)


def _needed(package: Path, members: list[Path]) -> list[Path]:
    """The other members that it depends on, at any remove."""
    by_name = {str(at(document(member / "package.json"), "name")): member for member in members}
    found = [package]
    for member in found:
        names = at(document(member / "package.json"), "dependencies")
        found.extend(by_name[name] for name in names if name in by_name and by_name[name] not in found)
    return found[1:]
