"""Trials that were not played in pairs, put in units that stand in for pairs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

from msgspec.structs import replace

from cacheeval.core.figures import TrialFigures

_Unit = tuple[list[TrialFigures], list[TrialFigures]]
"""Old and new trials of one task."""


def matched(trials: Sequence[TrialFigures]) -> list[TrialFigures]:
    """Every trial once, weighted so that both versions have the new one's mix of tasks.

    A task has as many units as the version with fewer trials of it, so units are independent of each other.
    A task that one version lacks is left out.
    """
    tasks: defaultdict[str, _Unit] = defaultdict(lambda: ([], []))
    # Those played side by side come first, and so stay together.
    for trial in sorted(trials, key=lambda trial: (not trial.timed, trial.pair)):
        tasks[trial.task][trial.side == "new"].append(trial)
    numbers = count()
    units = (unit for _, (old, new) in sorted(tasks.items()) if old and new for unit in _units(old, new))
    return [trial for unit in units for trial in _as_one(unit, next(numbers))]


def _units(old: list[TrialFigures], new: list[TrialFigures]) -> list[_Unit]:
    """Each further trial joins the smallest unit, one of its own state if it can."""
    fewer, more = sorted((old, new), key=len)
    joined: list[list[TrialFigures]] = [[] for _ in fewer]
    by_state = defaultdict[str, list[int]](list)
    for place, trial in enumerate(fewer):
        by_state[trial.state].append(place)
    turns = {state: count() for state in by_state}
    spare = []
    for trial in more:
        if places := by_state.get(trial.state):
            joined[places[next(turns[trial.state]) % len(places)]].append(trial)
        else:
            spare.append(trial)
    for trial in spare:
        min(joined, key=len).append(trial)
    while not all(joined):
        min(joined, key=len).append(max(joined, key=len).pop())
    units = (([one], others) for one, others in zip(fewer, joined, strict=True))
    return [unit if fewer is old else unit[::-1] for unit in units]


def _as_one(unit: _Unit, number: int) -> Iterator[TrialFigures]:
    old, new = unit
    states = {t.state for t in old if not t.contaminated} & {t.state for t in new if not t.contaminated}
    weight = new[0].task_weight
    for side, each in ((old, weight * len(new) / len(old)), (new, weight)):
        yield from (replace(t, pair=number, weight=each, unmatched=t.state not in states) for t in side)
