"""A conversation, reduced to the cache entries that it looks for and keeps alive. No text is left."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64

from cacheeval.cache import automatic, marked
from cacheeval.cache.layout import Layout, lay_out
from cacheeval.cache.markers import breakpoints, lookups
from cacheeval.cache.rules import Family, RuleBook
from cacheeval.core.exchange import Call
from cacheeval.core.findings import Reuse
from cacheeval.core.prompt import Prompt
from cacheeval.core.usage import Usage
from cacheeval.diagnose.clocks import INSTANCES
from cacheeval.forecast.conversation import Conversation, came_before, family_of
from cacheeval.forecast.pauses import Pauses, Span
from cacheeval.measure.clock import PACE_S

_PIECE, _MOST_PIECES = 256, 256
"""A cache without markers matches inside a block. That is followed in pieces of so many characters."""


class Prefix(NamedTuple):
    address: int
    tokens: int
    place: tuple[str, int]
    """The block that it ends in, and at which character: the same for every customer."""


class Chance(NamedTuple):
    """A prefix that a call may find."""

    tokens: int
    absent: float
    """The chance that it is not there."""
    reach: int
    """The tokens of the prompt that stored it."""


class Request(Struct, frozen=True):
    call: Call
    """Without its prompt and reply."""
    family: Family
    total: int
    ends: tuple[tuple[int, int], ...]
    """The tokens and lifetime of each entry that its markers ask for."""
    own: tuple[Chance, ...]
    """What earlier calls of the conversation left."""
    head: tuple[Prefix, ...]
    """What another conversation may have left, longest first."""
    continues: float | None
    """The chance that it comes within a lifetime of the call before, if there is one."""

    def usage(self, read: int, reach: int) -> Usage:
        """Its input, where `read` tokens match an entry."""
        if self.family.uses_markers:
            return Usage(self.total, read, marked.writes_past(self.ends, read))
        return Usage(self.total, automatic.read_of(self.family, self.total, read, reach))


class Trace(Struct, frozen=True):
    requests: tuple[Request | Call, ...]
    """A plain call costs the same at any traffic."""
    alive_s: dict[int, float]
    """For how long it keeps each prefix alive that another conversation could share, on average."""
    places: dict[int, tuple[str, int]]
    customer: str | None
    weight: float
    reuses: Sequence[Reuse]


class _Use(NamedTuple):
    number: int
    moment: Span
    ttl: int
    reach: int


class _Entries(NamedTuple):
    """What one request does with the cache."""

    sought: list[tuple[int, int]]
    """Addresses and tokens, longest first."""
    kept: dict[int, int]
    """Lifetimes, by address."""
    head: tuple[Prefix, ...]
    ends: tuple[tuple[int, int], ...] = ()


def trace(conversation: Conversation, rules: RuleBook, pauses: Pauses) -> Trace:
    tracer = _Tracer(pauses)
    requests: list[Request | Call] = []
    for call, moment in zip(conversation.calls, _moments(conversation, pauses), strict=True):
        bare = replace(call, prompt=None, reply=None, ttft_s=None)
        if (family := family_of(call, rules)) and family.style != "none" and call.prompt:
            requests.append(tracer.request(bare, call.prompt, family, moment))
        else:
            requests.append(bare)
    alive_s, places = tracer.shareable()
    if conversation.elsewhere:  # Only one instance's conversations keep its own prefixes alive.
        common = trace(
            replace(conversation, calls=conversation.elsewhere, elsewhere=()), rules, pauses
        ).alive_s
        alive_s = {address: s if address in common else s / INSTANCES for address, s in alive_s.items()}
    return Trace(
        tuple(requests), alive_s, places, conversation.customer, conversation.weight, conversation.reuses
    )


def _moments(conversation: Conversation, pauses: Pauses) -> Iterator[Span]:
    calls, now = conversation.calls, Span()
    yield from [now] if calls else []
    held = 0.0
    for previous, call in pairwise(calls):
        gap = PACE_S if call.at is None or previous.at is None else max(0.0, call.at - previous.at)
        after = "" if _overlap(previous, call) else came_before(call)
        after = "tool" if after and not conversation.has_turns else after
        # A wait ahead of a side call is the next turn's pause, which the traffic may replace.
        recorded, held = (gap + held, 0.0) if after else (min(gap, PACE_S), held + max(0.0, gap - PACE_S))
        yield (now := pauses.later(now, after, recorded))


def _overlap(earlier: Call, later: Call) -> bool:
    """The later one starts before the earlier one's entries can be read."""
    if earlier.at is None or later.at is None:
        return False
    return later.at < earlier.at + (earlier.first_event_s or 0.0)


class _Tracer:
    def __init__(self, pauses: Pauses) -> None:
        self._pauses, self._count = pauses, 0
        self._uses: dict[int, _Use] = {}
        self._latest: _Use | None = None
        self._longest_ttl = 0
        self._unready: list[tuple[Call, dict[int, int], _Use]] = []
        self._heads: dict[object, tuple[Prefix, ...]] = {}
        self._visits: dict[tuple[int, tuple[int | None, ...]], list[Span]] = defaultdict(list)
        """By a head's id, and the lifetime that the call gives each of its prefixes."""

    def request(self, call: Call, prompt: Prompt, family: Family, moment: Span) -> Request:
        self._store_ready(call)
        layout = lay_out(prompt, family)
        sought, kept, head, ends = self._marked(layout) if family.uses_markers else self._automatic(layout)
        own = self._own(sought, kept, moment)
        ttl = min(kept.values(), default=family.ttls[0])
        continues = self._pauses.within(moment.since(self._latest.moment), ttl) if self._latest else None
        self._count += 1
        self._unready.append((call, kept, _Use(self._count, moment, 0, layout.total)))
        self._visits[id(head), tuple([kept.get(prefix.address) for prefix in head])].append(moment)
        return Request(call, family, layout.total, ends, own, head, continues)

    def shareable(self) -> tuple[dict[int, float], dict[int, tuple[str, int]]]:
        heads = {id(head): head for head in self._heads.values()}
        visits = list(self._visits.values())
        keepers: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        places = {}
        for number, (head, ttls) in enumerate(self._visits):
            for prefix, ttl in zip(heads[head], ttls, strict=True):
                if ttl:
                    keepers[prefix.address].append((number, ttl))
                    places[prefix.address] = prefix.place
        seconds: dict[tuple[tuple[int, int], ...], float] = {}
        for key in set(map(tuple, keepers.values())):
            uses = sorted((moment, ttl) for number, ttl in key for moment in visits[number])
            between = (self._pauses.capped(b.since(a), ttl) for (a, ttl), (b, _) in pairwise(uses))
            seconds[key] = sum(between) + uses[-1][1]
        return {address: seconds[tuple(key)] for address, key in keepers.items()}, places

    def _store_ready(self, call: Call) -> None:
        waiting, self._unready = self._unready, []
        for earlier, kept, use in waiting:
            if _overlap(earlier, call):
                self._unready.append((earlier, kept, use))
                continue
            by_ttl = {ttl: use._replace(ttl=ttl) for ttl in set(kept.values())}
            self._uses.update(zip(kept, map(by_ttl.__getitem__, kept.values()), strict=True))
            self._latest, self._longest_ttl = use, max(self._longest_ttl, *by_ttl, 0)

    def _own(self, sought: list[tuple[int, int]], kept: dict[int, int], moment: Span) -> tuple[Chance, ...]:
        found: list[Chance] = []
        seen = None
        for address, tokens in sought:
            if (use := self._uses.get(address)) is None or use is seen:
                continue
            if seen is None:
                kept.setdefault(address, use.ttl)  # Reading an entry renews it.
            seen, absent = use, 1 - self._pauses.within(moment.since(use.moment), use.ttl)
            if absent < (found[-1].absent if found else 1):
                found.append(Chance(tokens, absent, use.reach))
            newest = self._latest and use.number == self._latest.number and use.ttl == self._longest_ttl
            if newest or not absent:
                break
        return tuple(found)

    def _marked(self, layout: Layout) -> _Entries:
        sizes, points = layout.sizes, breakpoints(layout)
        stored = [(length, ttl) for length, ttl in points if sizes[length] >= layout.family.minimum]
        kept, covering = {}, 0
        for length, ttl in reversed(stored):
            kept[layout.address(length)] = covering = max(covering, ttl)
        lengths, common = lookups(layout, points), _common_blocks(layout)
        sought = [(layout.address(length), sizes[length]) for length in lengths]
        shared = tuple((n, address) for n, (address, _) in zip(lengths, sought, strict=True) if n <= common)
        if shared not in self._heads:
            self._heads[shared] = tuple(
                Prefix(a, sizes[n], (layout.blocks[n - 1].path, 0)) for n, a in shared
            )
        return _Entries(sought, kept, self._heads[shared], tuple((sizes[n], ttl) for n, ttl in stored))

    def _automatic(self, layout: Layout) -> _Entries:
        addresses, common = layout.addresses(), _common_blocks(layout)
        last = min(common + 1, len(addresses))  # The conversation's first own block may begin like others.
        if (key := addresses[last - 1] if last else None) not in self._heads:
            self._heads[key] = tuple(_pieces(layout, addresses[:last], common))[::-1]
        head = self._heads[key]
        sought = list(zip(addresses[common:], layout.sizes[common + 1 :], strict=False))[::-1]
        sought += [prefix[:2] for prefix in head]
        ttl = automatic.lifetime(layout)
        return _Entries(sought, {address: ttl for address, _ in sought} if ttl else {}, head)


def _common_blocks(layout: Layout) -> int:
    """How many lie ahead of the user's first words or, where those are not known, of the model's."""
    blocks, end = layout.blocks, len(layout.prefixes)
    own = next((index for index, block in enumerate(blocks) if block.own), None)
    if own is None:
        own = next((index for index, block in enumerate(blocks) if block.role == "assistant"), end)
    return min(own, end)


def _pieces(layout: Layout, addresses: list[int], common: int) -> Iterator[Prefix]:
    for index, address in enumerate(addresses):
        block, start, end = layout.blocks[index], layout.sizes[index], layout.sizes[index + 1]
        if block.kind == "text" and len(text := block.as_cached) > _PIECE:
            fork, said = automatic.fork(layout, index), xxh3_64()
            piece = _PIECE << (len(text) // (_PIECE * _MOST_PIECES)).bit_length()
            for chars in range(piece, block.own.offset + 1 if block.own else len(text), piece):
                said.update(text[chars - piece : chars].encode(errors="surrogatepass"))
                tokens = start + (end - start) * chars // (len(text) + 1)
                yield Prefix(hash((fork, said.intdigest())), tokens, (block.path, chars))
        if index < common:
            yield Prefix(address, end, (block.path, 0))
