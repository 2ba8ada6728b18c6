"""Guesses a finding's line from the text that they share. No line is better than a wrong one."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import islice
from pathlib import Path

from msgspec import Struct

from cacheeval.core.findings import Excerpt
from cacheeval.core.git import unignored_files
from cacheeval.diagnose.grouping import Fault
from cacheeval.diagnose.text import VALUE

_MOST_FILES, _LARGEST_FILE, _LONGEST_LINE = 20_000, 512 * 1024, 4000
_DISTINCTIVE, _SHORTEST = 10, 4  # characters of literal text
_SKIPPED_FOLDERS = {
    *("node_modules", "vendor", "vendored", "third_party", "site-packages", "venv", "__pycache__"),
    *("dist", "build", "target", "test", "tests", "__tests__", "docs", "reports", "baselines"),
}
_SKIPPED_FILES = re.compile(
    r"(?:^|/)(?:tasks/[^/]+/(?:repo/|task\.yaml)|test_[^/]*$|README[^/]*$|CHANGELOG[^/]*$)"
    r"|[._](?:test|spec)\.\w+$|\.(?:lock|log|jsonl|har|map|min\.js)$"
)
# Comments, and lines that only log: they may well repeat the prompt's words.
_NOT_SENT = re.compile(
    r"\s*(?:#|//|/\*|\* |print(?:ln!?|f)?\(|fmt\.Print"
    r"|(?:\w+\.)?_?(?:log|logger|logging|console)\.\w+\()",
    re.IGNORECASE,
)
_PROSE = (".md", ".txt", ".j2", ".jinja", ".prompt", ".tmpl")
# What source code may spell otherwise than the wire does.
_ESCAPABLE = re.compile(r"""\\[nrt]|[^ -~]|["'`\\{}%$<>&]""")
_FILLS_IN = re.compile(r"""[{%$]|["'`] *[+,]""")
_JSON_QUOTE = re.compile(r'(?<!\\)"')
_MAKES_VALUE = re.compile(r"now|today|time|date|uuid|random|token_hex|getpid|nanoid", re.IGNORECASE)
_KEY = r"prompt_?cache_?key"
_OWN_TEXT = ("dynamic-value", "system-changed", "list-order", "tool-schema-changed", "marker-misplaced")


class _Line(Struct, frozen=True):
    path: str
    number: int
    text: str
    changed: bool


def trace_source(fault: Fault, root: Path, changed: Mapping[str, Set[int]] = {}) -> str | None:
    """`path:line` under `root`. Where lines have `changed` since the old version, it is one of those."""
    finding, facts = fault
    literals, name = _literals(fault), _name(fault)
    if not (literals or name) or (changed and finding.version in ("old", "both")):
        return None
    # The line that names a model, or a tool that goes, is seldom the one that decides.
    defined = facts.subject == "model" or (facts.subject == "tool list" and not _shown(fault).now)
    defined |= finding.cause == "tool-order"
    by_text: list[tuple[int, _Line]] = []
    by_name: list[_Line] = []
    for path, text in _files(root, changed):
        if not (any(part in text for part in literals) or (name and name.search(text))):
            continue
        prose = path.endswith(_PROSE)
        for number, content in enumerate(text.split("\n"), 1):
            if changed and number not in changed[path]:
                continue
            if not prose and (len(content) > _LONGEST_LINE or _NOT_SENT.match(content)):
                continue
            line = _Line(path, number, content, bool(changed))
            if score := _score(fault, literals, line):
                by_text.append((score, line))
            if name and not prose and name.search(content) and (changed or not defined):
                by_name.append(line)
    top = max((score for score, _ in by_text), default=0)
    likely = [line for score, line in by_text if score == top or (changed and 2 * score >= top)]
    found = next((lines[0] for lines in (likely, by_name) if len(lines) == 1), None)
    return f"{found.path}:{found.number}" if found else None


def _shown(fault: Fault) -> Excerpt:
    return fault.finding.excerpt or Excerpt("", "", "", "")


def _context(fault: Fault) -> tuple[str, str]:
    """Only the same line counts, or the same string of a tool's JSON: the rest may come from anywhere."""
    shown = _shown(fault)
    before, after = shown.before.rpartition("\n")[2], shown.after.partition("\n")[0]
    if fault.facts.subject == "tool":
        return _JSON_QUOTE.split(before)[-1], _JSON_QUOTE.split(after)[0]
    return before, after


def _literals(fault: Fault) -> list[str]:
    """Text that the agent's source may hold word for word."""
    finding, shown = fault.finding, fault.finding.excerpt
    if not shown or _name(fault):
        return []
    before, after = _context(fault)
    if finding.cause in ("dynamic-value", "list-order"):
        texts = [before, after]
    elif finding.cause in _OWN_TEXT:
        differing = [_first_line(shown.now), _first_line(shown.was)]
        texts = [before, after, *(lead + text for text in differing for lead in (before, ""))]
    elif finding.cause == "ephemeral-injection":
        texts = [_first_line(shown.was)]
    elif finding.cause in ("tool-order", "key-order", "thinking-dropped", "history-trimmed"):
        texts = []
    else:
        texts = [_first_line(shown.now)]
    pieces = (piece for text in texts for piece in _ESCAPABLE.split(VALUE.sub("\0", text)))
    # A label is often all that is literal: `Notes: ` in front of what a variable holds.
    parts = {part.strip() for piece in pieces for part in (piece, *re.findall(r"^[^:=]+[:=]", piece))}
    return sorted(part for part in parts if len(part) >= _SHORTEST and any(map(str.isalpha, part)))


def _first_line(text: str) -> str:
    return text.strip("\n").partition("\n")[0]


def _score(fault: Fault, literals: list[str], line: _Line) -> int:
    cause = fault.finding.cause
    held = [part for part in literals if part in line.text]
    score = sum(len(part) for part in held if not any(part in other for other in held if other != part))
    if cause != "dynamic-value":
        if held and cause in _OWN_TEXT and _is_bystander(fault, held, line):
            return 0
        return score if score >= _DISTINCTIVE or (line.changed and score > _SHORTEST) else 0
    # Fixed text cannot be the source of a value that changes.
    if not score or not _FILLS_IN.search(line.text):
        return 0
    label = any(
        re.search(rf"(?:(?<![\w.])|\\n){re.escape(part)} ?(?:[{{%$]|[\"'`] *[+,])", line.text)
        for part in held
    )
    return (
        score if score >= _DISTINCTIVE or (label and (line.changed or _MAKES_VALUE.search(line.text))) else 0
    )


def _is_bystander(fault: Fault, held: list[str], line: _Line) -> bool:
    """It holds only the fixed text beside the difference, and joins nothing to it."""
    context = _context(fault)
    if not all(any(part in side for side in context) for part in held):
        return False
    joins = (rf"""{re.escape(part)} ?(?:[{{%$]|["'`] *\+)|\}} ?{re.escape(part)}""" for part in held)
    return not any(re.search(pattern, line.text) for pattern in joins)


def _name(fault: Fault) -> re.Pattern[str] | None:
    """A tool, a model or a parameter, as code would mention it."""
    finding, facts = fault
    if finding.cause == "cache-key-changed":
        return re.compile(_KEY, re.IGNORECASE)
    if finding.cause == "tool-order" and (moved := _shown(fault).now):
        # As a member of a collection, and not where it is defined, called or imported.
        return re.compile(
            rf"""(?m)^(?!\s*(?:from|import)\b).*(?<![\w-]){re.escape(moved)}["']? *(?:[,\]}}]|$)"""
        )
    if facts.subject == "setting":
        *outer, last = facts.name.split(".")
        word = outer[-1] if outer and last in ("type", "mode") else last
        return re.compile(rf"""(?<![\w-])["']?{re.escape(word)}["']?\]? ?(?:=(?!=)|:)""")
    if facts.subject == "model":
        return re.compile(rf"""["'/.]{re.escape(_shown(fault).now)}(?:-\d{{8}})?["']""")
    if facts.subject == "tool list" and (tool := facts.name):
        return re.compile(rf"""["']{re.escape(tool)}["']|\b(?:def|function|func|fn) {re.escape(tool)}\b""")
    return None


def _files(root: Path, changed: Iterable[str]) -> Iterator[tuple[str, str]]:
    paths = (path for path in changed or unignored_files(root) or _walked(root) if _is_own(path))
    for path in islice(paths, _MOST_FILES):
        file = root / path
        try:
            if file.is_symlink() or not file.is_file() or file.stat().st_size > _LARGEST_FILE:
                continue
            data = file.read_bytes()
        except OSError:
            continue
        if b"\0" not in data:
            yield path, data.decode(errors="replace")


def _is_own(path: str) -> bool:
    return not _SKIPPED_FILES.search(path) and not any(map(_is_skipped, path.split("/")[:-1]))


def _is_skipped(folder: str) -> bool:
    return folder in _SKIPPED_FOLDERS or folder.startswith(".")


def _walked(root: Path) -> Iterator[str]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not _is_skipped(name))
        yield from (Path(folder, name).relative_to(root).as_posix() for name in sorted(names))
