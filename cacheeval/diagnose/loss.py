"""What tokens that went unread cost."""

from cacheeval.core.exchange import Call
from cacheeval.core.usage import Usage
from cacheeval.pricing import PriceBook


def reread_saving(prices: PriceBook, call: Call, usage: Usage, tokens: int) -> float | None:
    """What the call would have saved by reading `tokens` more, which it wrote again or paid for as plain."""
    return _difference(prices, call, usage, (usage.read or 0) + tokens, writes_after_reading(usage, tokens))


def writes_after_reading(usage: Usage, tokens: int) -> dict[int, int]:
    """Long-lived entries come first in a prompt, so a longer read replaces their writes first."""
    writes = {}
    for ttl, written in sorted(usage.writes.items(), reverse=True):
        writes[ttl] = written - min(written, tokens)
        tokens -= written - writes[ttl]
    return writes


def write_premium(prices: PriceBook, call: Call, usage: Usage) -> float | None:
    """What its writes cost above plain input."""
    return _difference(prices, call, usage, usage.read or 0, {})


def _difference(
    prices: PriceBook, call: Call, usage: Usage, read: int, writes: dict[int, int]
) -> float | None:
    paid, better = (
        prices.cost(
            usage.model or call.model,
            Usage(usage.total, tokens, written, tier=usage.tier, region=usage.region),
            provider=call.provider,
            at=call.at,
        )
        for tokens, written in ((usage.read or 0, usage.writes), (read, writes))
    )
    return None if paid is None or better is None else max(0.0, paid.usd - better.usd)
