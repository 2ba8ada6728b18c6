"""HTTP out: one request to the provider, passed back as it arrives and timed chunk by chunk."""

import os
import socket
import ssl
import time
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import NamedTuple

import aiohttp
from aiohttp.connector import Connection
from multidict import MultiDict
from yarl import URL

from cacheeval.core.exchange import Exchange
from cacheeval.dialects import redact_body
from cacheeval.gateway.http.hop import CONNECT_S, Arrivals, new_session, passed_on, proxy_for, send_on
from cacheeval.gateway.http.server import Answer, Request
from cacheeval.gateway.http.storable import storable, storable_url

_REDONE = ("content-length", "content-encoding", "accept-encoding")
# A slow local engine can read a long prompt for minutes before it says anything.
SILENCE_S = 900
_PROXY_WANTS_A_PASSWORD = 407
_relaying = ContextVar[Exchange]("relaying")


def client(*, keep_alive: bool = True) -> aiohttp.ClientSession:
    patience = aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_S, sock_read=SILENCE_S)
    connector = aiohttp.TCPConnector(limit=0, force_close=not keep_alive)
    return new_session(connector, timeout=patience, request_class=_Sending)


class _Sending(aiohttp.ClientRequest):
    """Connecting can fail in more ways than have names, and until it succeeds nothing can be billed.

    aiohttp's tracing would tell the same, at a price for every step of every request.
    """

    async def send(self, conn: Connection) -> aiohttp.ClientResponse:
        if (exchange := _relaying.get(None)) is not None:
            exchange.refused = False
        return await super().send(conn)


def end_to_end(headers: Mapping[str, str]) -> MultiDict[str]:
    return MultiDict((name.lower(), value) for name, value in passed_on(headers, *_REDONE).items())


def open_exchange(request: Request, origin: str = "") -> Exchange:
    """The request's half of an exchange, with no credential in it."""
    return Exchange(
        request.method,
        origin + storable_url(request.url),
        storable(request.headers),
        redact_body(request.body),
        started=time.time(),
    )


def why_unreached(error: BaseException, url: URL) -> str:
    """Neither the error's text nor the proxy's address is quoted, since both can hold its password."""
    proxy = proxy_for(url)
    peer = _the_proxy(url) if proxy else url.host_port_subcomponent
    if proxy and not proxy.lower().startswith(("http://", "https://")):
        return f"{peer} is not an http:// or https:// proxy"
    match error:
        case aiohttp.ClientHttpProxyError(status=status):
            return proxy_refusal(status, url)
        case aiohttp.ClientConnectorCertificateError(certificate_error=refusal):
            why = getattr(refusal, "verify_message", "not trusted")
            return f"the TLS certificate for {url.host} was refused ({why}); see SSL_CERT_FILE"
        case aiohttp.ClientConnectorError(os_error=ssl.SSLError()):
            return f"the TLS handshake with {url.host} failed"
        case aiohttp.ClientConnectorError(os_error=socket.gaierror()) | aiohttp.ClientConnectorDNSError():
            return f"DNS has no address for {peer}"
        case ValueError():
            return f"the address of {peer} is not a valid URL"
        case TimeoutError():
            return f"no connection to {peer} in {CONNECT_S} s"
        case OSError(errno=int(number)) if number > 0:
            return f"no connection to {peer}: {os.strerror(number).lower()}"
    return f"no connection to {peer}"


def proxy_refusal(status: int, url: URL) -> str:
    wants = ", so it wants a user and password, or other ones" if status == _PROXY_WANTS_A_PASSWORD else ""
    return f"{_the_proxy(url)} answered HTTP {status}{wants}"


def _the_proxy(url: URL) -> str:
    return f"the proxy in {url.scheme.upper()}_PROXY" if proxy_for(url) else "a proxy"


class Relayed(NamedTuple):
    headers: Mapping[str, str]
    """The response's."""
    streamed: bool
    unreached: str = ""
    """Why no provider got the request."""


async def relay(
    session: aiohttp.ClientSession,
    outgoing: Request,
    exchange: Exchange,
    secrets: Sequence[str],
    answer: Answer | None,
) -> Relayed:
    """Send `outgoing`, whose URL is absolute, on a session from `client`, and fill in `exchange`.

    A success streams to `answer`, unless it all came with its headers and so is quicker to give whole.
    An error is only stored, so that the caller may try again, and status 0 means that no response came.
    `secrets` are blanked out, since providers quote a key that they reject.
    """
    url = URL(outgoing.url, encoded=True)
    chunks: list[bytes] = []
    headers = MultiDict[str]()
    unsure, unreached = b"", ""
    sent = {**end_to_end(outgoing.headers), "accept-encoding": "identity"}
    exchange.refused, arrivals = True, Arrivals(exchange)
    relaying = _relaying.set(exchange)
    try:
        async with send_on(session, outgoing.method, url, sent, outgoing.body or None) as response:
            if response.status == _PROXY_WANTS_A_PASSWORD:  # Its page may quote the one that it was given.
                exchange.refused = True
                return Relayed({}, False, proxy_refusal(response.status, url))
            exchange.status, headers = response.status, end_to_end(response.headers)
            headers = MultiDict(pair for pair in headers.items() if not any(s in pair[1] for s in secrets))
            if response.status != 200 or response.content.is_eof():
                answer = None
            if answer is not None:
                await answer.start(response.status, headers)
            async for chunk in response.content.iter_any():
                arrivals.note(chunk)
                chunks.append(chunk)
                if answer is not None:
                    ready, unsure = _split_before_secret(blank(unsure + chunk, secrets), secrets)
                    await answer.write(ready)
            if answer is not None and unsure:
                await answer.write(unsure)
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        unreached = why_unreached(error, url) if exchange.refused else ""
        if answer is not None and exchange.status == 200:
            answer.cut()
    finally:
        _relaying.reset(relaying)
        arrivals.end()
        exchange.response_body = blank(b"".join(chunks), secrets)
        exchange.response_headers = storable(headers)
    return Relayed(headers, answer is not None and exchange.status == 200, unreached)


def _split_before_secret(data: bytes, secrets: Sequence[str]) -> tuple[bytes, bytes]:
    """An end that could begin a secret waits for the next chunk. An event's blank line never does."""
    if not data.endswith(b"\n"):
        for secret in map(str.encode, secrets):
            for start in range(max(0, len(data) - len(secret)), len(data)):
                if secret.startswith(data[start:]):
                    return data[:start], data[start:]
    return data, b""


def blank(data: bytes, secrets: Sequence[str]) -> bytes:
    for secret in secrets:
        data = data.replace(secret.encode(), b"*" * len(secret))
    return data
