"""HTTP out: one request to the provider, passed back as it arrives and timed chunk by chunk."""

import time
import urllib.request
from collections.abc import Awaitable, Mapping
from functools import cache

import aiohttp
from yarl import URL

from cacheeval.core.exchange import Exchange
from cacheeval.dialects import redact_body
from cacheeval.gateway.credentials import without_key
from cacheeval.gateway.server import Answer, Request

_PER_HOP = frozenset(
    (
        *("host", "connection", "keep-alive", "upgrade", "te", "trailer", "transfer-encoding", "expect"),
        *("content-length", "content-encoding", "accept-encoding", "proxy-authorization", "proxy-connection"),
    )
)
# Any header can carry a credential, so only these are stored.
_STORED = frozenset(
    (
        *("content-type", "user-agent", "anthropic-version", "anthropic-beta", "openai-beta"),
        *("x-stainless-retry-count", "session_id", "session-id", "x-session-id", "x-session-affinity"),
        *("retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-request-id", "server"),
        *("x-openrouter-cache-status", "x-litellm-model-id", "x-ms-region", "x-amzn-errortype"),
    )
)
# A slow local engine can read a long prompt for minutes before it says anything.
_PATIENCE = aiohttp.ClientTimeout(total=None, sock_connect=15, sock_read=900)


def client(*, keep_alive: bool = True) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=not keep_alive),
        timeout=_PATIENCE,
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("user-agent", "content-type"),
    )


def end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    return {lower: value for name, value in headers.items() if (lower := name.lower()) not in _PER_HOP}


def storable(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name in _STORED}


def open_exchange(request: Request, origin: str = "") -> Exchange:
    """The request's half of an exchange, with no credential in it."""
    return Exchange(
        request.method,
        origin + without_key(request.url),
        storable(request.headers),
        redact_body(request.body),
        started=time.time(),
    )


@cache
def _proxy_for(origin: URL) -> str | None:
    if urllib.request.proxy_bypass(origin.host or "") or origin.host in ("127.0.0.1", "localhost", "::1"):
        return None
    return urllib.request.getproxies().get(origin.scheme)


class AgentLeftError(ConnectionError):
    """The agent hung up while the provider was still answering."""


async def relay(
    session: aiohttp.ClientSession,
    outgoing: Request,
    exchange: Exchange,
    answer: Answer | None,
    *,
    secret: bytes = b"",
) -> dict[str, str]:
    """Send `outgoing`, whose URL is absolute, and fill in `exchange` however that ends.

    A success streams to `answer`. An error is only stored, so that the caller may try again, and
    status 0 means that no response came. Returns the response's headers. `secret` is blanked out,
    since providers quote a key that they reject.
    """
    url = URL(outgoing.url, encoded=True)
    chunks: list[bytes] = []
    headers: dict[str, str] = {}
    received = 0
    exchange.started, began = time.time(), time.perf_counter()
    try:
        async with session.request(
            outgoing.method,
            url,
            headers={**end_to_end(outgoing.headers), "accept-encoding": "identity"},
            data=outgoing.body or None,
            allow_redirects=False,
            proxy=_proxy_for(url.origin()),
        ) as response:
            exchange.status, headers = response.status, end_to_end(response.headers)
            if secret:
                headers = {name: value for name, value in headers.items() if secret.decode() not in value}
            if response.status != 200:
                answer = None
            if answer is not None:
                await _to_agent(answer.start(response.status, headers))
            async for chunk in response.content.iter_any():
                received += len(chunk)
                exchange.arrivals.append((received, time.perf_counter() - began))
                chunks.append(chunk)
                if answer is not None:
                    await _to_agent(answer.write(_blank(chunk, secret)))
    except (aiohttp.ClientError, TimeoutError) as error:
        exchange.refused = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
        if answer is not None and exchange.status == 200:
            answer.cut()
    finally:
        exchange.duration_s = time.perf_counter() - began
        exchange.response_body = _blank(b"".join(chunks), secret)
        exchange.response_headers = storable(headers)
    return headers


async def _to_agent(sending: Awaitable[None]) -> None:
    # aiohttp raises the same errors for either side of the relay.
    try:
        await sending
    except ConnectionError as error:
        raise AgentLeftError from error


def _blank(data: bytes, secret: bytes) -> bytes:
    return data.replace(secret, b"*" * len(secret)) if secret else data
