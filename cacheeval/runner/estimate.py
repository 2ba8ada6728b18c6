"""What a paid run is likely to cost, from each version's free probe."""

from collections.abc import Sequence
from statistics import fmean

from cacheeval.core.figures import Side, State
from cacheeval.core.transcript import Say, Task
from cacheeval.core.usage import Usage
from cacheeval.gateway.budget import Amount, bill
from cacheeval.gateway.position import actions_of
from cacheeval.runner.evidence import Evidence
from cacheeval.runner.schedule import Pair

_LIVE_CALLS = 10
"""Assumed for a task with no transcript."""
_LIVE_FACTOR = 1.5
"""A model reasons and wanders more than a transcript does."""


class Estimator:
    def __init__(self, evidence: Evidence) -> None:
        self._live = evidence.plan.mode == "live"
        self._rates = {side: _from_probe(evidence, side) for side in evidence.plan.versions}

    def of(self, pairs: Sequence[Pair], primings: int = 0) -> Amount:
        """`primings` is how many priming trials each version needs."""
        trials = [(pair.task, pair.state) for pair in pairs] + [
            (pair.task, "cold") for pair in pairs[:primings]
        ]
        total = Amount()
        for task, state in trials:
            for first, later in self._rates.values():
                total = total.plus(first[state or "cold"]).plus(later, _calls(task) - 1)
        return Amount().plus(total, _LIVE_FACTOR if self._live else 1)


def _calls(task: Task) -> int:
    return sum(isinstance(step, Say) or bool(actions_of(step)) for step in task.steps) or _LIVE_CALLS


def _from_probe(evidence: Evidence, side: Side) -> tuple[dict[State, Amount], Amount]:
    """The cost of a trial's first call in each state, and of each later call."""
    probe = evidence.probe(side)
    assert probe is not None
    rows = evidence.measured(probe, "cold").rows
    amounts, repeat = [], Amount()
    for call, row in zip(evidence.timeline(probe, "cold")[1], rows, strict=True):
        if call.prompt is not None and call.usage is not None:
            total, output = row.input_tokens or call.prompt.tokens, call.usage.output
            # The probe of a task with no transcript ends before it can show any reuse.
            read = total if not evidence.tasks[probe.task].steps else 0
            repeat = bill(evidence.prices, call.model, Usage(total, read, output=output), call.provider)
            plain = bill(evidence.prices, call.model, Usage(total, output=output), call.provider)
            amounts.append(plain if row.cost_usd is None else Amount(row.cost_usd))
    if len(amounts) < 2:
        first = amounts[0] if amounts else Amount()
        return {"cold": first, "warm": first}, repeat
    later = Amount(fmean(a.usd for a in amounts[1:]), round(fmean(a.unpriced_tokens for a in amounts[1:])))
    return {"cold": amounts[0], "warm": later}, later
