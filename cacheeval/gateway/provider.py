"""The paid side of the gateway: the key, the cap, and patience with a provider in trouble."""

import asyncio
import email.utils
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import aiohttp
from msgspec.structs import replace

from cacheeval.core.errors import UnreadableError
from cacheeval.core.exchange import Exchange, Fault
from cacheeval.core.prompt import Prompt
from cacheeval.core.usage import HOUR, Usage
from cacheeval.dialects import Edits, Endpoint, Held, Response, read_response, redact_body
from cacheeval.dialects.gemini import objects
from cacheeval.dialects.gemini.generate import object_name
from cacheeval.dialects.wire import REQUEST, decode
from cacheeval.gateway.budget import Budget
from cacheeval.gateway.credentials import Credentials, without_key
from cacheeval.gateway.relay import open_exchange, relay
from cacheeval.gateway.server import Answer, Request

ATTEMPTS = 4
FIRST_BACKOFF_S = 0.5
LONGEST_WAIT_S = 300.0


class HaltError(Exception):
    """The whole run must stop now."""

    def __init__(self, kind: Literal["budget", "credentials"], reason: str) -> None:
        super().__init__(kind, reason)
        self.kind, self.reason = kind, reason


class Forwarded(NamedTuple):
    exchange: Exchange
    """The last attempt."""
    headers: dict[str, str]
    fault: Fault | None
    usage: Usage | None
    lost_s: float
    """Time spent on failed attempts and on waiting, which is not the agent's."""


def retry_after(headers: Mapping[str, str], now: float) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - now
    return None


class PaidProvider:
    """Shared by all trials, so that one `retry-after` holds them all back."""

    def __init__(self, session: aiohttp.ClientSession, credentials: Credentials, budget: Budget) -> None:
        self._session, self._credentials, self.budget = session, credentials, budget
        self._quiet_until = 0.0

    async def forward(
        self,
        request: Request,
        endpoint: Endpoint,
        held: Held,
        edits: Edits,
        answer: Answer | None,
        record: Callable[[Exchange], None],
    ) -> Forwarded:
        """Send a request until it succeeds, fails for good, or has begun to reach `answer`.

        `record` gets every attempt, the last one included, even when the caller is cancelled.
        """
        began = time.perf_counter()
        for attempt in range(ATTEMPTS):
            await asyncio.sleep(max(0.0, self._quiet_until - time.monotonic()))
            lost_s = time.perf_counter() - began
            done = await self._attempt(request, endpoint, held, edits, answer, record)
            if done.fault == "credentials":
                status = done.exchange.status
                raise HaltError("credentials", f"the provider refused the key or the account (HTTP {status})")
            begun = answer is not None and done.exchange.status == 200
            if done.fault in (None, "invalid_request") or begun or attempt == ATTEMPTS - 1:
                break
            asked = retry_after(done.headers, time.time())
            wait = min(
                asked if asked is not None and asked >= 0 else FIRST_BACKOFF_S * 2**attempt, LONGEST_WAIT_S
            )
            self._quiet_until = max(self._quiet_until, time.monotonic() + wait)
        return done._replace(lost_s=lost_s)

    async def _attempt(
        self,
        request: Request,
        endpoint: Endpoint,
        held: Held,
        edits: Edits,
        answer: Answer | None,
        record: Callable[[Exchange], None],
    ) -> Forwarded:
        dialect = endpoint.dialect
        origin, key = self._credentials.origin(dialect.vendor), self._credentials.key(dialect.vendor)
        url, body = dialect.rewrite(without_key(request.url), request.body, held, edits)
        hold = None
        if bound := _what_is_billed(endpoint, url, request.headers, body, held):
            hold = await self.budget.hold(*bound)
            if hold is None:
                raise HaltError("budget", "the next call could have passed the spending cap")
            if hold.max_output is not None:
                url, body = dialect.rewrite(url, body, held, Edits(max_output=hold.max_output))

        exchange = open_exchange(request, origin)
        exchange.sent_body = None if body == request.body else redact_body(body)
        try:
            headers = self._credentials.authorise(
                dialect.vendor, request.method, origin + url, request.headers, body
            )
            outgoing = Request(request.method, origin + url, headers, body)
            headers = await relay(self._session, outgoing, exchange, answer, secret=_worth_hiding(key))
        finally:
            response = _outcome(endpoint, exchange)
            record(exchange)
            if hold is not None:
                # A request that got no response may have been billed, unless it never got through.
                billed = exchange.status == 200 or (exchange.status == 0 and not exchange.refused)
                self.budget.settle(hold, response.usage, billed=billed)
        return Forwarded(exchange, headers, response.fault, response.usage, 0.0)


def _what_is_billed(
    endpoint: Endpoint, url: str, headers: Mapping[str, str], body: bytes, held: Held
) -> tuple[Prompt, float] | None:
    """The prompt, and the hours for which an explicit cache would store it."""
    if endpoint.action == "generate":
        return endpoint.dialect.read_prompt(url, headers, body, held), 0.0
    if endpoint.action == "cache_create":
        prompt: Prompt | None = endpoint.dialect.read_prompt(url, headers, body, held)
    elif endpoint.action == "cache_update":
        prompt = objects.held_prompt(endpoint.dialect, object_name(url), held)
    else:
        return None
    if prompt is None:
        raise UnreadableError("it extends a cache that this trial did not make")
    with REQUEST:
        asked = decode(body) | {"updateTime": datetime.now(UTC).isoformat()}
        return replace(prompt, max_output=0), objects.lifetime(asked, asked) / HOUR


def _outcome(endpoint: Endpoint, exchange: Exchange) -> Response:
    if endpoint.action != "generate" and exchange.status == 200:
        return Response()
    try:
        return read_response(endpoint, exchange, with_reply=False)
    except UnreadableError:
        return Response(fault="outage")  # Something other than the API answered.


def _worth_hiding(key: str) -> bytes:
    """A placeholder such as `x` or `none` is no secret, and blanking it would damage replies."""
    return key.encode() if len(key) >= 12 else b""
