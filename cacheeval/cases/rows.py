"""A record with named fields, such as a row of a table or a line of JSON, as a case."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from cacheeval.cases.case import Case, Choices, Expected, Place, var_name
from cacheeval.cases.promptfoo_assertions import escaped
from cacheeval.cases.templates import names_in, render
from cacheeval.cases.transcripts import transcribe
from cacheeval.core.assertions import Assertion, Called, Contains, Equals, NotContains, Regex, Rubric
from cacheeval.core.errors import InputError
from cacheeval.core.transcript import Task, Unchecked
from cacheeval.importers.messages import as_text, first, is_chat, parsed, read_messages
from cacheeval.suite import values
from cacheeval.suite.assertions import KINDS, read_assertions
from cacheeval.suite.document import Node, parse_document, shown

_CHATS = ("messages", "conversation", "conversations", "turns", "traj")
_PROMPTS = ("prompt", "input", "question", "query", "user_input", "user_message", "message", "text")
_IDS = ("id", "case_id", "task_id", "test_id", "test_case_id", "conversation_id")
_CUSTOMERS = ("customer", "customer_id", "user_id", "user")
_ANSWERS = (
    *("expected", "expected_output", "expected_answer", "expected_response", "ideal", "answer"),
    *("reference", "reference_answer", "reference_output", "ground_truth", "target", "output", "outputs"),
)
_CALLS = tuple(f"expected_{what}{s}" for what in ("call", "tool_call", "tool") for s in ("s", ""))
_PHRASES = re.compile(
    r"(?:expect(?:ed|s)?_|(?:must|should)_(?P<no>not_)?(?=contain|include|mention|say))"
    r"(?:(?:answer|output|response)_)?(?:key_?)?"
    r"(?:contains?|includes?|mentions?|say|(?:phrase|word|substring|string|text|snippet|term)(?P<many>s)?)"
)
"""Columns such as `expected_phrase`, `expected_keywords` and `must_not_contain`."""
_SOUNDS_EXPECTED = re.compile(r"(^|_)(expect|assert|criteri|(should|must)(_|$))")
_OF_THE_REQUEST = ("metadata", "system", "tools", "model")


@lru_cache(maxsize=4096)
def key_of(name: str) -> str:
    """`Customer ID`, `customerId` and `customer_id` are one name."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


def has_prompt(names: Iterable[str]) -> bool:
    return any(key_of(name) in (*_CHATS, *_PROMPTS) for name in names)


def is_column(name: str, choices: Choices) -> bool:
    known = key_of(name) in (*_CHATS, *_PROMPTS, *_IDS, *_ANSWERS) or name.startswith("__")
    return known or name in names_in(choices.prompt or "")


def read_row(record: Any, place: Place, choices: Choices) -> Case:
    if is_chat(record):
        record = {"messages": record}
    if not isinstance(record, dict):
        raise InputError('a case is an object, such as {"prompt": "Hi"}, or a list of chat messages')
    fields = _flat(record)
    names: dict[str, str] = {}
    for name in (name for name, value in fields.items() if value not in (None, "")):
        if (other := names.setdefault(key_of(name), name)) != name and fields[other] != fields[name]:
            raise InputError(f"{shown(other)} and {shown(name)} are one field, with two values")
    if {"trace_id", "start_time"} <= names.keys():
        raise InputError("this is a table of traces; export them as JSON or JSONL")

    def take(*keys: str) -> Any:
        return next((fields[names.pop(key)] for key in keys if key in names), None)

    case_id, required = take(*_IDS), take("required")
    stated = [(key, take(key)) for key in list(names) if key in (*KINDS, "assert", *_ANSWERS, *_CALLS)]
    stated += [(key, take(key)) for key in list(names) if _SOUNDS_EXPECTED.search(key)]
    metadata = parsed(fields.get(names.get("metadata", "")))
    rest = {name: fields[name] for key, name in names.items() if key not in _OF_THE_REQUEST}
    task, notes = opening(rest, render(choices.prompt, fields) if choices.prompt else None, list(fields))
    if "customer" not in task.vars and isinstance(metadata, dict) and (customer := _customer(metadata)):
        task = replace(task, vars=task.vars | {"customer": customer})
    checks = [each for key, value in stated for each in _checks(key, value, choices.expected, task)]
    if choices.expected == "contains" and any(key in _ANSWERS for key, _ in stated):
        notes += ("the answer must contain the expected one, word for word; --expected has other ways",)
    is_required = required is not None and values.flag(Node(as_text(required), "", label="`required`"))
    task = replace(checked(task, checks), required=is_required)
    return Case(task, place, "" if case_id is None else as_text(case_id), notes=notes)


def opening(fields: dict[str, Any], prompt: Any, all_names: list[str]) -> tuple[Task, tuple[str, ...]]:
    """What the user says: `prompt`, else the field that holds it. The other fields are the task's `vars`."""
    fields, notes = dict(fields), list[str]()
    if prompt is None:
        names = {key_of(name): name for name in fields if fields[name] not in (None, "")}
        known = [names[key] for key in (*_CHATS, *_PROMPTS) if key in names]
        has_column = has_prompt(all_names)
        others = [] if has_column else [name for key, name in names.items() if key not in _CUSTOMERS]
        if not known and has_column:
            raise InputError("its prompt is empty")
        if not known and len(others) != 1:
            raise InputError(
                f"which of {', '.join(map(shown, all_names[:12])) or 'its fields'} does the user say? "
                "Name it `prompt`, or give --prompt '{{NAME}}'"
            )
        name = (known or others)[0]
        prompt = fields.pop(name)
        if len(known) > 1:
            notes.append(f"the prompt is {shown(name)} alone; --prompt can join it with {shown(known[1])}")
        if key_of(name) in _CHATS:
            prompt = _as_chat(name, parsed(prompt))
    if is_chat(prompt):
        task, made = transcribe(read_messages(prompt))
        notes += made
    else:
        task = Task("", as_text(prompt))
    variables = {var_name(name): as_text(value) for name, value in fields.items() if value not in (None, "")}
    if customer := _customer(fields):
        variables = {name: text for name, text in variables.items() if name.lower() != "customer"}
        variables = {"customer": customer} | variables
    return replace(task, vars=variables), tuple(notes)


def checked(task: Task, checks: Iterable[Assertion | Unchecked]) -> Task:
    listed = list(checks)
    return replace(
        task,
        assertions=tuple(each for each in listed if not isinstance(each, Unchecked)),
        unchecked=tuple(each for each in listed if isinstance(each, Unchecked)),
    )


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """The datasets of LangSmith and Langfuse keep a case's own fields under `inputs` or `input`."""
    fields: dict[str, Any] = {}
    for name, value in record.items():
        key = key_of(name)
        if key in ("input", "inputs", "vars") and isinstance(value, dict):
            fields |= value
        else:
            fields["input" if key == "inputs" else name] = value
    if any(key_of(name) == "dataset_id" for name in record):  # The rest is the service's bookkeeping.
        kept = (*_IDS, *_ANSWERS, *_PROMPTS, "metadata")
        return {name: value for name, value in fields.items() if name not in record or key_of(name) in kept}
    return fields


def _as_chat(name: str, value: Any) -> list[Any]:
    if isinstance(value, list) and value and all(isinstance(turn, str) for turn in value):
        return [{"role": "user", "content": turn} for turn in value]
    if not is_chat(value):
        raise InputError(f"{shown(name)} must be a list of messages, each with a `role` and a `content`")
    return list(value)


def _customer(fields: dict[str, Any]) -> str:
    named = {key_of(name): value for name, value in fields.items() if value != ""}
    found = first(named, *_CUSTOMERS)
    return "" if found is None else as_text(found)


def _checks(key: str, value: Any, expected: Expected, task: Task) -> Iterator[Assertion | Unchecked]:
    if value in ([], {}):
        return
    if key in (*KINDS, "assert"):
        is_text = key in ("contains", "not_contains", "regex", "equals", "rubric")
        value = value if is_text else parsed(value)
        several = value if isinstance(value, list) and key not in ("equals", "in_order") else [value]
        yield from _our_own(several if key == "assert" else [{key: each} for each in several])
    elif key in _CALLS:
        calls = parsed(value)
        yield from map(_called, calls if isinstance(calls, list) else as_text(calls).split(","))
    elif key == "expected_outputs" and isinstance(texts := parsed(value), list) and len(task.said) == 1:
        yield from (Contains(as_text(text)) for text in texts)
    elif column := _PHRASES.fullmatch(key):
        yield from map(NotContains if column["no"] else Contains, _phrases(value, many=bool(column["many"])))
    elif key in _ANSWERS:
        yield _answer(key, value, expected)
    else:  # With several turns, `expected_outputs` may be in any answer, and `assert` sees the last.
        yield Unchecked(key, as_text(value))


def _phrases(value: Any, *, many: bool) -> list[str]:
    """A cell of several is a list, or is cut at its strongest separator. The comma of 1,000 is none."""
    if not isinstance(texts := parsed(value), list):
        text = as_text(value)
        separator = r"[;|\n]" if re.search(r"[;|\n]", text) else r"(?<!\d),|,(?!\d)"
        texts = re.split(separator, text) if many else [text]
    return [phrase for each in texts if (phrase := as_text(each).strip())]


def _our_own(stated: list[Any]) -> tuple[Assertion, ...]:
    return read_assertions(
        parse_document(json.dumps(stated, ensure_ascii=False).encode(errors="replace"), "")
    )


def _called(call: Any) -> Called:
    named = first(call, "function") or call
    name = call if isinstance(call, str) else first(named, "name", "tool")
    arguments = parsed(first(named, "arguments", "kwargs", "args", "input")) or {}
    if not isinstance(name, str) or not isinstance(arguments, dict):
        raise InputError("an expected call is a tool's name, or an object with `name` and `arguments`")
    return Called(name.strip(), arguments)


def _answer(key: str, value: Any, expected: Expected) -> Assertion | Unchecked:
    if isinstance(value, dict) and len(value) == 1 and key_of(next(iter(value))) in (*_ANSWERS, "response"):
        [value] = value.values()
    if expected == "rubric":
        return Rubric(f"The answer agrees with this one: {as_text(value)}")
    if isinstance(value, list) and all(isinstance(text, str) and text for text in value):
        any_one = "|".join(map(escaped, value))
        return Regex(any_one if expected == "contains" else rf"\A\s*(?:{any_one})\s*\Z")
    if isinstance(value, dict | list):
        return Equals(value) if expected == "equals" else Unchecked(key, as_text(value))
    return Contains(as_text(value)) if expected == "contains" else Equals(as_text(value))
