"""The one model that every form of report renders. It holds no prompt text unless asked to."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cacheeval.core.cost_change import CostPart
from cacheeval.core.culprit import Culprit
from cacheeval.core.differences import Difference
from cacheeval.core.figures import Metrics, Mode, Side, State
from cacheeval.core.findings import Alternative, AssemblyDiff, BlockSpan, Finding
from cacheeval.core.forecast import Advice, Forecast, Volume
from cacheeval.core.verdict import Check, Verdict

FORMAT = 1
NotTestedKind = Literal["metric", "condition", "scenario", "task", "task's answer", "task's later calls"]


class CallRow(Struct, frozen=True):
    model: str
    step: str
    """Empty for a side call, and in `live`."""
    status: int
    input_tokens: int | None
    read_tokens: int | None
    write_tokens: int | None
    output_tokens: int | None
    lost_tokens: int | None
    cost_usd: float | None
    ttft_ms: float | None
    cause: str | None = None
    where: str | None = None
    blocks: tuple[BlockSpan, ...] = ()
    """The prompt's map, in estimated tokens, with long histories merged into a few spans."""


class TrialRow(Struct, frozen=True):
    side: Side
    task: str
    task_type: str
    state: State
    """As planned."""
    observed: State | None
    pair: int
    success: bool
    failure: str
    """Why it did not succeed, in cacheeval's words."""
    counted: bool
    """False when its pair was dropped."""
    time_s: float | None
    cost_usd: float | None
    calls: tuple[CallRow, ...]
    calls_omitted: int = 0
    """Calls left out of `calls` to keep a large report small. `calls.csv` has them all."""


class States(Struct, frozen=True):
    all: Metrics
    cold: Metrics
    warm: Metrics

    @property
    def usual(self) -> Metrics:
        """For where one figure must do. A blend of cold and warm would tell only how the run was planned."""
        if not self.warm.calls:
            return self.all
        return replace(self.warm, trials=self.all.trials, success_rate=self.all.success_rate)


class Breakdown(Struct, frozen=True):
    by: Literal["model", "type", "task"]
    name: str
    old: Metrics | None
    new: Metrics | None


class VersionInfo(Struct, frozen=True):
    name: str
    commit: str | None = None
    models: tuple[str, ...] = ()
    peak_context_tokens: int | None = None
    context_window: int | None = None
    alternatives: tuple[Alternative, ...] = ()
    dialled: tuple[str, ...] = ()
    """Hosts that it tried to reach and was refused."""
    tool_errors: int | None = None
    """Calls to a tool that the request did not offer."""
    folder: str = ""
    """Its `root`, where a finding's `source` starts, from the top of its repository."""


class Spending(Struct, frozen=True):
    """The real bill, priming and dropped pairs included."""

    spent_usd: float | None
    priming_usd: float | None
    cap_usd: float
    more_pairs: int | None = None
    more_usd: float | None = None
    """About what would settle an inconclusive verdict."""
    judge_usd: float | None = 0.0
    """What judging rubrics cost. It is part of `spent_usd`, and of no version's cost."""
    repeats_usd: float | None = 0.0
    """For tasks that were played again, which are not among `trials`."""


class ModelAccuracy(Struct, frozen=True):
    """How well the cache model predicted the provider in this run."""

    calls: int
    hit_or_miss_right: float
    predicted_hit_rate: float
    measured_hit_rate: float


class Period(Struct, frozen=True):
    start: str
    """ISO 8601, UTC."""
    calls: int
    token_hit_rate: float | None
    cost_usd: float | None


class Timeline(Struct, frozen=True):
    """Traffic over time. Calls with no time are in no period."""

    seconds: int = 0
    """How long each period is."""
    periods: tuple[Period, ...] = ()
    """Those with calls, oldest first."""


class NotTested(Struct, frozen=True):
    what: str
    """The name of a metric, scenario or task, or a few words for a condition."""
    why: str
    kind: NotTestedKind


class Report(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    mode: Mode | Literal["audit"]
    """`audit` compares two sets of production traffic, which are not paired."""
    verdict: Verdict
    reason: str
    suite: str = ""
    suite_file: str = ""
    """From the top of the new version's repository. Empty if it is not in there."""
    run_id: str = ""
    created: str = ""
    """ISO 8601, UTC."""
    price_date: str = ""
    versions: dict[Side, States]
    about: dict[Side, VersionInfo] = {}
    checks: tuple[Check, ...] = ()
    findings: tuple[Finding, ...] = ()
    cost_change: tuple[CostPart, ...] = ()
    """Of the forecast, or without one of the warm trials. Empty where a cost is unknown."""
    culprit: Culprit | None = None
    """What the search for the line of a regression found."""
    assembly: AssemblyDiff | None = None
    breakdowns: tuple[Breakdown, ...] = ()
    timelines: dict[Side, Timeline] = {}
    """Of an audit."""
    scenarios: tuple[str, ...] = ()
    """Those exercised in full."""
    scenarios_skipped: dict[str, str] = {}
    """Those not exercised, and why."""
    not_tested: tuple[NotTested, ...] = ()
    """What the verdict says nothing about."""
    differences: tuple[Difference, ...] = ()
    """Between the settings of the two versions' requests."""
    forecast: dict[Side, Forecast] | None = None
    """At the suite's `traffic`. A baseline that stands in for the old version has none."""
    traffic: Volume | None = None
    advice: tuple[Advice, ...] = ()
    """For a version that passes: at its `traffic` if there is a forecast, and else for warm tasks."""
    spending: Spending | None = None
    model_accuracy: ModelAccuracy | None = None
    warnings: tuple[str, ...] = ()
    """Sentences that change how the verdict should be read."""
    method: tuple[str, ...] = ()
    """Sentences on how the figures were made."""
    command: str = ""
    """Reproduces the run."""
    trials: tuple[TrialRow, ...] = ()
