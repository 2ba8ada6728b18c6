"""The cache model in the provider's own tokens, calibrated on the usage of earlier calls."""

from msgspec.structs import replace

from cacheeval.cache.entries import Outcome
from cacheeval.cache.layout import Layout, lay_out
from cacheeval.cache.model import CAPACITY, CacheModel
from cacheeval.cache.rules import RuleBook
from cacheeval.core.exchange import Call
from cacheeval.core.usage import Usage

_SAME_SIZE = 0.15  # A reported read this close to a breakpoint's estimate is taken to end there.
# A short prompt's count is mostly framing, and a server tool's is mostly its own work. Neither says how
# dense the next text will be, so the scale starts from the estimate and stays near it.
_PRIOR_TOKENS, _WORST_SCALE = 500, 1.6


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
        self._scales: dict[str, tuple[float, float]] = {}  # by model: reported and estimated tokens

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
        addresses, usage = estimated.addresses(), call.usage
        if call.creates_object:
            if usage and usage.total and addresses:
                self._learn(estimated, addresses, {len(addresses): usage.total})
            return self._cache.hold(call.creates_object, prompt, at, call.object_ttl_s or 0.0)
        layout = self._calibrated(estimated, addresses) if addresses else estimated
        self._last = outcome = self._cache.look(layout, at)
        if usage and usage.total and usage.consistent and addresses:
            layout = self._learn(estimated, addresses, _reported_sizes(layout, outcome, usage))
        if usage or call.fault in (None, "cut"):  # A refused request stores nothing.
            delay = call.first_event_s if call.at is not None else None
            self._cache.store(layout, outcome, at, at + (delay or 0.0))
        return outcome.usage

    def explain(self) -> Outcome | None:
        """The last prediction in detail."""
        return self._last

    def _learn(self, layout: Layout, addresses: list[int], reported: dict[int, int]) -> Layout:
        """Takes in reported sizes, and returns the layout that agrees with them."""
        if len(self._sizes) >= self._capacity // 2:
            self._older_sizes, self._sizes, self._scales = self._sizes, {}, {}
        if reported:
            length, model = max(reported), layout.context(1).model
            real, guess = self._scales.get(model, (0.0, 0.0))
            self._scales[model] = real / 2 + reported[length], guess / 2 + layout.sizes[length]
        self._sizes.update((addresses[length - 1], size) for length, size in reported.items())
        layout = self._calibrated(layout, addresses)
        # A later prompt may share only a part of this one, so the sizes in between are kept too.
        self._sizes.update(zip(addresses, layout.sizes[1:], strict=False))
        return layout

    def _calibrated(self, layout: Layout, addresses: list[int]) -> Layout:
        """Known sizes where there are some, estimates in proportion between them and scaled after them."""
        guess = layout.sizes
        known = [0, *map(self._sizes.get, addresses, map(self._older_sizes.get, addresses))]
        known += [None] * (len(guess) - len(known))
        real, estimated = self._scales.get(layout.context(1).model, (0.0, 0.0))
        scale = (real + _PRIOR_TOKENS) / (estimated + _PRIOR_TOKENS)
        # From the end, so that a longer prefix's size overrules a shorter one's that contradicts it.
        end = max(length for length, size in enumerate(known) if size is not None)
        sizes = [known[end] or 0] * len(guess)
        _spread(sizes, guess, end, len(guess), min(max(scale, 1 / _WORST_SCALE), _WORST_SCALE))
        for start in range(end - 1, -1, -1):
            size = known[start]
            if size is not None and size <= sizes[end]:
                sizes[start] = size
                if start + 1 < end:
                    _spread(sizes, guess, start, end, (sizes[end] - size) / max(1, guess[end] - guess[start]))
                end = start
        return replace(layout, sizes=sizes)


def _spread(sizes: list[int], guess: list[int], start: int, end: int, scale: float) -> None:
    sizes[start + 1 : end] = [
        sizes[start] + int((size - guess[start]) * scale) for size in guess[start + 1 : end]
    ]


def _reported_sizes(layout: Layout, outcome: Outcome, usage: Usage) -> dict[int, int]:
    """What a call's usage says about the sizes of its prefixes, by their length in blocks."""
    first = usage.passes[0] if usage.passes else usage
    end, read = len(layout.prefixes), first.read or 0
    uncacheable = layout.total - layout.sizes[end]
    sizes = {end: max(0, first.total - uncacheable)}
    if layout.prompt.cache_object and read and 0 < layout.prompt.object_blocks <= end:
        sizes[layout.prompt.object_blocks] = read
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
