"""Pairs, played side by side. A worker keeps its own workspace and warms the cache for its own trials."""

import asyncio
import heapq
import time
from collections import Counter, deque
from collections.abc import Callable, Coroutine, Iterable, Sequence
from itertools import count
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from cacheeval.core.cores import usable_cores
from cacheeval.core.figures import Side
from cacheeval.core.tag import new_tag
from cacheeval.core.transcript import Task
from cacheeval.core.trial import REFUSED_EDIT, Role, Trial
from cacheeval.gateway.upstream.provider import OutageError
from cacheeval.judging.schedule import Pair
from cacheeval.runner.context import RunContext
from cacheeval.runner.trial import play
from cacheeval.sandbox import Sandbox
from cacheeval.store.runs import Plan
from cacheeval.suite.origin import LOOPBACK

ATTEMPTS_PER_PAIR = 3
"""In one sitting. A resumed run tries as often again."""
_SPOILT_IN_A_ROW = 6
_MOST_PAID_WORKERS = 4
_FEWEST_INSTANCES = 3
"""Of a service. What it fixes as it starts, such as the order of a set, shows only between instances."""
_PAIRS_WORTH_A_START = 100
"""A service takes seconds to start, and hundredths of one for a scripted conversation."""
_STILL_WARM_S = 200.0
"""Well inside the shortest cache lifetime, five minutes."""


class Streak:
    """Raises OutageError at too many spoilt trials in a row."""

    def __init__(self) -> None:
        self._spoilt = 0

    def note(self, *trials: Trial) -> None:
        for trial in trials:
            if trial.trouble == REFUSED_EDIT:
                continue
            self._spoilt = self._spoilt + 1 if trial.trouble else 0
            if self._spoilt >= _SPOILT_IN_A_ROW:
                raise OutageError(trial.why_spoilt)


def default_workers(plan: Plan) -> int:
    cores = usable_cores()
    if plan.mode == "simulate":
        most = cores + 1  # One worker is usually waiting for a process to start or end.
        if all(version.serve for version in plan.versions.values()):
            return min(most, max(_FEWEST_INSTANCES, plan.first_pairs // _PAIRS_WORTH_A_START))
        return most
    if urlsplit(plan.suite.provider.upstream or "").hostname in LOOPBACK:
        return 1  # The engine shares these cores, and a second trial would slow the first one's tokens.
    return min(cores, _MOST_PAID_WORKERS)


def worker_count(plan: Plan, jobs: int | None) -> int:
    """A paid run's jobs wait for a provider. Its free check does not, and would only start more services."""
    usual = default_workers(plan)
    return min(jobs or usual, usual) if plan.before_paid else jobs or usual


def priming_tasks(tasks: Iterable[Task]) -> list[Task]:
    """The two cheapest, so that every task has another to be primed by."""
    return heapq.nsmallest(2, tasks, key=lambda task: (bool(task.scenarios), len(task.steps)))


def is_whole(pair: Pair, trials: Iterable[Trial]) -> bool:
    """Whether `trials` hold an unspoilt attempt at the pair."""
    own = (trial for trial in trials if trial.pair == pair.number and trial.role != "priming")
    return len(pair.order) in Counter(trial.attempt for trial in own if not trial.trouble).values()


async def side_by_side(jobs: Iterable[Coroutine[Any, Any, None]]) -> None:
    """The first to fail stops the others, and its error is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(job)
    except ExceptionGroup as failed:
        raise failed.exceptions[0] from None


class Workers:
    def __init__(
        self,
        context: RunContext,
        sandboxes: Sequence[Sandbox],
        done: Iterable[Trial],
        on_trial: Callable[[Trial], None],
    ) -> None:
        """`done` are the trials of an earlier sitting. Whatever they cached is taken to have expired."""
        self._context, self._sandboxes, self._on_trial = context, sandboxes, on_trial
        self._done = {(t.role, t.pair, t.attempt, t.side): t for t in done}
        self._warmed: dict[tuple[Sandbox, Side], tuple[Trial, float]] = {}
        self._streak, self._primers = Streak(), priming_tasks(context.stored.plan.suite.tasks)
        self._tags = context.stored.tags()
        self._spoilt = Counter[tuple[Role, int]]()

    def primings(self, pairs: int) -> int:
        return min(pairs, len(self._sandboxes))

    async def play(self, pairs: Iterable[Pair], role: Role = "measured") -> None:
        queue = deque(pairs)
        if self._context.provider is None or role == "probe":
            # Nothing drifts without a provider, so a pair's trials need not wait for each other.
            queue = deque(pair._replace(order=(side,)) for pair in queue for side in pair.order)

        async def drain(sandbox: Sandbox) -> None:
            while queue:
                await self._pair(sandbox, queue.popleft(), role)

        await side_by_side(map(drain, self._sandboxes))

    async def _pair(self, sandbox: Sandbox, pair: Pair, role: Role) -> None:
        """A fault that reaches either agent spoils both trials, whether or not the agent got over it."""
        for attempt in count():
            if self._spoilt[role, pair.number] >= ATTEMPTS_PER_PAIR:
                return
            for side in pair.order:
                key = (role, pair.number, attempt, side)
                trial = self._done.get(key) or await self._trial(sandbox, pair, key)
                if trial.trouble:
                    break
            else:
                return

    async def _trial(self, sandbox: Sandbox, pair: Pair, key: tuple[Role, int, int, Side]) -> Trial:
        role, number, attempt, side = key
        await self._rest()  # First, since the cache may cool meanwhile.
        primer = await self._primer(sandbox, pair.task, side) if pair.state == "warm" else None
        primed_by = primer.tag if primer else None
        planned = Trial(self._new_tag(), side, pair.task.name, role, number, attempt, pair.state, primed_by)
        planned = replace(planned, alone=pair.alone)
        trial = self._done[key] = await self._play(sandbox, pair.task, planned)
        self._spoilt[role, number] += trial.trouble not in ("", REFUSED_EDIT)
        if primer is not None and not trial.trouble and trial.calls:
            # Not now: its check may have run for minutes after its last call.
            self._warmed[sandbox, side] = trial, trial.started + trial.time_s
        return trial

    async def _primer(self, sandbox: Sandbox, task: Task, side: Side) -> Trial:
        """This worker's latest trial of the version that left its prefix cached, run now if there is none."""
        latest, ended = self._warmed.get((sandbox, side), (None, 0.0))
        if time.time() - ended > _STILL_WARM_S:
            latest = None
        silent = 0
        while latest is None or latest.trouble or (not latest.calls and silent < ATTEMPTS_PER_PAIR):
            other = next((other for other in self._primers if other.name != task.name), task)
            await self._rest()
            latest = await self._play(sandbox, other, Trial(self._new_tag(), side, other.name, "priming"))
            silent += not latest.calls
        return latest

    async def _rest(self) -> None:
        if self._context.provider is not None:
            await self._context.provider.rest()

    async def _play(self, sandbox: Sandbox, task: Task, planned: Trial) -> Trial:
        trial = await play(self._context, sandbox, task, planned, self._on_trial)
        self._streak.note(trial)
        return trial

    def _new_tag(self) -> str:
        """Among a few thousand trials, two would draw the same."""
        while (tag := new_tag()) in self._tags:
            pass
        self._tags.add(tag)
        return tag
