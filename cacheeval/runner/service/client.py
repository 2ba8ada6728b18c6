"""HTTP to a service, whose port may be in a network that this process is not in."""

import asyncio
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import aiohttp
from yarl import URL

from cacheeval.processes.pipes import MAX_OUTPUT
from cacheeval.processes.resident import Resident
from cacheeval.runner.service.chat import Reply
from cacheeval.runner.service.replies import BadReplyError

_LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
"""A server that listens on `localhost` may take either."""
_IDLE_S = 1.0
"""Servers keep an idle connection for two seconds or more."""
_QUICK_ACK: int | None = getattr(socket, "TCP_QUICKACK", None)
"""Without it, on a kept connection, a server that writes its reply in pieces may be held up by 40 ms."""


async def accepting(process: Resident, port: int) -> socket.AddressFamily | None:
    """The kind of address on which the port takes a connection."""
    for family, host in _LOOPBACK.items():
        try:
            with await process.socket(family) as probe:
                await asyncio.get_running_loop().sock_connect(probe, (host, port))
                if probe.getsockname() != probe.getpeername():  # A socket can meet itself on a free port.
                    return family
        except OSError:
            continue
    return None


class Client:
    """Sends one request at a time. One that closely follows another takes its connection."""

    def __init__(self, process: Resident, family: socket.AddressFamily, port: int) -> None:
        self._process, self._family = process, family
        self._origin = URL.build(scheme="http", host=_LOOPBACK[family], port=port)
        self._spare: socket.socket | None = None
        """For the next connection. aiohttp asks for it where nothing can be awaited."""
        self._session = self._new_session(keep_alive=_QUICK_ACK is not None)

    def _new_session(self, *, keep_alive: bool) -> aiohttp.ClientSession:
        def take_spare(_: object) -> socket.socket:
            taken, self._spare = self._spare, None
            assert taken is not None
            return taken

        connector = aiohttp.TCPConnector(
            force_close=not keep_alive,
            keepalive_timeout=_IDLE_S if keep_alive else None,
            socket_factory=take_spare,
        )
        return aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), timeout=aiohttp.ClientTimeout()
        )

    async def close(self) -> None:
        if self._spare is not None:
            self._spare.close()
        await self._session.close()

    async def send(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        body: bytes | aiohttp.Payload | None,
        acted_on: Callable[[], bool] = lambda: False,
    ) -> Reply:
        """Follows no redirect, which could lead away from the service.

        A kept connection may close just as it is used. Unless the service has `acted_on` the request, it is
        sent again. No connection is kept after that, so a service that drops requests is still seen to.
        """
        url = URL(f"{self._origin}{path}", encoded=True)
        try:
            while True:
                self._spare = self._spare or await self._process.socket(self._family)
                try:
                    got = await self._session.request(
                        method, url, headers=headers, data=body, allow_redirects=False
                    )
                except aiohttp.ClientConnectionError:
                    if self._spare is None or acted_on():
                        raise
                    used, self._session = self._session, self._new_session(keep_alive=False)
                    await used.close()
                else:
                    async with got:
                        return await _read(got)
        except (aiohttp.ClientError, OSError):
            raise ConnectionError from None


async def _read(got: aiohttp.ClientResponse) -> Reply:
    if _QUICK_ACK and got.connection and (transport := got.connection.transport):
        with suppress(OSError):
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, _QUICK_ACK, 1)
    data, arrivals = bytearray(), []
    async for chunk in got.content.iter_any():
        data += chunk
        arrivals.append((len(data), time.time()))
        if len(data) > MAX_OUTPUT:
            raise BadReplyError(f"gave a reply of over {MAX_OUTPUT >> 20} MB")
    named = {name.lower(): value for name, value in got.headers.items()}
    cookies = {name: "" if each["max-age"] == "0" else each.coded_value for name, each in got.cookies.items()}
    return Reply(got.status, named, cookies, bytes(data), arrivals)
