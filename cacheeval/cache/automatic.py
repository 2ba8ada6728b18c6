"""A cache that needs no markers and matches token by token, inside a block too."""

from bisect import bisect_left
from collections.abc import Iterator

from cacheeval.cache.entries import Entries, Entry, Miss, Outcome
from cacheeval.cache.layout import Layout
from cacheeval.cache.rules import Family
from cacheeval.core.usage import Usage

_OVERHEAD = 256  # what one remembered text costs besides its characters


class Branches:
    """The texts that have followed each prefix, sorted, so that the most similar one is a neighbour.

    Two generations bound the memory: when the young one is full, the old one goes.
    """

    def __init__(self, characters: int) -> None:
        self._young: dict[int, list[tuple[str, int]]] = {}
        self._old: dict[int, list[tuple[str, int]]] = {}
        self._room = self._generation = characters // 2

    def add(self, layout: Layout, index: int) -> None:
        item = layout.blocks[index].as_cached, layout.address(index + 1)
        texts = self._young.setdefault(fork(layout, index), [])
        place = bisect_left(texts, item)
        if texts[place : place + 1] != [item]:
            texts.insert(place, item)
            self._room -= len(item[0]) + _OVERHEAD
        if self._room < 0:
            self._old, self._young, self._room = self._young, {}, self._generation

    def nearest(self, entries: Entries, layout: Layout, index: int, at: float) -> Iterator[tuple[int, Entry]]:
        """Readable entries that end in a block like this one, each with the characters in common."""
        text, before = layout.blocks[index].as_cached, fork(layout, index)
        for generation in (self._young, self._old):
            if texts := generation.get(before):
                place = bisect_left(texts, (text,))
                for step in (1, -1):
                    near = place if step > 0 else place - 1
                    while 0 <= near < len(texts):
                        entry = entries.by_address.get(texts[near][1])
                        if entry and entry.readable(at):
                            yield common_length(text, texts[near][0]), entry
                            break
                        if entry is None or entry.expires <= at:
                            del texts[near]  # So that none is passed over twice. A new write adds it again.
                            near += min(step, 0)
                        else:
                            near += step


def common_length(a: str, b: str) -> int:
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        if a.startswith(b[low:middle], low):
            low = middle
        else:
            high = middle - 1
    return low


def look(entries: Entries, branches: Branches, layout: Layout, at: float) -> Outcome:
    family, sizes, total = layout.family, layout.sizes, layout.total
    end = hit = len(layout.prefixes)
    entry = None
    while hit and not (entry := entries.readable(layout, hit, at)):
        hit -= 1
    near = list(branches.nearest(entries, layout, hit, at)) if hit < end else []
    shared, reach = max(((chars, other.reach) for chars, other in near), default=(0, 0))
    if family.style == "units":
        inside = max((other.shared_chars for chars, other in near if other.shared_chars <= chars), default=0)
        matched = _tokens(layout, hit, inside) if inside else sizes[_last_unit(entries, layout, hit, at)]
    else:
        matched = _tokens(layout, hit, shared)
    read = read_of(family, total, matched, max(reach, entry.reach if entry else 0))
    miss = entries.miss(layout, at, hit, end)
    if family.minimum and hit and not read and not miss:
        miss = Miss("minimum", hit, _tokens(layout, hit, shared))
    return Outcome(Usage(total, read), hit, (), miss, shared)


def reported_read(layout: Layout, matched: int) -> int:
    """The read that the provider reports when this many tokens match."""
    return _rounded(layout.family, layout.total, matched)


def read_of(family: Family, total: int, matched: int, reach: int) -> int:
    """The same, where they match an earlier prompt of `reach` tokens, whose end may not have settled."""
    if total - matched < family.unsettled_tail:
        matched = min(matched, reach - family.unsettled_tail)
    return _rounded(family, total, matched)


def lifetime(layout: Layout) -> int:
    """Of what the prompt stores. At 0 it stores nothing."""
    family = layout.family
    stated = (family.ttl_when.get(f"{name}={value}") for name, value in layout.prompt.settings.items())
    return next((seconds for seconds in stated if seconds is not None), family.ttls[0])


def _rounded(family: Family, total: int, matched: int) -> int:
    matched = min(matched, total - family.recomputed)
    boundary = (matched + family.hidden_tokens) // family.granularity * family.granularity
    read = max(0, boundary - family.hidden_tokens) // family.round_to * family.round_to
    return read if read >= family.minimum else 0


def store(
    entries: Entries, branches: Branches, layout: Layout, outcome: Outcome, at: float, ready: float
) -> None:
    hit, end, total = outcome.read_blocks, len(layout.prefixes), layout.total
    if not (ttl := lifetime(layout)):
        return
    expires, turn, find = at + ttl, entries.turn, entries.by_address.get
    for entry in map(find, layout.addresses()[:hit]):
        if entry:
            entry.used, entry.turn = at, turn
            if entry.expires < expires:
                entry.expires = expires
            if entry.reach < total:
                entry.reach = total
    if hit and (entry := find(layout.address(hit))):
        entries.renew(entry, at, ttl)
        entry.whole = True
    for index in range(hit, end):
        entry = entries.write(layout, index + 1, ttl, at, ready)
        entry.reach = max(entry.reach, total)
        entry.whole |= index + 1 == end
        if index == hit:
            entry.shared_chars = outcome.shared_chars
        branches.add(layout, index)


def fork(layout: Layout, index: int) -> int:
    """Equal for blocks that could match in part."""
    block = layout.blocks[index]
    before = layout.prefixes[index - 1] if index else 0
    return hash((before, layout.context(index + 1), block.kind, block.role))


def _tokens(layout: Layout, length: int, chars: int) -> int:
    """The size of `length` blocks and the first `chars` characters of the next."""
    size = layout.sizes[length]
    if not chars:
        return size
    return size + (layout.sizes[length + 1] - size) * chars // (len(layout.blocks[length].as_cached) + 1)


def _last_unit(entries: Entries, layout: Layout, length: int, at: float) -> int:
    while length and not ((entry := entries.readable(layout, length, at)) and entry.whole):
        length -= 1
    return length
