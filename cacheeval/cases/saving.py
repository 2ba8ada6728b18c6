"""Cases as task folders. A task's first line says which case it is, and whether it has been edited since."""

import hashlib
import json
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from cacheeval.cases.case import Case
from cacheeval.core.errors import InputError
from cacheeval.recording.redaction import redacted
from cacheeval.recording.write import task_text
from cacheeval.store.private import write_atomically
from cacheeval.suite.document import parse_document
from cacheeval.suite.secrets import REDACTED, redactor
from cacheeval.suite.tasks import read_task

Outcome = Literal["new", "updated", "unchanged", "kept"]

_HEADING = "# Imported by cacheeval ({}). Once you edit this file, no import changes it.\n"
_MARKS = re.compile(r"# Imported by cacheeval \((\w+) (\w+) (\w+)\).*\n")


class Marks(NamedTuple):
    """Digests, any of which knows a case again. The surest comes first."""

    source: str
    """Its file's path and its id, which outlast a change of its words."""
    words: str
    """Its file's name, its id and its words, which outlast a move."""
    text: str
    """The task as it was written."""


class Planned(NamedTuple):
    case: Case
    file: Path
    text: str
    outcome: Outcome


class _Present(NamedTuple):
    file: Path
    marks: Marks | None
    text: str
    """The digest of what it says now."""


def plan(cases: Sequence[Case], suite: Path) -> list[Planned]:
    """Raises InputError for a case that would not load as a task. Writes nothing."""
    folder = suite / "tasks"
    cases = _without_secrets(cases)
    texts = [task_text(case.task, folder / "-") for case in cases]
    marks = _marks(cases, texts, suite)
    present = _present(folder)
    matched = _matched(marks, list(present.values()))
    taken: set[str] = set()
    planned = []
    for index, (case, text, own) in enumerate(zip(cases, texts, marks, strict=True)):
        earlier, name = matched.get(index), _name(case, own)
        if earlier is None:
            # One with no marks is the user's: `record` has written it anew, or it was there first.
            if name in taken or (name in present and present[name].marks):
                name = f"{name}-{own.source[:8]}"
            earlier = present.get(name)
            taken.add(name)
        outcome: Outcome = "new"
        if earlier and earlier.text == own.text:
            outcome = "unchanged"
        elif earlier:
            outcome = "updated" if earlier.marks and earlier.marks.text == earlier.text else "kept"
        file = earlier.file if earlier else folder / name / "task.yaml"
        if outcome != "unchanged":
            try:
                read_task(parse_document(text.encode(), ""), folder / name)
            except InputError as error:
                raise case.place.error(error.cause) from None
        planned.append(Planned(case, file, _HEADING.format(" ".join(own)) + text, outcome))
    return planned


def _without_secrets(cases: Sequence[Case]) -> list[Case]:
    """Only a transcript comes from real use. A key's shape in a case that someone wrote is meant."""
    redact, note = redactor(), f"a secret was written as {REDACTED}"
    tasks = (redacted(case.task, redact) if case.task.has_transcript else case.task for case in cases)
    return [
        case if task == case.task else replace(case, task=task, notes=(*case.notes, note))
        for case, task in zip(cases, tasks, strict=True)
    ]


def write(planned: Sequence[Planned]) -> None:
    for each in planned:
        if each.outcome in ("new", "updated"):
            try:
                each.file.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(each.file, each.text.encode(), private=False)
            except OSError as error:
                raise InputError(f"cannot be written: {error.strerror}", each.file) from None


def _digest(*facts: object) -> str:
    return hashlib.blake2b(json.dumps(facts).encode(), digest_size=6).hexdigest()


def _marks(cases: Sequence[Case], texts: Sequence[str], suite: Path) -> list[Marks]:
    seen: Counter[str] = Counter()

    def nth(*facts: object) -> str:
        seen[digest := _digest(*facts)] += 1
        return _digest(digest, seen[digest])

    paths = {file: os.path.relpath(file.resolve(), suite) for file in {case.place.file for case in cases}}
    marks = []
    for case, text in zip(cases, texts, strict=True):
        file, words = case.place.file, (case.task.said, case.task.vars)
        if case.is_trace:
            source = moved = nth(case.id)
        else:
            source, moved = nth(paths[file], case.id or words), nth(file.stem, case.id, words)
        marks.append(Marks(source, moved, _digest(text)))
    return marks


def _present(folder: Path) -> dict[str, _Present]:
    """By name, in lower case as some file systems have it. A task left out with `_` is here too."""
    found = {}
    try:
        for entry in sorted(folder.iterdir()) if folder.exists() else ():
            names = os.listdir(entry) if entry.is_dir() else []  # noqa: PTH208
            if name := next((name for name in names if name.lower() in ("task.yaml", "task.yml")), None):
                text = (entry / name).read_text(encoding="utf-8-sig", errors="replace")
                heading = _MARKS.search(text)
                marks = Marks(*heading.groups()) if heading else None
                digest = _digest(_MARKS.sub("", text, count=1))
                found[entry.name.lower().lstrip("_.") if not marks else entry.name.lower()] = _Present(
                    entry / name, marks, digest
                )
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", error.filename) from None
    return found


def _matched(marks: Sequence[Marks], present: list[_Present]) -> dict[int, _Present]:
    matched: dict[int, _Present] = {}
    for kind in range(len(Marks._fields)):
        claimed = set(matched.values())
        free = defaultdict(list)
        for each in reversed(present):
            if each.marks and each not in claimed:
                free[each.marks[kind]].append(each)
        for index, own in enumerate(marks):
            if index not in matched and free[own[kind]]:
                matched[index] = free[own[kind]].pop()
    return matched


def _slug(text: str, longest: int) -> str:
    plain = unicodedata.normalize("NFKD", text[:200]).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z0-9]+", plain.lower()))[:longest].strip("-")


def _name(case: Case, marks: Marks) -> str:
    """Never from the prompt, since reports show names and may be public."""
    group = "trace" if case.is_trace else _slug(case.place.file.stem, 30) or "case"
    return f"{group}-{_slug(case.id, 50) or marks.words[:8]}"
