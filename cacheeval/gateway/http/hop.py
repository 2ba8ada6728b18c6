"""One hop to an upstream, as both relays make it: the gateway's, and that of `watch`."""

import time
import urllib.request
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import lru_cache
from typing import Any

import aiohttp
from multidict import MultiDict, MultiMapping
from yarl import URL

from cacheeval.core.exchange import Exchange
from cacheeval.gateway.http.lenient import HEAD_LIMITS
from cacheeval.gateway.http.server import MAX_REQUEST_BYTES
from cacheeval.gateway.http.storable import sendable
from cacheeval.suite.origin import LOOPBACK

_PER_HOP = frozenset(
    (
        *("host", "connection", "keep-alive", "upgrade", "te", "trailer", "transfer-encoding", "expect"),
        *("proxy-authorization", "proxy-connection"),
        *("sec-websocket-key", "sec-websocket-version", "sec-websocket-extensions", "sec-websocket-accept"),
    )
)
CONNECT_S = 15


def passed_on(headers: Mapping[str, str], *dropped: str) -> MultiDict[str]:
    """Those that are for the next hop too, each line as it came."""
    unsent = _PER_HOP.union(dropped)
    return MultiDict((name, sendable(value)) for name, value in headers.items() if name.lower() not in unsent)


def new_session(connector: aiohttp.BaseConnector | None, **options: Any) -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("user-agent", "content-type", "accept", "accept-encoding"),
        **HEAD_LIMITS,
        **options,
    )
    session._retry_connection = False  # No option stops it from sending a GET twice.
    return session


@lru_cache(maxsize=64)
def proxy_for(url: URL) -> str | None:
    if url.host in LOOPBACK or urllib.request.proxy_bypass(url.host or ""):
        return None
    proxy = urllib.request.getproxies().get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy  # As curl and the SDKs read it.


def never_connected(error: BaseException) -> bool:
    unsent = aiohttp.ClientHttpProxyError | aiohttp.InvalidURL
    return isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError | unsent)


def send_on(
    session: aiohttp.ClientSession,
    method: str,
    url: URL,
    headers: Mapping[str, str],
    body: bytes | AsyncIterator[bytes] | None,
) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
    """A redirect is the caller's to follow, since it would take the key elsewhere."""
    return session.request(
        method, url, headers=headers, data=body, allow_redirects=False, proxy=proxy_for(url)
    )


class Arrivals:
    """Times a response into its exchange, from now."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange, self._received = exchange, 0
        exchange.started, self._began = time.time(), time.perf_counter()

    def note(self, chunk: bytes, at: float | None = None) -> None:
        self._received += len(chunk)
        self._exchange.arrivals.append((self._received, (at or time.perf_counter()) - self._began))

    def end(self) -> None:
        self._exchange.duration_s = time.perf_counter() - self._began


class SocketRefusedError(Exception):
    def __init__(self, status: int, headers: MultiMapping[str], body: bytes) -> None:
        self.status, self.headers, self.body = status, headers, body


async def open_socket(
    session: aiohttp.ClientSession,
    url: URL,
    headers: Mapping[str, str],
    protocols: Sequence[str] = (),
) -> tuple[aiohttp.ClientWebSocketResponse, MultiMapping[str]]:
    """A WebSocket and its handshake's headers. Left alone, aiohttp would take the key to a redirect."""
    accepted = []

    async def check(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        response = await send(request)
        if response.status != 101:
            raise SocketRefusedError(response.status, response.headers, await response.read())
        accepted.append(response.headers)
        return response

    shared = {"connector_owner": False, "timeout": session.timeout}
    async with new_session(session.connector, **shared, auto_decompress=False, middlewares=[check]) as own:
        socket = await own.ws_connect(
            url,
            headers=headers,
            protocols=protocols,
            proxy=proxy_for(url),
            max_msg_size=MAX_REQUEST_BYTES,
        )
    return socket, accepted[-1]
