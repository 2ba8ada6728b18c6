"""A prefix so near its model's minimum that the error of a token estimate decides whether it is cached."""

from typing import NamedTuple

from cacheeval.cache.layout import lay_out
from cacheeval.cache.markers import breakpoints
from cacheeval.cache.rules import RuleBook
from cacheeval.core.prompt import Prompt
from cacheeval.core.transcript import Task
from cacheeval.dialects.tokens import sizes_for

ESTIMATED, CALIBRATED = 0.2, 0.05
"""How far off a prefix's size may be, without a recording's counts and with them."""


class NearMinimum(NamedTuple):
    model: str
    tokens: int
    minimum: int
    error: float


def near_minimum(prompt: Prompt, task: Task, rules: RuleBook) -> NearMinimum | None:
    """Of a conversation's first request."""
    if (family := rules.of(prompt)) is None or family.style == "none" or prompt.cache_object:
        return None
    layout = lay_out(prompt, family)
    ends = [end for end, _ in breakpoints(layout)] if family.uses_markers else []
    if not family.needs_markers:
        ends += [sum(block.section != "messages" for block in layout.blocks), len(layout.blocks)]
    counted = any(
        count.estimate and sizes_for(count.model) is sizes_for(prompt.model) for count in task.counts
    )
    error = CALIBRATED if counted else ESTIMATED
    near = (
        size for end in ends if abs((size := layout.sizes[end]) - family.minimum) < error * family.minimum
    )
    return next((NearMinimum(prompt.model, size, family.minimum, error) for size in near), None)
