"""The most that a request can be billed for."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from cacheeval.core.errors import UnreadableError
from cacheeval.core.prompt import Prompt
from cacheeval.core.usage import HOUR
from cacheeval.dialects import Endpoint, Held
from cacheeval.dialects.gemini import objects
from cacheeval.dialects.gemini.generate import object_name
from cacheeval.dialects.wire import REQUEST, count, decode, dig


class Billable(NamedTuple):
    prompt: Prompt
    stored_hours: float = 0.0
    """How long an explicit cache would keep it."""
    choices: int = 1
    """How many replies it asks for. The output limit is for each."""


class _Choices(msgspec.Struct):
    n: Any = None
    best_of: Any = None
    generationConfig: Any = None
    generation_config: Any = None


def billable(
    endpoint: Endpoint, url: str, headers: Mapping[str, str], body: bytes, held: Held
) -> Billable | None:
    """None for what providers do not charge for: counting, conversations, and fetching or deleting."""
    if endpoint.action == "generate":
        return Billable(endpoint.dialect.read_prompt(url, headers, body, held), choices=_choices(body))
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


def _choices(body: bytes) -> int:
    with REQUEST:
        asked = msgspec.json.decode(body, type=_Choices)
        config = asked.generationConfig or asked.generation_config
        stated = (asked.n, asked.best_of, dig(config, "candidateCount"), dig(config, "candidate_count"))
        return max(1, *(count(number) or 1 for number in stated))
