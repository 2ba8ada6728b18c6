"""Which task, cache state and order each pair gets. The same seed gives the same schedule."""

import random
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

from cacheeval.core.figures import Side, State
from cacheeval.core.transcript import Task
from cacheeval.gateway.upstream.cold import cold_method
from cacheeval.store.runs import Plan


class Pair(NamedTuple):
    number: int
    task: Task
    state: State | None
    """None in `simulate`, where one execution gives both."""
    order: tuple[Side, ...]
    alone: bool = False
    """Kept trials stand in for the old version."""

    def without_old(self) -> "Pair":
        return self._replace(order=("new",), alone=True)


def pairs_of(plan: Plan) -> list[Pair]:
    """All that the run may come to play."""
    states: list[State | None] = [None]
    if plan.mode != "simulate":
        states = ["warm", "cold"] if cold_method(plan.suite.provider) else ["warm"]
    return schedule(plan.suite.tasks, list(plan.versions), states, plan.seed, plan.max_pairs)


def repeats_of(plan: Plan, start: int, names: Sequence[str]) -> list[Pair]:
    """Warm, where they are paid for, since that is the cheaper state."""
    tasks, sides = {task.name: task for task in plan.suite.tasks}, tuple(plan.versions)
    state: State | None = None if plan.mode == "simulate" else "warm"
    return [
        Pair(number, tasks[name], state, sides[:: -1 if number % 2 else 1])
        for number, name in enumerate(names, start)
    ]


def schedule(
    tasks: Sequence[Task], sides: Sequence[Side], states: Sequence[State | None], seed: int, pairs: int
) -> list[Pair]:
    """Every task comes once a round and changes state from round to round.

    Within a state, old goes first in one of each two pairs, so provider drift favours neither version.
    Tasks get equal shares. On six real agents' trials, sharing by each task's price and known variance
    (Neyman's allocation) moved the error of cost per success by only -7% to +3% for the same dollars.
    """
    rng = random.Random(seed)
    orders = {state: _balanced(tuple(sides), rng) for state in states}
    slots = islice(_rounds(tasks, states, rng), pairs)
    return [Pair(number, task, state, next(orders[state])) for number, (task, state) in enumerate(slots)]


def _rounds(
    tasks: Sequence[Task], states: Sequence[State | None], rng: random.Random
) -> Iterator[tuple[Task, State | None]]:
    for _ in count():
        shuffled = rng.sample(list(tasks), len(tasks)) if len(states) > 1 else tasks
        for shift in range(len(states)):
            yield from ((task, states[(n + shift) % len(states)]) for n, task in enumerate(shuffled))


def _balanced(sides: tuple[Side, ...], rng: random.Random) -> Iterator[tuple[Side, ...]]:
    while True:
        yield from rng.sample([sides, sides[::-1]], 2)
