"""The new version with part of the diff reverted, in a folder of its own and ready to run."""

import os
import shutil
import time
from collections.abc import Callable, Set
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from cacheeval.core.git import git
from cacheeval.culprit.hunks import Change, Edit
from cacheeval.culprit.packages import is_manifest
from cacheeval.processes.folders import remove
from cacheeval.sandbox.program import bytecode_of
from cacheeval.suite.model import Version
from cacheeval.versions.changes import INSTALLS, NEVER_SOURCE
from cacheeval.versions.git import export
from cacheeval.versions.packages.dependencies import own_setup, workspace_members
from cacheeval.versions.packages.install_lines import installs_from_sources, without_node_installs
from cacheeval.versions.packages.lending import copy_install, copy_node_modules
from cacheeval.versions.setup import run_refs_setup
from cacheeval.versions.stand_in import StandIn


class Candidates:
    """One folder serves them all, and only the files that differ are written again."""

    def __init__(
        self,
        change: Change,
        versions: tuple[Version, Version],
        folder: Path,
        *,
        published: bool,
        key_env: str | None,
        seconds_left: Callable[[], float],
    ) -> None:
        """`versions` are the old and the new one, with their secrets."""
        self._change, self._new, self._folder = change, versions[1], folder
        self._published, self._key_env, self._seconds_left = published, key_env, seconds_left
        self._inner = change.diff.root.relative_to(change.diff.top)
        whole_repository = os.path.lexists(change.diff.top / ".git")
        self._ref = next((version for version in versions if version.origin and whole_repository), None)
        self._top, self._numbers = folder / "tree", count()
        self._dependencies: frozenset[Edit] | None = None
        self._old_top = Path(versions[0].root, os.path.relpath(change.diff.top, change.diff.root)).resolve()
        self._installed = False
        """The folder has the Node packages that its manifests ask for."""
        self._written: dict[str, frozenset[Edit]] = {}
        self._ready: tuple[frozenset[Edit], Version] | None = None
        # Python and build tools take a file with the same size and time as unchanged.
        self._stamp = 0

    def build(self, reverted: frozenset[Edit]) -> Version:
        """Raises InputError for one that cannot be installed or built."""
        if self._ready and self._ready[0] == reverted:
            return self._ready[1]
        self._ready = None
        # Installing over other dependencies would leave some of those behind.
        dependencies = frozenset(edit for edit in reverted if is_manifest(edit.path) and not self._published)
        if dependencies != self._dependencies:
            self._start_afresh()
            self._dependencies = dependencies
        self._stamp = max(self._stamp + 1, int(time.time()) + 1)
        for path in self._change.files:
            own = frozenset(edit for edit in reverted if edit.path == path)
            if self._written.get(path) != own:
                self._write(path, own)
                self._written[path] = own
        self._ready = reverted, self._set_up()
        return self._ready[1]

    def clear_up(self, private: Path) -> None:
        remove(self._folder)
        remove(bytecode_of(self._top, private))

    def _start_afresh(self) -> None:
        remove(self._folder)
        source, self._written, self._installed = self._change.diff.top, {}, False
        if self._ref:
            export(Path(self._ref.origin or ""), self._ref.commit or "HEAD", self._top)
            return
        if self._published:
            copy_install(source, self._top)
        else:
            left_out = shutil.ignore_patterns(*NEVER_SOURCE, *INSTALLS)
            shutil.copytree(source, self._top, symlinks=True, ignore=left_out)
            for name in () if self._new.setup else INSTALLS:
                if (source / name).is_dir():
                    (self._top / name).symlink_to(source / name)
        git(self._top, "init", "--quiet", "--template=")  # Or the project around it would count as its own.

    def _write(self, path: str, reverted: Set[Edit]) -> None:
        _, old, new = self._change.files[path]
        target = self._top / path
        if not target.parent.resolve().is_relative_to(self._top):
            return  # One version has a link for its folder, which may lead into the user's tree.
        remove(target)  # It may be a hard link to the original.
        is_text = self._change.is_text(path)
        lines = self._change.text(path, reverted) if is_text else None
        source = (new or old) if is_text else old if reverted else new
        if source is None or (is_text and lines is None):
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        if lines is None:
            shutil.copy(source, target, follow_symlinks=False)
        else:
            text = b"".join(lines)
            if self._published:
                for version_file in filter(None, (old, new)):
                    installed_in = version_file.parents[path.count("/")]
                    text = text.replace(os.fsencode(installed_in), os.fsencode(self._top))
            target.write_bytes(text)
            shutil.copymode(source, target)
        os.utime(target, (self._stamp, self._stamp), follow_symlinks=False)

    def _set_up(self) -> Version:
        root, ref = self._top / self._inner, self._ref
        # What a program can reach is surveyed once for each name, and these differ in their files.
        version = replace(
            self._new, name=f"{self._new.name}, candidate {next(self._numbers)}", root=str(root)
        )
        tree = self._change.diff.top
        setup = None if self._published else version.setup
        if ref:
            tree = Path(ref.origin or "")
            version = replace(version, ref=ref.ref, commit=ref.commit, origin=ref.origin)
            stand_in = StandIn(tree, self._top, tree / self._inner, ref.commit or "HEAD")
            setup = setup or own_setup(version, stand_in)
        if setup:
            log, building = self._folder / "setup.log", without_node_installs(setup)
            projects = (member for folder in (self._top, root) for member in workspace_members(folder))
            reusable = building != setup and not any(map(installs_from_sources, projects))
            if reusable and (self._installed or self._take_install()):
                self._installed, setup = True, building
            run_refs_setup(
                replace(version, setup=setup), root, tree, log, self._key_env, self._seconds_left()
            )
            self._installed = reusable
        return version

    def _take_install(self) -> bool:
        """From a prepared version that has the same manifests and lock files."""
        manifests = [file.path for file in self._change.diff.files if is_manifest(file.path)]

        def stated(top: Path) -> list[bytes | None]:
            return [(top / path).read_bytes() if (top / path).is_file() else None for path in manifests]

        alike = (top for top in (self._change.diff.top, self._old_top) if stated(top) == stated(self._top))
        return any(copy_node_modules(top, self._top) for top in alike)
