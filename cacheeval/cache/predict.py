"""The cache model in the provider's own tokens, calibrated on the usage of earlier calls."""

from msgspec.structs import replace

from cacheeval.cache.entries import Outcome
from cacheeval.cache.layout import Layout, lay_out
from cacheeval.cache.model import CAPACITY, CacheModel
from cacheeval.cache.rules import RuleBook
from cacheeval.core.exchange import Call
from cacheeval.core.usage import Usage

_SAME_SIZE = 0.15  # A reported read this close to a breakpoint's estimate is taken to end there.


class Predictor:
    """Predicts each call's input usage before learning from what the provider reported for it.

    Calls come in time order. Those without a time all happen at once, so nothing expires between them.
    """

    def __init__(self, rules: RuleBook, capacity: int = CAPACITY) -> None:
        self._rules, self._capacity = rules, capacity
        self._cache = CacheModel(rules, capacity)
        self._now = 0.0
        self._last: Outcome | None = None
        self._sizes: dict[int, int] = {}  # reported tokens of a prefix, by its address
        self._older_sizes: dict[int, int] = {}
        self._scales: dict[str, tuple[float, float]] = {}  # by family: reported and estimated tokens

    def observe(self, call: Call) -> Usage | None:
        """None without a whole prompt or without rules for its model."""
        self._last = None
        at = self._now = self._now if call.at is None else call.at
        prompt = call.prompt
        if prompt is None or (prompt.partial and not prompt.cache_object):
            return None
        if (family := self._rules.find(prompt.model) or self._rules.find(call.model)) is None:
            return None
        estimated = lay_out(prompt, family)
        if call.creates_object:
            if call.usage and call.usage.total and estimated.prefixes:
                self._learn(estimated, {len(estimated.prefixes): call.usage.total})
            return self._cache.hold(call.creates_object, prompt, at, call.object_ttl_s or 0.0)
        layout = self._calibrated(estimated)
        self._last = outcome = predicted = self._cache.look(layout, at)
        if call.fault not in (None, "cut") and call.usage is None:
            return predicted.usage  # A refused request stores nothing.
        if call.usage and call.usage.total and call.usage.consistent:
            self._learn(estimated, _reported_sizes(layout, outcome, call.usage))
            layout = self._calibrated(estimated)
        delay = call.first_event_s if call.at is not None else None
        self._cache.store(layout, outcome, at, at + (delay or 0.0))
        return predicted.usage

    def explain(self) -> Outcome | None:
        """The last prediction in detail."""
        return self._last

    def _learn(self, layout: Layout, sizes: dict[int, int]) -> None:
        if len(self._sizes) >= self._capacity // 2:
            self._older_sizes, self._sizes = self._sizes, {}
        for length, size in sizes.items():
            self._sizes[layout.address(length)] = size
        if sizes:
            length = max(sizes)
            reported, estimated = self._scales.get(layout.family.name, (0.0, 0.0))
            self._scales[layout.family.name] = (
                reported / 2 + sizes[length],
                estimated / 2 + layout.sizes[length],
            )

    def _calibrated(self, layout: Layout) -> Layout:
        """Exact where a prefix's size was reported, in proportion between such points, scaled after them."""
        reported, estimated = self._scales.get(layout.family.name, (0.0, 0.0))
        if not estimated:
            return layout
        guess, sizes = layout.sizes, [0]
        for length, address in enumerate(layout.addresses(), 1):
            size = self._sizes.get(address) or self._older_sizes.get(address)
            if size and size >= sizes[-1]:
                start = len(sizes) - 1
                scale = (size - sizes[-1]) / max(1, guess[length] - guess[start])
                _extend(sizes, guess, length - 1, scale)
                sizes.append(size)
        _extend(sizes, guess, len(guess) - 1, reported / estimated)
        return replace(layout, sizes=sizes)


def _extend(sizes: list[int], guess: list[int], length: int, scale: float) -> None:
    start, base = len(sizes) - 1, sizes[-1]
    sizes += [base + int((size - guess[start]) * scale) for size in guess[start + 1 : length + 1]]


def _reported_sizes(layout: Layout, outcome: Outcome, usage: Usage) -> dict[int, int]:
    """What a call's usage says about the sizes of its prefixes, by their length in blocks."""
    end, read = len(layout.prefixes), usage.read or 0
    if not end:
        return {}
    first = usage.passes[0] if usage.passes else usage
    uncacheable = layout.total - layout.sizes[end]
    sizes = {end: first.total - uncacheable}
    if layout.prompt.cache_object and read and 0 < layout.prompt.object_blocks <= end:
        sizes[layout.prompt.object_blocks] = read
    read = first.read or 0
    if outcome.breakpoints and (cached := read + first.written):
        last = outcome.breakpoints[-1][0]
        scale = cached / max(1, layout.sizes[last])
        if read and first.written:
            earlier = {outcome.read_blocks, *(length for length, _ in outcome.breakpoints)} - {0, last}
            near = min(earlier, key=lambda length: abs(layout.sizes[length] * scale - read), default=0)
            if abs(layout.sizes[near] * scale - read) <= _SAME_SIZE * read:
                sizes[near] = read
        if len(first.writes) > 1:
            longest = max(first.writes)
            if ends := [length for length, ttl in outcome.breakpoints if ttl == longest]:
                sizes[ends[-1]] = read + first.writes[longest]
        sizes[last] = cached
    return sizes
