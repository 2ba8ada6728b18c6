"""A workspace made from the last one is the same as a new copy, whatever was done in between."""

import mmap
import os
import shutil
import time
from pathlib import Path

import pytest

from cacheeval.processes.copies import Copies
from cacheeval.processes.folders import walk


def contents(top):
    def of(path):
        if path.is_symlink():
            return path.readlink()
        status = path.stat()
        return status.st_mode, path.is_file() and (path.read_bytes(), status.st_mtime_ns, status.st_nlink)

    return {name: of(Path(entry)) for name, entry in walk(top)}


def disguised_edit(top):
    before = (file := top / "src/deep/a.py").stat()
    file.write_text("x" * before.st_size)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def mapped_edit(top):
    with (top / "src/deep/a.py").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[0] += 1


def moved_and_linked(top):
    (top / "src").rename(top.parent / "outside")
    (top / "src").symlink_to(top.parent / "outside")


CHANGES = {
    "nothing": lambda top: None,
    "read": lambda top: (top / "src/deep/a.py").read_text(),
    "disguised edit": disguised_edit,
    "mapped edit": mapped_edit,
    "added": lambda top: (top / "src/deep/__pycache__").mkdir(),
    "removed": lambda top: (top / "src/deep/a.py").unlink(),
    "folder removed": lambda top: shutil.rmtree(top / "src"),
    "mode": lambda top: (top / "src/b.py").chmod(0o700),
    "folder's mode": lambda top: (top / "src/deep").chmod(0o500),
    "hard link": lambda top: (top / "twin").hardlink_to(top / "src/b.py"),
    "moved and linked": moved_and_linked,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("where", ["used", "repo"])
@pytest.mark.parametrize("in_place", [False, True])
def test_only_what_changed_is_copied_again(tmp_path, change, where, in_place):
    repo, used, again, fresh = (tmp_path / name for name in ("repo", "used", "again", "fresh"))
    for name in ("docs/kept.md", "src/b.py", "src/deep/a.py", "src/deep/z.py"):
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text(name)
    (repo / "link").symlink_to("docs/kept.md")
    for folder in (used, again, fresh):
        folder.mkdir()
    copies, utime = Copies(), os.utime

    def a_tick_later(path, **times):
        time.sleep(0.02 * (path == used))
        utime(path, **times)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "utime", a_tick_later)
        copies.make(repo, used, tmp_path / "none")
        # What a second copy has only carried over is watched as closely.
        (used / "src/deep/z.py").read_text()
        copies.make(repo, used, again, in_place=True)
    kept = (used / "docs/kept.md").stat().st_ino
    if (change, where) != ("moved and linked", "repo"):  # A link out of a repository is refused.
        CHANGES[change](tmp_path / where)
    if in_place:
        again, used = used, again
    copies.make(repo, again, used, in_place=in_place)
    Copies().make(repo, fresh, tmp_path / "none")
    assert contents(again) == contents(fresh)
    assert (again / "docs/kept.md").stat().st_ino == kept
    if (change, where) == ("moved and linked", "used"):
        assert contents(tmp_path / "outside") == contents(fresh / "src")
