"""Stream framing, read and written: server-sent events and the AWS binary event stream."""

import re
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec

from cacheeval.core.errors import UnreadableError
from cacheeval.core.prompt import Json
from cacheeval.dialects.wire import decode, encode

JSON, SSE, AWS_EVENTS = "application/json", "text/event-stream", "application/vnd.amazon.eventstream"
DONE = b"data: [DONE]\n\n"

_DATA = re.compile(rb"\ndata:(.*)")
_EVENT_END = re.compile(rb"\n\r?\n|\r\r|\Z")
_SSE_START = re.compile(rb"\s*(?:data|event|id|retry)?:")
_decode_events = msgspec.json.Decoder(list[Json]).decode
_decode_event = msgspec.json.Decoder(Json).decode


class Stream(msgspec.Struct):
    events: list[Json]
    end_of: Callable[[int], int]
    """How many bytes of the body it takes to know the event at an index."""
    done: bool = False
    """It closes with `[DONE]`."""


def read_stream(body: bytes) -> Stream | None:
    """The whole events of a streamed body, or None for a body that is not a stream."""
    if body[:1] == b"\0":
        return _listed(_aws_events(body))
    if not _SSE_START.match(body):
        # Gemini without `alt=sse` streams one JSON array.
        return _listed(_array_items(body)) if body[:64].lstrip()[:1] == b"[" else None
    # Nearly every stream has one line of JSON an event, and decodes in one go.
    padded = b"\n" + body
    lines = _DATA.findall(padded)
    done = bool(lines) and lines[-1].strip() == b"[DONE]"
    if done:
        lines.pop()
    try:
        events = _decode_events(b"[%b]" % b",".join(lines))
    except msgspec.DecodeError:
        events = []
    if events and len(events) == len(lines) and not body[-8:].rstrip(b"\r\n").endswith(b"\n}"):
        last_line = body[body.rfind(b"\n", 0, len(body) - 4) + 1 :]
        if not last_line.startswith(b"{"):
            return Stream(events, lambda at: next(islice(_DATA.finditer(padded), at, None)).end() - 1, done)
    return _listed(_sse_events(body), done=body.rstrip().endswith(b"[DONE]"))


def _listed(found: Iterable[tuple[Json, int]], *, done: bool = False) -> Stream:
    pairs = list(found)
    return Stream([event for event, _ in pairs], lambda at: pairs[at][1], done)


def _sse_events(body: bytes) -> Iterator[tuple[Json, int]]:
    start = 0
    for boundary in _EVENT_END.finditer(body):
        chunk, start = body[start : boundary.start()].strip(), boundary.end()
        # Gemini sends a mid-stream error with no `data:` before it.
        lines = (line[5:] for line in chunk.splitlines() if line.startswith(b"data:"))
        data = chunk if chunk.startswith(b"{") else b"\n".join(lines).strip()
        if data in (b"", b"[DONE]"):
            continue
        try:
            yield _decode_event(data), boundary.start()
        except (msgspec.DecodeError, UnicodeError):
            if body[start:].strip():
                raise UnreadableError("an event in the middle of the stream is not a JSON object") from None


def _array_items(body: bytes) -> Iterator[tuple[Json, int]]:
    import json  # msgspec cannot stop at the end of a value, which a cut array needs

    # Latin-1 keeps offsets equal to bytes.
    text, scanner, end = body.decode("latin-1"), json.JSONDecoder(), 0
    while (start := text.find("{", end)) >= 0:
        try:
            end = scanner.raw_decode(text, start)[1]
        except ValueError:
            return
        yield _decode_event(body[start:end]), end


def write_sse(events: Iterable[Json], name_key: str = "") -> bytes:
    """Events as `data:` lines, each under an `event:` line if `name_key` says where its name is."""
    if name_key:
        return b"".join(b"event: %b\ndata: %b\n\n" % (e[name_key].encode(), encode(e)) for e in events)
    return b"".join(b"data: %b\n\n" % encode(event) for event in events)


_PRELUDE = struct.Struct(">III")
_STRING, _BYTES = 7, 6
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def _aws_events(body: bytes) -> Iterator[tuple[Json, int]]:
    """Each whole frame as `{name: payload}`, with exceptions as `{"error": ...}`."""
    start = 0
    while start + _PRELUDE.size <= len(body):
        size, headers_size, checksum = _PRELUDE.unpack_from(body, start)
        payload_at, end = start + _PRELUDE.size + headers_size, start + size
        if checksum != zlib.crc32(body[start : start + 8]) or payload_at + 4 > end:
            raise UnreadableError("a frame of the AWS event stream is damaged")
        if end > len(body):
            return
        if zlib.crc32(body[start : end - 4]) != int.from_bytes(body[end - 4 : end]):
            raise UnreadableError("a frame of the AWS event stream fails its checksum")
        headers = _aws_headers(body[start + _PRELUDE.size : payload_at])
        payload = decode(body[payload_at : end - 4] or b"{}")
        if ":event-type" in headers:
            yield {headers[":event-type"]: payload}, end
        else:
            kind = headers.get(":exception-type") or headers.get(":error-code", "")
            yield {"error": {"type": kind, "message": payload.get("message")}}, end
        start = end


def _aws_headers(data: bytes) -> dict[str, str]:
    headers, at = {}, 0
    while at < len(data):
        kind_at = at + 1 + data[at]
        name, kind, at = data[at + 1 : kind_at], data[kind_at], kind_at + 1
        if kind in (_STRING, _BYTES):
            end = at + 2 + int.from_bytes(data[at : at + 2])
            headers[name.decode()] = data[at + 2 : end].decode(errors="replace")
            at = end
        else:
            at += _FIXED_SIZES[kind]
    return headers


def write_aws_events(events: Iterable[tuple[str, Any]]) -> bytes:
    frames = []
    for name, payload in events:
        pairs = ((":event-type", name), (":content-type", JSON), (":message-type", "event"))
        headers = b"".join(
            bytes([len(key)]) + key.encode() + struct.pack(">BH", _STRING, len(value)) + value.encode()
            for key, value in pairs
        )
        data = encode(payload)
        sizes = struct.pack(">II", _PRELUDE.size + len(headers) + len(data) + 4, len(headers))
        frame = sizes + zlib.crc32(sizes).to_bytes(4) + headers + data
        frames.append(frame + zlib.crc32(frame).to_bytes(4))
    return b"".join(frames)
