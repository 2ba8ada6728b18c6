"""Calls to tallies, and tallies to the metrics that people read."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from msgspec.structs import replace

from cacheeval.core.exchange import Call
from cacheeval.core.figures import Metrics, Percentiles, Tally, TrialFigures
from cacheeval.core.findings import Reuse
from cacheeval.pricing import PriceBook

_NOT_COUNTS = ("cost", "ttft_ms", "uses", "missing_rates")
_COUNTS = tuple(name for name in Tally.__struct_fields__ if name not in _NOT_COUNTS)


def count_call(tally: Tally, call: Call, reuse: Reuse | None = None) -> None:
    """Add one priced call to `tally`."""
    tally.calls += 1
    if call.purpose:
        tally.cacheless_calls += 1
    if call.ttft_s is not None:
        tally.ttft_ms.append(call.ttft_s * 1000)
    if reuse is not None and reuse.predicted is not None and reuse.lost_tokens is not None:
        tally.modelled_tokens += reuse.predicted.total
        tally.lost_tokens += reuse.lost_tokens
        tally.hidden_tokens += reuse.hidden_tokens

    usage = call.usage
    if usage is None:
        if call.status == 200:
            tally.calls_missing_usage += 1
        else:
            tally.calls_failed += 1
        return
    if usage.output is None:  # What arrived before the stream was cut still counts.
        tally.calls_missing_usage += 1
    tally.input_tokens += usage.total
    tally.write_tokens += usage.written
    tally.output_tokens += usage.output or 0
    if call.purpose:
        tally.cacheless_tokens += usage.total
    elif usage.read is not None:
        if call.creates_object is None:
            tally.calls_with_cache_counts += 1
            tally.calls_that_read += usage.read > 0
        tally.counted_input_tokens += usage.total
        tally.read_tokens += usage.read
        if call.prompt and call.prompt.cache_object:
            tally.object_read_tokens += usage.read
    if usage.has_fees:
        _add_uses(tally, usage.uses)
        tally.stated_fees_usd += usage.fees_usd
    if call.cost is not None:
        tally.cost += call.cost
    else:
        tally.calls_unpriced += 1
        if usage.tool_passes:  # So that pricing the sums later does not leave the image out.
            _add_uses(tally, {"image": 1})


def note_missing_rates(tally: Tally, call: Call, prices: PriceBook, at: float | None = None) -> None:
    """Keep why a call has no cost."""
    if call.cost is None and call.usage is not None and call.usage.consistent:
        lacking = prices.missing(call.model, call.usage, provider=call.provider, at=at)
        tally.missing_rates = tuple(sorted(lacking.union(tally.missing_rates)))


def _add_uses(tally: Tally, uses: Mapping[str, int]) -> None:
    tally.uses = tally.uses | {fee: tally.uses.get(fee, 0) + times for fee, times in uses.items()}


def merge_tally(total: Tally, part: Tally) -> None:
    """Add `part` to `total`."""
    for name in _COUNTS:
        if count := getattr(part, name):
            setattr(total, name, getattr(total, name) + count)
    total.cost += part.cost
    total.ttft_ms += part.ttft_ms
    if part.uses:
        _add_uses(total, part.uses)
    if part.missing_rates:
        total.missing_rates = tuple(sorted({*total.missing_rates, *part.missing_rates}))


def add_tallies(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    for part in tallies:
        merge_tally(total, part)
    return total


def percentiles(samples: Iterable[float]) -> Percentiles:
    values = list(samples)
    if len(values) < 2:  # Too few for `quantiles`.
        return Percentiles(values[0], values[0], 1) if values else Percentiles()
    twentieths = statistics.quantiles(values, n=20, method="inclusive")
    return Percentiles(twentieths[9], twentieths[18], len(values))


@dataclass(frozen=True)
class _Outcomes:
    trials: int
    successes: int
    times_s: list[float]


def tally_metrics(tally: Tally, outcomes: _Outcomes | None = None) -> Metrics:
    """Without `outcomes`, as for production traffic, whatever needs a task is unknown."""
    measured = tally.input_tokens > 0 or tally.calls > tally.calls_failed + tally.calls_missing_usage
    counted = tally.counted_input_tokens > 0
    cost = tally.cost if measured and not tally.calls_unpriced else None
    return Metrics(
        trials=outcomes.trials if outcomes else None,
        calls=tally.calls,
        calls_missing_usage=tally.calls_missing_usage,
        input_tokens=tally.input_tokens if measured else None,
        read_tokens=tally.read_tokens if counted else None,
        write_tokens=tally.write_tokens if counted else None,
        output_tokens=tally.output_tokens if measured else None,
        token_hit_rate=_share(tally.read_tokens, tally.counted_input_tokens),
        request_hit_rate=_share(tally.calls_that_read, tally.calls_with_cache_counts),
        lost_reuse=_share(tally.lost_tokens, tally.modelled_tokens),
        cost_usd=cost.usd if cost else None,
        cost_per_success_usd=_share(cost.usd, outcomes.successes) if cost and outcomes else None,
        success_rate=_share(outcomes.successes, outcomes.trials) if outcomes else None,
        ttft_ms=percentiles(tally.ttft_ms),
        task_time_s=percentiles(outcomes.times_s if outcomes else ()),
        cost_by_kind=cost,
    )


def trial_metrics(trials: Sequence[TrialFigures]) -> Metrics:
    tally = add_tallies(tally for trial in trials for tally in trial.by_model.values())
    times = [trial.time_s for trial in trials if trial.time_s is not None]
    metrics = tally_metrics(tally, _Outcomes(len(trials), sum(trial.success for trial in trials), times))
    if waits := [wait for trial in trials for wait in trial.first_output_s]:
        metrics = replace(metrics, first_output_s=percentiles(waits))
    return metrics if len({trial.weight for trial in trials}) <= 1 else _weighted(metrics, trials)


def _weighted(metrics: Metrics, trials: Sequence[TrialFigures]) -> Metrics:
    """Totals stay as they were counted."""

    def total(field: str) -> float:
        of = attrgetter(field)
        return sum(trial.weight * float(of(tally)) for trial in trials for tally in trial.by_model.values())

    successes = sum(trial.weight for trial in trials if trial.success)
    return replace(
        metrics,
        token_hit_rate=_share(total("read_tokens"), total("counted_input_tokens")),
        request_hit_rate=_share(total("calls_that_read"), total("calls_with_cache_counts")),
        lost_reuse=_share(total("lost_tokens"), total("modelled_tokens")),
        cost_per_success_usd=None if metrics.cost_usd is None else _share(total("cost.usd"), successes),
        success_rate=successes / sum(trial.weight for trial in trials),
    )


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None
