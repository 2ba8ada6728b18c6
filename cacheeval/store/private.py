"""Files that hold prompts: readable by their owner alone, ignored by git, and never half-written."""

import os
import stat
from contextlib import suppress
from pathlib import Path

PRIVATE = ".cacheeval"
_OF_RUNS = ("runs", "recordings")
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def within_private(path: Path) -> list[Path]:
    """The folders from a `.cacheeval` down to `path`. Empty where it lies in none."""
    path = Path(os.path.normpath(path))
    places = [path, *path.parents]
    return next((places[n::-1] for n, place in enumerate(places) if place.name == PRIVATE), [])


def private_folder(folder: Path) -> Path:
    """Makes `folder`, and mends the `.cacheeval` around it, whoever made that. Call it before writing."""
    places = within_private(folder) or [folder]
    for place in places:
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
    root = places[0].resolve()
    _shut(root)
    # No deeper than this into a checkout: its files are the project's, and may be hard links to others.
    for kind in root.iterdir():
        for path in _inside(kind):
            if kind.name in _OF_RUNS and _mode(path) & _OTHERS:
                for file in _inside(path):
                    _shut(file)
            _shut(path)
        _shut(kind)
    ignore_in_git(root, "*")
    return folder


def ignore_in_git(folder: Path, pattern: str) -> None:
    """The line is looked for, and not just the file, which a full disk leaves empty."""
    file = folder / ".gitignore"
    stated = file.read_bytes() if file.exists() else b""
    if pattern.encode() not in stated.splitlines():
        with file.open("a") as ignored:
            ignored.write(f"\n{pattern}\n" if stated else f"{pattern}\n")


def owner_only(path: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags, 0o600)


def write_atomically(path: Path, data: bytes, *, durable: bool = False, private: bool = True) -> None:
    """After a kill or a full disk, `path` has its old content or all of the new."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(draft, "wb", opener=owner_only if private else None) as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def _mode(path: Path) -> int:
    try:
        return path.lstat().st_mode
    except FileNotFoundError:  # Another command is at work here.
        return 0


def _inside(path: Path) -> list[Path]:
    return list(path.glob("*")) if stat.S_ISDIR(_mode(path)) else []


def _shut(path: Path) -> None:
    # A mounted volume may be another user's. What is written into it is closed all the same.
    if (mode := _mode(path)) & _OTHERS and not stat.S_ISLNK(mode):
        with suppress(PermissionError, FileNotFoundError):
            path.chmod(stat.S_IMODE(mode) & ~_OTHERS)
