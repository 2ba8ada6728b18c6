"""What usage alone shows, in a log without requests: an expiry, a model switch, a compaction, or no more
than that reads fell."""

from msgspec import Struct

from cacheeval.cache.names import plain_name
from cacheeval.cache.rules import RuleBook
from cacheeval.core.exchange import Call
from cacheeval.core.findings import Break
from cacheeval.core.usage import HOUR, Usage
from cacheeval.diagnose.loss import reread_saving
from cacheeval.diagnose.obstacle import Obstacle, expiry
from cacheeval.pricing import PriceBook

_CONVERSATIONS = 50_000
_SMALLEST = 1024  # tokens: a smaller fall in reads may be rounding, or a block that was meant to change
_SHRUNK = 0.7  # Two models' counts of one text can differ by almost this ratio.


class _Last(Struct, gc=False):
    model: str
    at: float | None
    total: int
    cached: int
    """What the next call should read."""
    ttl: int
    """0 while no write has shown it."""
    head: int
    """The least that the conversation has read: no less than its tools and system text."""


class UsageWatcher:
    def __init__(self, rules: RuleBook, prices: PriceBook) -> None:
        self._rules, self._prices = rules, prices
        self._young: dict[str, _Last] = {}
        self._old: dict[str, _Last] = {}

    def observe(self, call: Call) -> Break | None:
        usage, name = call.usage, call.conversation
        if usage is None or (read := usage.read) is None or not name or usage.passes or call.status != 200:
            return None
        total, (written, ttl) = usage.total, usage.written_for()
        if read + written > total:
            return None
        last = self._young.get(name) or self._recall(name, call)
        found = None
        if last.cached - read >= _SMALLEST:
            if total < last.total * _SHRUNK and call.model != last.model:
                return None  # a side call on another model
            found = self._explain(call, usage, last)
        last.model, last.at, last.total = call.model, call.at, total
        if written:
            last.cached, last.ttl = read + written, ttl
        else:
            family = self._rules.find(call.model)
            if family:
                automatic = family.style in ("prefix", "units") and total >= family.minimum
            else:  # A cache that is read, though no write was ever reported, stores what it is sent.
                automatic = bool(read or last.head) and not last.ttl
            last.cached = total if automatic else read
        if read and (read < last.head or not last.head):
            last.head = read
        return found

    def _recall(self, name: str, call: Call) -> _Last:
        if len(self._young) >= _CONVERSATIONS:
            self._old, self._young = self._young, {}
        self._young[name] = self._old.pop(name, _Last(call.model, None, 0, 0, 0, 0))
        return self._young[name]

    def _explain(self, call: Call, usage: Usage, last: _Last) -> Break | None:
        read, family = usage.read or 0, self._rules.find(call.model)
        expected = min(last.cached, usage.total)
        ttl = last.ttl or (family.ttls[0] if family else HOUR)
        expired = call.at is not None and last.at is not None and call.at - last.at >= ttl
        if usage.total < last.total * _SHRUNK:
            # Shedding history is a planned cost, unless the tools and system text go with it.
            if read or expired or not 0 < last.head <= usage.total:
                return None
            detail = "the input shrinks, and not even the tools and system text are read"
            expected, found = last.head, Obstacle("compaction-diverged", "usage", detail)
        elif (not family or family.best_effort) and 2 * read >= expected:
            return None
        elif (was := plain_name(last.model)) != (now := plain_name(call.model)):
            found = Obstacle("model-switched", "model", f"the model changes from {was} to {now}")
        elif expired:
            pause = (call.at or 0) - (last.at or 0)
            found = expiry(ttl, curable=pause < (max(family.ttls) if family else HOUR))
        else:
            detail = "reads fall within the entry's lifetime, and the log has no requests to compare"
            found = Obstacle("unknown", "usage", detail).but(form="no-requests")
        if (lost := expected - read) < _SMALLEST:
            return None
        return found.as_break(lost, reread_saving(self._prices, call, usage, lost))
