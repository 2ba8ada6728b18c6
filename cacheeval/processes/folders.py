"""Copying into, writing to and removing folders where an agent may have left anything, links included."""

import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath

from cacheeval.core.errors import InputError

_NOT_COPIED = {"__pycache__", ".cacheeval"}


def walk(top: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each entry with its relative path, folders before their contents. Links are not followed."""
    ahead = [""]
    while ahead:
        prefix = ahead.pop()
        for entry in sorted(os.scandir(top / prefix), key=lambda entry: entry.name):
            yield prefix + entry.name, entry
            # The caller may have removed it meanwhile.
            if entry.is_dir(follow_symlinks=False) and os.path.lexists(entry):
                ahead.append(f"{prefix}{entry.name}/")


def repository_entries(repo: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    return ((name, e) for name, e in walk(repo) if _NOT_COPIED.isdisjoint(name.split("/")))


def copy_entry(repo: Path, name: str, workspace: Path) -> None:
    """A copy is writable even where its source is not, and keeps the source's time."""
    # Paths stay strings, which is much faster on a large tree.
    source, copy = f"{repo}/{name}", f"{workspace}/{name}"
    status = os.lstat(source)
    if stat.S_ISLNK(status.st_mode):
        target, top = Path(os.path.realpath(source)), repo.resolve()
        if not target.is_relative_to(top):
            raise InputError("this link leads out of the task's repository; copy the file in", source)
        Path(copy).symlink_to(os.path.relpath(target, (top / name).parent))
    elif stat.S_ISDIR(status.st_mode):
        Path(copy).mkdir(exist_ok=True)
    elif stat.S_ISREG(status.st_mode):
        shutil.copyfile(source, copy)
        os.chmod(copy, 0o755 if status.st_mode & 0o100 else 0o644)  # noqa: PTH101
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))


def remove(path: Path) -> None:
    with suppress(OSError):  # Enough for a folder that a trial never used.
        path.rmdir()
        return
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        # Folders that are locked, or nested deeper than Python goes. Neither program follows links.
        subprocess.run(["chmod", "-R", "u+rwx", path], capture_output=True, check=False)
        subprocess.run(["rm", "-rf", path], capture_output=True, check=True)


def write_inside(top: Path, name: str, text: str) -> None:
    """Goes down one open folder at a time, so not even a running agent can swap in a link."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise InputError(f"{name!r} is not a path inside the trial's {top.name}")
    try:
        with ExitStack() as opened:
            folder = os.open(top, os.O_DIRECTORY | os.O_NOFOLLOW)
            opened.callback(os.close, folder)
            for part in path.parts[:-1]:
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=folder)
                folder = os.open(part, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                opened.callback(os.close, folder)
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK
            with os.fdopen(os.open(path.name, flags, 0o644, dir_fd=folder), "wb") as file:
                file.write(text.encode())
    except (OSError, ValueError):
        cause = "a link or something other than a writable file is in the way"
        raise InputError(f"cannot write {name!r} in the trial's {top.name}: {cause}") from None
