"""The sets of trials that are compared: the whole run, each task type and each model, by state."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from statistics import fmean
from typing import Literal

from msgspec.structs import replace

from cacheeval.core.figures import STATES, Metrics, Side, Tally, TrialFigures
from cacheeval.core.metrics import Metric
from cacheeval.core.thresholds import Limit, Thresholds
from cacheeval.core.transcript import SCENARIO
from cacheeval.core.usage import Cost
from cacheeval.measure.metrics import add_tallies, trial_metrics

CheckState = Literal["all", "cold", "warm"]

# Work moves between models when routing changes, so a model's cost or success says little by itself.
_INHERITED_BY_MODELS: tuple[Metric, ...] = ("token_hit_rate", "lost_reuse", "ttft_p50", "ttft_p95")


@dataclass
class Sample:
    """One version's trials in a group."""

    trials: list[TrialFigures]

    @cached_property
    def metrics(self) -> Metrics:
        return trial_metrics(self.trials)

    @cached_property
    def tallies(self) -> list[Tally]:
        """One for each trial."""
        return [
            next(iter(trial.by_model.values()))
            if len(trial.by_model) == 1
            else add_tallies(trial.by_model.values())
            for trial in self.trials
        ]

    def total(self, of: Callable[[Tally], float]) -> float:
        return sum(trial.weight * of(tally) for trial, tally in zip(self.trials, self.tallies, strict=True))

    @cached_property
    def by_pair(self) -> dict[int, Metrics]:
        pairs: defaultdict[int, list[TrialFigures]] = defaultdict(list)
        for trial in self.trials:
            pairs[trial.pair].append(trial)
        return {pair: trial_metrics(own) for pair, own in pairs.items()}

    @cached_property
    def executions(self) -> int:
        return len({trial.pair for trial in self.trials})

    @cached_property
    def finished(self) -> bool:
        return all(trial.finished for trial in self.trials)


@dataclass(eq=False)
class Group:
    old: Sample
    new: Sample

    @classmethod
    def of(cls, trials: Sequence[TrialFigures]) -> "Group":
        old, new = ([trial for trial in trials if trial.side == side] for side in ("old", "new"))
        return cls(Sample(old), Sample(new))


@dataclass
class Scope:
    name: str
    trials: Sequence[TrialFigures]
    limits: dict[Metric, Limit]
    stated: frozenset[Metric]
    """The metrics that are always listed and must be shown to be safe. The others only catch a collapse."""
    _groups: dict[CheckState, Group] = field(default_factory=dict)

    def group(self, state: CheckState) -> Group:
        if state not in self._groups:
            self._groups[state] = Group.of([trial for trial in self.trials if is_in(trial, state)])
        return self._groups[state]

    @cached_property
    def timed(self) -> "Scope":
        own = [trial for trial in self.trials if trial.timed]
        return self if len(own) == len(self.trials) else Scope(self.name, own, self.limits, self.stated)

    @cached_property
    def at_traffic(self) -> "Scope":
        """The trials that have a forecast, as that bills them."""
        return Scope(self.name, without_false_savings(at_traffic(self.trials)), self.limits, self.stated)


def at_traffic(trials: Sequence[TrialFigures]) -> list[TrialFigures]:
    return [replace(trial, by_model=trial.forecast) for trial in trials if trial.forecast is not None]


def is_in(trial: TrialFigures, state: CheckState) -> bool:
    left_out = trial.unmatched or (state == "cold" and trial.contaminated)
    return state == "all" or (trial.state == state and not left_out)


def by_state(trials: Sequence[TrialFigures]) -> list[Metrics]:
    """All, cold and warm."""
    whole, parts = Sample(list(trials)), ([t for t in trials if is_in(t, state)] for state in STATES)
    return [
        as_reported(trials),
        *(
            replace(as_reported(own), cost_per_success_usd=cost_per_success(Sample(own), whole))
            for own in parts
        ),
    ]


def as_reported(trials: Sequence[TrialFigures]) -> Metrics:
    """Rates from every trial, and totals from the planned ones, as findings' dollars are."""
    metrics, planned = trial_metrics(trials), [trial for trial in trials if not trial.repeat]
    if len(planned) in (0, len(trials)):
        return metrics
    rates = ("token_hit_rate", "request_hit_rate", "lost_reuse", "cost_per_success_usd", "success_rate")
    return replace(trial_metrics(planned), **{name: getattr(metrics, name) for name in rates})


def cost_per_success(state: Sample, whole: Sample) -> float | None:
    """What a success would cost if every trial were in this state.

    A cache changes the price of a token, and neither the answers nor the length of a conversation. So those
    two come from every trial, and not from the half that happened to be in the state.
    """
    if state.metrics.cost_usd is None or not whole.metrics.success_rate:
        return None
    by_tokens = counts_tokens(state.metrics, whole.metrics)
    own_length, length = (each.total(lambda t: t.input_tokens if by_tokens else 1) for each in (state, whole))
    successes = sum(trial.weight for trial in whole.trials if trial.success)
    return state.total(lambda tally: tally.cost.usd) * (length / own_length) / successes


def counts_tokens(state: Metrics, whole: Metrics) -> bool:
    """Whether input tokens can stand for the length of the trials."""
    return bool(state.input_tokens) and not whole.calls_missing_usage


def scopes(trials: Sequence[TrialFigures], thresholds: Thresholds) -> Iterator[Scope]:
    """The whole run first. The thresholds of a run's only type or model are the whole run's."""
    types = {trial.task_type for trial in trials}
    models = sorted({model for trial in trials for model in trial.by_model})

    overall = thresholds.in_force
    if len(types) == 1:
        overall = _narrowed(overall, thresholds.types.get(next(iter(types)), {}))
    if len(models) == 1:
        overall = _narrowed(overall, _model_limits(models[0], thresholds))
    yield Scope("", trials, overall, frozenset(overall))

    # A floor or ceiling is stated for the whole run: a type that is dear by nature does not break it.
    inherited = {metric: limit.unbounded() for metric, limit in overall.items()}
    # Each scenario shows a different break, which the others would average away.
    parts: dict[str, list[TrialFigures]] = defaultdict(list)
    for trial in trials:
        parts[f"task {trial.task}" if trial.task_type == SCENARIO else f"type {trial.task_type}"].append(
            trial
        )
    if len(parts) > 1:
        for name, part in sorted(parts.items()):
            own = thresholds.types.get(part[0].task_type, {})
            yield Scope(name, part, inherited | own, frozenset(own))
    if len(models) > 1:
        for name in models:
            own = _model_limits(name, thresholds)
            limits = {metric: inherited[metric] for metric in _INHERITED_BY_MODELS} | own
            yield Scope(f"model {name}", _calls_to(name, trials), limits, frozenset(own))


def _narrowed(overall: dict[Metric, Limit], own: dict[Metric, Limit]) -> dict[Metric, Limit]:
    """The whole run's floor or ceiling holds unless `own` states another."""
    return overall | {
        metric: limit
        if limit.bounded
        else replace(limit, floor=overall[metric].floor, ceiling=overall[metric].ceiling)
        for metric, limit in own.items()
    }


def _model_limits(model: str, thresholds: Thresholds) -> dict[Metric, Limit]:
    """Where several globs match, the later one wins."""
    return {
        metric: limit
        for glob, limits in thresholds.models.items()
        if fnmatchcase(model.lower(), glob.lower())
        for metric, limit in limits.items()
    }


def _calls_to(model: str, trials: Sequence[TrialFigures]) -> list[TrialFigures]:
    """The pairs in which either version called `model`, with its calls alone."""
    pairs = {trial.pair for trial in trials if model in trial.by_model}

    def alone(tallies: dict[str, Tally]) -> dict[str, Tally]:
        return {model: tallies[model]} if model in tallies else {}

    return [
        replace(trial, by_model=alone(trial.by_model), forecast=trial.forecast and alone(trial.forecast))
        for trial in trials
        if trial.pair in pairs
    ]


def beyond_the_old(trials: Sequence[TrialFigures]) -> set[str]:
    """Tasks whose transcript only the new version can follow, such as one recorded after a tool was renamed.

    The old version's failures there would lower its success rate and raise its cost per success, and so hide
    a regression elsewhere. A failure now and then is chance, which must count against both versions alike.
    """
    furthest: dict[tuple[str, Side], tuple[bool, bool]] = {}
    for trial in trials:
        key = trial.task, trial.side
        furthest[key] = max(furthest.get(key, (False, False)), (trial.finished, trial.success))
    return {
        task
        for (task, side), reached in furthest.items()
        if side == "old" and reached < furthest.get((task, "new"), reached)
    }


def without_false_savings(trials: Sequence[TrialFigures]) -> Sequence[TrialFigures]:
    """Charge a trial that stopped short at least what the old version spent on finishing its task.

    Never what the new one spent: a dearer release would then make the old one look dearer too.
    """
    if all(trial.finished for trial in trials):
        return trials
    finished: dict[tuple[str, str], list[TrialFigures]] = defaultdict(list)
    for trial in trials:
        if trial.finished and trial.side == "old":
            finished[trial.task, trial.state].append(trial)

    def charged(trial: TrialFigures) -> TrialFigures:
        others = finished.get((trial.task, trial.state))
        if trial.finished or not others:
            return trial
        by_model = dict(trial.by_model)
        shortfall = fmean(map(_usd, others)) - _usd(trial)
        if shortfall > 0:
            model = next(iter(by_model or others[0].by_model), "")
            tally = by_model.get(model, Tally())
            by_model[model] = replace(tally, cost=tally.cost + Cost(plain=shortfall))
        times = [other.time_s for other in others if other.time_s is not None]
        time_s = max(trial.time_s, fmean(times)) if trial.time_s is not None and times else trial.time_s
        return replace(trial, by_model=by_model, time_s=time_s)

    return [charged(trial) for trial in trials]


def _usd(trial: TrialFigures) -> float:
    return sum(tally.cost.usd for tally in trial.by_model.values())


def evenly_weighted(trials: Sequence[TrialFigures]) -> list[TrialFigures]:
    """Each task counts by its weight, however often it was played."""
    plays = Counter((trial.side, trial.task, trial.state) for trial in trials)
    if len(set(plays.values())) <= 1:
        return [replace(trial, weight=trial.task_weight) for trial in trials]
    return [
        replace(trial, weight=trial.task_weight / plays[trial.side, trial.task, trial.state])
        for trial in trials
    ]
