"""A diff as lines that can each be reverted, in hunks; and a revert as files, places and a patch."""

import difflib
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cache
from itertools import groupby, zip_longest
from typing import NamedTuple

from cacheeval.core.culprit import Lines
from cacheeval.culprit.packages import Release, changed_releases, owners
from cacheeval.suite.load import suite_file
from cacheeval.suite.side_calls import RETRIEVAL_FILE
from cacheeval.versions.changes import ChangedFile, Diff, differing_lines, lines_of

_ALIKE, _MOST_ALIGNED = 0.6, 2500
_LARGEST_GROUP = 6
_WORD = re.compile(rb"[A-Za-z_]\w+")
# No agent runs these. Before a first commit, those that `init` wrote are in the diff.
_OF_THE_REPOSITORY = re.compile(r"(?:^|/)(?:\.github/workflows/|\.gitignore$)")


class Edit(NamedTuple):
    """One line added, removed or replaced. With neither `was` nor `now`, a whole file that is not text."""

    path: str
    at: int
    """The index of its line in the new file or, for a removal, of the next."""
    order: int = 0
    was: bytes | None = None
    now: bytes | None = None
    release: Release | None = None
    """The change of a dependency that it is part of."""


Hunk = tuple[Edit, ...]


class Change:
    """It reads each text file once, so edits that are made meanwhile do not reach the candidates."""

    def __init__(self, diff: Diff, *, published: bool = False) -> None:
        self.diff, self.files = diff, {file.path: file for file in diff.files}
        self._texts: dict[str, tuple[list[bytes], list[bytes]]] = {}
        self._releases = {} if published else changed_releases(diff.files)
        self._suite_file = cache(suite_file)
        self.hunks: list[Hunk] = []
        self._of_release = defaultdict[Release, Hunk](tuple)

    def read(self, file: ChangedFile) -> None:
        """Adds one of the diff's files. All the lines that choose one package's release are one hunk."""
        if _OF_THE_REPOSITORY.search(file.path) or self._is_of_a_suite(file):
            return
        old, new = lines_of(file.old), lines_of(file.new)
        if old is None or new is None or old == new:
            self.hunks.append((Edit(file.path, 0),))
            return
        self._texts[file.path] = old, new
        releases = self._releases.get(file.path, ())
        old_owners, new_owners = (owners(file.path, lines, releases) for lines in (old, new))
        order = 0
        for gone, come in differing_lines(old, new):
            edits, at = [], come.start
            for was, now in _aligned(old, new, gone, come):
                texts = None if was is None else old[was], None if now is None else new[now]
                owner = new_owners[now] if now is not None else old_owners[was or 0]
                edits.append(Edit(file.path, at, order := order + 1, *texts, owner))
                at += now is not None
            for edit in edits:
                if edit.release:
                    self._of_release[edit.release] += (edit,)
            if own := tuple(edit for edit in edits if not edit.release):
                self.hunks.append(own)

    def _is_of_a_suite(self, file: ChangedFile) -> bool:
        """Both versions ran today's suite. An agent may live in its folder too, with files of its own."""
        path = self.diff.top / file.path
        folders = (folder for folder in path.parents if folder.is_relative_to(self.diff.top))
        if (suite := next(filter(None, map(self._suite_file, folders)), None)) is None:
            return False
        if path == suite or path.name.lower() in ("task.yaml", "task.yml", RETRIEVAL_FILE):
            return True
        is_shared = file.old is None or path.is_relative_to(suite.parent / "tasks")
        return is_shared and not self.diff.root.is_relative_to(suite.parent)

    def groups(self) -> list[list[Hunk]]:
        """Hunks that share a name which the other version lacks, such as a new function, go together.

        This only spares candidates that would not run. Dependencies come last, as they take an install.
        """
        sharing = defaultdict[tuple[int, str, bytes], set[int]](set)
        words = {path: [_words(lines) for lines in texts] for path, texts in self._texts.items()}
        anywhere = [set[bytes]().union(*(each[side] for each in words.values())) for side in (0, 1)]
        for number, hunk in enumerate(self.hunks):
            path = hunk[0].path
            for side, lines in enumerate(([edit.was for edit in hunk], [edit.now for edit in hunk])):
                for word in _words(lines) - words[path][1 - side] if path in words else ():
                    sharing[side, path if word in anywhere[1 - side] else "", word].add(number)
        group_of = {number: frozenset([number]) for number in range(len(self.hunks))}
        for _, numbers in sorted(sharing.items(), key=lambda item: (len(item[1]), item[0])):
            if len(joined := frozenset[int]().union(*(group_of[n] for n in numbers))) <= _LARGEST_GROUP:
                group_of.update(dict.fromkeys(joined, joined))
        code = [[self.hunks[n] for n in sorted(group)] for group in dict.fromkeys(group_of.values())]
        return [*code, *([hunk] for hunk in self._of_release.values())]

    def hunks_at(self, sources: Iterable[str]) -> list[Hunk]:
        wanted = set(sources)
        roots = {path: self.diff.from_root(path) for path in self.files}
        return [hunk for hunk in self.hunks if any(f"{roots[e.path]}:{e.at + 1}" in wanted for e in hunk)]

    def is_text(self, path: str) -> bool:
        return path in self._texts

    def text(self, path: str, reverted: Set[Edit]) -> list[bytes] | None:
        """The lines of a text file once those edits are undone. None where that leaves no file."""
        new, lines, done = self._texts[path][1], list[bytes](), 0
        own = sorted(edit for edit in reverted if edit.path == path)
        for edit in own:
            lines += [*new[done : edit.at], *filter(None, [edit.was])]
            done = edit.at + (edit.now is not None)
        lines += new[done:]
        if not lines and (self.files[path].old if own else self.files[path].new) is None:
            return None
        return [line if line.endswith(b"\n") else line + b"\n" for line in lines[:-1]] + lines[-1:]

    def place(self, hunk: Hunk) -> Lines:
        """A dependency's is the first line that has its new release."""
        release = hunk[0].release
        if release:
            stating = (edit for edit in hunk if release.new and release.new.encode() in (edit.now or b""))
            hunk = (next(stating, hunk[0]),)
        path = hunk[0].path
        length = len(self._texts[path][1]) if path in self._texts else 0
        numbers = [min(edit.at + 1, length) for edit in [e for e in hunk if e.now is not None] or hunk]
        return Lines(self.diff.from_root(path), min(numbers), max(numbers), *release or ())

    def patch(self, reverted: Set[Edit]) -> bytes:
        """For `git apply` or `patch -p1`, at the top of the new version."""
        return b"".join(
            line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
            for path, _ in groupby(sorted(reverted), lambda edit: edit.path)
            for line in self._file_patch(self.files[path], reverted)
        )

    def _file_patch(self, file: ChangedFile, reverted: Set[Edit]) -> Iterator[bytes]:
        here, there = (_quoted(side + os.fsencode(file.path)) for side in (b"a/", b"b/"))
        yield b"diff --git %s %s\n" % (here, there)
        after = self.text(file.path, reverted) if self.is_text(file.path) else []
        was, now = (
            each and (b"100755" if each.lstat().st_mode & stat.S_IXUSR else b"100644") for each in file[1:]
        )
        if now is None:
            yield b"new file mode %s\n" % was
            here = b"/dev/null"
        elif after is None or (was is None and not self.is_text(file.path)):
            yield b"deleted file mode %s\n" % now
            there = b"/dev/null"
        elif was != now and not self.is_text(file.path):
            yield b"old mode %s\nnew mode %s\n" % (now, was)
        if self.is_text(file.path):
            before = self._texts[file.path][1]
            yield from difflib.diff_bytes(difflib.unified_diff, before, after or [], here, there)
        elif lines_of(file.old) is None or lines_of(file.new) is None:
            yield b"Binary files %s and %s differ\n" % (here, there)


def _quoted(name: bytes) -> bytes:
    """As git spells a path that has a space or an unusual character."""
    escaped = re.sub(rb'[^ -~]|["\\]', lambda found: b"\\%03o" % found[0][0], name)
    return name if escaped == name and b" " not in name else b'"%s"' % escaped


def _words(lines: Iterable[bytes | None]) -> set[bytes]:
    return set(_WORD.findall(b"\n".join(filter(None, lines))))


def _aligned(
    old: Sequence[bytes], new: Sequence[bytes], gone: range, come: range
) -> Iterator[tuple[int | None, int | None]]:
    """Pairs each line with the one that it became: the most alike first, and the rest by position."""
    scored = (
        (difflib.SequenceMatcher(None, old[i][:200].strip(), new[j][:200].strip()).ratio(), -i, -j)
        for i in (gone if 1 < len(gone) * len(come) <= _MOST_ALIGNED else ())
        for j in come
    )
    anchors: list[tuple[int, int]] = []
    for ratio, i, j in sorted(scored, reverse=True):
        if ratio >= _ALIKE and all((-i - a) * (-j - b) > 0 for a, b in anchors):
            anchors.append((-i, -j))
    i, j = gone.start, come.start
    for a, b in sorted(anchors):
        yield from (*zip_longest(range(i, a), range(j, b)), (a, b))
        i, j = a + 1, b + 1
    yield from zip_longest(range(i, gone.stop), range(j, come.stop))
