"""Runs a version's setup command: the user's own shell command, in the user's own environment."""

import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

from cacheeval.core.errors import InputError
from cacheeval.runner.command import fill
from cacheeval.runner.environment import without_provider_keys
from cacheeval.runner.git import outside_hooks
from cacheeval.runner.process import SUPERVISOR, order
from cacheeval.suite.model import Version

_SHOWN_LINES = 20


def run_setup(version: Version, root: Path, log: Path, key_env: str | None) -> None:
    if not version.setup:
        return
    script = fill(version.setup, {"root": shlex.quote(str(root)), "python": shlex.quote(sys.executable)})
    env = outside_hooks(without_provider_keys(os.environ, key_env)) | {"PWD": str(root)}
    # Supervised like an agent, so that an interrupted setup is not still writing when the next begins.
    control, theirs = socket.socketpair()
    with theirs, log.open("wb") as output:
        supervisor = subprocess.Popen(
            [*SUPERVISOR, str(theirs.fileno())],
            cwd=root,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    try:
        with control, control.makefile("rb") as replies:
            control.sendall(order(["/bin/sh", "-ec", script], env))
            said = replies.read().split()
    finally:
        supervisor.wait()
    if said[2:4] != [b"ended", b"0"]:
        with log.open("rb") as output:
            output.seek(max(0, log.stat().st_size - 4096))
            tail = "\n".join(output.read().decode(errors="replace").splitlines()[-_SHOWN_LINES:])
        how = f"exited {said[3].decode()}" if said[2:3] == [b"ended"] else "could not run"
        raise InputError(f"the setup of version {version.name} {how}. Its log, {log}, ends:\n{tail}")
