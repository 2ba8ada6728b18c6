"""One running service: how it starts, gets ready and ends."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import TypeVar

from cacheeval.core.trial import Failure
from cacheeval.gateway.http.server import serving
from cacheeval.processes.command import mentions
from cacheeval.processes.process import Exit
from cacheeval.processes.resident import Resident
from cacheeval.runner.service.calls import Calls
from cacheeval.runner.service.client import Client, accepting
from cacheeval.runner.service.replies import BadReplyError
from cacheeval.sandbox import Sandbox
from cacheeval.suite.model import Limits, Version

T = TypeVar("T")

_FIRST_POLL_S, _LAST_POLL_S = 0.005, 0.1


class Service:
    process: Resident
    client: Client

    def __init__(
        self, version: Version, sandbox: Sandbox, key: str, calls: Calls, held: AsyncExitStack
    ) -> None:
        """`held` is closed with it."""
        self.version, self.sandbox, self.key, self._held = version, sandbox, key, held
        self.calls = calls
        calls.outside.share(calls.outside, calls.handle)
        self.ended: Exit | None = None
        self.launched, self.first_answered = 0.0, 0.0
        self.endings: dict[object, Failure | None] = {}
        """By what it was asked, how the last conversation in which it asked a model ended."""
        self._lacking = ""
        """What keeps it from being ready."""

    async def start(self, values: Mapping[str, str], limits: Limits) -> None:
        """Returns once it is ready, or has `ended`."""
        self.launched = time.time()
        serve = partial(serving, handle=self.calls.handle)
        starting = self.sandbox.serving(self.version, key=self.key, values=values, serve=serve)
        self.process, ports = await self._held.enter_async_context(starting)
        readying = asyncio.create_task(self._get_ready(ports))
        try:
            await self._bear_with(readying, limits)
        finally:
            readying.cancel()
            await asyncio.wait([readying])
        if not readying.cancelled():
            readying.result()
            # What a warm-up asks in the background is not its first conversation's.
            while self.calls.busy and not self.process.over:  # noqa: ASYNC110
                await asyncio.sleep(_FIRST_POLL_S)
        elif self.process.over:
            await self.end(when="while it was starting")
        else:
            await self.end(Failure("not_ready", f"never got ready: {self._lacking}"))

    async def _bear_with(self, readying: asyncio.Task[None], limits: Limits) -> None:
        """One that is embedding its documents is not stuck, so each model call gives it its time anew."""
        outside, calls = self.calls.outside, 0
        began = active = time.time()
        while not (readying.done() or self.process.over or outside.stop.is_set()):
            await asyncio.wait([readying], timeout=_LAST_POLL_S)
            now = time.time()
            if self.calls.busy or outside.seen.calls > calls:
                active, calls = now, outside.seen.calls
            if (
                now - active > limits.start_seconds
                or now - began > limits.start_seconds + limits.trial_seconds
            ):
                self._lacking = f"after {now - began:.0f} s, {self._lacking}"
                return
        if outside.stop.is_set():
            self._lacking = f"it {outside.seen.failure or 'was stopped'}"

    async def _get_ready(self, ports: Mapping[str, int]) -> None:
        for name, command in self.version.helpers.items():
            await self.process.start_next()
            if mentions(command, port := f"ports.{name}"):
                self._lacking = f"its helper {name} did not listen on {{{port}}}"
                await _until(partial(accepting, self.process, ports[port]))
        await self.process.start_next()
        self._lacking = "nothing listened on {port}"
        family = await _until(partial(accepting, self.process, ports["port"]))
        self.client = Client(self.process, family, ports["port"])
        self._held.push_async_callback(self.client.close)
        if path := self.version.ready:
            self._lacking = f"{path} had given no answer"
            await _until(partial(self._answers, path))

    async def _answers(self, path: str) -> bool:
        with suppress(ConnectionError, BadReplyError):
            status = (await self.client.send("GET", path, {}, None)).status
            self._lacking = f"{path} answered HTTP {status}"
            return 200 <= status < 400
        return False

    async def end(self, why: Failure | None = None, when: str = "") -> Exit:
        """Without `why`, it has ended by itself. Its folders stay until it is closed."""
        if self.ended is None:
            self.ended = await self.process.finish(why, when)
        return self.ended

    async def close(self) -> None:
        await self._held.aclose()


async def _until(check: Callable[[], Awaitable[T | None]]) -> T:
    pause_s = _FIRST_POLL_S
    while not (found := await check()):  # noqa: ASYNC110  (another process gives no sign)
        await asyncio.sleep(pause_s := min(1.5 * pause_s, _LAST_POLL_S))
    return found
