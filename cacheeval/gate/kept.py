"""The gate on an old version's kept trials. They can settle a pass, but only fresh pairs can block."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cacheeval.core.figures import TrialFigures
from cacheeval.core.thresholds import Thresholds
from cacheeval.core.verdict import Judgement
from cacheeval.gate.accepted import Accepted
from cacheeval.gate.conclude import conclude, given_successes
from cacheeval.gate.matching import matched
from cacheeval.gate.questions import Setting, ask
from cacheeval.gate.sequential import Round, judge_paired

DRIFT = 0.001
"""The chance, for each check and direction, that kept trials are given up for no reason."""
_RELIABLE = 0.9


def judge_pooled(
    pooled: Sequence[TrialFigures],
    fresh: Sequence[TrialFigures],
    thresholds: Thresholds,
    this_round: Round,
    *,
    seed: int = 0,
    accepted: Sequence[Accepted] = (),
) -> Judgement:
    """`pooled` are all the trials, `matched`. What they block stays open unless `fresh` block it too."""
    from cacheeval.gate.noisy import judge_noisy

    judgement = judge_noisy(pooled, thresholds, Setting("gated"), this_round, seed, accepted)
    if judgement.verdict == "regress":
        own = judge_paired(fresh, thresholds, this_round, seed=seed, accepted=accepted)
        confirmed = {check.asked for check in own.checks if check.outcome == "regress"}
        checks = [
            check.noted("inconclusive", "unconfirmed")
            if check.outcome == "regress" and check.asked not in confirmed
            else check
            for check in judgement.checks
        ]
        judgement = conclude(checks)
    return (
        judgement if any(t.success for t in pooled if t.side == "new") else given_successes(judgement, fresh)
    )


def drifted(kept: Sequence[TrialFigures], fresh: Sequence[TrialFigures]) -> str:
    """The name of a metric on which the old version's `fresh` trials clearly differ from its kept ones."""
    from cacheeval.gate.evidence import Evidence
    from cacheeval.gate.noise import Noise, student_tail

    trials = matched([*kept, *(replace(trial, side="new") for trial in fresh if trial.side == "old")])
    for question in ask(trials, Thresholds(), Setting("unmeasured")):
        if question.scope.name:
            break
        if not question.obstacle() and abs(question.worse) > question.allowed:
            evidence = Evidence(question, lambda group: Noise(group, seed=0))
            if student_tail(abs(question.worse), evidence.error_if_far, evidence.noise.freedom) <= DRIFT:
                return question.about.name
    return ""


def twins(alone: Sequence[TrialFigures], kept: Sequence[TrialFigures]) -> Iterator[TrialFigures]:
    """For the check of single tasks: a kept success beside each trial of a task that was reliably solved.

    Only a task's first failure gets one. It calls for fresh pairs, and those decide.
    """
    by_task = defaultdict[str, list[TrialFigures]](list)
    for trial in kept:
        by_task[trial.task].append(trial)
    failed = set[str]()
    for trial in alone:
        solved = [each for each in by_task[trial.task] if each.success]
        reliable = solved and len(solved) >= _RELIABLE * len(by_task[trial.task])
        if reliable and (trial.success or trial.task not in failed):
            yield replace(solved[0], pair=trial.pair)
        if not trial.success:
            failed.add(trial.task)
