"""Gives an agent the user's turns: what every kind of agent does, and the kind that is a command."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Protocol

from cacheeval.core.transcript import Task, User
from cacheeval.gateway.handler import TrialGateway
from cacheeval.gateway.http.server import serving
from cacheeval.processes.process import Exit
from cacheeval.runner.stopwatch import Stopwatch
from cacheeval.sandbox import Sandbox
from cacheeval.suite.model import Version
from cacheeval.suite.variables import placeholders

_NEXT_SECOND_S = 1.0


class Turn(NamedTuple):
    ended: Exit
    answer: str = ""
    """What its user would read: a command's standard output, or the text of a service's reply."""
    first_output_s: float | None = None
    """How long the user waited for the first of that. Only a service's is known."""
    is_mixed: bool = False
    """`answer` is a service's whole reply, with other texts beside the one for its user."""


class Agent(Protocol):
    """One conversation with a version."""

    version: Version
    sandbox: Sandbox
    """Where it runs, and so where the task's check does."""
    key: str
    """The dummy that it was given."""

    async def turn(self, user: User, prompt: str, gateway: TrialGateway, stopwatch: Stopwatch) -> Turn:
        """`prompt` is the user's text as the agent gets it. Its model calls go to `gateway`."""


def dummy_key() -> str:
    return f"sk-cacheeval-{secrets.token_hex(16)}"


class ProcessAgent:
    """Each turn is a process."""

    def __init__(self, version: Version, sandbox: Sandbox, task: Task) -> None:
        self.version, self.sandbox, self.key = version, sandbox, dummy_key()
        self._values = placeholders(task)
        self._env: dict[str, str] = {}
        self._seconds: list[float] = []

    async def turn(self, user: User, prompt: str, gateway: TrialGateway, stopwatch: Stopwatch) -> Turn:
        @asynccontextmanager
        async def serve(listener: socket.socket) -> AsyncIterator[None]:
            async with serving(listener, gateway.handle), stopwatch.running():
                yield

        if self._seconds and gateway.simulates:
            # A clock read once per process must not show the same second again.
            await asyncio.sleep(_NEXT_SECOND_S - self._seconds[-1])
        if user.next_day:
            self._env["TZ"] = _zone_on_another_day()
        gateway.next_process()
        ended = await self.sandbox.run(
            self.version,
            self.version.commands[user.via] if self._seconds else self.version.command,
            prompt=prompt,
            key=self.key,
            serve=serve,
            timeout=stopwatch.longest_s - sum(self._seconds),
            env=self._env,
            image=user.image,
            values=self._values,
            stop=gateway.stop,
        )
        self._seconds.append(ended.seconds)
        return Turn(ended, ended.stdout.decode(errors="replace"))


def _zone_on_another_day() -> str:
    """These two zones are 26 hours apart, so one of them never has today's date."""
    ahead = datetime.now(UTC) + timedelta(hours=14)
    return "Etc/GMT-14" if ahead.date() != datetime.now().date() else "Etc/GMT+12"
