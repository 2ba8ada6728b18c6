"""A version's `live` trials as later runs use them: figures, with no prompt text."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from cacheeval.core.figures import TrialFigures
from cacheeval.core.transcript import Task
from cacheeval.core.usage import Rates
from cacheeval.gate.stored import rates_of, repriced
from cacheeval.pricing import PriceBook

MAX_AGE = timedelta(days=14)
"""Providers change what stands behind a model's name, and do not always say so."""
_LONGEST_RUN = timedelta(days=1)
_SAME_OPENING = 0.02
"""Room for dates and ids of other lengths."""


class Opening(Struct, frozen=True):
    """The first request of a version's probe."""

    task: str
    tokens: int

    def differs_from(self, other: "Opening") -> bool:
        return self.task == other.task and abs(self.tokens - other.tokens) > _SAME_OPENING * other.tokens


class KeptTrials(Struct, frozen=True):
    """Of one version in one run."""

    made: datetime
    tasks: dict[str, str]
    """Each one's fingerprint."""
    rates: dict[str, Rates]
    snapshots: dict[str, tuple[str, ...]]
    """For each model that it asked for, the names under which the provider answered."""
    opening: Opening | None
    trials: tuple[TrialFigures, ...]


def as_old(
    batches: Iterable[KeptTrials], tasks: Mapping[str, Task], prices: PriceBook, provider: str
) -> Iterator[TrialFigures]:
    """At this run's prices."""
    for batch in batches:
        now = rates_of((trial.by_model for trial in batch.trials), prices, provider)
        for trial in batch.trials:
            yield replace(
                trial,
                side="old",
                task_type=tasks[trial.task].type,
                by_model=repriced(trial.by_model, batch.rates, now),
                forecast=trial.forecast and repriced(trial.forecast, batch.rates, now),
            )


def expired(batches: Sequence[KeptTrials], latest_start: float) -> str:
    """A run takes none that are too old, but it may be resumed much later."""
    stale = any(latest_start > (batch.made + MAX_AGE + _LONGEST_RUN).timestamp() for batch in batches)
    return f"they are over {MAX_AGE.days} days old" if stale else ""


def outdated(
    batches: Sequence[KeptTrials], opening: Opening | None, snapshots: Mapping[str, Collection[str]]
) -> str:
    """What has changed since they were played, by the old version's requests and replies of today."""
    for batch in batches:
        if opening and batch.opening and opening.differs_from(batch.opening):
            return "its first request has changed"
        if snapshots and batch.snapshots and batch.snapshots.keys().isdisjoint(snapshots):
            return "it now asks for another model"
        for model, names in snapshots.items():
            if batch.snapshots.get(model) and set(names).isdisjoint(batch.snapshots[model]):
                return f"the provider now answers `{model}` with another snapshot"
    return ""
