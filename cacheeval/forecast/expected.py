"""What conversations cost on average when they start at random and share one cache.

Nothing is drawn, so there is no noise and the rate costs no time. Conversations that keep a prefix alive for
`s` seconds each, and start at rate `r`, leave it dead with chance exp(-r s). Each call is billed by the cache
model for every prefix that it may find, and the bills are weighted by those chances.

Pauses are taken as independent of each other and of the prompt's size, and a time of day in a prefix as never
shared. A read renews OpenAI's 12-hour entries in full, which flatters them at a low rate. Explicit caches,
server-held history and calls with inner passes are billed as in their trial.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from cacheeval.cache.names import plain_name
from cacheeval.core.exchange import Call
from cacheeval.core.figures import Tally
from cacheeval.core.forecast import Traffic
from cacheeval.core.usage import HOUR, Cost, Usage
from cacheeval.forecast.trace import Chance, Prefix, Request, Trace
from cacheeval.measure.metrics import count_call, note_missing_rates
from cacheeval.pricing import PriceBook

ALWAYS_WARM = Traffic(1e12, ((10**30, 1.0),))
"""What a warm trial meets: another conversation has just run, and it was another customer's."""


class SharedCache:
    """One version's conversations at one traffic."""

    def __init__(self, traces: Sequence[Trace], traffic: Traffic, prices: PriceBook) -> None:
        self._traffic, self._prices = traffic, prices
        self._per_second = (traffic.conversations_per_hour or 0.0) / HOUR
        self._weight = sum(each.weight for each in traces) or 1.0
        self._holders: defaultdict[int, list[Trace]] = defaultdict(list)
        self._weights: defaultdict[str | None, float] = defaultdict(float)
        for each in traces:
            self._weights[each.customer] += each.weight
            for address in each.alive_s:
                self._holders[address].append(each)
        self._conversations = Counter(each.customer for each in traces)
        self._owners = {a: {each.customer for each in held} for a, held in self._holders.items()}
        self._by_customer = {
            held[0].places[address]
            for address, held in self._holders.items()
            if len(held) > 1 and len(self._owners[address]) == 1
        }
        """Where a prefix has been seen to come back for one customer."""
        usual = sum(each.weight * max(each.alive_s.values(), default=0) for each in traces) / self._weight
        shortest = min(
            (r.family.ttls[0] for t in traces for r in t.requests if isinstance(r, Request)), default=0
        )
        self.nobody_before = math.exp(-self._per_second * max(usual, shortest))
        """The chance that a prefix which all conversations shared would be dead."""
        self._absent: dict[int, float] = {}
        self._chances: dict[int, tuple[tuple[Prefix, ...], list[tuple[int, float]]]] = {}

    def tallies(self, trace: Trace) -> dict[str, Tally]:
        """By model."""
        by_model: defaultdict[str, Tally] = defaultdict(Tally)
        for request in trace.requests:
            call = self.billed(request)
            count_call(by_model[call.model], call)
            note_missing_rates(by_model[call.model], call, self._prices)
        return dict(by_model)

    def billed(self, request: Request | Call, also: Iterable[Chance] = ()) -> Call:
        """The call with its mean usage and cost. `also` is what others would leave for it besides."""
        if isinstance(request, Call):
            return self.priced(request, [(1.0, request.usage)]) if request.usage else request
        traffic = self._traffic
        served = 1 - (traffic.misses_of(plain_name(request.call.model)) or 0.0) if traffic.misses else 1.0
        shared = (Chance(tokens, absent, request.total) for tokens, absent in self._shared(request.head))
        sources = (request.own, (*shared, *also))
        # Within one source, a shorter prefix is there whenever a longer one is. The sources are independent.
        absent, nothing, outcomes = [1.0] * len(sources), 1.0, []
        for chance, source in sorted(((c, n) for n, each in enumerate(sources) for c in each), reverse=True):
            absent[source] = min(absent[source], chance.absent)
            if (still := math.prod(absent)) < nothing:
                outcomes.append((served * (nothing - still), request.usage(chance.tokens, chance.reach)))
                nothing = still
        if unread := 1 - served * (1 - nothing):
            outcomes.append((unread, request.usage(0, 0)))
        return self.priced(request.call, outcomes)

    def priced(self, call: Call, outcomes: Sequence[tuple[float, Usage]]) -> Call:
        """The mean of its possible inputs, each with its chance. Output and fees stay as they were."""
        recorded = call.usage
        assert recorded is not None
        read = 0.0
        writes: defaultdict[int, float] = defaultdict(float)
        usd: Cost | None = Cost()
        for chance, usage in outcomes:
            whole = replace(recorded, total=usage.total, read=usage.read, writes=usage.writes, disputed=False)
            cost = self._prices.cost(call.model, whole, provider=call.provider)
            if len(outcomes) == 1:
                return replace(call, usage=whole, cost=cost)
            usd = (
                usd
                and cost
                and replace(
                    cost,
                    plain=usd.plain + chance * cost.plain,
                    read=usd.read + chance * cost.read,
                    write=usd.write + chance * cost.write,
                )
            )
            read += chance * (usage.read or 0)
            for ttl, tokens in usage.writes.items():
                writes[ttl] += chance * tokens
        mean = replace(whole, read=int(read + 1e-6), writes={ttl: int(size) for ttl, size in writes.items()})
        return replace(call, usage=mean, cost=usd)

    def _shared(self, head: tuple[Prefix, ...]) -> list[tuple[int, float]]:
        """The tokens of each prefix that is likelier to be there than a longer one, and its chance not to."""
        if id(head) not in self._chances:
            found, least = [], 1.0
            for prefix in head:
                if prefix.address not in self._absent:
                    self._absent[prefix.address] = self._dead(prefix)
                if (absent := self._absent[prefix.address]) < least:
                    found.append((prefix.tokens, least := absent))
            self._chances[id(head)] = head, found  # The head is held so that its id is not used again.
        return self._chances[id(head)][1]

    def _dead(self, prefix: Prefix) -> float:
        """The chance that no other conversation is keeping it alive."""
        if not (holders := self._holders.get(prefix.address)):
            return 1.0
        customer, several = holders[0].customer, len(self._conversations) > 1
        # A customer who is seen once is taken to be like those who came back.
        like_others = several and self._conversations[customer] == 1 and prefix.place in self._by_customer
        if len(holders) == 1 and not like_others:
            return 1.0
        load = self._per_second * sum(each.weight * each.alive_s[prefix.address] for each in holders)
        if not several or customer is None or len(self._owners[prefix.address]) > 1:
            return math.exp(-load / self._weight)
        load /= self._weights[customer] or 1.0
        return sum(share * math.exp(-load * share / count) for count, share in self._traffic.customers)
