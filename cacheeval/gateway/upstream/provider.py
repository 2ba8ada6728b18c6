"""The paid side of the gateway: the key, the cap, and patience with a provider in trouble."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from aiohttp import ClientSession
from msgspec.structs import replace

from cacheeval.core.errors import UnreadableError
from cacheeval.core.exchange import Exchange, Fault
from cacheeval.core.trial import Trouble
from cacheeval.dialects import Edits, Endpoint, Held, Response, provider_of, read_response, redact_body
from cacheeval.dialects.faults import is_model_error, retry_after
from cacheeval.gateway.http.relay import Relayed, open_exchange, relay
from cacheeval.gateway.http.server import Answer, Request
from cacheeval.gateway.upstream.billing import billable, imposed
from cacheeval.gateway.upstream.bounds import ENGINES, PRICE_IT, UNLISTED
from cacheeval.gateway.upstream.budget import Budget, Hold
from cacheeval.gateway.upstream.channel import Channel
from cacheeval.gateway.upstream.clouds import CredentialsFailedError
from cacheeval.gateway.upstream.credentials import Authorised, Credentials, without_key
from cacheeval.gateway.upstream.hosts import Host
from cacheeval.gateway.upstream.refusals import Draft, Lesson, Place, Remedies, Remedy
from cacheeval.gateway.upstream.waits import Errand, Pace

ATTEMPTS = 4
FIRST_BACKOFF_S = 0.5
LONGEST_WAIT_IN_A_CALL_S = 60.0
LONGEST_HOLD_S = (ATTEMPTS - 1) * LONGEST_WAIT_IN_A_CALL_S
"""Over all of a call's attempts. Much longer, and what the trial has cached would expire."""
LONGEST_WAIT_S = 600.0
"""Between trials. Rather than wait longer, the run stops."""

# It can answer from a store of whole responses, which says nothing about a prompt cache.
_UNSTORED_ON_OPENROUTER = {"x-openrouter-cache": "false"}


class OutageError(Exception):
    """The provider would spoil every trial, so going on would only spend. The run can be resumed."""


class HeldTooLongError(Exception):
    """A call would have to wait for longer than its trial can bear."""

    def __init__(self, trouble: Trouble) -> None:
        self.trouble = trouble


class HaltError(Exception):
    """The whole run must stop now."""

    def __init__(self, kind: Literal["budget", "credentials"], reason: str) -> None:
        super().__init__(kind, reason)
        self.kind, self.reason = kind, reason


class Forwarded(NamedTuple):
    exchange: Exchange
    """The last attempt."""
    headers: Mapping[str, str]
    response: Response
    sent: bytes
    limited: bool
    """It was given a limit without which it could pass the cap."""
    unreached: str
    remedy: Remedy | None = None
    """What had to change before the provider took it."""

    @property
    def fault(self) -> Fault | None:
        return self.response.fault

    @property
    def trouble(self) -> Trouble | None:
        if self.fault in (None, "invalid_request"):
            return None
        status = self.exchange.status
        how = {0: "no response came", 200: "a reply broke off"}.get(status, f"HTTP {status}")
        return Trouble(str(self.fault), self.unreached or how)


@dataclass
class Lessons:
    """What providers have refused, so that it is found out once."""

    remedies: set[Lesson] = field(default_factory=set)
    refused_cold: set[str] = field(default_factory=set)
    """Ways to make a trial cold."""

    def absorb(self, other: "Lessons") -> None:
        self.remedies |= other.remedies
        self.refused_cold |= other.refused_cold


class _Call(NamedTuple):
    request: Request
    endpoint: Endpoint
    credentials: Credentials
    host: Host
    draft: Draft
    answer: Answer | None
    record: Callable[[Exchange], None]
    errand: Errand

    def is_past_recall(self, done: Forwarded) -> bool:
        begun = self.answer is not None and done.exchange.status == 200
        # A WebSocket's history is lost with it, so only the agent can go on.
        return begun or (self.request.carrier is not None and done.exchange.status in (0, 200))


class PaidProvider:
    """Shared by all trials, so that one `retry-after` holds them all back."""

    def __init__(self, session: ClientSession, credentials: Credentials, budget: Budget) -> None:
        self._session, self._credentials, self.budget = session, credentials, budget
        self.pace, self.lessons = Pace(), Lessons()
        self._quiet_until, self._quiet_for = 0.0, Trouble("rate_limit")
        self._seen_litellm = False

    async def rest(self) -> None:
        """Between trials, wait as long as the provider has asked."""
        while (quiet_s := self._quiet_until - time.monotonic()) > 0:
            if quiet_s > LONGEST_WAIT_S:
                raise OutageError(self._quiet_for.cause)
            await asyncio.sleep(quiet_s)

    async def connect(self, handshake: Request, endpoint: Endpoint) -> Channel | tuple[int, str]:
        """A WebSocket, or the status with which the provider refused one, and the cause."""
        credentials, host = self._route(handshake, endpoint)
        url = without_key(handshake.url)
        authorised = await _authorise(credentials, host, handshake, url, b"")
        assert endpoint.dialect.socket is not None
        channel = Channel(self._session, host.origin + url, authorised, endpoint.dialect.socket)
        if (status := await channel.open()) == 401:
            raise HaltError("credentials", credentials.refusal(host, status))
        return channel if status == 101 else (status or 502, channel.unreached or f"HTTP {status}")

    async def forward(
        self,
        request: Request,
        endpoint: Endpoint,
        held: Held,
        edits: Edits,
        answer: Answer | None,
        record: Callable[[Exchange], None],
        errand: Errand,
    ) -> Forwarded:
        """Send a request until it succeeds, fails for good, or has begun to reach `answer`.

        `record` gets every attempt, the last one included, even when the caller is cancelled.
        """
        credentials, host = self._route(request, endpoint)
        to_litellm = endpoint.action == "generate" and (host.name == "litellm" or self._seen_litellm)
        edits = replace(edits, host=host.name, unique=edits.unique if endpoint.action == "generate" else None)
        draft = Draft(endpoint.dialect, without_key(request.url), request.body, held, edits, to_litellm)
        call, place = (
            _Call(request, endpoint, credentials, host, draft, answer, record, errand),
            draft.place(host.origin),
        )
        errand.place, errand.asked = place, time.time()
        known = frozenset(remedy for where, remedy in self.lessons.remedies if where == place)
        done = await self._persist(call, known)
        if _may_be_ours(done) and not call.is_past_recall(done):
            done = await self._without_our_edits(call, place, known, done)
        if done.fault == "credentials":
            raise HaltError("credentials", credentials.refusal(host, done.exchange.status))
        if done.fault == "invalid_request" and done.limited:
            raise HaltError(
                "budget",
                "the provider refused a call that was given a limit, "
                "and without the limit it could have passed the spending cap",
            )
        return done

    def is_own_server(self, endpoint: Endpoint) -> bool:
        """Whether it is at an upstream that the user named, and that is no known provider's."""
        return self._credentials.of(endpoint.dialect.vendor, "").for_own_server

    def _route(self, request: Request, endpoint: Endpoint) -> tuple[Credentials, Host]:
        # A WebSocket was opened before any model was named.
        model = "" if request.carrier else endpoint.dialect.model_of(request.url, request.body)
        vendor = endpoint.dialect.vendor_of(model)
        credentials = self._credentials.of(vendor, model)
        return credentials, credentials.host(vendor, request.url, request.headers)

    async def _without_our_edits(
        self, call: _Call, place: Place, known: Remedies, done: Forwarded
    ) -> Forwarded:
        alternatives = list(call.draft.alternatives(known, done.sent))
        if alternatives and done.fault == "invalid_request":  # One stray refusal must not cost a run an edit.
            call.errand.hold_back(None)
            done = await self._persist(call, known)
        unmeasured = None
        for remedy, remedies in alternatives:
            if not _may_be_ours(done, remedy) or call.is_past_recall(done):
                continue
            call.errand.hold_back(None)
            tried = (await self._persist(call, remedies))._replace(remedy=remedy)
            if tried.fault is None and tried.response.usage is None and remedy == "usage" and not call.answer:
                unmeasured = tried  # Unstreamed, it would report its usage unasked.
            else:
                done = tried
        if done.fault is not None and unmeasured is not None:
            done = unmeasured
        if done.fault is not None or done.remedy is None:
            return done._replace(remedy=None)
        if done.remedy != "isolation":  # No trial may go without that, so the next is made cold another way.
            self.lessons.remedies.add(Lesson(place, done.remedy))
        return done

    async def _persist(self, call: _Call, remedies: Remedies) -> Forwarded:
        for attempt in range(ATTEMPTS):
            await self._wait_for_quiet(call.errand)
            done = await self._attempt(call, remedies)
            if done.trouble is None or done.fault == "credentials":
                break
            if _may_be_ours(done, "cap") and call.draft.differ(remedies, remedies | {"cap"}):
                break  # It would be cut short again.
            last = attempt == ATTEMPTS - 1 or call.is_past_recall(done)
            self._keep_quiet(done, done.trouble, 0 if last else FIRST_BACKOFF_S * 2**attempt)
            if last:
                break
            call.errand.hold_back(done.trouble)
        return done

    def _keep_quiet(self, done: Forwarded, trouble: Trouble, backoff_s: float) -> None:
        asked = retry_after(done.headers, time.time(), done.exchange.response_body)
        if asked is not None and asked >= 0:
            backoff_s = asked
            trouble = trouble._replace(cause=f"{trouble.cause}, with a request to wait {asked:,.0f} s")
        if (until := time.monotonic() + backoff_s) > self._quiet_until:
            self._quiet_until, self._quiet_for = until, trouble

    async def _wait_for_quiet(self, errand: Errand) -> None:
        while (quiet_s := self._quiet_until - time.monotonic()) > 0:
            errand.hold_back(self._quiet_for)
            if quiet_s > min(LONGEST_WAIT_IN_A_CALL_S, errand.asked + LONGEST_HOLD_S - time.time()):
                raise HeldTooLongError(self._quiet_for)
            await asyncio.sleep(quiet_s)

    async def _attempt(self, call: _Call, remedies: Remedies) -> Forwarded:
        request, endpoint, credentials, host, draft, answer, record, errand = call
        url, unlimited = draft.written(remedies)
        hold, url, body = await self._hold(call, url, unlimited)
        limited = body != unlimited
        try:
            body = draft.respelt(body) if "spelling" in remedies else body
            authorised = await _authorise(credentials, host, request, url, body)
            exchange = open_exchange(replace(request, body=b""), host.origin)
        except BaseException:
            if hold is not None:
                self.budget.settle(hold, None, billed=False)
            raise
        headers, streamed, unreached = Relayed({}, streamed=True)
        errand.sent = time.time()
        try:
            if request.carrier is not None:
                await request.carrier(body, exchange, answer)
            else:
                outgoing = Request(request.method, host.origin + url, authorised.headers, body)
                headers, streamed, unreached = await relay(
                    self._session, outgoing, exchange, authorised.secrets, answer
                )
        finally:
            # Only now, since the search for secrets would delay the first token.
            exchange.request_body = redact_body(request.body)
            response = _outcome(endpoint, exchange)
            if hold is not None:
                # A request that got no response may have been billed, unless it never got through.
                billed = exchange.status == 200 or (exchange.status == 0 and not exchange.refused)
                self.budget.settle(hold, response.usage, billed=billed, answered_as=response.model)
            record(exchange)
            errand.hear(endpoint, exchange, None if response.fault else response.usage)
        self._seen_litellm |= "x-litellm-cache-key" in headers
        if answer is not None and exchange.status == 200 and not streamed:
            await answer.whole(200, headers, exchange.response_body)
        return Forwarded(exchange, headers, response, body, limited, unreached)

    async def _hold(self, call: _Call, url: str, body: bytes) -> tuple[Hold | None, str, bytes]:
        """Charge a request's worst case, and give it the limits on which that rests."""
        endpoint, held, provider = call.endpoint, call.draft.held, provider_of(call.host.origin)
        if (asked := billable(endpoint, url, call.request.headers, body, held, provider)) is None:
            return None, url, body
        if asked.allowed.unbounded and not self.budget.soft:
            raise HaltError(
                "budget",
                f"a call offers the provider's own {asked.allowed.unbounded}, whose cost nothing can limit, "
                "so it could pass the spending cap. Give --soft-cap to send such calls",
            )
        asked = asked._replace(own_server=call.host.name in ENGINES)
        if (hold := await self.budget.hold(asked, provider)) is not None:
            if limited := imposed(hold.limits, asked, endpoint, url, body, held):
                return hold, *limited
            self.budget.settle(hold, None, billed=False)
        why = "the next call could have passed the spending cap. Give a higher --max-cost"
        if model := self.budget.unlisted:
            why += (
                f". {model[:100]} has no known price, so it counts at ${UNLISTED.input:g} and "
                f"${UNLISTED.output:g} a million tokens. {PRICE_IT}"
            )
        raise HaltError("budget", why)


async def _authorise(
    credentials: Credentials, host: Host, request: Request, url: str, body: bytes
) -> Authorised:
    headers = request.headers | (_UNSTORED_ON_OPENROUTER if host.name == "openrouter" else {})
    try:
        return await credentials.authorise(host, request.method, url, headers, body)
    except CredentialsFailedError as error:
        raise HaltError("credentials", str(error)) from None


def _may_be_ours(done: Forwarded, remedy: Remedy | None = None) -> bool:
    """Whether withdrawing an edit, or that one, could cure the fault."""
    if is_model_error(done.exchange.status, done.response.error_type):
        return remedy in (None, "cap")
    if done.fault == "credentials" and done.exchange.status == 403:  # AWS grants streaming separately.
        return remedy in (None, "stream")
    return done.fault == "invalid_request"


def _outcome(endpoint: Endpoint, exchange: Exchange) -> Response:
    if endpoint.action != "generate" and exchange.status == 200:
        return Response()
    try:
        return read_response(endpoint, exchange, with_reply=False)
    except UnreadableError:
        return Response(fault="outage")  # Something other than the API answered.
