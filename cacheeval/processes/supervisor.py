"""Runs a program for cacheeval and outlives it just long enough to end everything that it started.

It runs under `python -I -S`, in the sandbox as its first process or else on the host. It may start for every
trial, so it comes compiled and imports only modules that load at once, which `os` is not. Over a socket:

    in   marshalled: this module's code, then the arguments of `main`
    out  "listening" with the gateway's socket attached, if a port was given
    out  "started PID", then "ended STATUS CPU_SECONDS PROGRAM"; or "failed ERRNO PROGRAM"

For a service it says "waiting" and starts nothing until it is told:

    in   n: start the next program, of the helpers and then the service
    in   4 or 6: make a socket of that kind; out "+" with it attached, or "!"

The end of that socket's input means stop. So the program also ends when cacheeval is killed.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import select
import sys

_PR_SET_CHILD_SUBREAPER = 36


def _hand_out_listener(control: _socket.socket, port: int) -> None:
    """A socket stays in the network that it was made in, so the gateway serves it with no relay."""
    listener = _socket.socket()
    listener.bind(("127.0.0.1", port))
    listener.listen(1024)
    _hand_out(control, b"listening\n", listener)


def _hand_out_socket(control: _socket.socket, family: int) -> None:
    try:
        made = _socket.socket(family)
    except OSError:
        return control.sendall(b"!")
    return _hand_out(control, b"+", made)


def _hand_out(control: _socket.socket, word: bytes, made: _socket.socket) -> None:
    attached = made.fileno().to_bytes(4, sys.byteorder)
    control.sendmsg([word], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, attached)])
    made.close()


def _start(argv: list[str], env: dict[str, str]) -> int:
    posix.putenv("PATH", env.get("PATH", "/bin:/usr/bin"))
    ignored_by_python = (_signal.SIGPIPE, _signal.SIGXFSZ)
    # A group is enough, as this process has no terminal; and not every build of Python can ask for a session.
    return posix.posix_spawnp(argv[0], argv, env, setpgroup=0, setsigdef=ignored_by_python)


def _parents() -> dict[int, int]:
    if sys.platform != "linux":
        from os import popen

        with popen("/bin/ps -A -o pid= -o ppid=") as table:
            return {int(pid): int(parent) for pid, parent in map(str.split, table)}
    parents = {}
    for name in filter(str.isdigit, posix.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123
                parents[int(name)] = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
    return parents


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in _parents().items():
        children.setdefault(parent, []).append(pid)
    found = children.pop(posix.getpid(), [])
    for pid in found:
        found += children.pop(pid, ())
    return found


def _kill(targets: list[int]) -> None:
    for target in targets:
        try:
            posix.kill(target, _signal.SIGKILL)
        except OSError:
            continue


class _Programs:
    """The last is the one that matters. Any before it are its helpers, which may exit 0."""

    def __init__(self, programs: list[list[str]], env: dict[str, str], control: _socket.socket) -> None:
        self.programs, self.env, self.control = programs, env, control
        self.children: list[int] = []
        self.failed = ""

    def start_next(self) -> bool:
        try:
            self.children.append(_start(self.programs[len(self.children)], self.env))
        except OSError as error:
            self.failed = f"failed {error.errno} {len(self.children)}"
            return False
        _tell(self.control, f"started {self.children[-1]}")
        return True

    def obey(self) -> bool:
        """False when it is time to stop."""
        try:
            order = self.control.recv(1)
            if order in (b"4", b"6"):
                _hand_out_socket(self.control, _socket.AF_INET if order == b"4" else _socket.AF_INET6)
                return True
        except OSError:
            return False
        return order == b"n" and self.start_next()

    def supervise(self, wakeup: int) -> str:
        """Waits for their end or the order to stop, then kills and reaps until no process is left."""
        last, control = len(self.programs) - 1, self.control.fileno()
        cause: int | None = None
        status, cpu, ending = 0, 0.0, bool(self.failed)
        while True:
            groups = [-child for child in self.children]
            try:
                pid, result, usage = posix.wait3(posix.WNOHANG)
            except ChildProcessError:
                if ending:
                    _kill(groups)  # Where orphans are not adopted, process groups are all we can find.
                    return self.failed or f"ended {status} {cpu} {last if cause is None else cause}"
                pid = 0
            if pid:
                cpu += usage.ru_utime + usage.ru_stime
                index = self.children.index(pid) if pid in self.children else None
                if index is not None and (result or index == last) and cause is None:
                    status, cause, ending = posix.waitstatus_to_exitcode(result), index, True
                continue
            if ending:
                _kill([-1] if posix.getpid() == 1 else [*_descendants(), *groups])
            ready = select.select(
                [wakeup] if ending else [wakeup, control], [], [], 0.05 if ending else None
            )[0]
            if wakeup in ready:
                posix.read(wakeup, 4096)
            ending = ending or (control in ready and not self.obey())


def _tell(control: _socket.socket, line: str) -> None:
    try:
        control.sendall(f"{line}\n".encode())
    except OSError:
        return  # cacheeval is gone, and the cleaning up is still ours.


def main(inherited: int, programs: list[list[str]], env: dict[str, str], port: int, waits: bool) -> None:
    control = _socket.socket(fileno=posix.dup(inherited))  # A low number, and closed in the program.
    posix.close(inherited)
    if port:
        _hand_out_listener(control, port)
    if sys.platform == "linux" and posix.getpid() != 1:
        import ctypes

        # Orphans then come to this process, whatever session they have moved to.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    wakeup, alarm = posix.pipe()
    posix.set_blocking(alarm, False)
    _signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
    for number in (_signal.SIGCHLD, _signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP):
        _signal.signal(number, lambda *_: None)
    running = _Programs(programs, env, control)
    if waits:
        _tell(control, "waiting")
    else:
        running.start_next()
    _tell(control, running.supervise(wakeup))
