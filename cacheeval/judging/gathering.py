"""All that a verdict needs of a run, gathered into one value."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from msgspec.structs import replace

from cacheeval.core.differences import Difference
from cacheeval.core.figures import SIDES, Side, TrialFigures
from cacheeval.differences import compaction_lost, differences
from cacheeval.gate.accepted import excuse_setting
from cacheeval.gate.ceilings import Counted
from cacheeval.gate.groups import evenly_weighted
from cacheeval.judging.customers import given_one_customer
from cacheeval.judging.estimates import other_minimums
from cacheeval.judging.kept_trials import Opening, as_old, expired, outdated
from cacheeval.judging.results import Otherwise, Results
from cacheeval.judging.trials import MeasuredRun, MeasuredTrial


def results_of(run: MeasuredRun) -> Results:
    figures = _simulated(run) if run.simulated else _figures(run, run.counted())
    repeats = [] if run.simulated else _figures(run, run.counted("repeat"))
    opening = run.first_prompt("new") if figures else None
    # Kept trials are at their own lifetimes. The probes must have shown which this run bills.
    kept = run.kept if run.kept and all(map(run.log.probe, SIDES)) and not run.billed_as("old") else []
    return Results(
        run.log,
        figures,
        repeats,
        spent=run.stored.spent(),
        misfit=(opening and run.rules.misfit(opening)) or "",
        differences=differences_of(run),
        best_effort=_best_effort(run, figures) if run.simulated else {},
        otherwise=_otherwise(run) if run.simulated and figures else None,
        alone=_figures(run, run.counted_alone()),
        kept=list(as_old(kept, run.tasks, run.prices, run.provider)),
        outdated=_why_outdated(run) if kept else "",
    )


def _why_outdated(run: MeasuredRun) -> str:
    latest = max(trial.started for trial in run.trials.values())
    return expired(run.kept, latest) or outdated(run.kept, opening_of(run, "old"), snapshots_of(run, "old"))


def opening_of(run: MeasuredRun, side: Side) -> Opening | None:
    probe, prompt = run.log.probe(side), run.first_prompt(side)
    return Opening(probe.task, prompt.tokens) if probe and prompt else None


def snapshots_of(run: MeasuredRun, side: Side) -> dict[str, tuple[str, ...]]:
    own = (each for each in (*run.counted(), *run.counted_alone()) if each.trial.side == side)
    seen = sorted({named for each in own for named in each.measured.snapshots})
    return {model: tuple(name for _, name in names) for model, names in groupby(seen, itemgetter(0))}


def differences_of(run: MeasuredRun) -> tuple[Difference, ...]:
    found = differences(run.traits("old"), run.traits("new"), run.plan.mode, run.prices, run.provider)
    if "old" in run.plan.versions and run.forecaster.of(run.log):
        found = tuple(_priced(each) if each.settled_by == "traffic" else each for each in found)
    found += compaction_lost(*(_compactions(run, side) for side in SIDES))
    found, accepted = given_one_customer(found, run.plan), run.standards.accepted_settings
    return tuple(excuse_setting(each, accepted) for each in found if each.kind != "harmless")


def _simulated(run: MeasuredRun) -> list[TrialFigures]:
    return evenly_weighted(_figures(run, run.counted()) + _figures(run, run.counted("repeat")))


def _otherwise(run: MeasuredRun) -> Otherwise | None:
    if (found := other_minimums(run)) is None:
        return None
    about, factors = found
    return Otherwise(about, [_simulated(run.with_minimums(factor)) for factor in factors])


def _figures(run: MeasuredRun, counted: Sequence[MeasuredTrial]) -> list[TrialFigures]:
    forecasts = run.forecaster.of(run.log)
    return [replace(each.figures, forecast=forecasts.get(each.trial)) for each in counted]


def _best_effort(run: MeasuredRun, figures: Sequence[TrialFigures]) -> Counted:
    stored = run.standards.baseline.models if run.standards.baseline else ()
    return run.forecaster.best_effort({model for trial in figures for model in trial.by_model}.union(stored))


def _compactions(run: MeasuredRun, side: Side) -> list[bool]:
    """For each trial that was told that its context was nearly full, whether it compacted."""
    trials = (trial for pair in run.log.pairs() for trial in pair if trial.side == side)
    filled = (t for t in trials if t.finished and "compaction" in run.tasks[t.task].scenarios)
    return [] if run.plan.mode == "live" else [run.measured(trial).compacted for trial in filled]


def _priced(difference: Difference) -> Difference:
    return replace(
        difference, kind="priced", settled_by="", detail="the forecast has each version at its own"
    )
