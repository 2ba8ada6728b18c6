"""A service's gateway, which outlives its trials and hands each model call to the current one."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from cacheeval.gateway.handler import TrialGateway
from cacheeval.gateway.http.server import Answer, Request

FIRST_QUIET_S = 0.3
"""How long a version's first conversation is watched for calls that come after an answer."""
_LEAST_QUIET_S, _MOST_QUIET_S, _MARGIN = 0.05, 2.0, 3


@dataclass
class Habits:
    """What one instance has shown of a version holds for all of them, as they run the same code."""

    quiet_s: float = 0.0
    """How long to wait for a call after an answer."""
    first: dict[bool, TrialGateway] = field(default_factory=dict)
    """Its first conversation without a provider, and its first with one."""


class Calls:
    """A call that follows an answer, such as for a title, is still that conversation's.

    Waiting for one after every answer would make every service slow, so only one that has made them is.
    """

    def __init__(self, outside: TrialGateway, habits: Habits) -> None:
        self.outside = self._current = outside
        """Takes the calls that belong to no conversation."""
        self._habits = habits
        self._open: dict[asyncio.Task[object] | None, TrialGateway] = {}
        self._changed = asyncio.Event()
        self._quiet_since: float | None = None
        """Set from an answer until the next turn."""

    async def handle(self, request: Request, answer: Answer) -> None:
        if request.accept is not None:  # A WebSocket is no call, though its messages are.
            return await self._current.handle(request, answer)
        if self._quiet_since is not None and (gap := time.time() - self._quiet_since) < _MOST_QUIET_S:
            longest_s = max(self._habits.quiet_s, _MARGIN * gap, _LEAST_QUIET_S)
            self._habits.quiet_s = min(longest_s, _MOST_QUIET_S)
        task, gateway = asyncio.current_task(), self._current
        self._open[task] = gateway
        self._changed.set()
        try:
            return await gateway.handle(request, answer)
        finally:
            del self._open[task]
            self._quiet_since = self._quiet_since and time.time()
            self._changed.set()

    @contextmanager
    def going_to(self, gateway: TrialGateway) -> Iterator[None]:
        """For one turn."""
        gateway.share(self.outside, self.handle)
        self._current, self._quiet_since = gateway, None
        try:
            yield
        finally:
            self._current = self.outside

    @property
    def busy(self) -> bool:
        return self._current in self._open.values()

    async def settle(self) -> None:
        """From an answer, until the turn has no call under way and none is to be expected."""
        self._quiet_since = time.time()
        first = self._habits.first.setdefault(self._current.provider is not None, self._current)
        least_s = FIRST_QUIET_S if self._current is first else 0
        with suppress(TimeoutError):
            while self.busy or (quiet_s := max(self._habits.quiet_s, least_s)):
                self._changed.clear()
                await asyncio.wait_for(self._changed.wait(), None if self.busy else quiet_s)

    async def drop(self) -> None:
        """Ends the turn's calls that are still under way, since its recording is about to close."""
        if left := [task for task, gateway in self._open.items() if task and gateway is self._current]:
            for task in left:
                task.cancel()
            await asyncio.wait(left)
