"""Checks to a verdict. No check's gain offsets another's loss."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from operator import or_

from msgspec.structs import replace

from cacheeval.core.figures import TrialFigures
from cacheeval.core.metrics import direction
from cacheeval.core.verdict import Check, Judgement, Verdict
from cacheeval.gate.wording import describe, subject

_GRAVEST_FIRST: tuple[Verdict, ...] = ("invalid", "regress", "inconclusive", "pass")


def conclude(checks: Sequence[Check], more_pairs: int | None = None, *, advice: str = "") -> Judgement:
    """`advice` names what would settle a noisy run, where more pairs would not."""
    listed = tuple(checks)
    if failed := [check for check in checks if check.outcome == "regress"]:
        # Failed trials drag the other figures with them, so they lead. Warm ones stand for production.
        first = min(failed, key=lambda c: (c.metric != "success_rate", bool(c.scope), c.state == "cold"))
        return Judgement("regress", f"{describe(first)}.", listed)
    if unsettled := [check for check in checks if check.outcome == "inconclusive"]:
        if unconfirmed := next((check for check in unsettled if check.note_kind == "unconfirmed"), None):
            reason = f"{describe(unconfirmed)}. That is against kept trials; fresh pairs must confirm it."
            return Judgement("inconclusive", reason, listed)
        noisy = [check for check in unsettled if check.note_kind in ("noisy", "maybe_larger")]
        lacking = [check for check in unsettled if check not in noisy]
        if lacking and more_pairs is None:
            why = lacking[0].note[:1].lower() + lacking[0].note[1:]
            return Judgement("inconclusive", f"The {subject(lacking[0])} cannot be judged: {why}", listed)
        advice = f"about {more_pairs} more pair{'s' * (more_pairs > 1)}" if more_pairs else advice
        remedy = f": {advice} would settle it" if advice else ""
        reason = f"{describe(max(noisy, key=_nearness))}, but noise leaves it open{remedy}."
        return Judgement("inconclusive", reason, listed, more_pairs)
    # One regression shows again in each task type, and against the baseline.
    if excused := len({(check.metric, check.state) for check in checks if check.outcome == "accepted"}):
        regressions = "one accepted regression" if excused == 1 else f"{excused} accepted regressions"
        return Judgement(
            "pass", f"Apart from {regressions}, nothing is worse than its threshold allows.", listed
        )
    return Judgement("pass", "Nothing is worse than its threshold allows.", listed)


def _nearness(check: Check) -> float:
    """The worsening, in thresholds."""
    return direction(check.metric) * (check.change or 0.0) / (check.limit.change or 1.0)


def given_successes(judgement: Judgement, trials: Sequence[TrialFigures]) -> Judgement:
    """Overrule the checks where a version has no trial, or the new one no success."""
    old, new = ([trial.success for trial in trials if trial.side == side] for side in ("old", "new"))
    if not old or not new:
        return Judgement("invalid", f"The {'new' if old else 'old'} version has no trial to compare.")
    if any(new):
        return judgement
    if any(old):
        return Judgement("regress", "The new version solved no task, and the old one did.", judgement.checks)
    return Judgement("invalid", "Neither version solved any task.", judgement.checks)


def combine(*judgements: Judgement) -> Judgement:
    """The gravest verdict, with its reason and everyone's checks."""
    gravest = min(judgements, key=lambda judgement: _GRAVEST_FIRST.index(judgement.verdict))
    checks = tuple(dict.fromkeys(check for judgement in judgements for check in judgement.checks))
    if gravest.verdict == "pass":
        return (
            conclude(checks)
            if any(check.outcome == "accepted" for check in checks)
            else Judgement("pass", gravest.reason, checks)
        )
    if gravest.verdict != "inconclusive":
        return Judgement(gravest.verdict, gravest.reason, checks)
    unsettled = [judgement for judgement in judgements if judgement.verdict == "inconclusive"]
    hardest = max(unsettled, key=lambda judgement: (judgement.more_pairs is None, judgement.more_pairs))
    again = reduce(or_, (Counter(judgement.again) for judgement in unsettled))
    doubts = tuple(doubt for judgement in unsettled for doubt in judgement.doubts)
    return replace(hardest, checks=checks, again=tuple(again.elements()), doubts=doubts)
