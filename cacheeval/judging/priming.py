"""In `simulate`, which trials warm the cache for which."""

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import chain, islice

from cacheeval.core.transcript import SCENARIO, Task
from cacheeval.core.trial import Trial

_MOST_COMPARED = 200


def primers_of(
    trials: Sequence[Trial], first_round: int, tasks: Mapping[str, Task], sent: Collection[str] = ()
) -> dict[str, tuple[Trial, ...]]:
    """By tag, the two conversations that came before each of one version's `trials`, which are in order.

    Each trial is followed by another task and another customer, where the suite has one. None warms many,
    since the luck of one process would then count for them all. The first round is a ring.
    Where it names no customers, any of the variables that are `sent` to the agent may say who asks.
    """

    def ordinary(trial: Trial) -> bool:
        return trial.finished and tasks[trial.task].type != SCENARIO

    def likeness(one: Trial, other: Trial) -> tuple[bool, bool]:
        customer, others = (tasks[each.task].vars.get("customer") for each in (one, other))
        return several_customers and customer == others, several_tasks and one.task == other.task

    def shared(one: Trial, other: Trial) -> int:
        return sum(tasks[one.task].vars.get(name) == tasks[other.task].vars.get(name) for name in telling)

    pool = [trial for trial in trials[:first_round] if ordinary(trial)]
    several_tasks = len({trial.task for trial in pool}) > 1
    several_customers = len({tasks[trial.task].vars.get("customer") for trial in pool}) > 1
    varied = (name for name in sent if len({tasks[trial.task].vars.get(name) for trial in pool}) > 1)
    telling = [] if several_customers else list(varied)
    waiting = deque(reversed(pool))
    chosen: dict[str, tuple[Trial, ...]] = {}
    latest: tuple[Trial, ...] = ()
    for trial in trials:
        fit = (other for other in waiting if other is not trial and not any(likeness(trial, other)))
        if telling:
            fit = (other for other in sorted(islice(fit, _MOST_COMPARED), key=partial(shared, trial)))
        if (primer := next(fit, None)) is not None:
            # The one that primed the last trial has just been read, which makes it the cheap choice.
            recent = (o for o in latest[:1] if o not in (trial, primer) and not any(likeness(trial, o)))
            apart = (o for o in chain(recent, fit) if shared(trial, o) <= shared(trial, primer))
            second = next(apart, None)
            latest = chosen[trial.tag] = (primer, second) if second else (primer,)
            waiting.remove(primer)
            waiting.append(primer)
        if ordinary(trial):
            if trial in waiting:
                waiting.remove(trial)
            waiting.appendleft(trial)
    return chosen
