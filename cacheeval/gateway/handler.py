"""Answers one trial's calls to a model, in each of the three modes."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from cacheeval.cache.markers import invalid_markers
from cacheeval.cache.rules import RuleBook
from cacheeval.core.errors import UnreadableError
from cacheeval.core.exchange import Exchange, Reply
from cacheeval.core.prompt import Prompt
from cacheeval.core.transcript import Change, Fill, Interject, Wait
from cacheeval.core.trial import REFUSED_EDIT, Failure, Trouble
from cacheeval.core.usage import Usage
from cacheeval.dialects import (
    Edits,
    Endpoint,
    Held,
    answer_locally,
    estimate_tokens,
    find_endpoint,
)
from cacheeval.dialects.base import MANAGING
from cacheeval.dialects.faults import classify
from cacheeval.dialects.kept import is_own
from cacheeval.dialects.local import follow
from cacheeval.dialects.models import answer_models
from cacheeval.dialects.rejections import why_rejected
from cacheeval.gateway.admission import Observed, admit
from cacheeval.gateway.http.filtered import Filtered
from cacheeval.gateway.http.relay import open_exchange
from cacheeval.gateway.http.server import JSON, Answer, Handler, Request
from cacheeval.gateway.openings import Openings
from cacheeval.gateway.pacing import Pacing
from cacheeval.gateway.upstream.cold import Isolation
from cacheeval.gateway.upstream.provider import Forwarded, HeldTooLongError, PaidProvider
from cacheeval.gateway.upstream.waits import Errand, HeardOut, Pace, Waits
from cacheeval.gateway.websocket import converse
from cacheeval.pricing import PriceBook
from cacheeval.script.script import Cue, Script

_USUAL_WINDOW = 200_000


@dataclass
class TrialGateway:
    """With a `script` alone it simulates, with a `provider` alone it is live, and with both it replays."""

    record: Callable[[Exchange], None]
    script: Script | None = None
    provider: PaidProvider | None = None
    rules: RuleBook | None = None
    """Given when no provider is there to refuse bad markers."""
    isolation: Isolation = field(default_factory=Isolation)
    key: str | None = None
    """What a request must carry, where others on the machine could reach the port."""
    max_calls: int = 200
    slow_replies: bool = False
    """Its first replies take over a second, so that a clock in the prompt is seen to tick."""
    patience_s: float | None = None
    """Ends the trial when the agent sends nothing for this long."""
    act: Callable[[Change | Interject], None] = lambda _: None
    context_window: Callable[[str], int | None] = lambda _: None
    host: str = ""
    """Whose rules for a request apply. Empty for those of the model's maker."""
    openings: int = 0
    """For a priming trial: once this many threads have begun, it ends at the next call that continues one."""
    cuts: bool = True
    """Otherwise it ends with that turn. A service that is cut short may have to be started again."""

    def __post_init__(self) -> None:
        self._openings, self._cut = Openings(), False
        self.seen = Observed()
        self.waits = Waits(self.provider.pace if self.provider else Pace())
        self.stop = asyncio.Event()
        self._held = Held()
        self._over_socket: Handler = self.handle
        self._process, self._resuming = -1, False
        self._waited_s = 0.0
        self._pacing = Pacing(self.stop, slow_replies=self.slow_replies)
        self._objects = 0
        self._watch: asyncio.TimerHandle | None = None

    @property
    def simulates(self) -> bool:
        """The run does, which is more than this trial being free."""
        return self.rules is not None

    def share(self, other: "TrialGateway", handle: Handler) -> None:
        """For an agent that outlives the trial, as do its stored responses, cache objects and WebSockets."""
        self._held, self._over_socket = other._held, handle

    def next_process(self) -> None:
        self._process += 1
        self._resuming = self._process > 0
        self._keep_watch()

    def rest(self) -> None:
        """Between turns, the agent's silence does not count against it."""
        if self._watch is not None:
            self._watch.cancel()

    def _keep_watch(self) -> None:
        self.rest()
        if self.patience_s is not None:
            self._watch = asyncio.get_running_loop().call_later(self.patience_s, self._give_up)

    def _give_up(self) -> None:
        self.seen.failure = self.seen.failure or Failure(
            "silent", f"sent no request for {self.patience_s:g} s"
        )
        self.stop.set()

    async def handle(self, request: Request, answer: Answer) -> None:
        try:
            await self._route(request, answer)
        except ConnectionError:
            raise
        except Exception as error:
            self.seen.error = self.seen.error or error
            self.stop.set()
            answer.cut()

    async def _route(self, request: Request, answer: Answer) -> None:
        if (admitted := await admit(request, answer, self.seen, self.key, self.script)) is None:
            return None
        request, endpoint = admitted
        if request.accept is not None:
            return await self._websocket(request, endpoint, answer)

        if self.openings and self._is_spare(request, endpoint) and self.cuts:
            self.stop.set()
            return answer.cut()
        self.seen.calls += 1
        self._keep_watch()
        if self.seen.calls > self.max_calls:
            self.seen.failure = Failure("looped", f"made more than {self.max_calls} calls")
            self.stop.set()
            return await self._refuse(request, endpoint, answer, 400, self.seen.failure.text)
        if request.unread is not None:
            self.seen.rejected = Failure(
                "rejected", f"sent a request that cannot be read: {request.unread[1]}"
            )
            return await self._refuse(request, endpoint, answer, *request.unread)
        try:
            with self.waits.errand() as errand:
                if self.script is not None and endpoint.action == "generate":
                    await self._scripted(self.script, request, endpoint, answer, errand)
                elif self.provider and self._forwards(self.provider, request, endpoint):
                    await self._live(self.provider, request, endpoint, answer, errand)
                else:
                    await self._local(request, endpoint, answer)
        except HeldTooLongError as error:
            self._spoil(error.trouble)
            await self._refuse(request, endpoint, answer, 503, error.trouble.cause)
        except UnreadableError as error:
            self.seen.rejected = Failure("rejected", f"sent a request that cannot be read: {error}")
            await self._refuse(request, endpoint, answer, 400, str(error))
        return None

    @property
    def primed(self) -> bool:
        return 0 < self.openings <= self._openings.count

    def _is_spare(self, request: Request, endpoint: Endpoint) -> bool:
        if endpoint.action == "generate" and not endpoint.dialect.purpose:
            with suppress(UnreadableError):
                prompt = endpoint.dialect.read_prompt(request.url, request.headers, request.body, self._held)
                self._cut |= self._openings.continues(prompt) and self.primed
        return self._cut

    def _forwards(self, provider: PaidProvider, request: Request, endpoint: Endpoint) -> bool:
        """The real key never lists what else the account holds, nor manages it."""
        if endpoint.action == "models":
            return provider.is_own_server(endpoint)
        if endpoint.action == "cache_list":
            return False
        if endpoint.action in MANAGING:
            return self.script is None and is_own(request.url, self._held)
        return self.script is None or endpoint.action.startswith("cache")

    async def _websocket(self, handshake: Request, endpoint: Endpoint, answer: Answer) -> None:
        protocol, channel = endpoint.dialect.socket, None
        assert protocol is not None
        if self.provider is not None:
            self.seen.no_socket = Trouble("stall", "no answer to a WebSocket's handshake")
            opened = await self.provider.connect(handshake, endpoint)
            self.seen.no_socket = None
            if isinstance(opened, tuple):  # The agent may fall back on HTTP, as it would without the gateway.
                status, cause = opened
                if (fault := classify(status, None, {})[0]) in ("outage", "rate_limit"):
                    self.seen.no_socket = Trouble(fault, cause)
                return await answer.whole(status, {}, b"cacheeval: the provider refused a WebSocket\n")
            channel = opened
        try:
            return await converse(handshake, protocol, answer, self._over_socket, channel)
        finally:
            if channel is not None:
                await channel.close()

    async def _scripted(
        self, script: Script, request: Request, endpoint: Endpoint, answer: Answer, errand: Errand
    ) -> None:
        dialect = endpoint.dialect
        # `replay` pays to measure a cache, and an embedding or a ranking has none.
        provider = None if dialect.purpose else self.provider
        # A provider records attempts of its own, so the body is not searched for secrets here too.
        exchange = open_exchange(request if provider is None else replace(request, body=b""))
        prompt = dialect.read_prompt(request.url, request.headers, request.body, self._held)
        family = self.rules.of(prompt) if self.rules else None
        why = invalid_markers(prompt, family) if family else None
        if why is None and self.rules is not None and not prompt.purpose:
            window = self.context_window(prompt.model)
            why = why_rejected(prompt, request.headers, request.body, self.host, window)
        if why:
            self.seen.rejected = Failure("rejected", f"sent a request that the provider would reject: {why}")
            return await self._refuse(request, endpoint, answer, 400, why)
        warms_up = dialect.warms_up(prompt, request.body)
        cue = Cue(Reply(self._new_id())) if warms_up else script.cue(prompt)
        if cue.hopeless:
            self.seen.failure = script.strayed
            self.stop.set()
        await self._direct(cue)
        if cue.error is not None:
            return await self._refuse(
                request, endpoint, answer, cue.error, "the transcript fails this call", cue
            )

        output = 0 if warms_up or prompt.purpose else _size(cue.reply, prompt.model)
        usage = Usage(prompt.tokens, output=output)
        attempts: list[Exchange] = []
        try:
            if provider is None:
                await self._pacing.pause(script, cue, prompt)
                exchange.status, exchange.simulated = 200, True
                exchange.duration_s = time.time() - (exchange.started or 0)
                attempts.append(exchange)
            else:
                edits = replace(
                    self.isolation.edits(dialect, request.body), discard_reply=True, ask_usage=True
                )
                done = await provider.forward(
                    request, endpoint, self._held, edits, None, attempts.append, errand
                )
                if not self._went_well(provider, done, side_call=not cue.step):
                    return await self._pass_error(done, endpoint, answer)
                usage = replace(done.response.usage or usage, output=output, reasoning=0, passes=())

            write = dialect.write_warm_up if warms_up else dialect.write_reply
            content_type, body = write(prompt, cue.reply, self._as_directed(usage, cue, prompt))
            dialect.remember(request.url, request.body, body, self._held, whole=True)
            if provider is None:
                exchange.response_headers, exchange.response_body = {"content-type": content_type}, body
            else:
                attempts[-1].scripted_body = body
            attempts[-1].scripted_output_tokens = output
        finally:
            for attempt in attempts:
                self._keep(attempt, cue)
        await self._pacing.await_sub_agents(script, cue)
        if prompt.stream and (hiding := dialect.usage_filter(request.body)):
            body = hiding.whole(body)
        return await answer.whole(200, {"content-type": content_type}, body)

    async def _live(
        self, provider: PaidProvider, request: Request, endpoint: Endpoint, answer: Answer, errand: Errand
    ) -> None:
        hiding = endpoint.dialect.usage_filter(request.body) if request.body else None
        cacheless = bool(endpoint.dialect.purpose)
        edits = Edits() if cacheless else self.isolation.edits(endpoint.dialect, request.body)
        edits = replace(edits, ask_usage=bool(hiding))
        filtered = Filtered(answer, hiding) if hiding else answer
        # Now, while it is the latest parsed.
        stored = endpoint.action not in MANAGING and endpoint.dialect.stores(request.url, request.body)
        patient = HeardOut(filtered, errand)
        done = await provider.forward(request, endpoint, self._held, edits, patient, self._keep, errand)
        self._went_well(provider, done, side_call=cacheless)
        if done.exchange.status != 200:
            await self._pass_error(done, endpoint, answer)
        elif stored:
            endpoint.dialect.remember(request.url, request.body, done.exchange.response_body, self._held)
        else:
            follow(endpoint, request.url, self._held)

    async def _local(self, request: Request, endpoint: Endpoint, answer: Answer) -> None:
        exchange = open_exchange(request)
        if endpoint.action == "models":
            models = answer_models(
                endpoint.dialect.vendor, request.url, PriceBook.models_of, self.context_window
            )
            exchange.status, exchange.response_body = 200, msgspec.json.encode(models)
        else:
            exchange.status, exchange.response_body = answer_locally(
                endpoint, request.url, request.body, self._held, self._new_id()
            )
        if exchange.status == 404 and endpoint.action in MANAGING:
            self.seen.not_found(request)
        exchange.response_headers, exchange.simulated = JSON, True
        self._keep(exchange)
        await answer.whole(exchange.status, JSON, exchange.response_body)

    def _new_id(self) -> str:
        self._objects += 1
        return f"ce{self.script.marks.tag if self.script else ''}o{self._objects:04d}"

    def _went_well(self, provider: PaidProvider, done: Forwarded, *, side_call: bool) -> bool:
        if done.response.replayed:  # The call is in no figure, so the trial would look cheaper than it is.
            self._spoil(Trouble("stored_response", "a proxy answered from its store of responses"))
        elif done.remedy is not None:  # The refused attempts may have warmed the cache, and took time.
            if done.remedy == "isolation" and self.isolation.method:
                provider.lessons.refused_cold.add(self.isolation.method)
            self._spoil(Trouble(REFUSED_EDIT, f"the provider refused an edit of cacheeval's: {done.remedy}"))
        elif done.trouble is not None:
            self._spoil(done.trouble)
        elif done.fault is None:
            self.seen.no_socket = None
            self.isolation.answered(side_call=side_call)
        else:
            why = f"sent a request that the provider rejected (HTTP {done.exchange.status})"
            self.seen.rejected = Failure("rejected", why)
        return done.fault is None

    def _spoil(self, trouble: Trouble) -> None:
        """The trial will be dropped, so the rest of it would only spend."""
        self.seen.trouble = self.seen.trouble or trouble
        self.stop.set()

    async def _pass_error(self, done: Forwarded, endpoint: Endpoint, answer: Answer) -> None:
        if done.exchange.status in (0, 200):
            await answer.whole(
                502, JSON, endpoint.dialect.write_error(502, "no whole reply from the provider")
            )
        else:
            await answer.whole(done.exchange.status, done.headers, done.exchange.response_body)

    async def _refuse(
        self,
        request: Request,
        endpoint: Endpoint,
        answer: Answer,
        status: int,
        why: str,
        cue: Cue | None = None,
    ) -> None:
        exchange = open_exchange(request)
        exchange.status, exchange.refused, exchange.response_headers = status, True, JSON
        exchange.response_body = endpoint.dialect.write_error(status, f"cacheeval: {why}")
        self._keep(exchange, cue)
        await answer.whole(status, {**JSON, "retry-after-ms": "1"}, exchange.response_body)

    async def _direct(self, cue: Cue) -> None:
        for direction in cue.directions:
            if isinstance(direction, Wait):
                self._waited_s += direction.seconds
                if self.provider is not None:
                    await self.waits.sleep(direction.seconds)
            elif not isinstance(direction, Fill):
                self.act(direction)

    def _as_directed(self, usage: Usage, cue: Cue, prompt: Prompt) -> Usage:
        for direction in cue.directions:
            if isinstance(direction, Fill):
                window = self.context_window(prompt.model) or _USUAL_WINDOW
                return replace(usage, total=max(usage.total, int(direction.share * window)))
        return usage

    def _keep(self, exchange: Exchange, cue: Cue | None = None) -> None:
        exchange.process, exchange.waited_s = max(self._process, 0), self._waited_s
        if cue is not None:
            exchange.step, exchange.event = cue.step, cue.event
        if self._resuming and exchange.status == 200 and (cue.step if cue else _asks_for_text(exchange)):
            exchange.event, self._resuming = "resume", False
        self.record(exchange)


def _asks_for_text(exchange: Exchange) -> bool:
    endpoint = find_endpoint(exchange.method, exchange.url)
    return endpoint is not None and endpoint.action == "generate" and not endpoint.dialect.purpose


def _size(reply: Reply, model: str) -> int:
    calls = "".join(call.name + msgspec.json.encode(call.arguments).decode() for call in reply.calls)
    return max(1, estimate_tokens(reply.thinking + reply.text + calls, model))
