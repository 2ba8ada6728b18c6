"""The services of a run: one for each version and worker."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack

import msgspec

from cacheeval.core.cores import usable_cores
from cacheeval.core.figures import Side
from cacheeval.core.transcript import Task
from cacheeval.gateway.handler import TrialGateway
from cacheeval.runner.agent import dummy_key
from cacheeval.runner.service.calls import Calls, Habits
from cacheeval.runner.service.instance import Service
from cacheeval.sandbox import Sandbox, open_sandbox
from cacheeval.store.runs import StoredRun
from cacheeval.suite.model import Version
from cacheeval.suite.variables import vars_in

_MOST_KEPT = 4
"""Of one version on one worker. Tasks whose `env` differs need an instance each."""

Outside = Callable[[str, AsyncExitStack], TrialGateway]
"""Given a service's key, makes the gateway for its calls outside any conversation."""


class Services:
    def __init__(self, stored: StoredRun, workers: int) -> None:
        self._stored = stored
        self._kept = defaultdict[tuple[Sandbox, Side], dict[bytes, Service]](dict)
        self._starting: dict[Service, asyncio.Task[None]] = {}
        """Those that no trial has had yet."""
        # With many more at once, each would use up its time to get ready in waiting for a core.
        self._room = asyncio.Semaphore(max(workers, 2 * usable_cores()))
        self._habits = defaultdict[Side, Habits](Habits)

    async def of(
        self, worker: Sandbox, side: Side, version: Version, task: Task, outside: Outside
    ) -> Service:
        """Ready, or else ended with the reason. One that a trial has seen end is replaced."""
        kept, name = self._kept[worker, side], instance_name(version, task)
        if name in kept and kept[name].ended and kept[name] not in self._starting:
            await kept.pop(name).close()
        if name not in kept:
            if len(kept) >= _MOST_KEPT:
                await kept.pop(next(iter(kept))).close()
            self.start(worker, side, version, task, outside)
        service = kept[name] = kept.pop(name)  # The last is the latest used.
        if service in self._starting:
            await self._starting.pop(service)
        return service

    def start(self, worker: Sandbox, side: Side, version: Version, task: Task, outside: Outside) -> None:
        """In the background. What goes wrong is told to the first trial that asks for it."""
        plan, key, held = self._stored.plan, dummy_key(), AsyncExitStack()
        with ExitStack() as opened:
            sandbox = opened.enter_context(
                open_sandbox(plan.suite, self._stored.private, confined=plan.confined)
            )
            calls = Calls(outside(key, held), self._habits[side])
            held.enter_context(opened.pop_all())
        service = Service(version, sandbox, key, calls, held)

        async def in_its_turn() -> None:
            async with self._room:
                await service.start(_values_at_start(version, task), plan.suite.limits)

        self._kept[worker, side][instance_name(version, task)] = service
        self._starting[service] = asyncio.create_task(in_its_turn())

    async def close(self) -> None:
        for starting in self._starting.values():
            starting.cancel()
        await asyncio.gather(*self._starting.values(), return_exceptions=True)
        await asyncio.gather(*(service.close() for kept in self._kept.values() for service in kept.values()))


def instance_name(version: Version, task: Task) -> bytes:
    """The same for tasks that one instance can take. `version` has the task's `env`."""
    return msgspec.json.encode([version.env, _values_at_start(version, task)], order="sorted")


def _values_at_start(version: Version, task: Task) -> dict[str, str]:
    at_start = vars_in(version.serve, version.helpers, version.env, version.files)
    return {f"vars.{name}": task.vars[name] for name in at_start}
