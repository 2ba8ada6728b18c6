"""A recorded conversation, as the forecast takes it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, takewhile

from msgspec import Struct
from msgspec.structs import replace

from cacheeval.cache.layout import rendered
from cacheeval.cache.rules import Family, RuleBook
from cacheeval.core.exchange import Call
from cacheeval.core.findings import Reuse


class Conversation(Struct, frozen=True):
    calls: Sequence[Call]
    """In order, each with the usage that it was billed for, and blocks whose sizes add up to that."""
    reuses: Sequence[Reuse] = ()
    """The diagnosis of each call on a warm cache, where the worth of fixing its breaks is wanted."""
    customer: str | None = None
    weight: float = 1.0
    """How common it is. At 0 it only shows what conversations have in common."""
    has_turns: bool = True
    """False where the user speaks only once, so that whatever else comes back is a tool's."""
    elsewhere: Sequence[Call] = ()
    """The calls as another instance of the service would make them, where that differs."""


def family_of(call: Call, rules: RuleBook) -> Family | None:
    """None for a call whose bill owes nothing to traffic, or whose request does not show all of it."""
    prompt, usage = call.prompt, call.usage
    if prompt is None or usage is None or call.creates_object is not None:
        return None
    if prompt.partial or prompt.cache_object or usage.passes or not usage.billed:
        return None
    return rules.of(prompt)


def came_before(call: Call) -> str:
    """`tool` or `user`. Empty where the request opens a conversation, or is not at hand."""
    if call.event == "resume":
        return "user"
    latest = dropwhile(lambda b: b.role != "assistant", reversed(call.prompt.blocks if call.prompt else ()))
    kinds = {block.kind for block in takewhile(lambda block: block.role == "assistant", latest)}
    return "tool" if "tool_call" in kinds else "user" if kinds else ""


def in_billed_tokens(calls: Iterable[Call], rules: RuleBook) -> Iterator[Call]:
    """Each call's new blocks get the tokens that the provider counted beyond the known ones."""
    known: dict[tuple[str, int], int] = {}
    for call in calls:
        if (family := family_of(call, rules)) and call.prompt and call.usage:
            blocks, model = rendered(call.prompt, family), call.model
            fresh = [block for block in blocks if (model, block.digest) not in known]
            rest = call.usage.total - sum(known.get((model, block.digest), 0) for block in blocks)
            if rest < 0 or (rest and not fresh):
                fresh, rest = list(blocks), call.usage.total
            estimate = sum(block.tokens for block in fresh)
            for block in fresh:
                known[model, block.digest] = size = round(rest * block.tokens / max(estimate, 1))
                rest, estimate = rest - size, estimate - block.tokens
            sized = (replace(b, tokens=known.get((model, b.digest), b.tokens)) for b in call.prompt.blocks)
            yield replace(call, prompt=replace(call.prompt, blocks=tuple(sized)))
        else:
            yield call
