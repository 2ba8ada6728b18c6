"""One version's traffic goes in, call by call; what each call lost, and why, comes out."""

from typing import TYPE_CHECKING

from cacheeval.cache.rules import RuleBook
from cacheeval.core.exchange import Call
from cacheeval.core.findings import Break, Reuse
from cacheeval.diagnose.usage_only import UsageWatcher
from cacheeval.pricing import PriceBook

if TYPE_CHECKING:
    from cacheeval.diagnose.requests import RequestWatcher

_UNMODELLED = Reuse(None, None)


class Diagnoser:
    """Takes calls in time order, through a cache model of its own, in bounded memory."""

    def __init__(self, rules: RuleBook, prices: PriceBook) -> None:
        self._rules, self._prices = rules, prices
        self._usage = UsageWatcher(rules, prices)
        self._requests: RequestWatcher | None = None

    def observe(self, call: Call) -> Reuse:
        """`call.usage` is None in `simulate`. A failed call has no prediction and writes nothing."""
        prompt = call.prompt
        if (
            prompt is None
            or prompt.partial
            or (family := self._rules.find(prompt.model, prompt.host)) is None
        ):
            found = self._usage.observe(call)
            return _UNMODELLED if found is None else Reuse(None, None, (found,))
        if self._requests is None:
            from cacheeval.diagnose.requests import RequestWatcher  # Logs without requests never need it.

            self._requests = RequestWatcher(self._rules, self._prices)
        return self._requests.observe(call, prompt, family)

    def finish(self) -> list[Break]:
        """What only hindsight shows, since the last `finish`. More calls may follow."""
        return self._requests.one_offs.drain() if self._requests else []
