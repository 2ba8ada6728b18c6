"""Which files and lines of one version differ from another's."""

import filecmp
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from xxhash import xxh3_128

from cacheeval.core.errors import InputError
from cacheeval.core.git import ask, git, unignored_files
from cacheeval.diagnose.align import rising
from cacheeval.report.files import FILE_NAMES
from cacheeval.store.sources import PATCH
from cacheeval.suite.model import Version
from cacheeval.versions.packages.installs import project_of
from cacheeval.versions.stand_in import working_root

NEVER_SOURCE = frozenset({".git", ".cacheeval", "__pycache__"})
INSTALLS = frozenset({".venv", "venv", "node_modules"})
_REPORTS = {*FILE_NAMES.values(), PATCH, "trials.csv", "calls.csv"}
_INSTALLERS_RECORD = re.compile(r"\.dist-info/|(?:^|/)(?:\.?package-lock\.json|pyvenv\.cfg)$")
_NAMED = re.compile(r"""\{root\}/([^\s"':]+)""")
_MAX_SOURCE = 2 << 20


class ChangedFile(NamedTuple):
    path: str
    """From `Diff.top`."""
    old: Path | None
    new: Path | None
    """None where that version has no such file."""


class Diff(Struct, frozen=True):
    top: Path
    """The folder of the new version that is compared: its repository, or else its root."""
    root: Path
    files: tuple[ChangedFile, ...]

    def from_root(self, path: str) -> str:
        return os.path.relpath(self.top / path, self.root)


def is_published(version: Version, private: Path) -> bool:
    return Path(version.root).resolve().is_relative_to(private.resolve() / "packages")


def diff_of(old: Version, new: Version, *, published: bool = False) -> Diff:
    """Of two `published` releases, the installed packages are compared."""
    roots = Path(old.root).resolve(), Path(new.root).resolve()
    if roots[0] == roots[1]:
        return Diff(roots[1], roots[1], tuple(_named_files(old, new, roots[1])))
    before, after = map(project_of, roots)
    if not (old.origin or new.origin) or roots[0].relative_to(before) != roots[1].relative_to(after):
        before, after = roots
    was, now = (
        set(_installed(top) if published else _sources(top, tracked=bool(version.origin)))
        for top, version in ((before, old), (after, new))
    )
    files = (
        ChangedFile(name, before / name if name in was else None, after / name if name in now else None)
        for name in sorted(was | now)
        if name in was or name.rpartition("/")[2] not in _REPORTS
    )
    return Diff(after, roots[1], tuple(file for file in files if _differs(file, before, after)))


def sources_digest(version: Version) -> str | None:
    """Of the files that git has or would add, so a working tree gives what a commit of it does.

    None where a working tree's root has no such file.
    """
    root = working_root(version).resolve()
    top = Path(version.origin) if version.origin else project_of(root)
    ref = version.origin and version.commit
    if not ref and not unignored_files(root):
        return None
    listing = git(top, "ls-tree", "-rz", ref) if ref else git(top, "ls-files", "-sz")
    entries = (entry.partition("\t") for entry in listing.split("\0") if entry)
    blobs = {name: about.split()[2 if ref else 1] for about, _, name in entries}
    if not ref:
        inner = (top / name for name in blobs if (top / name / ".git").exists())
        if changed := next((folder for folder in inner if git(folder, "status", "--porcelain")), None):
            raise InputError("no commit stands for the edits in this submodule", changed)
        edited = git(top, "ls-files", "-z", "--modified", "--others", "--exclude-standard").split("\0")
        names = {name for name in edited if name in blobs or name.rpartition("/")[2] not in {"", *_REPORTS}}
        present = sorted(name for name in names if os.path.lexists(top / name))
        hashes = git(top, "hash-object", "--", *present).split() if present else []
        blobs = {name: blobs[name] for name in blobs.keys() - names} | dict(zip(present, hashes, strict=True))
    return xxh3_128(os.fsencode(repr(sorted(blobs.items())))).hexdigest()


def changed_lines(old: Version, new: Version) -> dict[str, set[int]]:
    """By path from new's root, counted from 1. A deletion marks the line that follows it."""
    diff = diff_of(old, new)
    changed = {diff.from_root(file.path): _differences(file) for file in diff.files}
    return {name: lines for name, lines in changed.items() if lines}


def lines_of(file: Path | None) -> list[bytes] | None:
    """With their endings. None for a file that is huge, binary or a link."""
    if file is None:
        return []
    if file.is_symlink() or file.stat().st_size > _MAX_SOURCE or b"\0" in (data := file.read_bytes()):
        return None
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def differing_lines(old: Sequence[bytes], new: Sequence[bytes]) -> Iterator[tuple[range, range]]:
    """Each stretch of the old lines that went, with the new ones that came in its place.

    difflib takes lines times changes, so it gets only what lies between lines that each version has once.
    """
    in_old, in_new = Counter(old), Counter(new)
    once = {line: at for at, line in enumerate(old) if in_old[line] == in_new[line] == 1}
    kept = rising([(once[line], at) for at, line in enumerate(new) if line in once])
    for (i, j), (old_end, new_end) in pairwise([(-1, -1), *kept, (len(old), len(new))]):
        was, now = range(i + 1, old_end), range(j + 1, new_end)
        if (before := old[was.start : old_end]) != (after := new[now.start : new_end]):
            for kind, a, b, c, d in SequenceMatcher(None, before, after).get_opcodes():
                if kind != "equal":
                    yield was[a:b], now[c:d]


def _named_files(old: Version, new: Version, root: Path) -> Iterator[ChangedFile]:
    """Versions in one folder differ by the files that they name: another script, or one more plug-in."""

    def named(version: Version) -> set[str]:
        names = (name for text in (version.start, *version.env.values()) for name in _NAMED.findall(text))
        inside = (name for name in map(os.path.normpath, names) if not name.startswith(("..", "/")))
        return {name for name in inside if (root / name).is_file() and not (root / name).is_symlink()}

    gone, come = sorted(named(old) - named(new)), sorted(named(new) - named(old))
    if len(gone) == len(come) == 1:
        yield ChangedFile(come[0], root / gone[0], root / come[0])
    elif not gone:  # It is still named once its lines are reverted, so it stays, empty.
        yield from (ChangedFile(name, Path(os.devnull), root / name) for name in come)


def _sources(top: Path, *, tracked: bool) -> Iterator[str]:
    """Of a ref's checkout only the `tracked` files count, as its setup made the others."""
    listed = (ask(top, "ls-files", "-z") or "").split("\0")[:-1] if tracked else unignored_files(top)
    for name in listed or _walked(top, NEVER_SOURCE | INSTALLS):
        file = top / name
        if not (NEVER_SOURCE | INSTALLS).isdisjoint(name.split("/")):
            continue
        if file.is_symlink() or file.is_file():
            yield name
        elif (file / ".git").exists():
            yield from (f"{name.rstrip('/')}/{inner}" for inner in _sources(file, tracked=tracked))


def _installed(top: Path) -> Iterator[str]:
    return (name for name in _walked(top, NEVER_SOURCE) if not _INSTALLERS_RECORD.search(name))


def _walked(top: Path, skipped: frozenset[str]) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name not in skipped]
        yield from (str(Path(folder, name).relative_to(top)) for name in files)


def _differs(file: ChangedFile, before: Path, after: Path) -> bool:
    _, old, new = file
    if old is None or new is None:
        return True
    if old.is_symlink() or new.is_symlink():
        return not (old.is_symlink() and new.is_symlink() and old.readlink() == new.readlink())
    if (old.stat().st_mode ^ new.stat().st_mode) & stat.S_IXUSR:
        return True
    if filecmp.cmp(old, new, shallow=False):
        return False
    # An installer writes the folder's own path into its scripts.
    was, now = (b"".join(lines_of(each) or []) for each in (old, new))
    return not was or was.replace(os.fsencode(before), os.fsencode(after)) != now


def _differences(file: ChangedFile) -> set[int]:
    old, new = ([line.rstrip(b"\r\n") for line in lines_of(each) or []] for each in (file.old, file.new))
    return {
        min(line + 1, len(new))
        for _, come in (differing_lines(old, new) if new else ())
        for line in come or [come.start]
    }
