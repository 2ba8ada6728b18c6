"""YAML as a tree that remembers its lines and leaves each scalar as it was written.

The reader of a key knows what it wants, so `off`, `no`, `1.10` and `2027-01-02` are never guessed at.
"""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from cacheeval.core.errors import InputError

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 100
MAX_VALUES = 500_000
"""Like `MAX_BYTES` and `MAX_DEPTH`, this holds with every alias expanded."""

NULLS = frozenset({"", "~", "null", "Null", "NULL"})
QUOTE_IT = "put the whole text in quotes"
_NUMBER_SIGN = re.compile(r" #\d")


class Node(Struct, frozen=True):
    value: "str | list[Node] | dict[str, Node]"
    source: str
    line: int | None = None
    plain: bool = True
    """A scalar written without quotes."""
    label: str = "the file"
    """What a message calls it."""
    key_line: int | None = None

    @property
    def is_null(self) -> bool:
        return self.plain and isinstance(self.value, str) and self.value in NULLS

    def error(self, cause: str) -> InputError:
        return InputError(cause, self.source, self.line)

    def key_error(self, cause: str) -> InputError:
        return InputError(cause, self.source, self.key_line or self.line)

    def text(self, *, blank: bool = False) -> str:
        if not isinstance(self.value, str):
            raise self.error(f"{self.label} must be text; if it has {{, [ or ': ' in it, {QUOTE_IT}")
        if not self.value and self.plain:
            raise self.error(f"{self.label} has no value" + ('; write "" for none' if blank else ""))
        if not blank and not self.value.strip():
            raise self.error(f"{self.label} is empty")
        return self.value

    def items(self) -> list["Node"]:
        """A list's items. Anything else counts as a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    def entries(self) -> dict[str, "Node"]:
        """A mapping whose keys the user chooses."""
        if isinstance(self.value, dict):
            return self.value
        if self.is_null:
            return {}
        raise self.error(f"{self.label} must be a mapping of `key: value`")

    def fields(self, known: Collection[str], required: Collection[str] = ()) -> dict[str, "Node"]:
        """A mapping with fixed keys. An optional key with no value counts as absent."""
        found: dict[str, Node] = {}
        for written, node in self.entries().items():
            key = written.lower()
            if key not in known:
                cut = f"; if it belongs to the text before the comma, {QUOTE_IT}" if node.value == "" else ""
                hint = suggestion(key, known, otherwise=cut)
                raise node.key_error(f"unknown key {shown(written)} in {self.label}{hint}")
            if key in found:
                raise node.key_error(f"repeated key {shown(written)}")
            found[key] = node
        for key in required:
            if key not in found:
                raise self.key_error(f"{self.label} needs `{key}`")
        return {key: node for key, node in found.items() if key in required or not node.is_null}


def shown(text: str) -> str:
    """A user's text, short and on one line, for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def suggestion(word: str, known: Collection[str], otherwise: str = "") -> str:
    """The end of a message about an unknown word."""
    if close := get_close_matches(word[:100].lower(), list(known), n=1):
        return f"; did you mean {close[0]!r}?"
    return otherwise or (f"; expected one of: {', '.join(known)}" if known else "")


def read_document(path: Path) -> Node:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from None
    return parse_document(data, str(path))


def parse_document(data: bytes, source: str) -> Node:
    if len(data) > MAX_BYTES:
        raise InputError(f"the file is larger than {MAX_BYTES >> 20} MB", source)
    try:
        return _Composer(data, source).document()
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise InputError(f"not UTF-8 text: {error.reason}", source, line) from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, data, source) from None


def _syntax_error(error: yaml.MarkedYAMLError, data: bytes, source: str) -> InputError:
    context, problem = error.context or "", error.problem or ""
    # An unclosed quote or bracket is noticed far below the line that opened it.
    opened_earlier = "flow" in context or "quoted" in context or "simple key" in context
    mark = error.context_mark if opened_earlier and error.context_mark else error.problem_mark
    number = mark.line if mark else 0
    line = b"".join(data.splitlines()[number : number + 1])
    hint = ""
    if re.match(rb" *\t", line):
        hint = "; indent with spaces, not tabs"
    elif line.startswith(b"```"):
        hint = "; remove the Markdown fence"
    elif b":\xc2\xa0" in data or b"\n\xc2\xa0" in data:
        hint = "; the file has no-break spaces where YAML needs ordinary ones"
    elif re.search(rb"\{\w+\}", line):
        hint = f"; YAML reads {{ as the start of a mapping, so {QUOTE_IT}"
    elif "mapping values" in problem:
        hint = f"; check the indentation, and if the text has ': ' in it, {QUOTE_IT}"
    elif "cannot start any token" in problem:
        hint = f"; {QUOTE_IT}"
    return InputError(f"not valid YAML: {problem} {context}".rstrip() + hint, source, number + 1)


class _Anchored(Struct, frozen=True):
    node: Node
    values: int
    size: int
    height: int


class _Composer:
    """Builds the tree from libyaml's events. Its own composer has no limits and accepts repeated keys."""

    def __init__(self, data: bytes, source: str) -> None:
        self.events: Iterator[Any] = yaml.parse(data, Loader=yaml.CSafeLoader)
        self.source = source
        self.anchors: dict[str, _Anchored] = {}
        self.values = self.size = self.deepest = 0
        lines = data.decode("utf-8-sig", "replace").splitlines() if re.search(rb" #\d", data) else []
        self.suspect_lines = {number: line for number, line in enumerate(lines) if " #" in line}

    def document(self) -> Node:
        roots = [
            self.node(next(self.events), 0, "the file")
            for event in self.events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        roots = [root for root in roots if not root.is_null]
        if len(roots) > 1:
            raise roots[1].error("a second YAML document starts here; remove the `---` above it")
        return roots[0] if roots else Node("", self.source, 1)

    def node(self, event: Any, depth: int, label: str, key_line: int | None = None) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if (target := self.anchors.get(event.anchor or "")) is None:
                cause = f"*{event.anchor} names no earlier anchor; if it is text, {QUOTE_IT}"
                raise InputError(cause, self.source, line)
            self.count(target.values, target.size, depth + target.height, line)
            return Node(target.node.value, self.source, line, target.node.plain, label, key_line)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise InputError(f"YAML reads ! as a tag, and none is supported; {QUOTE_IT}", self.source, line)
        values, size, deepest = self.values, self.size, self.deepest
        self.deepest = 0
        value: str | list[Node] | dict[str, Node]
        plain = False
        if isinstance(event, yaml.ScalarEvent):
            value, plain = event.value, not event.style and event.tag is None
            self.count(1, len(value), depth, line)
            if plain and self.suspect_lines:
                self.refuse_cut_text(event)
        else:
            self.count(1, 0, depth, line)
            is_list = isinstance(event, yaml.SequenceStartEvent)
            value = self.sequence(depth + 1, label) if is_list else self.mapping(depth + 1)
        node = Node(value, self.source, line, plain, label, key_line)
        if event.anchor:
            height = self.deepest - depth
            self.anchors[event.anchor] = _Anchored(node, self.values - values, self.size - size, height)
        self.deepest = max(deepest, self.deepest)
        return node

    def sequence(self, depth: int, label: str) -> list[Node]:
        items = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.append(self.node(event, depth, f"an item of {label}"))
        return items

    def mapping(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key = self.node(event, depth, "a key")
            name = key.text(blank=True)
            node = self.node(next(self.events), depth, f"`{name[:60]}`", key.line)
            if name == "<<" and key.plain:
                for item in node.items():
                    merged |= {key: value for key, value in item.entries().items() if key not in merged}
            elif name in entries:
                raise key.error(f"repeated key {shown(name)} (first on line {entries[name].key_line})")
            else:
                entries[name] = node
        return merged | entries

    def count(self, values: int, size: int, depth: int, line: int) -> None:
        self.values += values
        self.size += size
        if depth > self.deepest:
            self.deepest = depth
        if depth > MAX_DEPTH:
            raise InputError(f"nested more than {MAX_DEPTH} levels deep", self.source, line)
        if self.values > MAX_VALUES or self.size > MAX_BYTES:
            cause = f"more than {MAX_VALUES:,} values or {MAX_BYTES >> 20} MB, counting what aliases repeat"
            raise InputError(cause, self.source, line)

    def refuse_cut_text(self, event: Any) -> None:
        """`prompt: Fix bug #12` would silently lose its end."""
        end = event.end_mark
        if _NUMBER_SIGN.match(self.suspect_lines.get(end.line, ""), end.column):
            cause = f"YAML reads ' #' as the start of a comment; {QUOTE_IT}, or put a space after the #"
            raise InputError(cause, self.source, end.line + 1)
