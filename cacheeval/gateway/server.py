"""HTTP in: requests as plain values, and a way to answer them piece by piece."""

import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Protocol

from aiohttp import web
from msgspec import Struct

MAX_REQUEST_BYTES = 128 << 20  # Providers refuse far less.


class Request(Struct, frozen=True):
    method: str
    url: str
    """Path and query. For a proxy request, the host that the agent wanted."""
    headers: dict[str, str]
    """Names are lower case."""
    body: bytes


class Answer(Protocol):
    """The way back to the agent. Each method raises ConnectionError once the agent has gone."""

    async def start(self, status: int, headers: Mapping[str, str]) -> None: ...
    async def write(self, chunk: bytes) -> None: ...
    async def whole(self, status: int, headers: Mapping[str, str], body: bytes) -> None: ...
    def cut(self) -> None:
        """Drop the connection, as the provider did."""


Handler = Callable[[Request, Answer], Awaitable[None]]

JSON = {"content-type": "application/json"}


class _HttpAnswer:
    def __init__(self, request: web.BaseRequest) -> None:
        self._request = request
        self.response = web.StreamResponse(status=500)

    async def start(self, status: int, headers: Mapping[str, str]) -> None:
        self.response = web.StreamResponse(status=status, headers=headers)
        await self.response.prepare(self._request)

    async def write(self, chunk: bytes) -> None:
        await self.response.write(chunk)

    async def whole(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        self.response = web.Response(status=status, headers=headers, body=body)
        await self.response.prepare(self._request)
        await self.response.write_eof()

    def cut(self) -> None:
        if self._request.transport is not None:
            self._request.transport.close()


async def _read_body(request: web.BaseRequest) -> bytes:
    chunks, size = [], 0
    async for chunk in request.content.iter_any():
        chunks.append(chunk)
        size += len(chunk)
        if max(size, request.content_length or 0) > MAX_REQUEST_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_REQUEST_BYTES, size)
    return b"".join(chunks)


@asynccontextmanager
async def serving(listener: socket.socket, handle: Handler, *, grace_s: float = 1) -> AsyncIterator[None]:
    """Answer requests on `listener`. On the way out, those under way get `grace_s` to finish."""

    async def respond(incoming: web.BaseRequest) -> web.StreamResponse:
        headers = {name.lower(): value for name, value in incoming.headers.items()}
        answer = _HttpAnswer(incoming)
        try:
            body = b"" if incoming.method == "CONNECT" else await _read_body(incoming)
            await handle(Request(incoming.method, incoming.raw_path, headers, body), answer)
        except ConnectionError:
            answer.cut()
        if incoming.method == "CONNECT":
            answer.cut()
        return answer.response

    runner = web.ServerRunner(
        web.Server(respond, access_log=None, read_bufsize=1 << 20), shutdown_timeout=grace_s
    )
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()
