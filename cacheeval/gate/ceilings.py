"""Simulated figures of a best-effort cache. They are the best case, so they cannot decide a check alone."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from cacheeval.core.differences import Difference
from cacheeval.core.figures import SIDES, Tally, TrialFigures
from cacheeval.core.usage import Cost
from cacheeval.core.verdict import Check, Judgement
from cacheeval.gate.doubts import Terms, in_doubt, overturned
from cacheeval.gate.groups import Sample, evenly_weighted, scopes
from cacheeval.pricing import PriceBook


class BestEffort(NamedTuple):
    """A cache that may miss on an intact prefix."""

    reads: float
    """The share of its simulated reads that can be counted on."""
    measured: bool = False
    """That is from the user's own traffic, so a forecast has it already."""
    maker: str = ""
    """Whose it is. One maker's models are taken to miss alike."""


Counted = Mapping[str, BestEffort]
"""By model."""

_COST = "cost_per_success_usd"
_MORE_EXPOSED = 0.01


def held_to_ceilings(
    judgement: Judgement,
    trials: Sequence[TrialFigures],
    counted: Counted,
    terms: Terms,
    prices: PriceBook,
    *,
    provider: str = "",
) -> Judgement:
    """Marks the figures that are ceilings. What passes or blocks only by one version's is left open.

    Where both versions lean on one maker's cache alike, they share its misses, and the check stands.
    """
    if not counted or not trials:
        return judgement
    trials = [_with_object_reads(trial) for trial in evenly_weighted(trials)]
    by_name = {scope.name: scope for scope in scopes(trials, terms.thresholds)}

    def exposed(check: Check) -> list[dict[str, float]]:
        if check.metric not in ("token_hit_rate", _COST) or check.scope not in by_name:
            return [{}, {}]
        scope = by_name[check.scope]
        group = (scope.at_traffic if check.at_traffic else scope).group(check.state)
        caches = _unmeasured(counted) if check.at_traffic else counted
        return [_exposed(sample, caches) for sample in (group.old, group.new)]

    def marked(check: Check) -> Check:
        shown = zip(SIDES, exposed(check), (check.old, check.new), strict=True)
        return replace(
            check, ceiling=tuple(s for s, shares, figure in shown if shares and figure is not None)
        )

    @cache
    def with_misses_of(makers: frozenset[str]) -> Callable[[Check], Check | None]:
        missing = {model: each for model, each in counted.items() if each.maker in makers}
        return overturned(trials, [_with_misses(each, missing, prices, provider) for each in trials], terms)

    def why(check: Check) -> str:
        # A hit rate that passes at a ceiling is named as not tested, since a cheap model may do without.
        if check.against == "limit" or (check.metric, check.outcome) == ("token_hit_rate", "pass"):
            return ""
        old, new = exposed(check)
        side, own, others = ("new", new, old) if check.outcome == "pass" else ("old", old, new)
        makers = frozenset(maker for maker in own if own[maker] - others.get(maker, 0) >= _MORE_EXPOSED)
        if not makers or (other := with_misses_of(makers)(check)) is None:
            return ""
        rise = "is unknown" if other.change is None else f"rises {other.change:.0%}"
        return (
            f"The {side} version's cache is best-effort, so its hit rate is a ceiling. At the hit rate that "
            f"can be counted on, {f'the cost {rise}' if side == 'new' else 'this check passes'}."
        )

    whole = by_name[""].group("all")
    old, new = (_relied_on(sample, counted) for sample in (whole.old, whole.new))
    about = Difference("best-effort cache", "may_cost", old, new, settled_by="replay")
    return in_doubt(replace(judgement, checks=tuple(map(marked, judgement.checks))), about, why, terms)


def _relied_on(sample: Sample, counted: Counted) -> str:
    """Roughly, so that what was accepted outlasts a small edit."""
    shares = _exposed(sample, {model: each._replace(maker=model) for model, each in counted.items()})
    return (
        ", ".join(f"{model} for {round(shares[model], 1):.0%} of input" for model in sorted(shares)) or "none"
    )


def _unmeasured(counted: Counted) -> Counted:
    return {model: each for model, each in counted.items() if not each.measured}


def _with_object_reads(trial: TrialFigures) -> TrialFigures:
    """A forecast does not tell them from other reads, and they are the same at any traffic."""
    forecast = trial.forecast and {
        model: replace(tally, object_read_tokens=trial.by_model.get(model, tally).object_read_tokens)
        for model, tally in trial.forecast.items()
    }
    return replace(trial, forecast=forecast)


def _uncertain_reads(model: str, tally: Tally, counted: Counted) -> int:
    if model not in counted or (tally.cost.storage and not tally.object_read_tokens):
        return 0  # Storage is for an object, though a baseline may not say what was read from it.
    return max(0, tally.read_tokens - tally.object_read_tokens)


def _exposed(sample: Sample, counted: Counted) -> dict[str, float]:
    """By maker: the share of the input that relies on its best-effort cache."""
    exposed, whole = defaultdict[str, float](float), 0.0
    for trial in sample.trials:
        for model, tally in trial.by_model.items():
            whole += trial.weight * tally.input_tokens
            if reads := _uncertain_reads(model, tally, counted):
                exposed[counted[model].maker] += trial.weight * tally.input_tokens * reads / tally.read_tokens
    return {maker: tokens / whole for maker, tokens in exposed.items() if tokens}


def _with_misses(trial: TrialFigures, counted: Counted, prices: PriceBook, provider: str) -> TrialFigures:
    def billed(model: str, tally: Tally) -> Tally:
        missed = round(_uncertain_reads(model, tally, counted) * (1 - counted[model].reads))
        if not missed or (rates := prices.rates(model, provider=provider)) is None:
            return tally
        unread = (rates.write if tally.write_tokens else None) or rates.input
        saved = tally.cost.read * missed / tally.read_tokens
        # In proportion to what the reads cost, which keeps a tier's or a long context's rates.
        paid = saved * unread / rates.read if rates.read else missed * unread / 1e6
        cost = tally.cost + Cost(plain=paid, read=-saved)
        return replace(tally, read_tokens=tally.read_tokens - missed, cost=cost)

    def each(tallies: dict[str, Tally], caches: Counted) -> dict[str, Tally]:
        return {model: billed(model, tally) if model in caches else tally for model, tally in tallies.items()}

    forecast = trial.forecast and each(trial.forecast, _unmeasured(counted))
    return replace(trial, by_model=each(trial.by_model, counted), forecast=forecast)
