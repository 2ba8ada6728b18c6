"""For a ref with no `setup`: what it must install and build itself, as the working tree's would not do."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from shlex import quote
from shutil import which

from cacheeval.core.errors import InputError
from cacheeval.core.git import ask
from cacheeval.processes.command import fill, split
from cacheeval.store.private import PRIVATE
from cacheeval.suite.model import Version
from cacheeval.versions.packages.install_lines import (
    NODE_INSTALLS,
    has_build,
    node_setup,
    python_setup,
    runs_its_build,
)
from cacheeval.versions.packages.lending import is_install, untracked_folders
from cacheeval.versions.packages.managed import managed_project
from cacheeval.versions.packages.manifests import NODE, PYTHON, Needs, allows, at, document, needs_in
from cacheeval.versions.packages.python_packages import (
    environment_of,
    installed_versions,
    local_packages,
    sites_of,
)
from cacheeval.versions.stand_in import StandIn

PYTHON_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock")
_BUILT = ("*.*js", "*.tsbuildinfo")
_COMPILED = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs")


def own_setup(version: Version, ref: StandIn) -> str:
    """A script for the ref's root. Empty where it can borrow everything."""
    projects = _Projects(version, ref)
    python = (projects.python(folder) for folder in projects.holding(PYTHON, PYTHON_LOCKS))
    node = (projects.node(folder) for folder in projects.holding(NODE, tuple(NODE_INSTALLS)))
    return " && ".join(filter(None, [*python, *node]))


class _Projects:
    """The working tree's projects that the version may use. Each is named by its folder there."""

    def __init__(self, version: Version, ref: StandIn) -> None:
        self.version, self.ref = version, ref
        self.untracked = untracked_folders(ref.origin)
        places = {"root": str(ref.root), "python": sys.executable}
        self.words = words = [fill(word, places) for word in split(version.start)]
        if "run" in words and Path(words[0]).name in ("uv", "poetry", "pdm", "pipenv"):
            words = [
                word for word in words[1:] if "/" in word
            ]  # It looks in the project's environment first.
        programs = (word if word.startswith("/") else "/" not in word and which(word) for word in words)
        self.named = [Path(os.path.normpath(name)) for name in programs if name]
        self.managed = managed_project(version, ref.root)
        if self.managed:  # It runs the project's Python, whichever runs the manager itself.
            self.named = [self.managed.folder]
        self.changed = (ask(ref.origin, "diff", "--name-only", "-z", ref.commit) or "").split("\0")[:-1]

    def holding(self, patterns: tuple[str, ...], locks: tuple[str, ...]) -> Iterator[Path]:
        installs = filter(is_install, self.untracked)
        starts = [self.ref.root, *self.named, *(p for p in installs if p.is_relative_to(self.ref.root))]
        around = {folder for path in starts for folder in (path, *path.parents) if self.ref.replaces(folder)}
        locked: list[Path] = []
        for folder in sorted(around):
            twin = self.ref.twin(folder)
            if not twin.is_dir() or not any(any(p.glob(name)) for p in (folder, twin) for name in patterns):
                continue
            if any((twin / name).exists() for name in locks):
                locked.append(folder)
            elif any(map(folder.is_relative_to, locked)) and not self._environments(folder):
                continue  # A member of a workspace, whose lock file covers it.
            yield folder

    def _environments(self, folder: Path) -> list[Path]:
        if self.managed and self.managed.folder == folder and (prefix := self.managed.environment()):
            return [prefix]
        found = [path for path in self.untracked if path.parent == folder and (path / "pyvenv.cfg").exists()]
        return sorted(found, key=lambda path: (not any(p.is_relative_to(path) for p in self.named), path))

    def python(self, folder: Path) -> str:
        twin, environments = self.ref.twin(folder), self._environments(folder)
        old, new = needs_in(twin, PYTHON), needs_in(folder, PYTHON)
        why = _difference(old, new)
        used = {prefix for path in self.named if (prefix := environment_of(path))}
        if not environments:
            # A command that starts no Python may leave that to a script, unless it is Node's.
            if why and (used or not any(p.name in ("node", "npx", "bun") for p in self.named)):
                self._refuse(folder, why, "its Python is not the project's own", python_setup(twin, ".venv"))
            return ""
        venv = environments[0]
        place = venv.name if venv.parent == folder else ".venv"
        local = [p for site in sites_of(venv) for p in local_packages(site) if self.ref.replaces(p.source)]
        copies = [package for package in local if package.copied]
        if not why and not copies:
            return ""
        why = why or f"{venv.name} holds a copy of the working tree's {copies[0].name}"
        setup = partial(python_setup, twin, place, like=venv, itself=any(p.source == folder for p in local))
        if used and venv.resolve() not in used:
            self._refuse(folder, why, f"its command runs {min(used)}/bin/python", setup(portable=True), place)
        again = python_setup(folder, place, like=venv, itself=bool(local), portable=True).rpartition(" && ")[
            2
        ]
        again = again.replace("uv sync --frozen", "uv sync")  # The lock file may be behind too.
        if self.managed and venv.parent != folder:
            again = f"{self.managed.tool} install"
        have = installed_versions(venv)
        self._check_installed(folder, old, new, lambda name: [have[name]] if name in have else [], again)
        for package in copies:
            for name in package.copied:
                sources = (self.ref.origin / path for path in self.changed if f"/{path}".endswith(f"/{name}"))
                if (found := [p for p in sources if p.is_file() and p.is_relative_to(package.source)]) and (
                    (package.site / name).read_bytes() not in map(Path.read_bytes, found)
                ):
                    self._stale(folder, f"{venv.name} holds an older copy of {name}", again)
        return self._runnable(folder, why, setup())

    def node(self, folder: Path) -> str:
        twin, members = self.ref.twin(folder), workspace_members(folder)
        old, new = needs_in(twin, NODE), needs_in(folder, NODE)
        for member in members[1:]:
            manifest = (str(member.relative_to(folder) / "package.json"),)
            old, new = old | needs_in(twin, manifest), new | needs_in(folder, manifest)
        built = {member: outputs for member in members if (outputs := self._outputs(member))}
        installed = (folder / "node_modules").is_dir()
        why = _difference(old, new) if installed else ""
        why = why or (
            f"{min(built.values())[0].relative_to(folder)} is built, and not in git" if built else ""
        )
        why = why or next(filter(None, map(_copied_package, members)), "")
        if not why:
            return ""

        def versions_of(name: str) -> list[str]:
            files = (member / "node_modules" / name / "package.json" for member in members)
            return [str(document(file).get("version")) for file in files if file.is_file()]

        self._check_installed(folder, old, new, versions_of, f"{node_setup(folder, []).split()[0]} install")
        for member, outputs in built.items():
            if source := self._newer_source(member, members, outputs):
                again = node_setup(folder, [member]).partition(" && ")[2]
                self._stale(folder, f"{source} has changed since {outputs[0].name} was built", again)
        theirs = [m for m in workspace_members(twin) if folder / m.relative_to(twin) not in members]
        builds = [*map(self.ref.twin, built), *filter(has_build, theirs)]
        return self._runnable(folder, why, node_setup(twin, builds if built else []))

    def _outputs(self, package: Path) -> list[Path]:
        """Folders of JavaScript that git ignores, in a package that the ref has too.

        A hidden one may be any tool's cache, so it counts only where the command runs a build.
        """
        hidden = package == self.ref.root and runs_its_build(
            package, self.words, service=bool(self.version.serve)
        )
        folders = (
            path for path in self.untracked if path.parent == package and (hidden or path.name[0] != ".")
        )
        builders = (
            twin for folder in (package, *package.parents) if (twin := self.ref.twin(folder)) != folder
        )
        if not (self.ref.twin(package) / "package.json").is_file() or not any(map(has_build, builders)):
            return []
        return [
            path
            for path in folders
            if path.name not in ("coverage", PRIVATE)
            and not is_install(path)
            and ask(package, "check-ignore", path.name)
            and any(path.rglob("*.*js"))
        ]

    def _newer_source(self, package: Path, members: list[Path], outputs: list[Path]) -> str:
        # A server may keep its data beside its code, and that says nothing of when it was built.
        made = max(f.lstat().st_mtime for out in outputs for name in _BUILT for f in out.rglob(name))
        for name in self.changed:
            file = self.ref.origin / name
            owner = max((m for m in members if file.is_relative_to(m)), default=None)
            compiled = file.suffix in _COMPILED and not re.search(r"\b(tests?|spec|__tests__|config)\b", name)
            if owner == package and compiled and file.is_file() and file.stat().st_mtime > made:
                return name
        return ""

    def _check_installed(
        self,
        folder: Path,
        old: dict[str, Needs],
        new: dict[str, Needs],
        versions_of: Callable[[str], list[str]],
        again: str,
    ) -> None:
        """A bump that the working tree has not installed yet would be compared with itself."""
        for file, needs in new.items():
            for name in sorted({name for name, _ in needs.wanted - old.get(file, Needs()).wanted}):
                wanted = sorted(wanted for other, wanted in needs.wanted if other == name)
                have = versions_of(name)
                if have and not any(allows(one, version) for one in wanted for version in have):
                    cause = f"{file} asks for {name}{wanted[-1]}, and {have[0]} is installed"
                    self._stale(folder, cause, again)

    def _stale(self, folder: Path, cause: str, again: str) -> None:
        raise InputError(
            f"the working tree is behind its own files, so the change would go unmeasured: {cause}. "
            f"Run `{again}` here, or give the version a `setup`",
            folder,
        )

    def _runnable(self, folder: Path, why: str, setup: str) -> str:
        tool = next(word for word in setup.split() if "=" not in word)
        if tool != "{python}" and not which(tool):
            self._refuse(folder, why, f"{tool} is not installed", setup, None)
        return self._from_root(folder, setup)

    def _from_root(self, folder: Path, setup: str) -> str:
        return (
            setup
            if folder == self.ref.root
            else f"(cd {quote(os.path.relpath(folder, self.ref.root))} && {setup})"
        )

    def _refuse(self, folder: Path, why: str, lack: str, setup: str, venv: str | None = ".venv") -> None:
        python = os.path.relpath(folder / (venv or "") / "bin/python", self.ref.root)
        start = f", and start it with {{root}}/{python}" if venv else ""
        raise InputError(
            f"git:{self.version.ref} needs packages of its own, since {why}, but {lack}. "
            f"Give the version this line in suite.yaml{start}:\n"
            f"  setup: {json.dumps(self._from_root(folder, setup), ensure_ascii=False)}\n"
            'If the agent does not use those packages, write `setup: "true"`.',
            folder,
        )


def _difference(old: dict[str, Needs], new: dict[str, Needs]) -> str:
    names = [name for name in sorted(old.keys() | new.keys()) if old.get(name) != new.get(name)]
    return f"its dependencies in {' and '.join(names)} are not the working tree's" if names else ""


def workspace_members(folder: Path) -> list[Path]:
    """The folder, then the packages of its workspace."""
    listed = at(document(folder / "package.json"), "workspaces")
    globs = [*(listed if isinstance(listed, list) else at(listed, "packages"))]
    globs += at(document(folder / "pnpm-workspace.yaml"), "packages")
    files = (file for glob in globs if glob[:1] not in "!/" for file in folder.glob(f"{glob}/package.json"))
    found = {file.parent for file in files if "node_modules" not in file.relative_to(folder).parts}
    return [folder, *sorted(found - {folder})]


def _copied_package(package: Path) -> str:
    """pnpm and Yarn install a `file:` folder as a copy."""
    for name, wanted in at(document(package / "package.json"), "dependencies").items():
        source, installed = package / str(wanted).removeprefix("file:"), package / "node_modules" / name
        local = str(wanted).startswith("file:") and source.is_dir()
        if local and installed.is_dir() and installed.resolve() != source.resolve():
            return f"node_modules holds a copy of the working tree's {name}"
    return ""
