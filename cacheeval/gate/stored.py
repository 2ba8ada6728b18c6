"""A trial as a baseline keeps it, and its cost at today's prices."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import astuple, replace

from cacheeval.core.figures import State, Tally, TrialFigures
from cacheeval.core.usage import FEES, MINUTE, Cost, Rates, Usage
from cacheeval.pricing.book import PriceBook, missing_rates, price


class StoredTrial(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """It has no times: they would change every line of the file, and say nothing about another day."""

    state: State
    success: bool
    models: dict[str, Tally]
    contaminated: bool = False
    finished: bool = True

    def __post_init__(self) -> None:
        for tally in self.models.values():
            if not 0 <= tally.read_tokens <= tally.counted_input_tokens <= tally.input_tokens < 2**62:
                raise ValueError("the token counts do not add up")
            if not all(0 <= usd < 1e12 for usd in (*astuple(tally.cost), tally.stated_fees_usd)):
                raise ValueError("a cost is out of range")
            if not all(fee in FEES and abs(times) < 2**62 for fee, times in tally.uses.items()):
                raise ValueError("`uses` has an unknown fee, or a count that is out of range")


class StoredTask(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    fingerprint: str
    type: str = ""
    trials: tuple[StoredTrial, ...] = ()

    def __post_init__(self) -> None:
        if self.type and not self.trials:  # It takes its type from them.
            raise ValueError("the task has lost its trials")


def store(trial: TrialFigures) -> StoredTrial:
    models = {
        model: replace(tally, ttft_ms=[], cost=rounded_cost(tally.cost))
        for model, tally in sorted(trial.by_model.items())
    }
    return StoredTrial(trial.state, trial.success, models, trial.contaminated, trial.finished)


def rounded_cost(cost: Cost) -> Cost:
    kinds = (cost.plain, cost.read, cost.write, cost.output, cost.storage, cost.fees)
    plain, read, write, output, storage, fees = (float(f"{usd:.10g}") for usd in kinds)
    return Cost(plain, read, write, output, storage, cost.incomplete, fees)


def rates_of(
    trials: Iterable[Mapping[str, Tally]], prices: PriceBook, provider: str
) -> dict[str, Rates | None]:
    """Each model's, with only the fees that it paid."""
    paid: defaultdict[str, set[str]] = defaultdict(set)
    for tallies in trials:
        for model, tally in tallies.items():
            paid[model].update(tally.uses)
    return {model: prices.rates(model, provider=provider, fees=fees) for model, fees in paid.items()}


def repriced(
    tallies: Mapping[str, Tally], then: Mapping[str, Rates], now: Mapping[str, Rates | None]
) -> dict[str, Tally]:
    return {model: _repriced(tally, then.get(model), now.get(model)) for model, tally in tallies.items()}


def _repriced(tally: Tally, then: Rates | None, now: Rates | None) -> Tally:
    if now is None or now == then:
        return tally
    long_share = _long_share(tally, then)
    fresh = _list_price(tally, now, long_share)
    if fresh is None:
        lacking = missing_rates(_usage(tally, long_share), now)
        return replace(tally, calls_unpriced=tally.calls, missing_rates=tuple(sorted(lacking)))
    if lacking := {fee for fee in tally.uses if getattr(now, fee) is None}:
        return replace(tally, calls_unpriced=tally.calls, missing_rates=tuple(sorted(lacking)))
    if tally.calls_unpriced and then and not _sums_suffice(tally, then, now):
        return tally
    listed = _list_price(tally, then, long_share) if then and not tally.calls_unpriced else None
    if then is None or listed is None:
        fees = tally.stated_fees_usd + _list_fees(tally, now)
        cost = replace(fresh, incomplete=tally.cost.incomplete, fees=fees)
        return replace(tally, cost=cost, calls_unpriced=0, missing_rates=())

    # Scaling what was paid keeps the surcharges of single calls, such as a long context, that sums have lost.
    def scaled(paid: float, before: float, after: float) -> float:
        return paid * after / before if before else after

    paid = tally.cost
    cost = Cost(
        scaled(paid.plain, listed.plain, fresh.plain),
        scaled(paid.read, listed.read, fresh.read),
        scaled(paid.write, listed.write, fresh.write),
        scaled(paid.output, listed.output, fresh.output),
        paid.storage * now.storage / then.storage
        if then.storage and now.storage is not None
        else paid.storage,
        paid.incomplete,
        max(0.0, paid.fees + _list_fees(tally, now) - _list_fees(tally, then)),
    )
    return replace(tally, cost=cost)


def _sums_suffice(tally: Tally, then: Rates, now: Rates) -> bool:
    """A tally has no hours of storage, and does not tell another model's tokens from its own."""
    if not tally.missing_rates:  # An older baseline does not say what it lacked.
        return then.storage is not None or now.storage is None
    return all(name != "storage" and name in Rates.__struct_fields__ for name in tally.missing_rates)


def _list_fees(tally: Tally, rates: Rates) -> float:
    return sum(times * (getattr(rates, fee) or 0.0) for fee, times in tally.uses.items()) / 1000


def _long_share(tally: Tally, rates: Rates | None) -> float:
    """The share of the writes that had the long lifetime, as their price shows it."""
    if (
        not (rates and rates.write and rates.write_long and tally.write_tokens)
        or rates.write == rates.write_long
    ):
        return 0.0
    paid = tally.cost.write / tally.write_tokens * 1e6
    return min(max((paid - rates.write) / (rates.write_long - rates.write), 0.0), 1.0)


def _list_price(tally: Tally, rates: Rates, long_share: float) -> Cost | None:
    return price(_usage(tally, long_share), rates)


def _usage(tally: Tally, long_share: float) -> Usage:
    long = round(tally.write_tokens * long_share)
    writes = {5 * MINUTE: tally.write_tokens - long, 60 * MINUTE: long}
    return Usage(tally.input_tokens, tally.read_tokens, writes, tally.output_tokens)
