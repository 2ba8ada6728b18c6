"""Where the error of a token estimate could put a prefix on the other side of its model's minimum."""

from itertools import pairwise

from cacheeval import diagnose
from cacheeval.core.differences import Difference
from cacheeval.core.figures import SIDES, Side
from cacheeval.judging.minimums import NearMinimum, near_minimum
from cacheeval.judging.trials import MeasuredRun

_UNLIKELY = 0.08
"""A case that takes up less of the error's range is passed over, or any cut of a word would be in doubt."""


def other_minimums(run: MeasuredRun) -> tuple[Difference, list[float]] | None:
    """The doubt, and for each other case that it allows, a factor on the minimums that brings it about."""
    old, new = (_near(run, side) for side in SIDES)
    if "old" not in run.played_sides and new:
        old = new._replace(tokens=new.tokens + _shrunk_by(run))
    if not (factors := factors_between(old, new, old_is_stored="old" not in run.played_sides)):
        return None
    near = new or old
    assert near
    detail = (
        f"A prefix of about {near.tokens:,} tokens is near the {near.minimum:,} from which `{near.model}` "
        f"caches, and that estimate may be {near.error:.0%} off."
    )
    sizes = (f"about {round(each.tokens, -2):,} tokens" if each else "far from it" for each in (old, new))
    return Difference(
        "prefix near the minimum", "may_cost", next(sizes), next(sizes), detail, "replay"
    ), factors


def factors_between(old: NearMinimum | None, new: NearMinimum | None, *, old_is_stored: bool) -> list[float]:
    """An error that both versions share in full decides nothing, and stored figures cannot be made again."""
    near = [each for each in (old, new) if each]
    if old == new:
        return []
    error = max(each.error for each in near)
    ratios = (each.tokens / each.minimum for each in near)
    edges = sorted({1 - error, 1 + error, *(ratio for ratio in ratios if abs(ratio - 1) < error)})
    factors = [
        (low + high) / 2
        for low, high in pairwise(edges)
        if high - low >= _UNLIKELY * 2 * error and not low < 1 <= high
    ]
    if old_is_stored and old:
        return [f for f in factors if (old.tokens >= f * old.minimum) == (old.tokens >= old.minimum)]
    return factors


def _near(run: MeasuredRun, side: Side) -> NearMinimum | None:
    prompt, probe = run.first_prompt(side), run.log.probe(side)
    return near_minimum(prompt, run.tasks[probe.task], run.rules) if prompt and probe else None


def _shrunk_by(run: MeasuredRun) -> int:
    """The tokens of tools and system text that the stored old version had more."""
    prompt, baseline = run.first_prompt("new"), run.standards.baseline
    assert prompt
    now = diagnose.assembly(prompt)
    then = [part for part, _ in run.base.outline] if run.base else baseline.prefix if baseline else now
    return sum(part.tokens for part in then) - sum(part.tokens for part in now)
