"""Where a `live` run spares the old version, because trials of it were kept from earlier runs."""

import random
from collections import Counter

from cacheeval.core.metrics import TIMES
from cacheeval.core.transcript import SCENARIO
from cacheeval.core.verdict import Judgement
from cacheeval.gate.wording import describe
from cacheeval.judging.results import Comparison, Results
from cacheeval.judging.schedule import pairs_of

_FRESH, _FRESH_IF_STREAMED = 20, 36
"""Pairs of the first round. They give the times, and show whether the kept trials still hold.

TTFT takes more of them, as it is gated cold and warm, and at its p95.
"""


def played_alone(comparison: Comparison, numbers: range, so_far: Judgement | None) -> frozenset[int]:
    """Which of a round's pairs need no old trial: those whose task has more old trials than new ones."""
    results, log = comparison.results, comparison.results.log
    if not results.kept or log.caught_up:
        return frozenset()
    begun = {trial.pair: trial.alone for trial in log.having("measured") if trial.pair in numbers}
    alone = {number for number, is_alone in begun.items() if is_alone}
    slow = so_far and any(c.metric in TIMES and c.outcome == "inconclusive" for c in so_far.checks)
    if slow or comparison.drift:
        return frozenset(alone)

    # After a small first round, later ones make up the fresh pairs that show a drift.
    lacking = _FRESH - sum(pair[0].pair < numbers.start for pair in log.pairs())
    fresh = numbers[: max(lacking, 0)] if numbers.start else _fresh(len(numbers), results)
    ahead = Counter(trial.task for trial in results.kept)
    ahead.subtract(trial.task for trial in log.alone)
    for number, task, *_ in pairs_of(log.plan)[numbers.start : numbers.stop]:
        if number not in begun and number not in fresh and ahead[task.name] > 0 and task.type != SCENARIO:
            ahead[task.name] -= 1
            alone.add(number)
    return frozenset(alone)


def _fresh(pairs: int, results: Results) -> range:
    """From an eighth of the round to seven. They are in a row, so each warms the cache for the next."""
    streamed = any(tally.ttft_ms for trial in results.kept for tally in trial.by_model.values())
    size = min(max(_FRESH_IF_STREAMED if streamed else _FRESH, pairs // 8), pairs - pairs // 8)
    start = random.Random(results.log.plan.id).randint(0, pairs - size)  # Other tasks in each run.
    return range(start, start + size)


def doubt(comparison: Comparison, so_far: Judgement) -> str:
    """Why the kept trials cannot settle this run, if they cannot."""
    if comparison.drift:
        return f"The old version's kept trials no longer stand for it: {comparison.drift}"
    unconfirmed = next((check for check in so_far.checks if check.note_kind == "unconfirmed"), None)
    return f"{describe(unconfirmed)}, by the kept trials" if unconfirmed else ""
