"""The bubblewrap sandbox: an empty file system, to which only what a trial needs is added."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from cacheeval.core.errors import InputError
from cacheeval.sandbox.confinement import FLAGS, bubblewrap
from cacheeval.sandbox.hiding import owners_only, secrets_in
from cacheeval.versions.packages.installs import Installs

INSIDE = Path("/cacheeval")
"""Where a trial's own folders appear."""
ROOT = INSIDE / "root"
"""Where the version's checkout appears."""
PORT = 28417
IN_MEMORY = ("/dev", "/tmp", "/var/tmp")
"""The folders that each process gets anew, and can write in."""

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/nix/store", "/sys/devices/system")
_MAX_ARGUMENTS = 8900
"""bubblewrap takes 9,000."""


class Mount(Struct, frozen=True):
    kind: Literal["--ro-bind", "--bind", "--symlink", "--tmpfs", "empty"]
    source: str
    place: Path


def host_view(
    installs: Installs,
    *,
    read: Sequence[Path],
    write: Sequence[Path],
    private: Path,
    hide: Iterable[Path] = (),
) -> list[Mount]:
    """What shows of this machine. The suite opens `read` and `write`."""
    system = [installs.resolve(Path(name)) for name in _SYSTEM if Path(name).exists()]
    opened = {installs.resolve(path): "--ro-bind" for path in read}
    opened |= {installs.resolve(path): "--bind" for path in write}
    needed = [path for path in installs.paths if not _within(path, system)]
    shown = _outermost([*system, *needed, *opened])
    searched = _outermost(path for path in installs.paths if path not in system)
    secrets = {found for folder in searched for found in secrets_in(folder)}
    secrets |= {private, *map(Path.resolve, hide), *owners_only(Path("/etc"))}
    hidden = _outermost(p for p in secrets if p.exists() and p not in opened and _within(p, shown))
    # A checkout lies inside the private folder, and has secrets of its own.
    reopened = _outermost(p for p in installs.paths if p != private and p.is_relative_to(private))
    hidden += _outermost(found for folder in reopened for found in secrets_in(folder))

    mounts = [Mount("--ro-bind", str(path), path) for path in {*shown, *reopened} if path not in opened]
    mounts += [Mount("--tmpfs" if path.is_dir() else "empty", "", path) for path in dict.fromkeys(hidden)]
    mounts += [Mount("--bind" if how == "--bind" else "--ro-bind", str(p), p) for p, how in opened.items()]
    links = ((link, target) for link, target in installs.links.items() if not _within(link, shown))
    return mounts + [Mount("--symlink", t, link) for link, t in links if link.parts[1] not in ("proc", "dev")]


def also_at(mounts: Sequence[Mount], folder: Path, place: Path) -> list[Mount]:
    """What shows `folder` in a second place, as `mounts` show it in its own."""
    return [Mount(m.kind, m.source, place / m.place.relative_to(folder)) for m in _showing(mounts, folder)]


def in_place_of(mounts: Sequence[Mount], tree: Path, other: Path, through: Sequence[Path]) -> list[Mount]:
    """Shows the folder `other` where `tree` is. Of `tree` itself, only the paths in `through` still show."""
    whole, *inner = also_at(mounts, other, tree)
    through = _outermost(through)
    for path in through:
        link = Mount("--symlink", os.path.realpath(path), path)
        inner += [link] if path.is_symlink() else _showing(mounts, path)
    # Scripts that were installed in `other` name its real path.
    inner.append(Mount("--symlink", str(tree), other))
    hidden = {mount.place for mount in inner if mount.kind == "--tmpfs"}
    added = {*through, other} if other.is_relative_to(tree) else set(through)
    around = [mount for mount in _around(whole, added) if not _within(mount.place, hidden)]
    return [mount for mount in mounts if not _within(mount.place, (tree, other))] + around + inner


def _showing(mounts: Sequence[Mount], path: Path) -> list[Mount]:
    """The path as a mount of its own, then the mounts inside it."""
    binds = [m for m in mounts if m.kind.endswith("bind") and path.is_relative_to(m.place)]
    inner = [m for m in mounts if m.place.is_relative_to(path) and m not in binds]
    if any(mount.place == path and mount.kind == "--tmpfs" for mount in inner):
        return inner
    nearest = max(reversed(binds), key=lambda mount: len(mount.place.parts), default=None)
    if nearest is None:
        return inner
    return [Mount(nearest.kind, str(Path(nearest.source, path.relative_to(nearest.place))), path), *inner]


def _around(folder: Mount, added: set[Path]) -> Iterator[Mount]:
    """A read-only folder has no room for more, so those above `added` are put together entry by entry."""
    if not any(path.is_relative_to(folder.place) for path in added):
        yield folder
        return
    yield Mount("--tmpfs", "", folder.place)
    for entry in sorted(Path(folder.source).iterdir()):
        if (place := folder.place / entry.name) in added:
            continue
        if not entry.is_symlink():
            yield from _around(Mount(folder.kind, str(entry), place), added)
        elif not any(path.is_relative_to(place) for path in added):
            yield Mount("--symlink", str(entry.readlink()), place)


def sandbox_command(mounts: Sequence[Mount], *, empty: Path, network: bool, cwd: Path = INSIDE) -> list[str]:
    """Runs what follows it in `cwd`. `empty` is a file that stands in for hidden ones."""
    command = [bubblewrap(), *FLAGS, *(["--share-net"] if network else [])]
    command += ["--proc", "/proc"]
    command += [word for name in IN_MEMORY for word in ("--dev" if name == "/dev" else "--tmpfs", name)]
    # To the kernel root is still root in here, and could change its settings.
    command += ["--ro-bind-try", "/proc/sys", "/proc/sys"] if os.getuid() == 0 else []
    sealed = ["/"]
    for mount in sorted(mounts, key=lambda mount: len(mount.place.parts)):
        if mount.kind == "--tmpfs":
            command += ["--tmpfs", str(mount.place)]
            sealed.append(str(mount.place))
        elif mount.kind == "empty":
            command += ["--ro-bind", str(empty), str(mount.place)]
        else:
            command += [mount.kind, mount.source, str(mount.place)]
    command += [word for place in dict.fromkeys(sealed) for word in ("--remount-ro", place)]
    if len(command) > _MAX_ARGUMENTS:
        places = Counter(mount.place.name for mount in mounts if mount.kind in ("--tmpfs", "empty"))
        name, count = places.most_common(1)[0]
        raise InputError(
            f"the sandbox cannot hide {places.total():,} files, of which {count:,} are named {name}; "
            "move those out of the repository"
        )
    return [*command, "--chdir", str(cwd)]


def _within(path: Path, folders: Iterable[Path]) -> bool:
    return not {path, *path.parents}.isdisjoint(folders)


def _outermost(paths: Iterable[Path]) -> list[Path]:
    unique = set(paths)
    return sorted(path for path in unique if unique.isdisjoint(path.parents))
