"""What the gate asks of a run: each metric's figures, and whatever keeps them from deciding."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from cacheeval.core.figures import STATES, Percentiles, TrialFigures
from cacheeval.core.metrics import METRICS, TAILS, TIMES, Metric, direction
from cacheeval.core.thresholds import Limit, Thresholds
from cacheeval.core.verdict import Check, NoteKind, Outcome
from cacheeval.gate.groups import (
    CheckState,
    Group,
    Sample,
    Scope,
    cost_per_success,
    scopes,
    without_false_savings,
)
from cacheeval.gate.scale import ROUNDING, allowance, as_change, worsening

# Sixty independent samples are the fewest whose largest is above the true p95 nineteen times in twenty.
P95_SAMPLES, P95_TRIALS = 60, 10


@dataclass(frozen=True)
class Setting:
    """What kind of evidence there is."""

    times: Literal["gated", "ceilings", "unmeasured"]
    against: Literal["old", "baseline"] = "old"
    traffic: bool = False
    """Production conversations, which have no task, success or planned state."""


@dataclass
class Question:
    """Whether one metric got too much worse than the old version, or than a floor or ceiling."""

    metric: Metric
    state: CheckState
    scope: Scope
    limit: Limit
    setting: Setting
    bound: float | None = None
    """The floor or ceiling, which then takes the old version's place."""
    at_traffic: bool = False

    def __post_init__(self) -> None:
        self.about = METRICS[self.metric]
        self.group: Group = self.scope.group(self.state)
        self.stated = self.metric in self.scope.stated
        self.samples = (self.group.old, self.group.new) if self.bound is None else (self.group.new,)
        self.old, self.new = self._value(self.group.old), self._value(self.group.new)
        self.reference = self.old if self.bound is None else self.bound
        self.worse, self.allowed = math.nan, 0.0
        if self.reference is not None and self.new is not None:
            self.worse = worsening(self.metric, self.reference, self.new)
            if self.bound is None:
                self.allowed = allowance(self.metric, self.limit, self.reference)
            elif self._bound_is_on_the_good_side():
                self.worse = -self.worse

    @property
    def over(self) -> bool:
        return self.worse > self.allowed + ROUNDING

    def _bound_is_on_the_good_side(self) -> bool:
        return (self.limit.floor is not None) == (direction(self.metric) > 0)

    def _value(self, sample: Sample) -> float | None:
        metrics = sample.metrics
        if self.metric in TIMES:
            return self._times(sample).p95 if self.metric in TAILS else self._times(sample).p50
        if self.setting.traffic and self.metric == "success_rate":
            return None
        if self.setting.traffic and self.metric == "cost_per_success_usd":
            return None if metrics.cost_usd is None else metrics.cost_usd / max(metrics.calls, 1)
        if self.metric == "cost_per_success_usd":
            whole = self.scope.group("all")
            return cost_per_success(sample, whole.old if sample is self.group.old else whole.new)
        value: float | None = getattr(metrics, self.metric)
        return value

    def _times(self, sample: Sample) -> Percentiles:
        return sample.metrics.ttft_ms if self.about.timer == "ttft" else sample.metrics.task_time_s

    def check(self, outcome: Outcome, note: str = "") -> Check:
        change = None
        if self.old is not None and self.new is not None:
            change = as_change(self.metric, self.limit, self.old, worsening(self.metric, self.old, self.new))
        return Check(
            self.metric,
            self.state,
            self.old,
            self.new,
            outcome,
            self.limit,
            change,
            n=self.group.new.executions,
            scope=self.scope.name,
            against=self.setting.against if self.bound is None else "limit",
            note=note or self._remark(),
            per_call=self.setting.traffic and self.about.unit == "usd",
            at_traffic=self.at_traffic,
        )

    def noted(self, outcome: Outcome, kind: NoteKind) -> Check:
        return self.check(outcome).noted(outcome, kind)

    def _remark(self) -> str:
        if self.metric == "cost_per_success_usd" and self.setting.traffic:
            return "Traffic has no successes to count, so this is the cost per call."
        charged = self.about.unit == "usd" or self.about.timer == "task_time"
        if charged and not (self.group.old.finished and self.group.new.finished):
            return "A trial that stopped short is charged at least what the old version spent on its task."
        return ""

    def obstacle(self) -> Check | None:
        """The check, if the figures are not there to decide it."""
        timed = self.about.timer == "ttft" and self.setting.times == "gated" and self.limit.change is not None
        if timed and self.old is not None and self.new is None and self.group.new.metrics.calls:
            return self.check("inconclusive", "The new version streams no call; turn this threshold `off`.")
        if reason := self._why_skipped():
            return self.check("skipped", reason)
        if not math.isnan(self.worse):
            return None
        if self.metric == "token_hit_rate":
            return self.check("inconclusive", "The provider reported no cache counts.")
        if any(tally.calls_unpriced for sample in self.samples for tally in sample.tallies):
            missing = {name for s in self.samples for tally in s.tallies for name in tally.missing_rates}
            rates = ", ".join(f"`{name}`" for name in sorted(missing)) or "it"
            return self.check(
                "inconclusive",
                f"A model's price is unknown; state {rates} under `prices`, or upgrade genai-prices.",
            )
        if any(sample.metrics.cost_usd is None for sample in self.samples):
            return self.check("inconclusive", "The provider reported no usage.")
        if self.new is not None:
            return self.check("pass", "The old version had no success.")
        return self.check("skipped", "The new version had no success.")

    def _why_skipped(self) -> str:
        if self.bound is None and self.limit.change is None:
            return "Its threshold is off."
        if self.metric in TIMES and self.setting.times == "unmeasured":
            return "Times are not measured in this mode."
        if self.metric in TIMES and self.setting.times == "ceilings" and self.bound is None:
            return "Times taken on another day are gated only by a ceiling."
        if self.setting.traffic and self.about.needs_tasks:
            return "Traffic has no tasks."
        if not all(sample.trials for sample in self.samples):
            return "There are no such trials."
        if self.metric != "success_rate" and not all(sample.metrics.calls for sample in self.samples):
            return "A version made no such calls."
        if self.metric == "lost_reuse" and math.isnan(self.worse):
            return "No cache model covers these calls."
        if self.metric in TIMES and math.isnan(self.worse):
            return "No streamed call was timed." if self.about.timer == "ttft" else "No trial was timed."
        if self.metric in TAILS:
            samples = min(self._times(sample).n for sample in self.samples)
            trials = min(sample.executions for sample in self.samples)
            if samples < P95_SAMPLES or trials < P95_TRIALS:
                return (
                    f"Too few samples for a p95: {samples} from {trials} trials, "
                    f"and it needs {P95_SAMPLES} from {P95_TRIALS}."
                )
        return ""

    def unseen(self) -> tuple[float, float]:
        """How much better and how much worse the truth could be than `worse`, for what went unreported."""
        if self.metric == "cost_per_success_usd":
            old_less, old_more = _unseen_cost(self.group.old) if self.bound is None else (0.0, 0.0)
            new_less, new_more = _unseen_cost(self.group.new)
            return old_more + new_less, new_more + old_less
        if self.metric == "token_hit_rate":
            old, new = _unseen_input(self.group.old), _unseen_input(self.group.new)
            old_rate, new_rate = self.old or 0.0, self.new or 0.0
            old *= self.bound is None
            return old * old_rate + new * (1 - new_rate), new * new_rate + old * (1 - old_rate)
        return 0.0, 0.0

    def unread_rise(self) -> float:
        """The rise in unread or lost tokens a trial, as a share of old input; infinite if no excuse."""
        lost = self.metric == "lost_reuse"
        if (
            not (lost or self.metric == "token_hit_rate")
            or self.bound is not None
            or not self.group.new.finished
        ):
            return math.inf
        old, new = (
            sample.total(lambda tally: tally.modelled_tokens if lost else tally.counted_input_tokens)
            / (sample.metrics.calls if self.setting.traffic else sum(trial.weight for trial in sample.trials))
            for sample in self.samples
        )
        before, after = ((rate or 0.0) if lost else 1 - (rate or 0.0) for rate in (self.old, self.new))
        return new / old * after - before


def _unseen_cost(sample: Sample) -> tuple[float, float]:
    """How much less and how much more the calls may have cost, as log ratios."""
    metrics, cost = sample.metrics, sample.metrics.cost_by_kind
    if cost is None or not cost.usd or not (cost.incomplete or metrics.calls_missing_usage):
        return 0.0, 0.0
    # Input without cache counts was billed as plain, and may have been read for a tenth of that.
    uncounted = sum(
        tally.input_tokens - tally.cacheless_tokens - tally.counted_input_tokens for tally in sample.tallies
    )
    plain = sum(tally.input_tokens - tally.read_tokens - tally.write_tokens for tally in sample.tallies)
    overbilled = 0.9 * cost.plain * min(uncounted / max(plain, 1), 1) if cost.incomplete else 0.0
    # A call without usage is taken at twice the mean call of the dearest trial.
    dearest = max(t.cost.usd / max(t.calls - t.calls_missing_usage, 1) for t in sample.tallies)
    unbilled = 2 * metrics.calls_missing_usage * dearest
    return -math.log1p(-overbilled / cost.usd), math.log1p(unbilled / cost.usd)


def _unseen_input(sample: Sample) -> float:
    """The share of the input whose cache use is unknown, a call without usage being of average size."""
    metrics = sample.metrics
    cacheable = (metrics.input_tokens or 0) - sum(tally.cacheless_tokens for tally in sample.tallies)
    if not cacheable:
        return 0.0
    calls = metrics.calls - sum(tally.cacheless_calls for tally in sample.tallies)
    counted = sum(tally.counted_input_tokens for tally in sample.tallies) / cacheable
    with_counts = sum(tally.calls_with_cache_counts for tally in sample.tallies)
    # A stream cut after its first event lacks usage, yet has told its cache counts.
    silent = min(metrics.calls_missing_usage, max(calls - with_counts, 0))
    return 1 - counted * (1 - silent / max(calls, 1))


def ask(trials: Sequence[TrialFigures], thresholds: Thresholds, setting: Setting) -> Iterator[Question]:
    for scope in scopes(without_false_savings(trials), thresholds):
        for metric, limit in scope.limits.items():
            asked = list(_by_state(metric, limit, scope.timed if metric in TIMES else scope, setting))
            if METRICS[metric].unit == "usd" and (forecast := scope.at_traffic.group("all")).new.trials:
                # The forecast takes the place of cold and warm, but has nothing to compare with a baseline.
                each_once = {(question.limit, question.bound): question for question in asked}.values()
                asked = [q for q in asked if q.bound is None and not forecast.old.trials] + [
                    Question(metric, "all", scope.at_traffic, q.limit, setting, q.bound, at_traffic=True)
                    for q in each_once
                    if q.bound is not None or forecast.old.trials
                ]
            yield from asked


def _by_state(metric: Metric, limit: Limit, scope: Scope, setting: Setting) -> Iterator[Question]:
    states: Sequence[CheckState] = STATES if METRICS[metric].by_state and not setting.traffic else ("all",)
    for state in states:
        if limit.change is not None or not limit.bounded:
            yield Question(metric, state, scope, limit.unbounded(), setting)
        if limit.floor is not None:
            floor = Limit(relative=limit.relative, floor=limit.floor)
            yield Question(metric, state, scope, floor, setting, limit.floor)
        if limit.ceiling is not None:
            ceiling = Limit(relative=limit.relative, ceiling=limit.ceiling)
            yield Question(metric, state, scope, ceiling, setting, limit.ceiling)
