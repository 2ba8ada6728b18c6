"""A service's throwaway copy of its checkout, in which it can write while no real file changes.

It is made from the mounts that would show the checkout read-only, so it hides what they hide.
"""

import os
import shutil
import stat
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cacheeval.core.errors import InputError
from cacheeval.processes.folders import remove
from cacheeval.sandbox.mounts import ROOT, Mount, also_at
from cacheeval.versions.packages.lending import is_install

_MOST_BYTES = 512 << 20
"""Of one copy. The largest files and folders, which would take it past that, stay read-only."""
_BYTES_AN_ENTRY = 128 << 10
"""Making one takes about as long as copying this much."""
_BESIDE_PACKAGES = (".bin", ".cache", ".vite", ".vite-temp")


class OwnCopy(NamedTuple):
    entries: tuple[Mount, ...]
    """What to make, folders before their contents."""
    mounts: tuple[Mount, ...]
    """What shows on top of it: installs, what is too large, and what the suite opens for writing."""


class _Entry(NamedTuple):
    mount: Mount
    size: int = _BYTES_AN_ENTRY
    inner: Sequence["_Entry"] = ()
    shows: Path | None = None
    """Set where it is no copy, but the view of that place."""


def plan_copy(view: Sequence[Mount], root: Path, spared: Collection[Path] = ()) -> OwnCopy:
    """`view` shows the checkout at ROOT, and the service runs in `root`. What is `spared` stays read-only."""
    entries, mounts = list[Mount](), list[Mount]()
    tree = _Tree(view, root, spared)

    def take(entry: _Entry, room: int) -> int:
        """Gives the room that is left."""
        mount = entry.mount
        too_large = entry.size > room and mount.kind == "--ro-bind" and not root.is_relative_to(mount.place)
        if entry.shows or too_large:
            mounts.extend(also_at(view, entry.shows or mount.place, mount.place))
            return room
        entries.append(Mount("--tmpfs", "", mount.place) if entry.inner else mount)
        for each in sorted(entry.inner, key=lambda each: each.size):
            room = take(each, room)
        return room if entry.inner else room - entry.size

    take(tree.entry(tree.mounted[ROOT]), _MOST_BYTES)
    return OwnCopy(tuple(entries), tuple(mounts))


def make_copy(plan: OwnCopy, folder: Path) -> None:
    remove(folder)
    for entry in plan.entries:
        copy = folder / entry.place.relative_to(ROOT)
        try:
            if entry.kind == "--tmpfs":
                copy.mkdir()
            elif entry.kind == "empty":
                copy.touch()
            elif entry.kind == "--symlink":
                copy.symlink_to(entry.source)
            else:
                with suppress(FileNotFoundError):  # Such as an editor's, which has gone since the plan.
                    shutil.copy2(entry.source, copy, follow_symlinks=False)
        except OSError as error:
            raise InputError(f"cannot copy the service's files: {error.strerror}", copy) from None


class _Tree:
    """What a view shows, entry by entry."""

    def __init__(self, view: Sequence[Mount], root: Path, spared: Collection[Path]) -> None:
        self.mounted, self._root, self._spared = {mount.place: mount for mount in view}, root, spared
        self._towards_mounts = defaultdict[Path, set[Path]](set)
        for place in self.mounted:
            for step in (place, *place.parents):
                self._towards_mounts[step.parent].add(step)

    def entry(self, mount: Mount) -> _Entry:
        if mount.kind in ("--symlink", "empty"):
            return _Entry(mount)
        as_it_is = _Entry(mount, 0, shows=mount.place)
        if mount.kind == "--bind" or (mount.source and not os.access(mount.source, os.R_OK)):
            return as_it_is
        if mount.kind == "--ro-bind":
            status = os.lstat(mount.source)
            if not stat.S_ISDIR(status.st_mode):
                return (
                    _Entry(mount, _BYTES_AN_ENTRY + status.st_size)
                    if stat.S_ISREG(status.st_mode)
                    else as_it_is
                )
            if mount.place.name == "node_modules":
                return self._node_modules(mount)
            needless = mount.place in self._spared or is_install(Path(mount.source))
            if needless and not self._root.is_relative_to(mount.place):
                return as_it_is
        return _folder(mount, [self.entry(each) for each in self._inside(mount)])

    def _node_modules(self, mount: Mount) -> _Entry:
        """Tools keep caches beside the packages, so it takes writes and links to them, as with pnpm."""
        packages = mount.place / ".installed" / "node_modules"

        def linked(each: Mount) -> _Entry:
            name = each.place.name
            if each.kind != "--ro-bind" or name in _BESIDE_PACKAGES or not Path(each.source).is_dir():
                return self.entry(each)
            if name.startswith("@"):
                return _folder(each, [linked(inner) for inner in self._inside(each)])
            if name.startswith("."):  # A store, whose links count on its depth.
                return _Entry(each, 0, shows=each.place)
            target = os.path.relpath(packages / each.place.relative_to(mount.place), each.place.parent)
            return _Entry(Mount("--symlink", target, each.place))

        installed = _Entry(Mount(mount.kind, mount.source, packages), 0, shows=mount.place)
        return _folder(mount, [installed, *map(linked, self._inside(mount))])

    def _inside(self, folder: Mount) -> list[Mount]:
        found = {place: Mount("--tmpfs", "", place) for place in self._towards_mounts[folder.place]}
        for each in os.scandir(folder.source) if folder.source else ():
            place = folder.place / each.name
            if each.is_symlink():
                found[place] = Mount("--symlink", str(Path(each).readlink()), place)
            else:
                found[place] = Mount("--ro-bind", each.path, place)
        return [self.mounted.get(place, mount) for place, mount in sorted(found.items())]


def _folder(mount: Mount, inner: Sequence[_Entry]) -> _Entry:
    if not inner:
        return _Entry(Mount("--tmpfs", "", mount.place))
    return _Entry(mount, _BYTES_AN_ENTRY + sum(each.size for each in inner), inner)
