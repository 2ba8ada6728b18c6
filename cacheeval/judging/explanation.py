"""The sentence after the verdict's own: its cause, or that there is no break and what moved instead."""

from collections import Counter
from collections.abc import Iterator

from cacheeval.core.findings import Finding
from cacheeval.core.report import Report
from cacheeval.core.verdict import Check
from cacheeval.judging.cost_change import named
from cacheeval.judging.proof import proof
from cacheeval.report.cost_change import moved

_VISIBLE = 0.02
_MOST_NAMED = 5


def explained(report: Report) -> str:
    """The report's reason, and what explains it."""
    new = [finding for finding in report.findings if finding.version == "new"]
    if report.verdict == "pass" and new:
        accepted = any(c.outcome == "accepted" and c.metric != "success_rate" for c in report.checks)
        within = "within what was accepted" if accepted else "under the thresholds"
        return f"{report.reason} New, and {within}: {named(new)}."
    blocking = [check for check in report.checks if check.outcome == "regress"]
    if report.verdict != "regress" or len(report.versions) < 2:
        return report.reason
    searched = [proof(report.culprit)] if report.culprit else []
    return " ".join([report.reason, *_causes(report, blocking, new), *searched, *_trade(report, blocking)])


def _causes(report: Report, blocking: list[Check], new: list[Finding]) -> Iterator[str]:
    failing = [check for check in blocking if check.metric == "success_rate"]
    if failing or not blocking:
        failures = Counter(t.failure for t in report.trials if t.side == "new" and t.failure and t.counted)
        own = {check.scope: check.note for check in failing if check.scope and check.note}
        if len(own) > 1:
            yield from (f"In {scope}: {note}" for scope, note in list(own.items())[:_MOST_NAMED])
            if len(own) > _MOST_NAMED:
                yield f"The checks list {len(own) - _MOST_NAMED} more."
        elif own:
            yield from own.values()
        elif failures:
            commonest = failures.most_common(1)[0][0]
            yield f"The agent {commonest}."
            yield from _where(report, commonest)
        calls = (call for trial in report.trials if trial.side == "new" for call in trial.calls)
        refused_for = {call.cause for call in calls if call.status == 400}
        if refusals := [found for found in new if found.cause in refused_for]:
            yield f"Cause: {named(refusals)}."
    elif all(check.against == "limit" for check in blocking):
        return
    elif new:
        yield f"Cause: {named(new)}."
    elif unplaced := [found for found in report.findings if found.version is None]:
        yield f"Most is lost to {named(unplaced)}; the baseline does not say whether that is new."
    elif any(check.metric == "lost_reuse" for check in blocking) and report.findings:
        yield f"No break is new, but more is lost to {named(report.findings)}."
    elif parts := [part for part in moved(report) if part.usd > 0] or moved(report):
        yield f"There is no new break. What moved most: {parts[0].cause}."
    else:
        yield "There is no new break."


def _where(report: Report, failure: str) -> Iterator[str]:
    """Nothing where every task failed in that way."""
    trials = [trial for trial in report.trials if trial.side == "new" and trial.counted]
    tasks = sorted({trial.task for trial in trials if trial.failure == failure})
    if len(tasks) < len({trial.task for trial in trials}):
        more = f" and {len(tasks) - _MOST_NAMED} more" * (len(tasks) > _MOST_NAMED)
        yield f"That was in {', '.join(tasks[:_MOST_NAMED])}{more}."


def _trade(report: Report, blocking: list[Check]) -> Iterator[str]:
    if not blocking or any(check.metric not in ("token_hit_rate", "lost_reuse") for check in blocking):
        return
    changes = [
        check.new / check.old - 1
        for check in report.checks
        if check.metric == "cost_per_success_usd" and not check.scope and check.old and check.new is not None
    ]
    if changes and max(changes) <= -_VISIBLE:
        command = 'cacheeval accept --reason "…"'
        yield f"Cost per success fell by {-max(changes):.0%} or more; to take that trade, run `{command}`."
