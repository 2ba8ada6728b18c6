"""A proxy that changes nothing, and shows an observer a copy of each model call once it is over."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Protocol, Self

import aiohttp
from aiohttp import WSMsgType, web
from multidict import MultiMapping
from yarl import URL

from cacheeval.core.exchange import Exchange
from cacheeval.dialects import find_endpoint, find_socket
from cacheeval.dialects.sockets import SocketProtocol
from cacheeval.gateway.http.hop import (
    CONNECT_S,
    Arrivals,
    SocketRefusedError,
    never_connected,
    new_session,
    open_socket,
    passed_on,
    send_on,
)
from cacheeval.gateway.http.server import JSON, hang_up, invite_body, new_socket, wants_socket
from cacheeval.gateway.http.storable import as_text, sendable, storable, storable_url
from cacheeval.gateway.http.turns import Turn, Turns
from cacheeval.gateway.upstream.credentials import KEY_HEADERS
from cacheeval.suite.secrets import SHORTEST_SECRET
from cacheeval.traffic.watch.capacity import Capacity, shortage

SERVER_OPTIONS = {"auto_decompress": False, "handler_cancellation": True}
"""Bodies pass as they are, and a caller that hangs up stops the provider too."""
CALLER_LEFT = 499
LARGEST_COPY = 48 << 20
"""Bytes of one call that are held for the observer. A larger call is relayed all the same."""

_ERROR = b'{"type":"error","error":{"type":"api_error","message":"cacheeval watch: %b"}}'
_TROUBLE_LASTS_S = 60
_MOST_OPEN_TURNS = 256
_PROTOCOL = "sec-websocket-protocol"
_Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


class Copy:
    """A call as it passes. Its bodies are still in pieces, and in their content encoding."""

    __slots__ = ("exchange", "request", "response", "secrets", "size")

    def __init__(self, exchange: Exchange) -> None:
        self.exchange, self.size = exchange, 0
        self.request: list[bytes] = []
        self.response: list[bytes] = []
        self.secrets: list[str] = []
        """The caller's credentials, where the response is an error, which may quote them."""

    def keep(self, pieces: list[bytes], piece: bytes) -> bool:
        self.size += len(piece)
        if fits := self.size <= LARGEST_COPY:
            pieces.append(piece)
        return fits


class Observer(Protocol):
    """Neither method may block or raise."""

    def began(self, copy: Copy) -> None: ...
    def ended(self, copy: Copy) -> None: ...


class Passthrough:
    def __init__(
        self, upstream: str, observer: Observer, version_header: str, version: str, capacity: Capacity
    ) -> None:
        self._upstream, self._observer, self._capacity = upstream, observer, capacity
        self._version_header, self._version = version_header, version
        self.requests = self.failures = self.own_failures = self.in_flight = 0
        self._own_cause, self._own_failure_at = "", float("-inf")
        self.stopping = False
        self._sockets: dict[web.WebSocketResponse, Turns] = {}

    async def __aenter__(self) -> Self:
        # How long to wait for a reply is the caller's business.
        timeout = aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_S)
        connector = aiohttp.TCPConnector(limit=0, socket_factory=self._capacity.upstream_socket)
        self._session = new_session(connector, timeout=timeout, auto_decompress=False)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    @property
    def trouble(self) -> str:
        """Why callers have been failed through no fault of theirs or the upstream's, or empty."""
        recent = time.monotonic() - self._own_failure_at < _TROUBLE_LASTS_S
        return f"requests failed in the last minute: {self._own_cause}" if recent else ""

    async def finish(self) -> None:
        """Returns once no response is under way. A WebSocket is closed as soon as it is owed none."""
        self.stopping = True
        while self.in_flight:
            idle = [socket for socket, turns in self._sockets.items() if not any(turns)]
            await asyncio.gather(*(socket.close(code=1001) for socket in idle), asyncio.sleep(0.02))

    async def respond(self, request: web.BaseRequest) -> web.StreamResponse:
        if not request.raw_path.startswith("/"):
            return web.Response(status=400, text="cacheeval watch is a base URL, not an HTTP proxy\n")
        self.requests += 1
        self.in_flight += 1
        try:
            return await (self._websocket if wants_socket(request) else self._http)(request)
        except ConnectionError:  # The caller left.
            raise
        except Exception as error:
            self._fail_by_own_fault(f"a fault in the relay ({type(error).__name__})")
            raise
        finally:
            self.in_flight -= 1

    def _fail_by_own_fault(self, cause: str) -> None:
        self.own_failures += 1
        self._own_cause, self._own_failure_at = cause, time.monotonic()

    def _failed(self, error: BaseException) -> web.Response:
        """Counts a request that got no whole reply against whichever side is to blame."""
        if (lacking := shortage(error)) is None:
            self.failures += 1
            return web.Response(status=502, body=_ERROR % b"no reply from upstream", headers=JSON)
        self._fail_by_own_fault(cause := f"out of {lacking}")
        refusal = web.Response(status=503, body=_ERROR % cause.encode(), headers=JSON | {"retry-after": "1"})
        refusal.force_close()
        return refusal

    async def _http(self, request: web.BaseRequest) -> web.StreamResponse:
        copy = (
            self._open(request, request.method) if find_endpoint(request.method, request.raw_path) else None
        )
        exchange = copy.exchange if copy else Exchange(request.method, "")
        answer: web.StreamResponse | None = None
        url, arrivals = URL(self._upstream + request.raw_path, encoded=True), Arrivals(exchange)
        invite_body(request)
        try:
            self._capacity.admit(request)
            body = _upload(request, copy) if request.body_exists else None
            async with send_on(
                self._session, request.method, url, passed_on(request.headers), body
            ) as response:
                exchange.status, headers = response.status, response.headers
                answer = web.StreamResponse(
                    status=response.status,
                    reason=sendable(response.reason or ""),
                    headers=passed_on(headers),
                )
                if self.stopping:  # Or a busy caller would keep the proxy up until its grace ran out.
                    answer.force_close()
                await answer.prepare(request)
                while chunk := await response.content.readany():
                    if copy and copy.keep(copy.response, chunk):
                        arrivals.note(chunk)
                    if response.content.at_eof():
                        await answer.write_eof(chunk)
                        break
                    await answer.write(chunk)
                else:
                    await answer.write_eof()
        except asyncio.CancelledError:
            exchange.status = exchange.status or CALLER_LEFT
            raise
        except (aiohttp.ClientError, OSError) as error:
            if request.transport is None or request.transport.is_closing():
                exchange.status = exchange.status or CALLER_LEFT
                failure = web.Response(status=CALLER_LEFT)
            else:
                failure = self._failed(error)
                exchange.refused = never_connected(error) or shortage(error) is not None
            if answer is None:
                return failure
            hang_up(request)  # A clean end would pass a cut stream off as a whole one.
        finally:
            if copy:
                arrivals.end()
                exchange.response_headers = _kept(headers) if answer is not None else {}
                self._close(request, copy)
        return answer

    async def _websocket(self, request: web.BaseRequest) -> web.StreamResponse:
        url = URL(self._upstream + request.raw_path, encoded=True)
        sent = passed_on(request.headers, "content-length")
        offered = [
            name.strip() for name in ",".join(request.headers.getall(_PROTOCOL, ())).split(",") if name
        ]
        try:
            self._capacity.admit(request)
            upstream, headers = await open_socket(self._session, url, sent, offered)
        except SocketRefusedError as error:
            return web.Response(status=error.status, headers=passed_on(error.headers), body=error.body)
        except (aiohttp.ClientError, OSError) as error:
            return self._failed(error)

        caller, turns = new_socket(protocols=[upstream.protocol] if upstream.protocol else ()), Turns()
        caller.headers.extend(passed_on(headers, _PROTOCOL))
        protocol = endpoint.dialect.socket if (endpoint := find_socket(request.raw_path)) else None
        # Closing one side wakes the other's pump, so both are let run to their end.
        pumps: list[asyncio.Task[None]] = []
        try:
            await caller.prepare(request)
            self._sockets[caller] = turns
            for source, sink, note in ((caller, upstream, self._asked), (upstream, caller, self._heard)):
                noting = partial(note, request, protocol, turns) if protocol else None
                pumps.append(asyncio.create_task(_pump(source, sink, noting)))
            await asyncio.wait(pumps)
        finally:
            self._sockets.pop(caller, None)
            turns.cut()
            await upstream.close()
            for pump in pumps:
                pump.cancel()
        return caller

    def _asked(
        self, request: web.BaseRequest, protocol: SocketProtocol, turns: Turns, message: bytes, _: float
    ) -> None:
        if (event := protocol.read(message)).asks:
            self._begin_turn(request, turns, event.stream_id, message)

    def _heard(
        self, request: web.BaseRequest, protocol: SocketProtocol, turns: Turns, message: bytes, at: float
    ) -> None:
        event = protocol.read(message)
        if event.begins and not turns.expects(event.stream_id):
            self._begin_turn(request, turns, event.stream_id, b"")  # Steering started it.
        turns.hear(event, message, at)

    def _begin_turn(
        self, request: web.BaseRequest, turns: Turns, stream_id: str | None, message: bytes
    ) -> None:
        if sum(1 for _ in turns) >= _MOST_OPEN_TURNS:
            turns.cut()
        copy = self._open(request, "POST")
        copy.keep(copy.request, message)

        def hear(chunk: bytes | None) -> None:
            if chunk is None:
                copy.keep(copy.response, copy.exchange.response_body)
                self._close(request, copy)

        turns.ask(stream_id, Turn(copy.exchange, hear))

    def _open(self, request: web.BaseRequest, method: str) -> Copy:
        version = as_text(request.headers.get(self._version_header) or self._version)
        copy = Copy(Exchange(method, request.raw_path, started=time.time(), agent_version=version))
        self._observer.began(copy)
        return copy

    def _close(self, request: web.BaseRequest, copy: Copy) -> None:
        exchange, headers = copy.exchange, request.headers
        exchange.url, exchange.request_headers = self._upstream + storable_url(exchange.url), _kept(headers)
        if exchange.status != 200:
            stated = (
                *(text for name in KEY_HEADERS for text in headers.getall(name, ())),
                request.query.get("key", ""),
            )
            copy.secrets = [key for text in stated if len(key := text.rpartition(" ")[2]) >= SHORTEST_SECRET]
        self._observer.ended(copy)


def _kept(headers: MultiMapping[str]) -> dict[str, str]:
    encoding = headers.get("content-encoding")
    return storable(headers) | {"content-encoding": encoding} if encoding else storable(headers)


def _upload(request: web.BaseRequest, copy: Copy | None) -> bytes | AsyncIterator[bytes]:
    """The body, passed on as it comes, so that none has to fit in memory."""

    async def pieces() -> AsyncIterator[bytes]:
        async for piece, _ in request.content.iter_chunks():
            if copy:
                copy.keep(copy.request, piece)
            yield piece

    if not request.content.is_eof():
        return pieces()
    body = request.content.read_nowait()
    if copy:
        copy.keep(copy.request, body)
    return body


async def _pump(source: _Socket, sink: _Socket, note: "partial[None] | None") -> None:
    with suppress(ConnectionError):
        while (frame := await source.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
            at = time.perf_counter()
            message = frame.data.encode() if isinstance(frame.data, str) else frame.data
            await sink.send_frame(message, frame.type)
            if note is not None:
                note(message, at)
        orderly = frame.type is WSMsgType.CLOSE
        reason = (frame.extra or "").encode() if orderly else b""
        await sink.close(code=(frame.data or 1000) if orderly else 1011, message=reason)
