"""One conversation as its client sees it: the session, cookies and history that each POST carries."""

import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from aiohttp import FormData, Payload

from cacheeval.core.errors import InputError
from cacheeval.processes.command import fill, mentions
from cacheeval.runner.service.replies import (
    BadReplyError,
    Event,
    Said,
    answer_in,
    as_text,
    events_of,
    found_at,
)
from cacheeval.suite.model import Request
from cacheeval.suite.service import FORMS

_SESSION = "{session}"


class Post(NamedTuple):
    path: str
    headers: dict[str, str]
    body: bytes | Payload


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    """Names are lower case."""
    cookies: dict[str, str]
    """Empty for one that it deletes."""
    body: bytes
    arrivals: list[tuple[int, float]]
    """For each chunk: the bytes so far, and when, in seconds since the epoch."""


class Chat:
    """Sends nothing itself."""

    def __init__(self, request: Request, values: Mapping[str, str]) -> None:
        self._request, self._values = request, dict(values)
        self._session: str | None = None if request.session else str(uuid.uuid4())
        """None until the service has chosen it."""
        self._cookies: dict[str, str] = {}
        self._history: list[tuple[str, str, str]] = []

    def opening(self) -> Post | None:
        """What must be sent ahead of the first turn."""
        if self._history or not (opening := self._request.open):
            return None
        return self._post(opening.path, opening.body, {})

    def opened(self, reply: Reply) -> None:
        self._take_in(reply, self._request.session or "")

    def ask(self, prompt: str, image: str = "") -> Post:
        self._history.append((uuid.uuid4().hex, "user", prompt))
        return self._post(self._request.path, self._request.body, {"prompt": prompt, "image": image})

    def hear(self, reply: Reply) -> Said:
        # After an opening, a reply's `id` is likely its own.
        place = "" if self._request.open else self._request.session or ""
        said = answer_in(self._take_in(reply, place), self._request)
        self._history.append((uuid.uuid4().hex, "assistant", said.text))
        return said

    def _take_in(self, reply: Reply, place: str) -> list[Event]:
        """`place` is where it has the session's id, if it should."""
        if not 200 <= reply.status < 300:
            raise BadReplyError(f"answered HTTP {reply.status}", "error_reply")
        self._cookies = {name: value for name, value in (self._cookies | reply.cookies).items() if value}
        request = self._request
        wants_json = bool(request.answer or request.deltas or request.where or place.startswith("$"))
        events = events_of(reply.headers, reply.body, wants_json=wants_json)
        if place:
            kind, _, name = place.partition(":")
            if place.startswith("$"):
                chosen = next((each.text for each in found_at(events, place)), None)
            else:
                chosen = reply.headers.get(name.lower()) if kind == "header" else reply.cookies.get(name)
            # The latest holds, as some services give a new one with each reply.
            self._session = chosen or self._session
            if self._session is None:
                raise BadReplyError(f"gave a reply with no session id at {place}", "no_session")
        return events

    def _post(self, path: str, body: Any, own: dict[str, str]) -> Post:
        lists: dict[str, list[Any]] = {
            "{messages}": [{"role": role, "content": text} for _, role, text in self._history],
            "{ui_messages}": [
                {"id": name, "role": role, "parts": [{"type": "text", "text": text}]}
                for name, role, text in self._history
            ],
        }
        values = self._values | own | {"session": self._session or ""}
        values |= {name[1:-1]: as_text(items) for name, items in lists.items()}

        def filled(value: Any) -> Any:
            """Into the parsed value, so that no text can be taken for JSON."""
            if isinstance(value, dict):
                return {key: filled(item) for key, item in value.items() if self._session or item != _SESSION}
            if isinstance(value, list):
                spliced = (lists.get(item) if isinstance(item, str) else None for item in value)
                return [
                    each for item, all_ in zip(value, spliced, strict=True) for each in all_ or [filled(item)]
                ]
            return lists.get(value) or fill(value, values) if isinstance(value, str) else value

        headers = self._headers(values)
        stated = headers.get("content-type", "").lower()
        data: bytes | Payload
        if isinstance(body, str) and body not in lists:
            kind, data = "text/plain; charset=utf-8", fill(body, values).encode()
        elif stated.startswith(FORMS) and isinstance(body, dict):
            fields = {name: as_text(value) for name, value in filled(body).items()}
            data = FormData(fields, quote_fields=False, default_to_multipart="multipart" in stated)()
            kind = headers["content-type"] = data.content_type  # A multipart form's names its boundary.
        else:
            kind, data = "application/json", as_text(filled(body)).encode()
        in_url = {name: quote(value, safe="") for name, value in values.items() if mentions(path, name)}
        target = quote(fill(path, in_url), safe="%/?&=:@!$'()*+,;")
        return Post(target, {"content-type": kind} | headers, data)

    def _headers(self, values: Mapping[str, str]) -> dict[str, str]:
        stated = self._request.headers.items()
        headers = {
            name.lower(): fill(text, values) for name, text in stated if self._session or text != _SESSION
        }
        if broken := [name for name, text in headers.items() if not text.replace("\t", " ").isprintable()]:
            raise InputError(
                f"the header {broken[0]} of `request` cannot hold a line break or control character"
            )
        own = [f"{name}={value}" for name, value in self._cookies.items()]
        cookies = "; ".join(filter(None, [headers.get("cookie"), *own]))
        return headers | ({"cookie": cookies} if cookies else {})
