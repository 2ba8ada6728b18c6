"""Which old versions can be stored, what is kept of one, and when that is not enough for a run."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from cacheeval import diagnose
from cacheeval.core.figures import Side
from cacheeval.core.transcript import SCENARIO
from cacheeval.core.trial import Trial
from cacheeval.diagnose.places import without_text
from cacheeval.judging.findings import faults_of, latent_clocks
from cacheeval.judging.forecasts import Dollars
from cacheeval.judging.gathering import results_of
from cacheeval.judging.results import Comparison
from cacheeval.judging.rules import judge
from cacheeval.judging.steps import Repeat, Step
from cacheeval.judging.stored_base import BaseTrial, StoredBase
from cacheeval.judging.trials import MeasuredRun
from cacheeval.measure.metrics import add_tallies
from cacheeval.measure.trials import Measured
from cacheeval.script.renames import signatures
from cacheeval.store.runs import End

_ALIKE = 0.005
"""Of a trial's input tokens: room for ids and times of other lengths."""
_MAY_NOT_RECUR = ("timed_out", "not_ready", "not_started", "check", "assertion")


def base_of(run: MeasuredRun) -> StoredBase | None:
    """Of a run that played both versions to the end. None unless playing it again would show the same."""
    probe, opening = run.log.probe("old"), run.first_prompt("old")
    first, played = run.log.having("measured", "old"), [t for t in run.trials.values() if t.side == "old"]
    if probe is None or opening is None or len(first) != run.plan.first_pairs or run.log.stale:
        return None
    if len(run.log.having("probe", "old")) > 1 or not probe.finished or any(t.trouble for t in played):
        return None
    # Renamed tools are matched through both versions' requests, and so is a rule for an unknown model.
    families = (run.rules.find(model) for trial in first for model in run.measured(trial).by_model)
    if _tools(run, "old") != _tools(run, "new") or not all(f and not f.assumed_like for f in families):
        return None
    if not _is_steady(run, [*first, *run.log.having("repeat", "old")]):
        return None
    kept = [_kept(run, trial) for trial in (probe, *first)]
    dollars = Dollars(run, Comparison(results_of(run), run.standards).figures, run.counted())
    return StoredBase(
        made=run.plan.created,
        trials={each.trial.tag: each for each in kept},
        outline=diagnose.outline(opening, run.rules),
        tools=_tools(run, "old"),
        latent_clocks=tuple(map(without_text, latent_clocks(run, "old"))),
        alternatives=dollars.alternatives("old"),
    )


def why_play_old(run: MeasuredRun, step: Step | End) -> str:
    """Why the stored base will not do for this step. It only ever decides a pass with nothing to explain."""
    assert run.base is not None
    if isinstance(step, Repeat):
        return "The versions differ"
    if opening := run.first_prompt("new"):
        if _tools(run, "new") != run.base.tools:
            return "The tools have changed"
        if diagnose.diff_outline(run.base.outline, opening, run.rules, run.prices) is None:
            return "The model, a setting or a cache marker has changed"
    if isinstance(step, End):
        if judge(results_of(run), run.standards, step).verdict != "pass":
            return "That is no pass"
        if any(fault.finding.version != "both" for fault in faults_of(run, run.counted())):
            return "A break has come or gone"
    return ""


def _tools(run: MeasuredRun, side: Side) -> str:
    opening = run.first_prompt(side)
    offered = sorted(signatures(opening.tools).items()) if opening else None
    return hashlib.sha256(ascii(offered).encode()).hexdigest()


def _states(run: MeasuredRun, trial: Trial) -> list[Measured]:
    return [each.measured for each in run.measured_pair([trial])]


def _kept(run: MeasuredRun, trial: Trial) -> BaseTrial:
    def bare(measured: Measured) -> Measured:
        reuses = tuple(replace(reuse, breaks=()) for reuse in measured.reuses if reuse.shielded)
        return replace(measured, breaks=tuple(map(without_text, measured.breaks)), reuses=reuses, usages=())

    cold, warm = [run.measured(trial)] * 2 if trial.role == "probe" else _states(run, trial)
    # No trial of a later run can draw this tag.
    return BaseTrial(replace(trial, tag=f"base-{trial.tag}"), run.traits_of(trial), bare(cold), bare(warm))


def _is_steady(run: MeasuredRun, trials: Sequence[Trial]) -> bool:
    """One unlucky trial of the old version would excuse the same fault in every later release."""
    plays: defaultdict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        plays[trial.task].append(trial)
    twins = {trial.pair: trial for trial in run.log.having("measured", "new")}
    for one, *others in plays.values():
        if (twin := twins.get(one.pair)) is None:
            return False
        beyond_both = run.tasks[one.task].type == SCENARIO and twin.failure_kind == one.failure_kind
        if one.failure and (not beyond_both or one.failure_kind in _MAY_NOT_RECUR):
            return False
        if not all(_alike(run, one, other) for other in others):
            return False
        # With one play to go by, the new version's shows that this one was not the unlucky one.
        if not others and (one.calls > twin.calls or _lost(run, one) > _lost(run, twin) + _ALIKE):
            return False
    return True


def _alike(run: MeasuredRun, one: Trial, other: Trial) -> bool:
    ours, theirs = ([add_tallies(m.by_model.values()) for m in _states(run, t)] for t in (one, other))
    return (one.failure_kind, one.calls) == (other.failure_kind, other.calls) and all(
        max(abs(a.input_tokens - b.input_tokens), abs(a.read_tokens - b.read_tokens))
        <= _ALIKE * a.input_tokens
        for a, b in zip(ours, theirs, strict=True)
    )


def _lost(run: MeasuredRun, trial: Trial) -> float:
    rows = _states(run, trial)[-1].rows
    return sum(row.lost_tokens or 0 for row in rows) / (sum(row.input_tokens or 0 for row in rows) or 1)
