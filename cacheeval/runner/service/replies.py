"""What a service's reply says: one JSON value, plain text, or a stream of events."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from cacheeval.core.trial import Failure, FailureKind
from cacheeval.suite.model import Request
from cacheeval.suite.service import json_steps

_DELTAS = (
    ("text-delta", "$.delta"),  # The AI SDK
    ("TEXT_MESSAGE_CONTENT", "$.delta"),  # AG-UI
    ("response.output_text.delta", "$.delta"),  # Responses
    ("content_block_delta", "$.delta.text"),  # Messages
    (None, "$.choices[0].delta.content"),  # Chat Completions
    (None, "$.message.content"),  # Ollama
)
"""Published streams: the `type` of the events that hold the answer's pieces, and where."""
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n|\r|\n|\Z)")
_LINES = re.compile(r"ndjson|jsonl|json-?lines|stream\+json")
_AI_SDK_4 = "x-vercel-ai-data-stream"
_AI_SDK_4_PARTS = {"0": "text-delta", "3": "error"}


class BadReplyError(Exception):
    def __init__(self, text: str, kind: FailureKind = "bad_reply") -> None:
        super().__init__(text)
        self.failure = Failure(kind, text)


class Event(NamedTuple):
    name: str
    data: Any
    """None unless it is JSON."""
    text: str
    end: int
    """How many bytes of the reply it took to have it."""
    streamed: bool = True


class Said(NamedTuple):
    text: str
    first: int
    """How many bytes of the reply it took for some of the answer to show."""
    is_mixed: bool = False
    """It is a whole reply with several texts, such as an answer and the tool results behind it."""


def events_of(headers: Mapping[str, str], body: bytes, *, wants_json: bool) -> list[Event]:
    """`wants_json` is for a service that does not say what it sends."""
    kind = headers.get("content-type", "").lower()
    if _AI_SDK_4 in headers:
        return list(_ai_sdk_4(body))
    if "event-stream" in kind or (
        wants_json and body.lstrip().startswith((b"data:", b"event:", b"id:", b":"))
    ):
        return list(_server_sent(body))
    text = body.decode("utf-8-sig", "replace")
    if not (wants_json or "json" in kind):
        return [Event("", None, text, 1, streamed=False)]
    if not _LINES.search(kind) and (whole := _event("", text, len(body))).data is not None:
        return [whole._replace(streamed=False)]
    return [_event("", line + "\n", end) for line, end in _lines(body) if line.strip()]


def _event(name: str, text: str, end: int) -> Event:
    try:
        return Event(name, msgspec.json.decode(text), text, end)
    except (msgspec.DecodeError, RecursionError):
        return Event(name, None, text, end)


def _lines(body: bytes) -> Iterator[tuple[str, int]]:
    return ((line[1].decode("utf-8-sig", "replace"), line.end()) for line in _LINE.finditer(body))


def _server_sent(body: bytes) -> Iterator[Event]:
    name, data = "", list[str]()
    for line, end in _lines(body):
        field, _, value = line.partition(":")
        if field == "data":
            data.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip()
        elif not line:
            if data and data != ["[DONE]"]:
                yield _event(name, "\n".join(data), end)
            name, data = "", []


def _ai_sdk_4(body: bytes) -> Iterator[Event]:
    for line, end in _lines(body):
        part, _, value = line.partition(":")
        if part in _AI_SDK_4_PARTS:
            event = _event("", value, end)
            yield event._replace(data={"type": _AI_SDK_4_PARTS[part], "delta": event.data})


def at(data: Any, path: str) -> Any:
    """None where there is nothing."""
    for step in json_steps(path) or ():
        if isinstance(step, str):
            data = data.get(step) if isinstance(data, dict) else None
        else:
            data = data[step] if isinstance(data, list) and -len(data) <= step < len(data) else None
    return data


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def found_at(events: list[Event], path: str) -> list[Said]:
    values = ((at(event.data, path), event.end) for event in events)
    return [Said(as_text(value), end) for value, end in values if value is not None]


def answer_in(events: list[Event], request: Request) -> Said:
    # A stream has sent its 200 by the time that it fails.
    if any(event.name == "error" or at(event.data, "$.type") == "error" for event in events):
        raise BadReplyError("answered with an error event", "error_reply")
    events = [event for event in events if _counts(event, request.where)]
    if not (path := request.answer or request.deltas):
        if pieces := _published_deltas(events):
            return _joined(pieces)
        objects = [event.data for event in events if isinstance(event.data, dict | list)]
        return _joined(_all_the_text(events))._replace(is_mixed=_count_texts(objects) > 1)
    if not (found := found_at(events, path)):
        raise BadReplyError(f"gave a reply with nothing at {path}")
    joined = _joined(found)
    return joined._replace(text=found[-1].text) if request.answer else joined


def _counts(event: Event, where: Mapping[str, str]) -> bool:
    values = (event.name if place == "event" else at(event.data, place) for place in where)
    return list(map(as_text, values)) == list(where.values())


def _published_deltas(events: list[Event]) -> list[Said]:
    for kind, path in _DELTAS:
        if found := found_at([event for event in events if at(event.data, "$.type") == kind], path):
            return found
    return []


def _all_the_text(events: list[Event]) -> list[Said]:
    """Text runs on, though a token such as `[1]` is JSON by chance. A stream's objects get a line each."""
    if not all(isinstance(event.data, str | dict | list) for event in events):
        return [Said(event.text, event.end) for event in events]
    after = "\n" if any(event.streamed for event in events) else ""
    return [Said(as_text(e.data) + ("" if isinstance(e.data, str) else after), e.end) for e in events]


def _count_texts(values: list[Any]) -> int:
    """Those of several words, which an id or a status is not."""
    texts = set()
    while values:
        value = values.pop()
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str) and " " in value:
            texts.add(value)
    return len(texts)


def _joined(pieces: list[Said]) -> Said:
    return Said("".join(piece.text for piece in pieces), next((p.first for p in pieces if p.text), 0))
