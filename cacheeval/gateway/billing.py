"""The most that a request can be billed for."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from cacheeval.core.errors import UnreadableError
from cacheeval.core.prompt import Prompt
from cacheeval.core.usage import HOUR
from cacheeval.dialects import Endpoint, Held
from cacheeval.dialects.gemini import objects
from cacheeval.dialects.gemini.generate import object_name
from cacheeval.dialects.wire import REQUEST, decode


class Billable(NamedTuple):
    prompt: Prompt
    stored_hours: float = 0.0
    """How long an explicit cache would keep it."""


def billable(
    endpoint: Endpoint, url: str, headers: Mapping[str, str], body: bytes, held: Held
) -> Billable | None:
    """None for what providers do not charge for: counting, conversations, and fetching or deleting."""
    if endpoint.action == "generate":
        return Billable(endpoint.dialect.read_prompt(url, headers, body, held))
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
        return Billable(replace(prompt, max_output=0), objects.lifetime(asked, asked) / HOUR)
