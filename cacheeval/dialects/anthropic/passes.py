"""The further passes over a prompt that a request lets the provider make, and bill."""

from collections.abc import Iterator, Sequence

from cacheeval.core.prompt import Block, Json, Pass
from cacheeval.dialects.base import tier_of
from cacheeval.dialects.wire import count, decode, dig, listed, string


def further_passes(request: Json, blocks: Sequence[Block]) -> Iterator[Pass]:
    chain = request.get("fallbacks")
    for attempt in [{}] if chain == "default" else listed(chain):  # The default's model is not published.
        speed = attempt.get("speed", request.get("speed"))
        yield Pass(string(attempt.get("model")), _limit(attempt), tier_of(speed))
    for edit in listed(dig(request, "context_management", "edits")):
        if string(edit.get("type")).startswith("compact_"):
            yield Pass(tier=tier_of(request.get("speed")))
    for block in blocks:
        if block.kind != "tool":
            break
        if block.name == "advisor" and "model" in (tool := decode(block.text)):
            yield Pass(string(tool["model"]), _limit(tool), times=_limit(tool, "max_uses") or 1)


def _limit(stated: Json, name: str = "max_tokens") -> int:
    return max(0, count(stated.get(name)) or 0)
