"""Copies of a repository, each made from whatever the last one's trial left unchanged."""

import filecmp
import os
import stat
from pathlib import Path
from typing import NamedTuple

from cacheeval.core.errors import InputError
from cacheeval.processes.folders import copy_entry, remove, repository_entries

_State = tuple[int, ...]


class _Copied(NamedTuple):
    source: _State
    copy: _State
    read_ns: int


def _state(status: os.stat_result) -> _State:
    """A program can set a file's other times back, but not its `ctime`, which every change moves."""
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Copies:
    def __init__(self) -> None:
        self._repo: Path | None = None
        self._copied: dict[str, _Copied] = {}

    def make(self, repo: Path, workspace: Path, used: Path, *, in_place: bool = False) -> None:
        """Fills the empty `workspace`, taking from `used`, the last copy, in which nothing is running.

        With `in_place` the last copy is in `workspace` itself, and `used` is empty.
        """
        earlier = self._copied if repo == self._repo else {}
        self._repo, self._copied = repo, {}
        try:
            sources = {name: _state(e.stat(follow_symlinks=False)) for name, e in repository_entries(repo)}
            changed = _changed(repo, workspace if in_place else used, sources, earlier)
            if in_place:
                _set_aside(workspace, used, sources.keys() - changed)
            placed, untouched = set(), {}
            for name in sources:
                folder = name.rpartition("/")[0]
                if name in changed:
                    copy_entry(repo, name, workspace)
                    continue
                if folder not in placed and (folder or not in_place):
                    (used / name).rename(workspace / name)
                elif name in earlier:
                    untouched[name] = earlier[name]
                placed.add(name)
            self._copied = untouched | _noted(
                workspace, {n: s for n, s in sources.items() if n not in untouched}
            )
        except OSError as error:
            raise InputError(f"cannot copy the task's repository: {error.strerror}", error.filename) from None


def _set_aside(workspace: Path, used: Path, staying: set[str]) -> None:
    for entry in [entry for entry in workspace.iterdir() if entry.name not in staying]:
        if _is_open_folder(entry):
            entry.rename(used / entry.name)
        else:
            remove(entry)


def _changed(repo: Path, used: Path, sources: dict[str, _State], earlier: dict[str, _Copied]) -> set[str]:
    """What cannot be taken from `used`, and the folders above it."""
    changed = set()
    folders = {""} if _is_open_folder(used) else set()
    for name, source in sources.items():
        was = earlier.get(name)
        reachable = bool(earlier) and name.rpartition("/")[0] in folders
        if reachable and stat.S_ISDIR(source[1]) and _is_open_folder(used / name):
            folders.add(name)
        if not (reachable and was and was.source == source and _is_intact(repo, used, name, earlier)):
            while name and name not in changed:
                changed.add(name)
                name = name.rpartition("/")[0]
    return changed


def _is_open_folder(path: Path) -> bool:
    """Not a link to one, nor locked."""
    return not path.is_symlink() and path.is_dir() and os.access(path, os.R_OK | os.W_OK | os.X_OK)


def _is_intact(repo: Path, used: Path, name: str, earlier: dict[str, _Copied]) -> bool:
    """Forgets a file whose times it sets, so that it is noted again."""
    was = earlier[name]
    try:
        status = os.lstat(copy := f"{used}/{name}")
        if _state(status) != was.copy:
            return False
        if stat.S_ISREG(status.st_mode) and status.st_atime_ns != was.read_ns:
            # On tmpfs, a write through a memory map shows only as a read.
            filecmp.clear_cache()
            if not filecmp.cmp(copy, f"{repo}/{name}", shallow=False):
                return False
            os.utime(copy, ns=(was.read_ns, status.st_mtime_ns))
            del earlier[name]
    except OSError:
        return False
    return True


def _noted(workspace: Path, sources: dict[str, _State]) -> dict[str, _Copied]:
    """Leaves out what was made in this tick of the file system's clock, as a change in it would not show."""
    os.utime(workspace)
    now, noted = workspace.stat().st_ctime_ns, {}
    for name, source in sources.items():
        if stat.S_IFMT(source[1]) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
            status = os.lstat(f"{workspace}/{name}")
            if status.st_ctime_ns < now:
                noted[name] = _Copied(source, _state(status), status.st_atime_ns)
    return noted
