"""A worker's part: a batch of pairs, with its priming, played in a sandbox and a gateway of its own.

Two queues on the scheduler join a batch to its client:

    to the batch    GO once; then ALIVE every second, an allowance for each request, and perhaps STOP
    to the client   the amount by which the next call's worst case would pass the allowance

Dask runs a lost worker's task again by itself. That second run finds GO taken, and plays nothing.
"""

import asyncio
import dataclasses
import socket
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

import uvloop
from distributed import Client, Queue, get_worker
from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.core.figures import Side
from cacheeval.core.transcript import Task
from cacheeval.core.trial import Role, Trial
from cacheeval.gateway.upstream.billing import Billable
from cacheeval.gateway.upstream.budget import Amount, Budget, Hold
from cacheeval.gateway.upstream.provider import Lessons
from cacheeval.judging.schedule import Pair
from cacheeval.judging.trials import MeasuredRun
from cacheeval.runner.context import equipped
from cacheeval.runner.plan import check_unchanged
from cacheeval.runner.workers import Workers
from cacheeval.store.runs import Plan, StoredRun
from cacheeval.suite.model import Version

GO, ALIVE, STOP = "go", "alive", "stop"
SILENCE_S = 60
"""A batch that hears nothing for this long takes its client for dead, and stops."""
_ROUNDING = Amount(1e-9)


class Batch(NamedTuple):
    name: str
    plan: Plan
    """With only the tasks that the batch may play."""
    versions: dict[Side, Version]
    """With their secrets."""
    private: Path
    pairs: list[Pair]
    role: Role
    done: list[Trial]
    """Trials of these pairs from an earlier sitting."""
    lessons: Lessons
    openings: dict[Side, int]
    """What the probes, which a batch lacks, say of priming."""


def plan_for(plan: Plan, tasks: Sequence[Task]) -> Plan:
    """A batch judges nothing, so it needs none of the files that its run is compared with."""
    return replace(plan, suite=plan.suite.with_only(tasks), task_digests={}, began_on_base=False)


class Played(NamedTuple):
    trials: list[Trial]
    files: dict[str, bytes]
    """The trials' recordings and logs, by name."""
    spent: Amount
    error: Exception | None
    stopped: bool
    """It was told to stop, or lost its client, before its end."""
    lessons: Lessons


class Line(NamedTuple):
    to_batch: Queue
    to_client: Queue


@asynccontextmanager
async def line_of(name: str, client: Client, *, make: bool = False) -> AsyncIterator[Line]:
    line = Line(Queue(f"{name}-in", client), Queue(f"{name}-out", client))
    # Dask counts a queue's users, and counts again one who waits for it to exist.
    awaited = [await queue for queue in line if make]
    try:
        yield line
    finally:
        for queue in (*line, *awaited):
            queue.close()


def play_batch(batch: Batch) -> Played | None:
    """The Dask task. None when the batch was begun before, by a worker that has been lost."""
    worker = get_worker()

    async def connected() -> Played | None:
        address, security = worker.scheduler.address, worker.security
        async with (
            Client(address, security=security, asynchronous=True, set_as_default=False) as client,
            line_of(batch.name, client) as line,
        ):
            if await _hear(line) != GO:
                return None
            with tempfile.TemporaryDirectory(prefix="cacheeval-batch-") as scratch:
                stored = StoredRun.create(Path(scratch), batch.plan)
                stored.private = batch.private
                return await _play(batch, stored, line)

    return uvloop.run(connected())


async def _hear(line: Line) -> Any:
    """The time is kept here, as the scheduler would log its own timeout as an error."""
    return await asyncio.wait_for(line.to_batch.get(), SILENCE_S)


async def _play(batch: Batch, stored: StoredRun, line: Line) -> Played:
    run, trials, allowances = MeasuredRun(stored), list[Trial](), asyncio.Queue[Amount]()

    async def ask(need: Amount) -> Amount:
        while not allowances.empty():  # The answer to a call that was given up.
            allowances.get_nowait()
        await line.to_client.put(tuple(need))
        return await allowances.get()

    budget = _Allowance(run, ask)

    async def work() -> None:
        await asyncio.to_thread(_check_machine, batch.plan)
        async with equipped(run, 1, budget, batch.versions) as (context, sandboxes):
            context = dataclasses.replace(context, openings=batch.openings.__getitem__)
            if context.provider is not None:
                context.provider.lessons = batch.lessons
            await Workers(context, sandboxes, batch.done, trials.append).play(batch.pairs, batch.role)

    async def listen() -> None:
        while (message := await _hear(line)) != STOP:
            if message != ALIVE:
                allowances.put_nowait(Amount(*message))

    working, listening = asyncio.create_task(work()), asyncio.create_task(listen())
    await asyncio.wait((working, listening), return_when=asyncio.FIRST_COMPLETED)
    for task in (working, listening):
        task.cancel()
    outcome, _ = await asyncio.gather(working, listening, return_exceptions=True)
    files = {file.name: file.read_bytes() for trial in trials for file in stored.attachments(trial.tag)}
    error = outcome if isinstance(outcome, Exception) else None
    return Played(trials, files, budget.spent, error, working.cancelled(), batch.lessons)


def _check_machine(plan: Plan) -> None:
    roots = [version.root for version in plan.versions.values()]
    folders = [plan.suite.folder, *roots, *(task.repo for task in plan.suite.tasks if task.repo)]
    if missing := next((folder for folder in folders if not Path(folder).is_dir()), None):
        raise InputError(f"the worker on {socket.gethostname()} lacks this folder", missing)
    try:
        check_unchanged(plan)
    except InputError as error:
        raise InputError(f"on the worker on {socket.gethostname()}, {error}") from None


class _Allowance(Budget):
    """A cap that starts at nothing, and rises as the client charges the run's ledger for it."""

    def __init__(self, run: MeasuredRun, ask: Callable[[Amount], Awaitable[Amount]]) -> None:
        super().__init__(Amount(), run.prices, run.provider, soft=run.plan.suite.limits.soft_cap)
        self._ask, self._turn = ask, asyncio.Lock()

    async def hold(self, asked: Billable, provider: str = "") -> Hold | None:
        output = (
            self._longest_output(asked.prompt) if asked.prompt.max_output is None else asked.prompt.max_output
        )
        async with self._turn:
            worst = self.spent.plus(self._worst(asked, output, provider or self._provider))
            if not worst.within(self.cap):
                short = worst.plus(self.cap, -1)
                usd = short.plus(_ROUNDING).usd if short.usd > 0 else 0.0
                self.cap = await self._ask(Amount(usd, max(0, short.unpriced_tokens)))
            return await super().hold(asked, provider)
