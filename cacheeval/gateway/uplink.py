"""The thread that talks to the provider, so that no work on other calls delays a token's timestamp."""

import asyncio
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import partial
from typing import Any, Self, TypeVar

import aiohttp
import uvloop

from cacheeval.gateway.server import Answer

_T = TypeVar("_T")
_Step = Callable[[], Awaitable[None]]

_SWITCH_S = 0.0002
"""How long Python lets a busy thread keep this one waiting. Its default is 5 ms at every system call."""


class Uplink:
    """An HTTP client on an event loop of its own, which only sends, receives and notes the time."""

    def __init__(self, make_session: Callable[[], aiohttp.ClientSession]) -> None:
        self._make_session = make_session

    async def __aenter__(self) -> Self:
        self._usual_switch_s = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_S)
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="uplink", daemon=True)
        self._thread.start()
        self.session = await self.run(self._open)
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.run(lambda _: self.session.close())
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            sys.setswitchinterval(self._usual_switch_s)

    async def _open(self, _: object) -> aiohttp.ClientSession:
        return self._make_session()

    async def run(
        self, work: Callable[[Answer | None], Coroutine[Any, Any, _T]], answer: Answer | None = None
    ) -> _T:
        """Do `work` in the thread. What it answers is done here, and it never waits for that.

        However this ends, `work` has ended first.
        """
        steps: asyncio.Queue[_Step | None] = asyncio.Queue()
        tasks: list[asyncio.Task[_T]] = []
        here = asyncio.get_running_loop()

        def post(step: _Step | None) -> None:
            here.call_soon_threadsafe(steps.put_nowait, step)

        def begin() -> None:
            tasks.append(self._loop.create_task(work(answer and _Posted(answer, post))))
            tasks[0].add_done_callback(lambda _: post(None))

        self._loop.call_soon_threadsafe(begin)
        try:
            while step := await steps.get():
                await step()
        except BaseException:
            self._loop.call_soon_threadsafe(lambda: tasks[0].cancel())
            while await steps.get():
                pass
            raise
        return tasks[0].result()


class _Posted:
    def __init__(self, answer: Answer, post: Callable[[_Step], object]) -> None:
        self._answer, self._post = answer, post

    async def start(self, status: int, headers: Mapping[str, str]) -> None:
        self._post(partial(self._answer.start, status, headers))

    async def write(self, chunk: bytes) -> None:
        self._post(partial(self._answer.write, chunk))

    async def whole(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        self._post(partial(self._answer.whole, status, headers, body))

    def cut(self) -> None:
        async def cut() -> None:
            self._answer.cut()

        self._post(cut)
