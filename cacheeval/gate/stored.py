"""A trial as a baseline keeps it, and its cost at today's prices."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import astuple, replace

from cacheeval.core.figures import State, Tally, TrialFigures
from cacheeval.core.usage import MINUTE, Cost, Rates, Usage
from cacheeval.pricing.book import price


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
            if not all(0 <= usd < 1e12 for usd in astuple(tally.cost)):
                raise ValueError("a cost is out of range")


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
    kinds = (cost.plain, cost.read, cost.write, cost.output, cost.storage)
    plain, read, write, output, storage = (float(f"{usd:.10g}") for usd in kinds)
    return Cost(plain, read, write, output, storage, cost.incomplete)


def repriced(
    trial: StoredTrial, then: Mapping[str, Rates], now: Mapping[str, Rates | None]
) -> dict[str, Tally]:
    return {model: _repriced(tally, then.get(model), now[model]) for model, tally in trial.models.items()}


def _repriced(tally: Tally, then: Rates | None, now: Rates | None) -> Tally:
    if now is None or now == then:
        return tally
    long_share = _long_share(tally, then)
    fresh = _list_price(tally, now, long_share)
    if fresh is None:
        return replace(tally, calls_unpriced=tally.calls)
    listed = _list_price(tally, then, long_share) if then and not tally.calls_unpriced else None
    if then is None or listed is None:
        return replace(tally, cost=replace(fresh, incomplete=tally.cost.incomplete), calls_unpriced=0)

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
    )
    return replace(tally, cost=cost)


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
    long = round(tally.write_tokens * long_share)
    writes = {5 * MINUTE: tally.write_tokens - long, 60 * MINUTE: long}
    return price(Usage(tally.input_tokens, tally.read_tokens, writes, tally.output_tokens), rates)
