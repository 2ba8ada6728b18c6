"""Exchanges to calls."""

from bisect import bisect_left
from typing import Any

import msgspec
from msgspec.structs import replace

from cacheeval.core.errors import UnreadableError
from cacheeval.core.exchange import Call, Exchange
from cacheeval.core.prompt import Prompt
from cacheeval.core.usage import Usage
from cacheeval.dialects import kept
from cacheeval.dialects.base import Response
from cacheeval.dialects.faults import classify
from cacheeval.dialects.fees import Sessions
from cacheeval.dialects.gemini import objects
from cacheeval.dialects.gemini.objects import object_name
from cacheeval.dialects.held import Held
from cacheeval.dialects.retrieval.base import Retrieval
from cacheeval.dialects.routes import Endpoint, find_endpoint, path_of, provider_of, region_of
from cacheeval.dialects.streams import read_stream
from cacheeval.dialects.wire import RESPONSE, check_nesting, decode, mapping

_MAX_PENDING = 10_000
_BEDROCK_INPUT = "x-amzn-bedrock-input-token-count"
_ROUTE_HEADERS = ("x-litellm-model-id", "x-ms-region", "anthropic-workspace-id")


def read_response(endpoint: Endpoint, exchange: Exchange, *, with_reply: bool = True) -> Response:
    """What the provider answered. Errors and cut streams are faults; only a malformed body is refused."""
    headers = exchange.response_headers
    with RESPONSE:
        if 200 <= exchange.status < 300:
            response = _read_success(endpoint, exchange, with_reply)
        else:
            response = Response()
            response.fault, response.error_type = classify(exchange.status, _error_body(exchange), headers)
    if headers:
        response.route = response.route or next((headers[h] for h in _ROUTE_HEADERS if h in headers), "")
        response.replayed |= headers.get("x-openrouter-cache-status", "").upper() == "HIT"
        response.replayed |= bool(headers.get("x-litellm-cache-key"))
        if (
            endpoint.dialect.purpose
            and not response.usage
            and (counted := headers.get(_BEDROCK_INPUT, "")).isdecimal()
        ):
            response.usage = Usage(int(counted[:15]))
        if response.usage and (tier := headers.get("x-amzn-bedrock-service-tier", "default")) != "default":
            response.usage = replace(response.usage, tier=tier)
    if response.usage and not response.usage.region and (region := region_of(exchange.url)):
        passes = tuple(replace(one, region=region) for one in response.usage.passes)
        response.usage = replace(response.usage, region=region, passes=passes)
    return response


def _error_body(exchange: Exchange) -> Any:
    try:
        stream = read_stream(exchange.response_body)
        return stream.events if stream else decode(exchange.response_body)
    except (msgspec.DecodeError, UnreadableError, ValueError, RecursionError):
        return None  # a load balancer's page, for one


def _read_success(endpoint: Endpoint, exchange: Exchange, with_reply: bool) -> Response:
    dialect, body = endpoint.dialect, exchange.response_body
    if b"data:".startswith(body) or b"event:".startswith(body) or body.isspace():
        return Response(fault="cut")
    stream = read_stream(body)
    if stream:
        folded = dialect.fold(stream, with_reply)
        message = folded.message
    else:
        try:
            message = mapping(decode(body))
        except msgspec.DecodeError as error:
            if "truncated" in str(error) and body.lstrip().startswith(b"{"):
                return Response(fault="cut")
            raise
    response = dialect.response(message)
    if message.get("error"):
        response.fault, response.error_type = classify(200, message, exchange.response_headers)
    elif stream and not folded.ended:
        response.fault = "cut"
    if with_reply:
        response.reply = dialect.reply(message)
        for call in response.reply.calls:
            check_nesting(call.arguments)
    if stream and stream.events and exchange.arrivals:
        response.first_event_s = _arrival(exchange, stream.end_of(0))
        if folded.first_token is not None:
            response.ttft_s = _arrival(exchange, stream.end_of(folded.first_token))
    return response


def _arrival(exchange: Exchange, offset: int) -> float | None:
    """When the body had come as far as this byte."""
    at = bisect_left(exchange.arrivals, offset, key=lambda arrival: arrival[0])
    return exchange.arrivals[at][1] if at < len(exchange.arrivals) else None


class CallReader:
    """Reads one source's exchanges, in order, following the state that the server holds."""

    def __init__(self) -> None:
        self.held = Held()
        self._sessions = Sessions()
        self._pending: dict[str, str] = {}
        """By id, with the completion window, which sets the price and which only the request names."""

    def read(self, exchange: Exchange) -> Call | None:
        """None for an exchange that is no model call. UnreadableError says why one cannot be understood."""
        endpoint = find_endpoint(exchange.method, exchange.url)
        if endpoint is None:
            return None
        if endpoint.action == "generate":
            return self._generation(endpoint, exchange)
        if not 200 <= exchange.status < 300:
            return None
        answer = exchange.scripted_body or exchange.response_body
        with RESPONSE:
            match endpoint.action:
                case "retrieve" | "cancel":
                    return self._retrieval(endpoint, exchange)
                case "cache_create" | "cache_update":
                    return self._object_kept(endpoint, exchange, answer)
                case "cache_delete":
                    return self._object_deleted(endpoint, exchange)
                case "delete":
                    kept.forget(exchange.url, self.held)
                case "conversation":
                    endpoint.dialect.remember(exchange.url, exchange.request_body or b"{}", answer, self.held)
        return None

    def _generation(self, endpoint: Endpoint, exchange: Exchange) -> Call | None:
        dialect, url, scripted = endpoint.dialect, exchange.url, exchange.scripted_body
        # Some recorders keep no request bodies.
        prompt = (
            dialect.read_prompt(url, exchange.request_headers, exchange.request_body, self.held)
            if exchange.request_body
            else None
        )
        if scripted is not None and exchange.status == 200 and not exchange.response_body:
            response = Response()  # no provider was asked
        else:
            response = read_response(endpoint, exchange, with_reply=scripted is None)
        if prompt is None and response.usage is None:
            raise UnreadableError("the request is empty")
        if isinstance(dialect, Retrieval) and prompt and response.fault is None:
            with RESPONSE:
                response.reply = dialect.reply_to(prompt, decode(exchange.response_body))
            # Bedrock bills a reranker by the search, and does not say how many there were.
            if not (response.usage and response.usage.uses) and (fees := dialect.fees_of(prompt)):
                response.usage = Usage(0, uses=fees)
        if scripted is not None:
            answer = Exchange(exchange.method, url, status=200, response_body=scripted)
            response.reply = read_response(endpoint, answer).reply
            # The cap can end a reply while its first tokens are still held back, as a tool call's opening is.
            if response.ttft_s is None and response.first_event_s is not None and response.fault is None:
                response.ttft_s = exchange.arrivals[-1][1]
        if prompt and (scripted or response.fault is None):
            dialect.remember(url, exchange.request_body, scripted or exchange.response_body, self.held)
        if response.replayed:
            return None
        if response.pending and response.reply and response.usage is None:
            window = prompt.settings.get("background_options.completion_window", "") if prompt else ""
            self._pending[response.reply.id] = window.strip('"').replace("soonest", "")
            if len(self._pending) > _MAX_PENDING:
                del self._pending[next(iter(self._pending))]
        if prompt and response.usage and response.usage.writes and response.ttl_assumed:
            response.usage = _with_marked_lifetimes(response.usage, prompt)
        response.usage = response.usage and self._sessions.without_paid(response.usage, exchange.started)
        return _call(endpoint, exchange, prompt, response)

    def _retrieval(self, endpoint: Endpoint, exchange: Exchange) -> Call | None:
        """The bill of a background request, the first time that it is fetched."""
        name = path_of(exchange.url).removesuffix("/cancel").rpartition("/")[2]
        if name not in self._pending:
            return None
        response = read_response(endpoint, exchange)
        if response.usage is None or response.pending:
            return None
        window = self._pending.pop(name)
        usage = self._sessions.without_paid(response.usage, exchange.started)
        response.usage = replace(usage, tier=usage.tier or window)
        endpoint.dialect.remember(exchange.url, b"{}", exchange.response_body, self.held)
        return replace(
            _call(endpoint, exchange, None, response), first_event_s=None, ttft_s=None, duration_s=None
        )

    def _object_kept(self, endpoint: Endpoint, exchange: Exchange, answer: bytes) -> Call:
        dialect, url, body = endpoint.dialect, exchange.url, exchange.request_body
        resource, created = decode(answer), endpoint.action == "cache_create"
        name = object_name(resource["name"])
        paid_until = None if created else objects.instant(objects.resource_of(name, self.held), "expireTime")
        dialect.remember(url, body, answer, self.held)
        ttl_s = added_s = objects.lifetime(dialect.parse(body), resource)
        if paid_until is not None and (expires := objects.instant(resource, "expireTime")) is not None:
            added_s = expires - paid_until
        if created:
            prompt = dialect.read_prompt(url, exchange.request_headers, body, self.held)
        else:
            prompt = objects.held_prompt(dialect, name, self.held)
        response = Response(objects.storage(resource, added_s, created=created))
        return replace(_call(endpoint, exchange, prompt, response), creates_object=name, object_ttl_s=ttl_s)

    def _object_deleted(self, endpoint: Endpoint, exchange: Exchange) -> Call | None:
        """The storage that deleting saves, where the time of the deletion is known."""
        name = object_name(exchange.url)
        resource = objects.resource_of(name, self.held)
        expires = objects.instant(resource, "expireTime")
        call = None
        if exchange.started is not None and expires is not None and exchange.started < expires:
            usage = objects.storage(resource, exchange.started - expires, created=False)
            call = _call(
                endpoint, exchange, objects.held_prompt(endpoint.dialect, name, self.held), Response(usage)
            )
            call = replace(call, creates_object=name, object_ttl_s=0.0)
        self.held.drop(name)
        return call


def _call(endpoint: Endpoint, exchange: Exchange, prompt: Prompt | None, response: Response) -> Call:
    provider = provider_of(exchange.url)
    model = prompt.model if prompt else ""
    # A deployment or a router has a name of its own, and only the response says which model that is.
    if not model or provider == "azure" or model.startswith(("openrouter/", "@preset/")):
        model = response.model or model
    return Call(
        endpoint.dialect.name,
        model,
        provider,
        prompt,
        response.reply,
        response.usage,
        status=exchange.status,
        fault=response.fault,
        error_type=response.error_type,
        miss_reason=response.miss_reason,
        at=exchange.started,
        first_event_s=response.first_event_s,
        ttft_s=response.ttft_s,
        duration_s=exchange.duration_s,
        route=response.route,
        step=exchange.step,
        event=exchange.event,
        agent_version=exchange.agent_version,
        snapshot=response.model if response.model != model else "",
        purpose=endpoint.dialect.purpose,
    )


def _with_marked_lifetimes(usage: Usage, prompt: Prompt) -> Usage:
    """Give writes that came with no lifetime those that the request's markers ask for."""
    ends: dict[int, int] = {}
    position = 0
    for block in prompt.blocks:
        position += block.tokens
        if block.marker is not None:
            ends[block.marker] = position
    if prompt.auto_marker is not None:
        ends[prompt.auto_marker] = position
    if not ends or not position:
        return usage
    # Each token is written at the longest lifetime that covers it. Where that changes is an estimate.
    writes, left, start = {}, usage.written, usage.read or 0
    for ttl in sorted(ends, reverse=True):
        covered = round(ends[ttl] * usage.total / position) - start
        tokens = left if ends[ttl] == max(ends.values()) else max(0, min(left, covered))
        if tokens:
            writes[ttl] = tokens
        left, start = left - tokens, start + tokens
    return replace(usage, writes=writes)
