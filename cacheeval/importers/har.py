"""HTTP archives, from a browser or a proxy."""

import base64
from collections.abc import Iterator

from msgspec import Raw, Struct

from cacheeval.core.errors import InputError
from cacheeval.core.exchange import Exchange
from cacheeval.dialects import find_endpoint
from cacheeval.importers.exchanges import ExchangeReader, unpacked
from cacheeval.importers.source import Source, decode
from cacheeval.importers.values import Method, seconds


class _Header(Struct):
    name: str
    value: str | int | None = None


class _Content(Struct):
    text: str | None = None
    encoding: str | None = None


class _Request(Struct):
    method: Method
    url: str
    headers: list[_Header] | None = None
    postData: _Content | None = None


class _Response(Struct):
    status: int | None = None
    headers: list[_Header] | None = None
    content: _Content | None = None


class _Entry(Struct):
    request: _Request
    response: _Response | None = None
    startedDateTime: str | None = None
    time: float | None = None


class _Start(Struct):
    startedDateTime: str | None = None


class _Log(Struct):
    entries: list[Raw]


class _Archive(Struct):
    log: _Log


class Har(ExchangeReader):
    def exchanges(self, source: Source) -> Iterator[tuple[int | None, Exchange]]:
        for _, archive in source.records(_Archive):
            # A recorder may list entries as they end. Each is decoded only in its turn.
            for index, raw in sorted(enumerate(archive.log.entries, 1), key=lambda entry: _start(entry[1])):
                try:
                    entry = decode(raw, _Entry)
                    if find_endpoint(entry.request.method, entry.request.url):
                        yield None, _exchange(entry)
                except InputError as error:
                    source.problem(None, f"entry {index}: {error.cause}")


def _start(entry: Raw) -> float:
    try:
        return seconds(decode(entry, _Start).startedDateTime) or 0
    except InputError:
        return 0


def _exchange(entry: _Entry) -> Exchange:
    """With no arrivals: `timings.wait` ends at the headers, and so is no time to first token."""
    request, response = entry.request, entry.response or _Response()
    sent, received = ({h.name.lower(): str(h.value) for h in m.headers or ()} for m in (request, response))
    return Exchange(
        request.method,
        request.url,
        sent,
        _body(request.postData, sent),
        max(response.status or 0, 0),
        received,
        _body(response.content, received),
        started=seconds(entry.startedDateTime),
        duration_s=entry.time / 1000 if entry.time is not None and 0 <= entry.time < 1e12 else None,
    )


def _body(content: _Content | None, headers: dict[str, str]) -> bytes:
    if content is None or content.encoding != "base64":
        return ((content and content.text) or "").encode()
    try:
        return unpacked(base64.b64decode(content.text or ""), headers)
    except ValueError:
        raise InputError("its body is not valid base64") from None
