"""What crossed the wire (an exchange) and what it meant (a call)."""

from typing import Literal

from msgspec import Struct

from cacheeval.core.findings import Reuse
from cacheeval.core.prompt import Json, Prompt, Purpose
from cacheeval.core.usage import Cost, Usage

Event = Literal["", "resume", "fork", "compaction"]

Fault = Literal["outage", "rate_limit", "credentials", "invalid_request", "cut"]
"""`credentials` covers a bad key and an empty account: no retry helps. `cut` is a stream with no end."""
PREFIX_CHANGED = "prefix_changed"
"""The `error_type` of a request whose thinking is bound to a prefix that it no longer has."""


class Exchange(Struct, omit_defaults=True):
    """One HTTP request and its response, raw and without credentials."""

    method: str
    url: str
    request_headers: dict[str, str] = {}
    request_body: bytes = b""
    status: int = 0
    """0 when no response came."""
    response_headers: dict[str, str] = {}
    """Names are lower case, as in `request_headers`."""
    response_body: bytes = b""
    started: float | None = None
    """Seconds since the epoch."""
    arrivals: list[tuple[int, float]] = []
    """For each chunk of the response: bytes received so far, and seconds since `started`."""
    duration_s: float | None = None
    scripted_body: bytes | None = None
    """What the agent was answered, where that is not the provider's `response_body`."""
    step: str = ""
    """The transcript step that answered it, such as `3` or `3.0.1` in a sub-agent. Empty for a side call."""
    event: Event = ""
    process: int = 0
    """Which of the trial's processes sent it, from 0."""
    waited_s: float = 0.0
    """The transcript's `wait` steps that have passed since the trial began."""
    simulated: bool = False
    """No provider was asked: the response is scripted, and its usage is no measurement."""
    scripted_output_tokens: int | None = None
    """The size of the transcript's reply, which is priced in place of the provider's."""
    refused: bool = False
    """No provider got it: the gateway answered with an error of its own, or could not connect."""
    agent_version: str = ""
    """Set by `watch`."""


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: Json | str
    """Text for a tool that takes free text."""
    namespace: str = ""


class Reply(Struct, frozen=True):
    """A model's answer, in no dialect."""

    id: str = ""
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    thinking: str = ""
    """Reasoning, or its signature where the text is hidden."""
    vectors: tuple[tuple[float, ...], ...] = ()
    """An embedding for each input, in their order. An input whose own is empty or absent gets a stock one."""
    scores: tuple[float | None, ...] = ()
    """A reranker's, for each document in the request's order. None for one that it left out."""


class Call(Struct, omit_defaults=True, gc=False):
    """One request to a model, understood. A log without requests gives calls with no `prompt`."""

    dialect: str
    model: str
    provider: str = ""
    """Who serves and bills it, where the address or the log says: anthropic, aws, openrouter and so on."""
    prompt: Prompt | None = None
    reply: Reply | None = None
    usage: Usage | None = None
    cost: Cost | None = None
    status: int = 200
    fault: Fault | None = None
    error_type: str = ""
    """The provider's error type or code. Never its message, which can quote the prompt."""
    miss_reason: str = ""
    """The provider's own reason for a cache miss."""
    at: float | None = None
    """When it began, in seconds on the cache's clock."""
    first_event_s: float | None = None
    ttft_s: float | None = None
    duration_s: float | None = None
    route: str = ""
    """The host, account or replica that served it, where that shows."""
    creates_object: str | None = None
    """Set when it makes or extends the explicit cache of this name instead of asking the model."""
    object_ttl_s: float | None = None
    step: str = ""
    event: Event = ""
    after: Literal["", "tool", "user"] = ""
    """What the agent had been waiting for, where a log without requests says."""
    conversation: str = ""
    """Set where the source says which conversation it belongs to."""
    agent_version: str = ""
    snapshot: str = ""
    """The name that the response gives the model, where that is not the one asked for."""
    file: str = ""
    reuse: Reuse | None = None
    """Set when `watch` diagnosed it, from a prompt that it did not keep."""
    purpose: Purpose = ""
    """Set for embedding and reranking, which are in every cost but in no hit rate or TTFT."""
