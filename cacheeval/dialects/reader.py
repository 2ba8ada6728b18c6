"""Exchanges to calls."""

from bisect import bisect_left
from typing import Any

import msgspec
from msgspec.structs import replace

from cacheeval.core.errors import UnreadableError
from cacheeval.core.exchange import Call, Exchange
from cacheeval.core.prompt import Prompt
from cacheeval.core.usage import Usage
from cacheeval.dialects.base import Response
from cacheeval.dialects.faults import classify
from cacheeval.dialects.held import Held
from cacheeval.dialects.routes import Endpoint, find_endpoint, provider_of, region_of
from cacheeval.dialects.streams import read_stream
from cacheeval.dialects.wire import RESPONSE, decode, mapping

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

    def read(self, exchange: Exchange) -> Call | None:
        """None for an exchange that is no model call. UnreadableError says why one cannot be understood."""
        endpoint = find_endpoint(exchange.method, exchange.url)
        if endpoint is None or endpoint.action != "generate":
            return None
        return self._generation(endpoint, exchange)

    def _generation(self, endpoint: Endpoint, exchange: Exchange) -> Call | None:
        dialect, url, scripted = endpoint.dialect, exchange.url, exchange.scripted_body
        prompt = dialect.read_prompt(url, exchange.request_headers, exchange.request_body, self.held)
        response = read_response(endpoint, exchange, with_reply=scripted is None)
        if scripted is not None:
            answer = Exchange(exchange.method, url, status=200, response_body=scripted)
            response.reply = read_response(endpoint, answer).reply
        if scripted is not None or response.fault is None:
            dialect.remember(url, exchange.request_body, scripted or exchange.response_body, self.held)
        if response.replayed:
            return None
        if response.usage and response.usage.writes and response.ttl_assumed:
            response.usage = _with_marked_lifetimes(response.usage, prompt)
        return _call(endpoint, exchange, prompt, response)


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
