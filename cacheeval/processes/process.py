"""One supervised process, from the event loop: its input, its bounded output, its time and its end."""

import asyncio
import errno
import os
import signal
import socket
import subprocess
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from io import FileIO
from pathlib import Path

from msgspec import Struct

from cacheeval.core.trial import Failure, FailureKind
from cacheeval.processes.pipes import Input, Output
from cacheeval.processes.starting import Started, Streams, order

Serve = Callable[[socket.socket], AbstractAsyncContextManager[object]]
Start = Callable[[Streams], Awaitable[Started]]

_GRACE_S = 5


class Exit(Struct, frozen=True):
    status: int | None
    """None when it never started or cacheeval ended it; negative when a signal did."""
    failure: Failure | None = None
    """None when it exited 0. Always cacheeval's own words, so a public report can show it."""
    output: bytes = b""
    """The end of its standard output and error, which can hold prompt text."""
    seconds: float = 0.0
    cpu_s: float = 0.0
    stdout: bytes = b""
    """All of it, without its standard error."""


class Launch(Struct, frozen=True):
    argv: Sequence[str]
    env: Mapping[str, str]
    start: Start
    """Starts its supervisor, in the folder where it is to run."""
    confined: bool
    stdin: bytes | None = None
    port: int = 0
    """The port to listen on inside the sandbox's own network, for `serve`."""
    helpers: Mapping[str, Sequence[str]] | None = None
    """Set for a service: the programs to start ahead of it, by name."""


class Supervised:
    """cacheeval's end of the conversation that supervisor.py describes."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.halted: Failure | None = None
        self.wake = asyncio.Event()
        self.listener: socket.socket | None = None
        self._said, self.gone = b"", asyncio.Event()
        self._handed = asyncio.Queue[socket.socket | None]()
        self._ended = False
        self._loop = asyncio.get_running_loop()
        self._process: Started | None = None
        self._control, theirs = socket.socketpair()
        self._control.setblocking(False)
        (printed, stdout), (complained, stderr) = os.pipe(), os.pipe()
        self.output = Output(FileIO(printed), FileIO(complained), self.halt)
        if launch.stdin is None:
            stdin, self._input = os.open(os.devnull, os.O_RDWR), None
        else:
            stdin, fed = os.pipe()
            self._input = Input(FileIO(fed, "w"), launch.stdin)
        self._theirs = Streams(stdin, stdout, stderr, theirs.detach())

    async def begin(self) -> None:
        """Call it at once, and `end` whether or not it returns."""
        loop, launch = self._loop, self.launch
        try:
            self._process = await launch.start(self._theirs)
        finally:
            for descriptor in self._theirs:
                os.close(descriptor)
        helpers = None if launch.helpers is None else launch.helpers.values()
        with suppress(OSError):
            await loop.sock_sendall(self._control, order(launch.argv, launch.env, launch.port, helpers))
        loop.add_reader(self._control.fileno(), self._listen)

    def _listen(self) -> None:
        try:
            data, attached, _, _ = socket.recv_fds(self._control, 4096, 1)
        except BlockingIOError:
            return
        except OSError:
            data, attached = b"", []
        self._said = (self._said + data.replace(b"+", b"").replace(b"!", b""))[-4096:]
        if attached:
            handed = socket.socket(fileno=attached[0])
            handed.set_inheritable(False)
            if self.listener is None:
                self.listener = handed
            else:
                self._handed.put_nowait(handed)
        if b"!" in data:
            self._handed.put_nowait(None)
        if attached or b"waiting" in data:
            self.wake.set()
        if not data:
            self._loop.remove_reader(self._control.fileno())
        if not data or self.said("ended") or self.said("failed"):
            self.gone.set()
            self.wake.set()

    def said(self, word: str) -> list[str]:
        """What follows the word, in each line that starts with it."""
        lines = (line.split() for line in self._said.decode("ascii", "replace").split("\n")[:-1])
        return [each for words in lines if words[:1] == [word] for each in words[1:]]

    @property
    def over(self) -> bool:
        return bool(self.halted) or self.gone.is_set()

    def halt(self, reason: str, kind: FailureKind = "exited") -> None:
        if not self.over:
            self.halted = Failure(kind, reason)
            self.wake.set()

    async def end(self) -> None:
        """Returns once nothing that it started is running."""
        if self._ended:
            return
        self._ended, process = True, self._process
        try:
            if process is None:
                return
            with suppress(OSError):
                self._control.shutdown(socket.SHUT_WR)
            with suppress(TimeoutError):
                async with asyncio.timeout(_GRACE_S):
                    await self.gone.wait()
            if not self.said("ended"):
                self._kill(process)
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self.output.closed.wait()
            if process.poll() is None:
                await asyncio.to_thread(process.wait)
        finally:
            self._loop.remove_reader(self._control.fileno())
            self._control.close()
            while not self._handed.empty():
                if unused := self._handed.get_nowait():
                    unused.close()
            self.output.close()
            if self._input:
                self._input.close()
            # Cancellation skips the waits above, and the closed socket is already ending it.
            with suppress(subprocess.TimeoutExpired):
                if process:
                    process.wait(_GRACE_S)

    def close_listener(self) -> None:
        if self.listener:
            self.listener.close()

    def _kill(self, process: Started) -> None:
        """For a supervisor that died or is stuck. A sandbox's processes all go with it."""
        process.kill()
        for started in [] if self.launch.confined else self.said("started"):
            with suppress(OSError):
                os.killpg(int(started), signal.SIGKILL)

    def outcome(self, seconds: float) -> Exit:
        ended, failed = self.said("ended"), self.said("failed")
        status, cpu_s = (int(ended[0]), float(ended[1])) if ended else (None, 0.0)
        failure: Failure | None
        if self.halted:
            status, failure = None, self.halted
        elif failed:
            programs = [*(self.launch.helpers or {}).values(), self.launch.argv]
            failure = Failure("not_started", _start_failure(int(failed[0]), programs[int(failed[1])][0]))
        elif status is not None:
            failure = Failure("exited", _status_failure(status)) if status else None
        elif self.said("started"):
            failure = Failure("exited", "ended the process that supervised it")
        else:
            where = "the sandbox could not be set up, or " if self.launch.confined else ""
            why = f"{where}cacheeval's Python failed to launch it; its output says why"
            failure = Failure("not_started", f"could not start: {why}")
        return Exit(status, failure, self.output.tail, seconds, cpu_s, bytes(self.output.stdout))


def _start_failure(number: int, program: str) -> str:
    if number == errno.E2BIG:
        return "could not start: the prompt is too long for an argument; drop {prompt} to get it on stdin"
    return f"could not start {Path(program).name}: {os.strerror(number).lower()}"


def _status_failure(status: int) -> str:
    if status >= 0:
        return f"exited {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


async def run_process(
    launch: Launch, *, seconds: float, serve: Serve | None = None, stop: asyncio.Event | None = None
) -> Exit:
    """Runs it to its end, or for `seconds`. `serve` gets the socket at `launch.port`."""
    began = time.monotonic()
    process = Supervised(launch)

    async def halt_on(event: asyncio.Event) -> None:
        await event.wait()
        process.halt("was stopped")

    async with AsyncExitStack() as serving:
        serving.callback(process.close_listener)
        timer = asyncio.get_running_loop().call_later(
            seconds, process.halt, f"timed out after {seconds:g} s", "timed_out"
        )
        watcher = asyncio.create_task(halt_on(stop or asyncio.Event()))
        try:
            await process.begin()
            await process.wake.wait()
            if process.listener and serve:
                await serving.enter_async_context(serve(process.listener))
            while not process.over:
                process.wake.clear()
                await process.wake.wait()
            elapsed = time.monotonic() - began
        finally:
            timer.cancel()
            watcher.cancel()
            await process.end()
    return process.outcome(elapsed)
