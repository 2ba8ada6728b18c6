"""What every dialect does, and the steps that each one fills in."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, Protocol
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from cacheeval.core.errors import UnreadableError
from cacheeval.core.exchange import Fault, Reply
from cacheeval.core.prompt import MAX_MODEL_NAME, Json, Prompt, Purpose
from cacheeval.core.usage import Usage
from cacheeval.dialects.held import Held
from cacheeval.dialects.sockets import SocketProtocol
from cacheeval.dialects.streams import Stream, read_stream
from cacheeval.dialects.wire import (
    REQUEST,
    RESPONSE,
    Body,
    check_marks,
    compact,
    count,
    decode,
    encode,
    listed,
    string,
)

Vendor = Literal["anthropic", "openai", "gemini", "bedrock", "cohere", "voyageai", "jina"]
Action = Literal[
    "generate",
    "count",
    "retrieve",
    "cache_create",
    "cache_update",
    "cache_delete",
    "cache_get",
    "cache_list",
    "conversation",
    "describe",
    "update",
    "items",
    "cancel",
    "delete",
    "models",
]
MANAGING: tuple[Action, ...] = ("describe", "update", "items", "cancel", "delete")
"""Of a response, a conversation or an interaction. They are served only for one that the trial made."""

_MODEL_IN_PATH = re.compile(r"/model/(.+)/[\w-]+$|/(?:models|deployments)/([^/:]+)")

DISCARDED_OUTPUT = 16
"""The output cap of a request whose reply is discarded: the least that every API accepts."""
HIDDEN_REASONING_OUTPUT = 1024
"""The same where hidden reasoning comes out of the cap before any token shows."""
GEMINI_PLACEHOLDER = "skip_thought_signature_validator"
"""The thought signature that Gemini accepts on a history it did not write."""
_AFFINITY_HEADERS = ("x-session-affinity", "x-session-id", "session_id", "session-id", "x-grok-conv-id")


class Edits(Struct, frozen=True):
    """What the gateway changes in a request before forwarding it."""

    nonce: str = ""
    """Text for the very front of the rendered prefix, which makes the cache cold."""
    unique: Callable[[bytes], bytes] | None = None
    """Makes the conversation one trial's own. It is given the body last, with all of its history."""
    fields: Json = {}
    """Extra top-level fields."""
    discard_reply: bool = False
    """The reply is discarded and the history was scripted: make the request short, streamed and stateless."""
    ask_usage: bool = False
    """Have a Chat stream report its usage."""
    max_output: int | None = None
    """An output cap for a request that has none."""
    host: str = ""
    """Who serves it. That changes nothing by itself, but decides how a cap is spelt."""


class Response(Struct):
    """A response, understood without its request."""

    usage: Usage | None = None
    reply: Reply | None = None
    model: str = ""
    fault: Fault | None = None
    error_type: str = ""
    miss_reason: str = ""
    first_event_s: float | None = None
    ttft_s: float | None = None
    route: str = ""
    ttl_assumed: bool = False
    """Writes came with no lifetime and stand under the API's default. The request's markers know better."""
    replayed: bool = False
    """A proxy's store of whole responses answered, so no model was called."""
    pending: bool = False
    """It runs in the background, and a later retrieval has the usage."""


class Folded(Struct):
    """A stream, put together."""

    message: Json
    """As the API would have sent it unstreamed."""
    ended: bool
    first_token: int | None
    """The index of the event that carries it."""


class StreamFilter(Protocol):
    """Takes events out of one stream."""

    def whole(self, stream: bytes) -> bytes: ...
    def piece(self, chunk: bytes) -> bytes:
        """What can be passed on, now that this much more has come."""


class Dialect(ABC):
    name: ClassVar[str]
    vendor: ClassVar[Vendor]
    """Whose key and default upstream it takes."""
    purpose: ClassVar[Purpose] = ""
    request_fields: ClassVar["msgspec.json.Decoder[Json]"]
    cap_fields: ClassVar[tuple[str, ...]] = ()
    """The top-level fields that `edit` changes to limit the output."""
    stream_fields: ClassVar[tuple[str, ...]] = ("stream",)
    usage_fields: ClassVar[tuple[str, ...]] = ()
    """Likewise to get a stream, and to have it report its usage."""
    socket: ClassVar[SocketProtocol | None] = None
    _latest: tuple[bytes | None, Json] = (None, {})

    def __repr__(self) -> str:
        return f"<dialect {self.name}>"

    def read_prompt(self, url: str, headers: Mapping[str, str], body: bytes, held: Held) -> Prompt:
        with REQUEST:
            prompt = self.prompt(url, headers, self.parse(body), held)
        if len(prompt.model) > MAX_MODEL_NAME:
            raise UnreadableError(f"the model's name is longer than {MAX_MODEL_NAME:,} characters")
        return prompt

    def model_of(self, url: str, body: bytes) -> str:
        """The model that a request names, if any, without reading its prompt."""
        with REQUEST:
            return self.model_in(url, self.parse(body) if body else {})[:MAX_MODEL_NAME]

    def stores(self, url: str, body: bytes) -> bool:
        """Whether the provider keeps something of this request. Fetching or deleting has no body."""
        with REQUEST:
            return bool(body) and self.is_stored(url, self.parse(body))

    def remember(
        self, url: str, request_body: bytes, response_body: bytes, held: Held, *, whole: bool = False
    ) -> None:
        """Keep what the provider would of a successful exchange: with `whole`, enough to fetch it again."""
        if self.stores(url, request_body):
            with RESPONSE:
                stream = read_stream(response_body)
                message = self.fold(stream, True).message if stream else decode(response_body or b"{}")
                self.store(url, self.parse(request_body), message, held)
                if whole and (name := string(message.get("id"))):
                    held.keep_record(name, message)

    def rewrite(self, url: str, body: bytes, held: Held, edits: Edits) -> tuple[str, bytes]:
        """The request to forward: the same url and bytes when nothing changes."""
        if edits == Edits(host=edits.host) or not body:
            return url, body
        with REQUEST:
            edited = Body(body)
            url = self.edit(url, edited, held, edits)
            for name, value in edits.fields.items():
                if isinstance(value, dict):
                    edited.merge(name, **value)
                else:
                    edited.set(name, value)
            return url, edited.to_bytes()

    def write_error(self, status: int, message: str) -> bytes:
        return encode(self.error(status, message))

    @abstractmethod
    def write_reply(self, prompt: Prompt, reply: Reply, usage: Usage) -> tuple[str, bytes]:
        """The content type and body of an answer, streamed if the prompt asks for that."""

    # What only some APIs have.

    def vendor_of(self, model: str) -> Vendor:
        """Where several vendors share an API's paths, the model tells them apart."""
        return self.vendor

    def fees_of(self, prompt: Prompt) -> dict[str, int]:
        """What the request alone commits to, as in `Usage.uses`."""
        return {}

    def warms_up(self, prompt: Prompt, body: bytes) -> bool:
        """Whether it asks for no output, only to fill the cache."""
        return False

    def write_warm_up(self, prompt: Prompt, reply: Reply, usage: Usage) -> tuple[str, bytes]:
        return self.write_reply(prompt, reply, usage)

    def usage_filter(self, body: bytes) -> StreamFilter | None:
        """Where a stream reports its usage only after `Edits.ask_usage`: what hides that again."""
        return None

    def place_of(self, field: str) -> tuple[str, ...]:
        """The keys under which a host's own field goes in a request."""
        return (field,)

    def respell_cap(self, own: bytes, edited: bytes) -> bytes:
        """With the gateway's output limit under its other name. One in the agent's `own` request stays."""
        return edited

    def give_reasoning(self, url: str, own: bytes, edited: Body, held: Held) -> None:
        """Fill in the reasoning that a provider may want back, where the script wrote none."""
        return

    def object_to_keep(
        self, url: str, headers: Mapping[str, str], body: bytes, held: Held, *, creates: bool
    ) -> tuple[Prompt, float]:
        """What an explicit cache would hold once this request has made or extended it, and its seconds."""
        raise NotImplementedError

    def parse(self, body: bytes) -> Json:
        """A request's top-level fields, not to be changed. One body is often read twice in a row."""
        latest, request = self._latest
        if body is not latest:
            check_marks(body)
            request = self.request_fields.decode(body)
            self._latest = body, request
        return request

    # The steps below may trust the shape of what they read: their callers turn failures into refusals.

    @abstractmethod
    def prompt(self, url: str, headers: Mapping[str, str], request: Json, held: Held) -> Prompt: ...

    @abstractmethod
    def fold(self, stream: Stream, with_reply: bool) -> Folded: ...

    @abstractmethod
    def response(self, message: Json) -> Response:
        """Usage and all else but the reply."""

    @abstractmethod
    def reply(self, message: Json) -> Reply: ...

    @abstractmethod
    def edit(self, url: str, body: Body, held: Held, edits: Edits) -> str:
        """Apply the edits to the body, and return the url."""

    @abstractmethod
    def error(self, status: int, message: str) -> Json: ...

    def model_in(self, url: str, request: Json) -> str:
        found = _MODEL_IN_PATH.search(unquote(url.partition("?")[0]))
        return string(request.get("model")) or (
            found[found.lastindex or 0].rpartition("/")[2] if found else ""
        )

    def is_stored(self, url: str, request: Json) -> bool:
        return False

    def store(self, url: str, request: Json, message: Json, held: Held) -> None:
        raise NotImplementedError


def affinity_key(headers: Mapping[str, str]) -> str | None:
    return next((headers[name] for name in _AFFINITY_HEADERS if name in headers), None)


def output_cap(own: int | None, edits: Edits, discarded_cap: int | None = DISCARDED_OUTPUT) -> int | None:
    """The cap to set on a request, or None to leave its own. Without `discarded_cap`, none is cut short."""
    cap = edits.max_output if own is None else own
    if edits.discard_reply and discarded_cap is not None:
        cap = discarded_cap if cap is None else min(cap, discarded_cap)
    return None if cap == own else cap


def tier_of(name: Any) -> str:
    """A price tier, empty for the standard one under any of its names."""
    tier = (name if isinstance(name, str) else "").lower().removeprefix("on_demand").strip("_")
    return "" if tier in ("standard", "default", "auto") or "unspecified" in tier else tier


def has_project_tier(prompt: Prompt) -> bool:
    """An OpenAI project can have priority processing as its default, which no request shows."""
    return prompt.dialect.startswith("openai")


def tier_setting(name: Any) -> dict[str, str]:
    """The price tier that a request asks for, as the spending cap looks for it."""
    return {"service_tier": compact(tier)} if (tier := tier_of(name)) else {}


def lead_description(tool: Json, nonce: str) -> None:
    tool["description"] = f"{nonce}\n{string(tool.get('description'))}"


def lead_content(content: Any, nonce: str, text_part: Json) -> Any:
    """Content, a string or parts, with the nonce in front. `text_part` is an empty part of this API."""
    if content is None or isinstance(content, str):
        return f"{nonce}\n{content}" if content else nonce
    parts = listed(content)
    if parts and isinstance(parts[0].get("text"), str):
        return [parts[0] | {"text": f"{nonce}\n{parts[0]['text']}"}, *parts[1:]]
    return [text_part | {"text": nonce}, *parts]


def split_writes(written: int | None, split: Mapping[int, Any], default_ttl: int) -> dict[int, int]:
    """Writes by lifetime. The split is part of the total, and what it leaves out has the default lifetime."""
    writes = {ttl: tokens for ttl, reported in split.items() if (tokens := count(reported))}
    if written and (rest := written - sum(writes.values())):
        writes[default_ttl] = writes.get(default_ttl, 0) + rest
    return writes
