"""What logged calls would have cost at another cache lifetime. Usage and times are enough to tell."""

import math

from msgspec import Struct

from cacheeval.cache.rules import RuleBook
from cacheeval.core.exchange import Call
from cacheeval.core.usage import Cost, Rates, Usage
from cacheeval.pricing.book import cache_usd

_CONVERSATIONS = 50_000


class Shift(Struct, gc=False):
    """Against what was billed."""

    usd: float = 0.0
    read: int = 0

    def add(self, other: "Shift") -> None:
        self.usd, self.read = self.usd + other.usd, self.read + other.read

    def move(self, billed: Cost, rates: Rates, read: int, written: int, more: int, ttl: int) -> None:
        """Adds a call that reads `more` of its cached tokens, and writes the rest at this lifetime."""
        if (usd := cache_usd(rates, read + more, written - more, ttl)) is not None:
            self.usd += usd - (billed.read + billed.write)
            self.read += more


class _Last(Struct, gc=False):
    at: float
    total: int
    cached: int
    ttl: int
    """The shortest that its writes have shown."""


class OtherLifetimes:
    """Takes one stream's priced calls, in order. Sharing that the logs do not show is never counted on."""

    def __init__(self, rules: RuleBook) -> None:
        self._rules = rules
        self._young: dict[tuple[str, str], _Last] = {}
        self._old: dict[tuple[str, str], _Last] = {}
        self._offers: dict[str, tuple[int, int] | None] = {}
        self.longer, self.shorter = Shift(), Shift()
        self.untimed = False
        """Some call that could have had another lifetime has no time, so nothing can be told."""

    def observe(self, call: Call, usage: Usage, billed: Cost, rates: Rates, conversation: str) -> None:
        model, at, read = call.model, call.at, usage.read
        if model not in self._offers:
            family = self._rules.find(model)
            choice = family and family.uses_markers and len(family.ttls) > 1
            self._offers[model] = (min(family.ttls), max(family.ttls)) if family and choice else None
        if not (offer := self._offers[model]) or read is None:
            return
        if at is None:
            self.untimed = True
            return
        (short, long), key = offer, (conversation, model)
        last = self._young.get(key) or self._recall(key, short)
        (written, ttl), pause = usage.written_for(), at - last.at
        cached, ttl, paused = read + written, ttl or last.ttl, short <= pause < long
        if ttl < long or (paused and last.ttl < long):
            # A prompt that has shrunk no longer begins with the one before it.
            carried = min(last.cached, cached) if paused and usage.total >= last.total else 0
            self.longer.move(billed, rates, read, written, carried - read if carried > read else 0, long)
        if ttl == long or long in usage.writes:
            self.shorter.move(billed, rates, read, written, 0 if pause < short else -read, short)
        last.at, last.total, last.cached, last.ttl = at, usage.total, cached, ttl

    def _recall(self, key: tuple[str, str], ttl: int) -> _Last:
        last = self._old.pop(key, None) or _Last(-math.inf, 0, 0, ttl)
        if len(self._young) >= _CONVERSATIONS:
            self._old, self._young = self._young, {}
        self._young[key] = last
        return last
