"""One trial of a task, or of each of several, outside any run, for `record` and `init`."""

import asyncio
import secrets
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from cacheeval.core.figures import Mode
from cacheeval.core.side_calls import Retrieval
from cacheeval.core.tag import new_tag
from cacheeval.core.transcript import Task
from cacheeval.core.trial import Trial
from cacheeval.judging.trials import MeasuredRun
from cacheeval.recording.conversations import read_rounds
from cacheeval.runner.context import RunContext, equipped
from cacheeval.runner.service.outside import outside_gateway
from cacheeval.runner.service.replies import BadReplyError
from cacheeval.runner.signals import run_until_signalled
from cacheeval.runner.trial import play
from cacheeval.runner.workers import default_workers, side_by_side
from cacheeval.sandbox import Sandbox
from cacheeval.sandbox.confinement import confinement_works
from cacheeval.script.retrieval import as_recorded
from cacheeval.store.exchanges import SUFFIX
from cacheeval.store.private import private_folder, write_atomically
from cacheeval.store.runs import OUTSIDE, PRIVATE, Plan, StoredRun
from cacheeval.suite.model import Suite, Version
from cacheeval.versions.secrets import prepared_with_secrets, version_for


class LoneTrial:
    """Stored like a run, but apart, so that `cacheeval report` never takes it for the last one."""

    def __init__(
        self, cwd: Path, suite: Suite, version: Version, task: Task, mode: Mode, more: Sequence[Task] = ()
    ) -> None:
        private, now = private_folder(cwd / PRIVATE), datetime.now(UTC)
        tasks = tuple(replace(each, vars=suite.vars | each.vars) for each in (task, *more))
        plan = Plan(
            id=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}",
            created=now,
            price_date=now.date(),
            mode=mode,
            suite=suite.with_only(tasks),
            versions={"new": prepared_with_secrets(version, private, suite.provider.key_env)},
            first_pairs=1,
            max_pairs=1,
            seed=0,
            confined=confinement_works(),
        )
        folder = private / "recordings" / plan.id
        private_folder(folder)
        write_atomically(folder / "run.json", msgspec.json.encode(plan))
        self.stored, self._tasks = StoredRun(folder), tasks
        self.played: list[Trial] = []
        """Those that have ended, also if the others were then stopped."""
        self.run = MeasuredRun(self.stored)
        self.tag = new_tag()
        self.exchanges = self.stored.recording_file(self.tag)

    def play(self) -> Trial:
        return self.play_all()[0]

    def play_all(self) -> list[Trial]:
        """Side by side, under one spending cap."""
        queue = deque(enumerate(self._tasks))

        def stored(trial: Trial) -> None:
            self.run.add(trial)
            self.played.append(trial)

        async def drain(context: RunContext, sandbox: Sandbox) -> None:
            while queue:
                number, task = queue.popleft()
                tag = str(int(self.tag) + number)
                await play(context, sandbox, task, Trial(tag, "new", task.name, pair=number), stored)

        async def together() -> None:
            workers = min(len(queue), default_workers(self.run.plan))
            async with equipped(self.run, workers) as (context, sandboxes):
                await side_by_side(drain(context, sandbox) for sandbox in sandboxes)

        run_until_signalled(together())
        return self.played

    def pages(self, first: str, links: Callable[[bytes], Iterable[str]]) -> dict[str, bytes]:
        """What the version, a service, answers to a GET of `first`, and of the paths found in that page."""
        pages: dict[str, bytes] = {}

        async def get() -> None:
            async with equipped(self.run, 1) as (context, [sandbox]):
                task = self._tasks[0]
                version = version_for(task, context.versions["new"], self.run.plan.suite)
                outside = partial(outside_gateway, context, self.tag)
                service = await context.services.of(sandbox, "new", version, task, outside)
                paths = [] if service.ended else [first]
                with suppress(ConnectionError, BadReplyError, TimeoutError):
                    async with asyncio.timeout(self.run.plan.suite.limits.start_seconds):
                        while paths:
                            reply = await service.client.send("GET", path := paths.pop(), {}, None)
                            if reply.status == 200 and path not in pages:
                                pages[path] = reply.body
                                paths += links(reply.body) if path == first else ()

        run_until_signalled(get())
        return pages

    @cached_property
    def outside_retrievals(self) -> tuple[Retrieval, ...]:
        """What a service embedded outside the trials, once for all of its instances."""
        files = sorted(self.stored.folder.glob(f"*{OUTSIDE}{SUFFIX}"))
        exchanges = (each for file in files for each in self.stored.exchanges(file.name.removesuffix(SUFFIX)))
        found = (
            as_recorded(each.prompt, each.reply) for each, _ in read_rounds(exchanges) if each.prompt.purpose
        )
        return tuple({each.inputs: each for each in found}.values())

    def answer(self) -> str:
        file = self.stored.answer_file(self.tag)
        return file.read_text(encoding="utf-8") if file.exists() else ""

    def output(self) -> str:
        return self.stored.output(self.tag)
