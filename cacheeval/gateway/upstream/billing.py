"""The most that a request can be billed for, and the limits that make it so."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from cacheeval.core.errors import UnreadableError
from cacheeval.core.prompt import Prompt
from cacheeval.core.usage import HOUR
from cacheeval.dialects import Edits, Endpoint, Held
from cacheeval.dialects.server_tools import Allowance, allowance, limited
from cacheeval.dialects.surcharges import Surcharge, surcharge_of
from cacheeval.dialects.wire import REQUEST


class Billable(NamedTuple):
    prompt: Prompt
    stored_hours: float = 0.0
    """How long an explicit cache would keep it."""
    allowed: Allowance = Allowance()
    own_server: bool = False
    """It goes to one, where a model with no price costs nothing."""
    surcharge: Surcharge = Surcharge()


class Limits(NamedTuple):
    """For what a request leaves unlimited. None where there is nothing to limit."""

    output: int | None = None
    uses: int | None = None
    """Of each of the provider's own tools."""
    advice: int | None = None
    """An advisor's output."""


def billable(
    endpoint: Endpoint, url: str, headers: Mapping[str, str], body: bytes, held: Held, provider: str = ""
) -> Billable | None:
    """None for what providers do not charge for: counting, conversations, and fetching or deleting."""
    if endpoint.action == "generate":
        read = endpoint.dialect.read_prompt(url, headers, body, held)
        with REQUEST:
            allowed = allowance(read, url, body, provider)
            surcharge = surcharge_of(read, headers, body)
        once = (*allowed.once, *endpoint.dialect.fees_of(read).items())
        return Billable(read, allowed=allowed._replace(once=once), surcharge=surcharge)
    if endpoint.action not in ("cache_create", "cache_update"):
        return None
    creates = endpoint.action == "cache_create"
    prompt, seconds = endpoint.dialect.object_to_keep(url, headers, body, held, creates=creates)
    return Billable(replace(prompt, max_output=0), seconds / HOUR)


def imposed(
    limits: Limits, asked: Billable, endpoint: Endpoint, url: str, body: bytes, held: Held
) -> tuple[str, bytes] | None:
    """The request with its limits. None when it cannot be given them."""
    with suppress(UnreadableError), REQUEST:
        if limits.output is not None:
            unlimited = body
            url, body = endpoint.dialect.rewrite(url, body, held, Edits(max_output=limits.output))
            if body == unlimited:  # Not every API takes a limit.
                return None
        if limits.uses or limits.advice:
            body = limited(asked.allowed, body, limits.uses, limits.advice)
        return url, body
    return None
