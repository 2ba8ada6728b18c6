"""Calls added up: per trial for the gate, and per group for people."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cacheeval.core.usage import Cost

Mode = Literal["simulate", "replay", "live"]
Side = Literal["old", "new"]
State = Literal["cold", "warm"]
SIDES: tuple[Side, Side] = ("old", "new")
STATES: tuple[State, State] = ("cold", "warm")


class Tally(Struct, omit_defaults=True, gc=False):
    """Sums over calls. Token counts cover the calls that have usage."""

    calls: int = 0
    calls_failed: int = 0
    """Answered with an error status, so neither billed nor missing usage."""
    calls_missing_usage: int = 0
    calls_unpriced: int = 0
    """Calls with usage but no known price."""
    calls_with_cache_counts: int = 0
    calls_that_read: int = 0
    input_tokens: int = 0
    counted_input_tokens: int = 0
    """Input of the calls that report cache use: the hit rate's denominator."""
    read_tokens: int = 0
    write_tokens: int = 0
    output_tokens: int = 0
    modelled_tokens: int = 0
    """Input that went through the cache model: the denominator of lost reuse."""
    lost_tokens: int = 0
    cost: Cost = Cost()
    ttft_ms: list[float] = []
    uses: dict[str, int] = {}
    """Of the provider's own tools, by fee."""
    stated_fees_usd: float = 0.0
    """Fees that responses gave in dollars, those of unpriced calls included."""
    missing_rates: tuple[str, ...] = ()
    """What the unpriced calls need under `prices`: keys, or the name of another model that they ran."""
    cacheless_calls: int = 0
    cacheless_tokens: int = 0
    """Embedding and reranking. They are among `calls` and `input_tokens`, and in no hit rate."""
    object_read_tokens: int = 0
    """Those of `read_tokens` that came from an explicit cache object, which never misses."""
    hidden_tokens: int = 0
    """What breaks behind another would lose, each by itself. Unknown in a baseline that has no `breaks`."""


class TrialFigures(Struct, omit_defaults=True):
    """One trial in one state: the gate's unit of evidence."""

    side: Side
    task: str
    task_type: str
    state: State
    pair: int
    """An old and a new trial with the same `pair` and `state` are compared with each other."""
    success: bool
    by_model: dict[str, Tally]
    time_s: float | None = None
    contaminated: bool = False
    """It or its twin was planned cold but read an earlier trial's entries: it leaves the cold figures."""
    finished: bool = True
    """False when it stopped short of its transcript, so that its low cost is no saving."""
    first_output_s: tuple[float, ...] = ()
    """For each turn of a service, how long its user waited for the first of the answer."""
    repeat: bool = False
    """It was played to tell a difference from chance. Reports leave it out of their totals."""
    weight: float = 1.0
    """In every rate and mean. A task that was played again must not count for more."""
    task_weight: float = 1.0
    """How common the suite says that its task is."""
    forecast: dict[str, Tally] | None = None
    """Its calls at the suite's `traffic`, on average."""
    timed: bool = True
    """It ran beside its twin. A provider's speed changes by the hour, so only such times are compared."""
    unmatched: bool = False
    """What it is compared with ran in the other state, so it counts in neither state's own figures."""

    def untimed(self) -> "TrialFigures":
        by_model = {model: replace(tally, ttft_ms=[]) for model, tally in self.by_model.items()}
        return replace(self, by_model=by_model, time_s=None, first_output_s=(), timed=False)


class Percentiles(Struct, frozen=True):
    p50: float | None = None
    p95: float | None = None
    n: int = 0


class Metrics(Struct, frozen=True):
    trials: int | None
    calls: int
    calls_missing_usage: int
    input_tokens: int | None
    read_tokens: int | None
    write_tokens: int | None
    output_tokens: int | None
    token_hit_rate: float | None
    request_hit_rate: float | None
    lost_reuse: float | None
    cost_usd: float | None
    cost_per_success_usd: float | None
    success_rate: float | None
    ttft_ms: Percentiles
    task_time_s: Percentiles
    cost_by_kind: Cost | None = None
    first_output_s: Percentiles = Percentiles()
    """The wait for the first of a service's answer to a turn."""
