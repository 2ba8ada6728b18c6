"""The two ways to start a supervisor: as a new Python, or from a forker that is kept for the next one."""

import asyncio
import marshal
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

INTERPRETER = os.path.realpath(sys.executable)
_BOOT = (
    "import marshal, sys; control = int(sys.argv[1]); "
    "code, order = marshal.load(open(control, 'rb', closefd=False)); "
    "exec(marshal.loads(code)); main(control, *marshal.loads(order)); posix._exit(0)"
)
SUPERVISOR = (INTERPRETER, "-I", "-S", "-c", _BOOT)
"""Takes the number of a socket, and from that its `order`."""
_KEPT = 4
"""Forkers, for a worker: enough for each version's agent and its checks."""

OwnMount = tuple[Literal["--bind", "--symlink"], str, str]
"""One of a trial's own: its kind, source and place."""


class Streams(NamedTuple):
    """The supervisor's ends."""

    stdin: int
    stdout: int
    stderr: int
    control: int


class Started(Protocol):
    """As much of `Popen` as ending a supervisor takes."""

    def poll(self) -> int | None: ...
    def wait(self, timeout: float | None = None) -> int: ...
    def kill(self) -> None: ...


class Origin(NamedTuple):
    """Where a forker runs. By default, on the host."""

    sandbox: tuple[str, ...] = ()
    enclosure: tuple[bytes, tuple[bytes, ...], bool] | None = None
    """The arguments of the `Enclosure` that each of its processes gets."""


class Fork(NamedTuple):
    origin: Origin
    cwd: str
    own: Sequence[OwnMount] = ()


def order(
    argv: Sequence[str], env: Mapping[str, str], port: int = 0, helpers: Iterable[Sequence[str]] | None = None
) -> bytes:
    """What the supervisor is to run. Sent this way, the environment shows in no list of processes."""
    programs = [list(words) for words in (*(helpers or ()), argv)]
    return _call("supervisor", programs, dict(env), port, helpers is not None)


def _call(module: str, *arguments: Any) -> bytes:
    """Of that module's `main`. marshal reads a stream piece by piece, so it gets only two."""
    return marshal.dumps((_code(module), marshal.dumps(arguments)))


@cache
def _code(module: str) -> bytes:
    source = Path(__file__).with_name(f"{module}.py")
    return marshal.dumps(SourceFileLoader(module, str(source)).get_code(module))


def start_anew(sandbox: Sequence[str], cwd: Path, streams: Streams) -> subprocess.Popen[bytes]:
    """`sandbox` goes before the command, and is empty on the host."""
    return subprocess.Popen(
        [*sandbox, *SUPERVISOR, str(streams.control)],
        stdin=streams.stdin,
        stdout=streams.stdout,
        stderr=streams.stderr,
        cwd=cwd,
        env={k: os.environ[k] for k in ("LD_LIBRARY_PATH",) if k in os.environ},
        pass_fds=[streams.control],
        start_new_session=True,
    )


class _Forker:
    """Our end of the conversation that forker.py describes. As `Started`, it is its latest supervisor."""

    def __init__(self, origin: Origin) -> None:
        self._line, theirs = socket.socketpair()
        with theirs:
            streams = Streams(subprocess.DEVNULL, subprocess.DEVNULL, subprocess.DEVNULL, theirs.fileno())
            self._process = start_anew(origin.sandbox, Path("/"), streams)
        self._line.setblocking(False)
        self._unsent = _call("forker", _code("supervisor"), _code("enclosure"), origin.enclosure)
        self.busy = False

    async def start(self, fork: Fork, streams: Streams) -> bool:
        """Where it cannot, it has left the streams unused, and has ended."""
        loop, started, self.busy = asyncio.get_running_loop(), False, True
        try:
            with suppress(OSError):
                if self._unsent:
                    await loop.sock_sendall(self._line, self._unsent)
                    self._unsent = b""
                    await loop.sock_recv(self._line, 1)
                socket.send_fds(self._line, [marshal.dumps((fork.cwd, list(fork.own)))], streams)
                started = await loop.sock_recv(self._line, 1) == b"+"
        finally:
            if not started:
                self.kill()
        return started

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)
        return None

    def wait(self, timeout: float | None = None) -> int:
        if self.busy:
            watch = select.poll()
            watch.register(self._line, select.POLLIN)
            if not watch.poll(timeout and timeout * 1000):
                raise subprocess.TimeoutExpired("the supervisor", timeout or 0)
            with suppress(OSError):
                self._line.recv(1)
            self.busy = False
        return 0

    def kill(self) -> None:
        """The forker goes too. Its group holds a supervisor on the host, and its sandbox any other."""
        if self._process.returncode is None:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._line.close()
        self.busy = False

    def close(self) -> None:
        """Left to end by itself, it hands on the CPU time of all that it ran, as `time` expects."""
        with suppress(OSError, subprocess.TimeoutExpired):
            self._line.shutdown(socket.SHUT_WR)
            self._process.wait(1)
        self.kill()


class Forkers:
    """Those of one worker."""

    def __init__(self) -> None:
        self._kept: dict[Origin, _Forker] = {}
        self._refused: set[Origin] = set()

    async def start(self, fork: Fork, streams: Streams) -> Started | None:
        """None where only `start_anew` will do, as on a machine that allows no namespace within another."""
        origin = fork.origin
        if origin in self._refused or any(forker.busy for forker in self._kept.values()):
            return None
        if forker := self._kept.pop(origin, None):
            self._kept[origin] = forker
            if await forker.start(fork, streams):
                return forker
        elif len(self._kept) == _KEPT:
            self._kept.pop(next(iter(self._kept))).close()
        forker = self._kept[origin] = _Forker(origin)
        if await forker.start(fork, streams):
            return forker
        self._refused.add(origin)
        return None

    def close(self) -> None:
        while self._kept:
            self._kept.popitem()[1].close()
