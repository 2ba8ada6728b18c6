"""The client's part: pairs cut into batches, sent to workers, and their trials put in the stored run."""

import asyncio
import math
import secrets
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from copy import deepcopy

from distributed import Client, Future, KilledWorker

from cacheeval.core.trial import Role, Trial
from cacheeval.gateway.upstream.budget import Amount
from cacheeval.gateway.upstream.provider import Lessons
from cacheeval.judging.schedule import Pair
from cacheeval.judging.trials import MeasuredRun
from cacheeval.runner.cluster import ClusterError
from cacheeval.runner.cluster.batch import ALIVE, GO, STOP, Batch, Line, Played, line_of, plan_for, play_batch
from cacheeval.runner.cluster.connection import CONNECT_S, NO_WORKERS_S, reaching
from cacheeval.runner.cluster.purse import Purse
from cacheeval.runner.context import cap_of, priming_places
from cacheeval.runner.workers import Streak, is_whole, priming_tasks, side_by_side
from cacheeval.versions.secrets import versions_with_secrets

_LARGEST_BATCH = 8
"""Pairs. Each batch pays for its own priming, and is what a lost worker costs."""
_LOSSES_PER_BATCH = 3
_BEAT_S, _HAND_IN_S = 1, 20


@asynccontextmanager
async def fleet(
    address: str,
    run: MeasuredRun,
    jobs: int | None,
    on_trial: Callable[[Trial], None],
    say: Callable[[str], None],
) -> AsyncIterator["Fleet"]:
    with reaching(address):
        client = await Client(address, timeout=CONNECT_S, asynchronous=True, set_as_default=False)
    async with client:
        yield Fleet(client, run, jobs or sum((await client.nthreads()).values()) or 1, on_trial, say)


class Fleet:
    """Plays pairs as `Workers` does, on the threads of Dask's workers."""

    def __init__(
        self,
        client: Client,
        run: MeasuredRun,
        threads: int,
        on_trial: Callable[[Trial], None],
        say: Callable[[str], None],
    ) -> None:
        self._client, self._run, self._threads = client, run, threads
        self._on_trial, self._say = on_trial, say
        self._stored, self._streak, self._lessons = run.stored, Streak(), Lessons()
        self._purse = Purse(cap_of(run.plan), Amount(*self._stored.spent()), self._stored.charge)
        self._versions = versions_with_secrets(run.plan)
        self._primers = priming_tasks(run.plan.suite.tasks)

    def primings(self, pairs: int) -> int:
        return math.ceil(pairs / self._batch_size(pairs))

    def _batch_size(self, pairs: int) -> int:
        return min(_LARGEST_BATCH, math.ceil(pairs / self._threads)) or 1

    async def play(self, pairs: Sequence[Pair], role: Role = "measured") -> None:
        done: defaultdict[int, list[Trial]] = defaultdict(list)
        for trial in self._run.log.having(role):
            done[trial.pair].append(trial)
        left = [pair for pair in pairs if not is_whole(pair, done[pair.number])]
        size = self._batch_size(len(left))
        queue = deque(left[start : start + size] for start in range(0, len(left), size))

        async def drain() -> None:
            while queue:
                own = queue.popleft()
                await self._until_played(own, role, [trial for pair in own for trial in done[pair.number]])

        await side_by_side(drain() for _ in range(self._threads))

    async def _until_played(self, pairs: list[Pair], role: Role, done: list[Trial]) -> None:
        tasks = {task.name: task for task in (*self._primers, *(pair.task for pair in pairs))}
        plan = plan_for(self._run.plan, [*tasks.values()])
        openings = {side: len(priming_places(self._run, side)) for side in plan.versions}
        for _ in range(_LOSSES_PER_BATCH):
            name = f"cacheeval-{secrets.token_hex(8)}"
            lessons = deepcopy(self._lessons)  # Dask may read it later, from another thread.
            played = await self._send(
                Batch(name, plan, self._versions, self._stored.private, pairs, role, done, lessons, openings)
            )
            if played is not None and played.error is not None:
                raise played.error
            if played is not None and not played.stopped:
                return self._streak.note(*played.trials)
            done = [*done, *(played.trials if played else ())]
            self._say("A block of trials was lost with its worker, and is run again.")
        raise ClusterError(f"one block was lost with its worker {_LOSSES_PER_BATCH} times")

    async def _send(self, batch: Batch) -> Played | None:
        """When cancelled, it stops the batch, and still keeps what the batch had finished."""
        try:
            async with line_of(batch.name, self._client, make=True) as line:
                await line.to_batch.put(GO)
                future = self._client.submit(play_batch, batch, key=batch.name)
                collecting = asyncio.create_task(self._collect(batch.name, future))
                granting = asyncio.create_task(self._grant(batch.name, line))
                try:
                    await self._keep_alive(line, collecting, granting)
                    return collecting.result()
                finally:
                    granting.cancel()
                    with suppress(OSError):  # A timeout is one too.
                        async with asyncio.timeout(_HAND_IN_S):
                            for queue in line:  # It also frees whoever still waits on one.
                                await queue.put(STOP)
                            await asyncio.wait([collecting])
                    collecting.cancel()
                    await asyncio.gather(granting, collecting, return_exceptions=True)
                    future.release()
        except OSError as error:
            if error.errno and not isinstance(error, ConnectionError):  # This machine's disk.
                raise
            raise ClusterError("the Dask scheduler was lost") from None
        finally:
            self._purse.settle(batch.name, None)

    async def _keep_alive(
        self, line: Line, collecting: asyncio.Task[Played | None], granting: asyncio.Task[None]
    ) -> None:
        deserted_s = 0
        while not (await asyncio.wait([collecting], timeout=_BEAT_S))[0]:
            if granting.done():  # The ledger could not be written, so the batch would wait for ever.
                granting.result()
            await line.to_batch.put(ALIVE)
            deserted_s = 0 if await self._client.nthreads() else deserted_s + _BEAT_S
            if deserted_s > NO_WORKERS_S:
                raise ClusterError(f"the cluster had no worker for {NO_WORKERS_S} s")

    async def _grant(self, name: str, line: Line) -> None:
        while (need := await line.to_client.get()) != STOP:
            await line.to_batch.put(tuple(await self._purse.grant(name, Amount(*need))))

    async def _collect(self, name: str, future: Future[Played | None]) -> Played | None:
        try:
            played: Played | None = await future
        except (KilledWorker, OSError):
            return None
        if played is None:
            return None
        self._purse.settle(name, played.spent)
        self._lessons.absorb(played.lessons)
        # Workers draw tags without knowing of each other's.
        if any(trial.tag in self._run.trials for trial in played.trials):
            return None
        for file, data in played.files.items():
            self._stored.attach(file, data)
        for trial in played.trials:
            self._stored.add(trial)
            self._on_trial(trial)
        return played
