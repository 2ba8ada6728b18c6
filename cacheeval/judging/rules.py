"""The verdict on a run: whether it can be trusted, which of the gate's tests applies, and what that says.

Nothing here changes its input or reads a file.
"""

import math
import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping
from fractions import Fraction

from msgspec.structs import replace

from cacheeval.core.figures import Side
from cacheeval.core.thresholds import DEFAULT_LIMITS
from cacheeval.core.trial import UNGRADED, Trial
from cacheeval.core.verdict import Check, Judgement, Verdict
from cacheeval.gate import Round, combine, judge_paired, judge_simulated
from cacheeval.gate.accepted import excuse
from cacheeval.gate.baseline import judge_against_baseline
from cacheeval.gate.cases import judge_cases
from cacheeval.gate.conclude import conclude
from cacheeval.gate.kept import judge_pooled, twins
from cacheeval.gate.settings import why_unsettled
from cacheeval.judging.results import Comparison, Results, Standards
from cacheeval.judging.sparing import doubt
from cacheeval.judging.trial_log import TrialLog
from cacheeval.judging.unknowns import given_doubts
from cacheeval.store.runs import End, Plan

_MOST_UNRESOLVED = 0.1
_LOPSIDED = 0.01
_PLAYS_TO_LEAVE_OUT = 3


def judge(results: Results, standards: Standards, end: End | None) -> Judgement:
    """`end` is None for a run that was killed. One that stopped short never passes: the rest may be worse."""
    log, plan = results.log, results.log.plan
    stopped = "the run was cut short" if end is None else end.reason
    if end is not None and end.kind in ("unreached", "invalid"):
        return Judgement("invalid", f"Nothing was measured: {stopped}.")
    if not log.pairs() and stopped:
        verdict: Verdict = "inconclusive" if end is None or end.kind == "budget" else "invalid"
        return Judgement(verdict, f"No pair was finished: {stopped}. `cacheeval resume` goes on.")

    if log.stale and not log.pairs():
        return Judgement("inconclusive", _why_stale(plan, log.stale))

    # More pairs are free in `simulate`, so a run that was stopped there is not held to a lower bar.
    last = not stopped if plan.mode == "simulate" else end is None or end.last_look or bool(stopped)
    comparison = Comparison(results, standards)
    judgement = so_far(comparison, last=last)
    if judgement.verdict == "invalid" and not judgement.checks:
        return judgement
    pairs, planned = len(log.counted), plan.first_pairs
    early = len(log.begun) < planned or pairs + len(log.stale) < planned / 2
    if stopped and (early or judgement.verdict != "regress"):
        reason = f"Stopped after {pairs} pairs, too few to decide: {stopped}."
        more = max(planned - pairs, judgement.more_pairs or 1)
        return replace(judgement, verdict="inconclusive", reason=reason, more_pairs=more)
    if judgement.verdict == "pass" and (
        doubt := _why_stale(plan, log.stale)
        or _unmeasured(results, standards)
        or _biased_by_faults(log)
        or _unprobed(log)
    ):
        return replace(judgement, verdict="inconclusive", reason=doubt)
    return judgement


def so_far(comparison: Comparison, *, last: bool = False) -> Judgement:
    """What the pairs in hand say. `last` says that no more will follow."""
    results, standards = comparison.results, comparison.standards
    if reason := _untrustworthy(comparison):
        return Judgement("invalid", reason)
    if undone := _done_by_neither(results.log, last=last):
        return undone
    plan, figures = results.log.plan, comparison.figures
    thresholds, accepted, paired = standards.thresholds, standards.accepted, "old" in plan.versions
    if not paired:
        whole = _against_baseline(comparison, last=last)
    elif plan.mode == "simulate":
        whole = judge_simulated(figures, thresholds, last=last, accepted=accepted)
    else:
        whole = _with_noise(comparison, _round_reached(results.log, last=last))
    if whole.verdict == "invalid":
        return whole
    judgement = combine(whole, _cases(comparison, whole), _lost_scenarios(plan, standards))
    judgement = given_doubts(judgement, comparison, against_baseline=not paired)
    # Small losses, each within its threshold, add up against the baseline.
    if paired and standards.baseline is not None and judgement.verdict != "regress":
        drift = _against_baseline(comparison, last=last)
        judgement = combine(judgement, given_doubts(drift, comparison, against_baseline=True))
    if judgement.again:
        # Leaving out the old version's chance failures, and keeping the new one's, would tilt the bets.
        plays = Counter(pair[0].task for role in ("measured", "repeat") for pair in results.log.pairs(role))
        unsure = [task for task in comparison.unfollowed if plays[task] < _PLAYS_TO_LEAVE_OUT]
        judgement = replace(judgement, again=(*(unsure if paired else ()), *judgement.again))
    return judgement


def _with_noise(comparison: Comparison, this_round: Round) -> Judgement:
    results, seed = comparison.results, comparison.results.log.plan.seed
    thresholds, accepted = comparison.standards.thresholds, comparison.standards.accepted
    if comparison.pools:
        pooled = comparison.figures
        return judge_pooled(pooled, results.figures, thresholds, this_round, seed=seed, accepted=accepted)
    judgement = judge_paired(comparison.figures, thresholds, this_round, seed=seed, accepted=accepted)
    if results.alone and judgement.verdict != "regress":  # The fresh pairs cover too few tasks for a pass.
        return Judgement("inconclusive", f"{doubt(comparison, judgement)}.", judgement.checks)
    return judgement


def _cases(comparison: Comparison, whole: Judgement) -> Judgement:
    """Single tasks, but for those that `whole` has checks of, and with why each failed."""
    results, standards = comparison.results, comparison.standards
    log, figures = results.log, comparison.figures
    if results.alone:
        figures = [*results.figures, *results.alone, *twins(results.alone, results.kept)]
    judgement = judge_cases(
        [*figures, *results.repeats],
        standards.thresholds,
        required={name for name, task in log.tasks.items() if task.required},
        against="old" if "old" in log.plan.versions else "baseline",
        accepted=standards.accepted,
    )
    failures: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for trial in (*log.having("measured", "new"), *log.having("repeat", "new")):
        if trial.failure and not trial.trouble:
            failures[f"task {trial.task}"][trial.failure] += 1
    said = {
        check.scope for check in whole.checks if check.metric == "success_rate" and check.outcome != "pass"
    }
    checks = [
        replace(check, note=f"The agent {failures[check.scope].most_common(1)[0][0]}.")
        if check.outcome == "regress" and check.scope in failures and not check.note
        else check
        for check in judgement.checks
        if check.scope not in said and (check.outcome != "inconclusive" or whole.verdict != "regress")
    ]
    return replace(conclude(checks, judgement.more_pairs), again=judgement.again)


def _lost_scenarios(plan: Plan, standards: Standards) -> Judgement:
    """What the old version can be asked to do, and the new one cannot."""
    limit = DEFAULT_LIMITS["success_rate"]
    checks = (
        Check(
            "success_rate",
            "all",
            1.0,
            0.0,
            "regress",
            limit,
            -1.0,
            scope=f"task {task}",
            note=f"Not run: {why}.",
        )
        for task, why in plan.lost_scenarios.items()
    )
    return conclude([excuse(check, standards.accepted) for check in checks])


def regressions(results: Results, standards: Standards, end: End | None) -> list[Check]:
    """All that would block, the drift behind a regression against the old version included."""
    checks = judge(results, standards, end).checks
    if standards.baseline and "old" in results.log.plan.versions:
        checks += _against_baseline(Comparison(results, standards), last=True).checks
    return [check for check in dict.fromkeys(checks) if check.outcome == "regress"]


def _round_reached(log: TrialLog, *, last: bool) -> Round:
    begun = 1 + max(log.begun, default=0)
    return Round.at(begun, log.plan.first_pairs, log.plan.max_pairs, last=last)


def _against_baseline(comparison: Comparison, *, last: bool) -> Judgement:
    results, standards = comparison.results, comparison.standards
    assert standards.baseline is not None
    return judge_against_baseline(
        standards.baseline,
        comparison.with_baseline,
        standards.thresholds,
        standards.prices,
        provider=standards.provider,
        drift="old" in results.log.plan.versions,
        this_round=_round_reached(results.log, last=last),
        last=last,
        seed=results.log.plan.seed,
        accepted=standards.accepted,
    )


def _untrustworthy(comparison: Comparison) -> str:
    results, log = comparison.results, comparison.results.log
    by_task: defaultdict[str, list[Trial]] = defaultdict(list)
    for pair in log.pairs():
        by_task[pair[0].task] += pair
    if not by_task:
        failure = next(iter(log.beyond_the_agent.values()), "")
        cause = f" ({log.faulted[-1].why_spoilt}); `cacheeval resume` tries again" if log.faulted else ""
        why = f"the agent {failure}" if failure else f"the provider spoilt every pair{cause}"
        return f"Nothing was measured: {why}."
    paired = "old" in log.plan.versions
    if results.misfit:
        return results.misfit
    if not paired and (stale := comparison.not_in_baseline).keys() >= by_task.keys():
        return f"Nothing was compared: {next(iter(stale.values()))}. Make it again, or give --old."
    if not comparison.figures:
        task = comparison.unfollowed[0]
        failure = next((trial.failure for trial in by_task[task] if trial.side == "old"), "did not finish it")
        return (
            f"Nothing was compared: only the new version can follow the transcripts (in {task}, the old "
            f"one {failure}). Keep a task that both can do, or use --mode live."
        )
    return ""


def _done_by_neither(log: TrialLog, *, last: bool) -> Judgement | None:
    """A transcript that neither version follows is at fault itself, once chance has been ruled out."""
    by_task: defaultdict[str, list[Trial]] = defaultdict(list)
    for pair in (*log.pairs(), *log.pairs("repeat")) if "old" in log.plan.versions else ():
        by_task[pair[0].task] += pair
    undone = {task: own for task, own in by_task.items() if not any(trial.finished for trial in own)}
    # Where most tasks fail, that is no chance, and repeats in a paid mode would be money lost.
    hopeless, reason = 2 * len(undone) > len(by_task), ""
    for task, own in undone.items():
        if all(trial.failure_kind == "lacks_tool" for trial in own):
            return Judgement("invalid", _why_stale(log.plan, {task: own[-1].failure}))
        reason = f"Neither version kept to the transcript of {task}: {own[-1].failure}."
        spent = last and log.plan.mode == "simulate"  # A paid run's repeats are not among its pairs.
        if hopeless or spent or len(own) >= 2 * _PLAYS_TO_LEAVE_OUT:
            return Judgement("invalid", reason)
    return Judgement("inconclusive", reason, more_pairs=len(undone), again=tuple(undone)) if undone else None


def _why_stale(plan: Plan, stale: Mapping[str, str]) -> str:
    if not stale:
        return ""
    (task, failure), more = next(iter(stale.items())), len(stale) - 1
    which = f"The transcripts of {task} and {more} more are" if more else f"The transcript of {task} is"
    command = f"cacheeval record --suite {shlex.quote(plan.suite.name)} --all"
    return f"{which} stale: the agent {failure}. Renew {'them' if more else 'it'} with `{command}`."


def _unmeasured(results: Results, standards: Standards) -> str:
    cost = standards.thresholds.in_force["cost_per_success_usd"]
    gated = cost.change is not None or cost.bounded
    return why_unsettled(results.differences, results.log.plan.command) if gated else ""


def _biased_by_faults(log: TrialLog) -> str:
    """Dropping spoilt pairs is fair only while they are few, and fall on both versions alike."""
    measured = log.having("measured")
    spoilt: Counter[Side] = Counter(trial.side for trial in log.faulted)
    total = spoilt.total()
    share = Fraction(len(measured) + sum(trial.alone for trial in measured), 2 * len(measured))  # The new's.
    chance = sum(
        math.comb(total, k) * share**k * (1 - share) ** (total - k) for k in range(spoilt["new"], total + 1)
    )
    if "old" in log.plan.versions and chance < _LOPSIDED:
        what = "Ungraded answers" if all(t.trouble == UNGRADED for t in log.faulted) else "Provider faults"
        return f"{what} fell too unevenly for chance: {spoilt['new']} new, {spoilt['old']} old."
    lost = {trial.pair for trial in log.faulted} - {pair[0].pair for pair in log.counted}
    if len(lost) > _MOST_UNRESOLVED * len({trial.pair for trial in measured}):
        return _all_spoilt(f"{len(lost)} pairs", log.faulted[-1])
    judged = {pair[0].task for pair in log.counted}.union(log.beyond_the_agent)
    if last := next((trial for trial in reversed(log.faulted) if trial.task not in judged), None):
        return _all_spoilt(last.task, last)
    return ""


def _all_spoilt(what: str, last: Trial) -> str:
    how = "Grading failed in" if last.trouble == UNGRADED else "Provider faults spoilt"
    return (
        f"{how} every attempt at {what} ({last.why_spoilt}), which may hide a regression. "
        "`cacheeval resume` tries again."
    )


def _unprobed(log: TrialLog) -> str:
    """A probe that fails where its task does not leaves a simulated version's clock unseen."""
    probe = log.probe("new")
    if log.plan.mode != "simulate" or probe is None or probe.finished:
        return ""
    if any(trial.finished and trial.task == probe.task for trial in log.having("measured", "new")):
        return f"The new version failed its probes, so a clock may have gone unseen: {probe.failure}."
    return ""
