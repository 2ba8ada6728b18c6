"""A large YAML file as plain data, built from the parser's events so that no tag can run anything."""

import base64
from typing import Any

import yaml

from cacheeval.core.errors import InputError
from cacheeval.importers.source import MAX_RECORD

MAX_DEPTH = 200
MAX_REPEATED = 1_000_000
"""Values that aliases may repeat. Their text counts towards MAX_RECORD."""

_STANDARD = "tag:yaml.org,2002:"
_NO_KEY = object()


class _Open:
    """A list or mapping whose end has not come."""

    def __init__(self, value: Any, anchor: str | None, values: int, size: int) -> None:
        self.value, self.anchor, self.values, self.size = value, anchor, values, size
        self.key: Any = _NO_KEY

    def add(self, item: Any) -> None:
        if isinstance(self.value, list):
            self.value.append(item)
        elif self.key is _NO_KEY:
            self.key = item if isinstance(item, str | int) else None
        else:
            if self.key == "<<" and isinstance(item, dict):
                self.value.update(item | self.value)
            else:
                self.value[str(self.key)] = item
            self.key = _NO_KEY


def load_plain(data: bytes) -> list[Any]:
    """Each document in it. A tag such as `!!python/object` is ignored, and what it wraps is kept."""
    scalars = yaml.SafeLoader("")
    anchors: dict[str | None, tuple[Any, int, int]] = {}
    stack = [_Open([], None, 0, 0)]
    values = size = repeated = line = 0
    try:
        for event in yaml.parse(data, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            line = event.start_mark.line + 1 if event.start_mark else line
            if isinstance(event, yaml.ScalarEvent):
                item = _scalar(event, scalars)
                values, size = values + 1, size + len(event.value)
                anchors[event.anchor] = item, 1, len(event.value)
                stack[-1].add(item)
            elif isinstance(event, yaml.CollectionStartEvent):
                if len(stack) > MAX_DEPTH:
                    raise InputError(f"it nests deeper than {MAX_DEPTH} levels", line=line)
                empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
                stack.append(_Open(empty, event.anchor, values, size))
                values += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                done = stack.pop()
                anchors[done.anchor] = done.value, values - done.values, size - done.size
                stack[-1].add(done.value)
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise InputError("an alias names nothing that has ended before it", line=line)
                item, more, longer = anchors[event.anchor]
                values, size, repeated = values + more, size + longer, repeated + more
                if repeated > MAX_REPEATED or size > MAX_RECORD:
                    raise InputError("its aliases repeat more than the limit allows", line=line)
                stack[-1].add(item)
    except (yaml.YAMLError, ValueError, LookupError) as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError("this is not whole, valid YAML", line=mark.line + 1 if mark else line) from None
    return stack[0].value  # type: ignore[no-any-return]


def _scalar(event: yaml.ScalarEvent, scalars: yaml.SafeLoader) -> Any:
    if event.tag in ("!binary", f"{_STANDARD}binary", f"{_STANDARD}python/bytes"):
        return base64.b64decode(event.value)
    if event.style or len(event.value) > 64:
        return event.value
    tag = event.tag or scalars.resolve(yaml.ScalarNode, event.value, (True, False))
    if tag.removeprefix(_STANDARD) not in ("null", "bool", "int", "float"):
        return event.value
    return scalars.yaml_constructors[tag](scalars, yaml.ScalarNode(tag, event.value))
