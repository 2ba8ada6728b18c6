"""Decides every assertion but a rubric, and words a failure without quoting the agent."""

import json
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

import msgspec
import regex

from cacheeval.answers.evidence import Evidence, ToolUse
from cacheeval.core.assertions import (
    Assertion,
    Called,
    Contains,
    Equals,
    InOrder,
    NotCalled,
    NotContains,
    Regex,
    Rubric,
    Schema,
    as_written,
)
from cacheeval.core.trial import Failure

MATCH_SECONDS = 2.0
_MOST_QUOTED = 120
_NOT_JSON = object()


class UndecidedError(Exception):
    """The answer is neither right nor wrong. The message is fit for a public report."""


def first_failure(assertions: Sequence[Assertion], evidence: Evidence) -> Failure | None:
    """One that fails settles it, even beside one that cannot be decided."""
    undecided = None
    for place, assertion in enumerate(assertions, 1):
        try:
            if not isinstance(assertion, Rubric) and not _holds(assertion, evidence):
                return failure_of(place, assertion)
        except (TimeoutError, RecursionError, MemoryError):
            undecided = undecided or f"{named(place, assertion)} takes too long to decide"
    if undecided:
        raise UndecidedError(undecided)
    return None


def failure_of(place: int, assertion: Assertion) -> Failure:
    return Failure("assertion", f"failed {named(place, assertion)}")


def named(place: int, assertion: Assertion) -> str:
    """Such as `assertion 2 (contains: "refunded")`. `place` counts from 1."""
    ((kind, value),) = as_written(assertion).items()
    stated = json.dumps(value, ensure_ascii=False).replace("\\\\", "\\")  # A pattern reads as written.
    return f"assertion {place} ({kind}: {stated[:_MOST_QUOTED]}{'…' * (len(stated) > _MOST_QUOTED)})"


def _holds(assertion: Assertion, evidence: Evidence) -> bool:
    answer = evidence.answer.replace("\r\n", "\n")
    match assertion:
        case Contains():
            return assertion.text in answer
        case NotContains():
            return assertion.text not in answer
        case Regex():
            return _matches(assertion.pattern, answer.strip())
        case Equals(value=str(text)):
            return answer.strip() == text.strip()
        case Equals():
            return _alike(assertion.value, _json(answer), extra_keys=False)
        case Schema():
            return (data := _json(answer)) is not _NOT_JSON and _accepts(assertion.schema, data)
        case Called():
            return any(_is_call(assertion, use) for use in evidence.calls)
        case NotCalled():
            return not any(_is_call(assertion, use) for use in evidence.calls)
        case InOrder():
            later = iter(evidence.calls)
            return all(any(_is_call(wanted, use) for use in later) for wanted in assertion.calls)
    raise TypeError("only a judge decides a rubric")


def _matches(pattern: str, text: str) -> bool:
    """`re` can be neither timed nor interrupted, and the text is a model's."""
    return regex.search(pattern, text, timeout=MATCH_SECONDS, concurrent=True) is not None


def _json(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return _NOT_JSON


def _accepts(schema: dict[str, Any], data: Any) -> bool:
    from jsonschema import ValidationError, validators
    from referencing import Registry

    def pattern(_validator: Any, stated: str, value: Any, _schema: Any) -> Iterator[Exception]:
        if isinstance(value, str) and not _matches(stated, value):
            yield ValidationError("no match")

    validator = validators.extend(validators.validator_for(schema), {"pattern": pattern})
    # A `$ref` back to a root that names its draft would return to the stock validator.
    own = {key: value for key, value in schema.items() if key != "$schema"}
    if "patternProperties" in json.dumps(own):
        own = _with_names_matched(own, schema.get("$schema", ""), set(_names(data)))
    return bool(validator(own, registry=Registry()).is_valid(data))  # This registry fetches nothing.


def _with_names_matched(schema: dict[str, Any], draft: str, names: set[str]) -> dict[str, Any]:
    """Three keywords give `patternProperties` to `re`, so each pattern becomes a list of what it matches."""
    from referencing.jsonschema import DRAFT202012, specification_with

    schema = deepcopy(schema)
    waiting, holders = [specification_with(draft, default=DRAFT202012).create_resource(schema)], {}
    while waiting:
        resource = waiting.pop()
        waiting += resource.subresources()
        if isinstance(resource.contents, dict) and "patternProperties" in resource.contents:
            holders[id(resource.contents)] = resource.contents
    for holder in holders.values():
        holder["patternProperties"] = _Matched(holder["patternProperties"], names)
    return schema


class _Matched(dict[str, Any]):
    def __init__(self, stated: dict[str, Any], names: set[str]) -> None:
        self._stated = stated
        for number, (pattern, inner) in enumerate(stated.items()):
            found = [re.escape(name) for name in names if _matches(pattern, name)]
            self[rf"(?#{number})\A(?:{'|'.join(found) if found else '(?!)'})\Z"] = inner

    def __missing__(self, pattern: str) -> Any:
        """A `$ref` still names the pattern as it was written."""
        return self._stated[pattern]


def _names(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        yield from data
    for inner in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from _names(inner)


def _is_call(wanted: Called | NotCalled, use: ToolUse) -> bool:
    return use.name == wanted.name and (
        not wanted.arguments or _alike(wanted.arguments, use.arguments, extra_keys=True)
    )


def _alike(wanted: Any, found: Any, *, extra_keys: bool) -> bool:
    """As JSON compares: 1 is 1.0, and is neither true nor "1"."""
    if isinstance(wanted, dict):
        return (
            isinstance(found, dict)
            and (wanted.keys() <= found.keys() if extra_keys else wanted.keys() == found.keys())
            and all(_alike(value, found[key], extra_keys=extra_keys) for key, value in wanted.items())
        )
    if isinstance(wanted, list):
        return (
            isinstance(found, list)
            and len(wanted) == len(found)
            and all(_alike(*pair, extra_keys=extra_keys) for pair in zip(wanted, found, strict=True))
        )
    return bool(wanted == found) and isinstance(wanted, bool) == isinstance(found, bool)
