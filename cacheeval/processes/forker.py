"""Forks a supervisor for each of a worker's processes, which is far cheaper than starting Python again.

It starts as a supervisor does, in the sandbox or else on the host, and serves one request at a time:

    out  "." once it is ready
    in   marshalled: the folder to start in and the trial's own mounts, with four descriptors attached:
         standard input, output and error, and the supervisor's socket
    out  "+" once the supervisor is in its place; then, with or without that, "." once nothing of it is left

It never reads what a supervisor is told, so no process inherits an earlier one's prompt or key.
"""

import _socket
import marshal
import posix
import sys
from types import CodeType
from typing import Any


def _become_supervisor(line: _socket.socket, boot: CodeType, descriptors: list[int]) -> None:
    line.sendall(b"+")
    line.close()
    *streams, control = descriptors
    for number, stream in enumerate(streams):
        posix.dup2(stream, number)
        posix.close(stream)
    sys.argv[1] = str(control)
    exec(boot, {})


def main(inherited: int, boot: str, enclosure_code: bytes, settings: tuple[Any, ...] | None) -> None:
    """`settings` are those of an `Enclosure`, in the sandbox."""
    line, compiled = _socket.socket(fileno=inherited), compile(boot, "boot", "exec")
    # What a supervisor imports is loaded once, here.
    for name in ("select", "ctypes") if sys.platform == "linux" else ("select",):
        __import__(name)
    enclosure = None
    if settings:
        module: dict[str, Any] = {}
        exec(marshal.loads(enclosure_code), module)
        enclosure = module["Enclosure"](*settings)
    line.sendall(b".")
    while True:
        request, attached, _, _ = line.recvmsg(1 << 16, _socket.CMSG_SPACE(4 * 4))
        if not request or (enclosure and enclosure.is_stale()):
            return None
        descriptors = list(memoryview(attached[0][2]).cast("i"))
        if not (enclosure or posix).fork():
            cwd, own = marshal.loads(request)
            if enclosure:
                enclosure.enter(own)
            posix.chdir(cwd)
            return _become_supervisor(line, compiled, descriptors)
        for descriptor in descriptors:
            posix.close(descriptor)
        posix.wait()
        line.sendall(b".")
