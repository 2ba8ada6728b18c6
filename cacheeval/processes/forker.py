"""Forks a supervisor for each of a worker's processes, which is far cheaper than starting Python again.

It starts as a supervisor does, in the sandbox or else on the host, and serves one request at a time:

    out  "." once it is ready
    in   marshalled: the folder to start in and the trial's own mounts, with four descriptors attached:
         standard input, output and error, and the supervisor's socket
    out  "+" once the supervisor is in its place; then, with or without that, "." once nothing of it is left

It never reads what a supervisor is told, so no process inherits an earlier one's prompt or key.
"""

from __future__ import annotations

import _socket
import gc
import marshal
import posix
import sys

TYPE_CHECKING = False  # Importing `typing` would cost more than all the rest, and every fork would copy it.
if TYPE_CHECKING:
    from typing import Any


def _loaded(code: bytes) -> dict[str, Any]:
    module: dict[str, Any] = {}
    exec(marshal.loads(code), module)
    return module


def _take_over(descriptors: list[int]) -> tuple[int, ...]:
    """Gives the arguments of the supervisor's `main`."""
    *streams, control = descriptors
    for number, stream in enumerate(streams):
        posix.dup2(stream, number)
        posix.close(stream)
    _, order = marshal.load(open(control, "rb", closefd=False))  # noqa: SIM115
    return control, *marshal.loads(order)


def main(
    inherited: int, supervisor_code: bytes, enclosure_code: bytes, settings: tuple[Any, ...] | None
) -> None:
    """`settings` are those of an `Enclosure`, in the sandbox."""
    line, supervise = _socket.socket(fileno=inherited), _loaded(supervisor_code)["main"]
    if sys.platform == "linux":
        import ctypes  # noqa: F401  Once, for all supervisors.
    enclosure = settings and _loaded(enclosure_code)["Enclosure"](*settings)
    gc.freeze()  # A search for cycles in a fork would copy every page.
    line.sendall(b".")
    while True:
        request, attached, _, _ = line.recvmsg(1 << 16, _socket.CMSG_SPACE(4 * 4))
        if not request or (enclosure and enclosure.is_stale()):
            return
        descriptors = list(memoryview(attached[0][2]).cast("i"))
        if not (enclosure or posix).fork():
            cwd, own = marshal.loads(request)
            if enclosure:
                enclosure.enter(own)
            posix.chdir(cwd)
            line.sendall(b"+")
            line.close()
            supervise(*_take_over(descriptors))
            posix._exit(0)
        for descriptor in descriptors:
            posix.close(descriptor)
        posix.wait()
        line.sendall(b".")
