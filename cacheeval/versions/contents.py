"""A digest of files and folders that is the same wherever and whenever they were installed alike."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from xxhash import xxh3_128

from cacheeval.store.private import PRIVATE
from cacheeval.suite.digest import LITTER
from cacheeval.versions.packages.installs import too_broad

_LITTER = LITTER | {PRIVATE, ".cache"}
_INSTALLS = frozenset({"site-packages", "dist-packages", "node_modules"})
_RECORDS = frozenset({"RECORD", ".package-lock.json", "lock.yaml", ".yarn-integrity"})
"""Where pip, uv, npm, pnpm and yarn list what they installed, with its checksums."""
_MOST_FILES, _MOST_BYTES = 300_000, 512 << 20
_LARGE_PROGRAM = 4 << 20


class TooMuchError(Exception):
    """Reading it all would take longer than it could save."""


def contents_digest(
    paths: Iterable[Path], known: Callable[[Path], bool] = lambda _: False, *, in_outline: bool = False
) -> str:
    """Links are followed, but not to what is `known` in another way.

    Of installed packages, only the installer's records are read, and the files that changed after those.
    `in_outline` takes only the packages' names, and the size of a program that is too large to read quickly.
    """
    waiting, seen = sorted({Path(os.path.realpath(path)) for path in paths}, reverse=True), set[Path]()
    listing: list[str] = []
    to_read: dict[str, int] = {}
    while waiting:
        top = waiting.pop()
        # The walk of a folder stops at an install, which then has a turn of its own.
        covered = top in seen or (top.name not in _INSTALLS and not seen.isdisjoint(top.parents))
        if covered or top.name in _LITTER or known(top):
            continue
        seen.add(top)
        if in_outline and top.name in _INSTALLS and top.is_dir():
            listing += sorted(str(path) for path in top.iterdir() if path.name not in _LITTER)
        elif in_outline and top.is_file() and os.access(top, os.X_OK) and top.stat().st_size > _LARGE_PROGRAM:
            listing.append(f"{top} {top.stat().st_size}")
        elif top.is_file():
            to_read[str(top)] = top.stat().st_size
        elif top.is_dir() and too_broad(top):
            raise TooMuchError
        elif top.is_dir():
            installed, files = top.name in _INSTALLS, []
            for entry in _entries(str(top), whole=installed):
                if entry.is_symlink():
                    listing.append(f"{entry.path} to {Path(entry).readlink()}")
                    waiting.append(Path(os.path.realpath(entry)))
                elif entry.is_dir():
                    waiting.append(Path(entry))
                elif entry.is_file():
                    files.append((entry, entry.stat()))
                if len(listing) + len(files) > _MOST_FILES:
                    raise TooMuchError
            recorded = max((s.st_mtime_ns for e, s in files if installed and e.name in _RECORDS), default=-1)
            for entry, status in files:
                listing.append(f"{entry.path} {status.st_size}")
                if status.st_mtime_ns > recorded or entry.name in _RECORDS:
                    to_read[entry.path] = status.st_size
    if sum(to_read.values()) > _MOST_BYTES:
        raise TooMuchError
    listing += (f"{name} {xxh3_128(Path(name).read_bytes()).hexdigest()}" for name in to_read)
    return xxh3_128(os.fsencode("\0".join(listing))).hexdigest()


def _entries(folder: str, *, whole: bool) -> Iterator[os.DirEntry[str]]:
    """All files and links. Unless `whole`, a folder of installed packages is given and not entered."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name in _LITTER:
            continue
        if entry.is_dir(follow_symlinks=False) and (whole or entry.name not in _INSTALLS):
            yield from _entries(entry.path, whole=whole)
        else:
            yield entry
