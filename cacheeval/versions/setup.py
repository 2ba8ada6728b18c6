"""Runs a version's setup command: the user's own shell command, in the user's own environment."""

import os
import shlex
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from shutil import which

from cacheeval.core.errors import InputError
from cacheeval.core.git import outside_hooks
from cacheeval.processes.command import fill
from cacheeval.processes.environment import without_provider_keys
from cacheeval.processes.starting import SUPERVISOR, order
from cacheeval.store.private import owner_only
from cacheeval.suite.model import Version
from cacheeval.versions.packages.lending import install_folders, is_environment
from cacheeval.versions.packages.python_packages import (
    environment_of,
    installed_versions,
    local_packages,
    sites_of,
)
from cacheeval.versions.stand_in import OWN_ENVIRONMENT

_SHOWN_LINES = 20


def run_refs_setup(
    version: Version, root: Path, tree: Path, log: Path, key_env: str | None, seconds: float | None = None
) -> None:
    """It must not install where the working tree's version finds its packages."""
    active = filter(None, (environment_of(Path(name)) for name in (which("python3"), sys.executable) if name))
    shared = {*active, *filter(is_environment, install_folders(tree))}
    before = {prefix: _installed(prefix) for prefix in shared}
    run_setup(version, root, log, key_env, unset=("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), seconds=seconds)
    for prefix in sorted(shared):
        if _installed(prefix) != before[prefix]:
            raise InputError(
                f"the setup of version {version.name} installed into {prefix}, which both versions would "
                f"share. Install your own packages there again, then {OWN_ENVIRONMENT}"
            )


def _installed(prefix: Path) -> object:
    return installed_versions(prefix), [
        package for site in sites_of(prefix) for package in local_packages(site)
    ]


def run_setup(
    version: Version,
    root: Path,
    log: Path,
    key_env: str | None,
    unset: Sequence[str] = (),
    seconds: float | None = None,
) -> None:
    """One that takes over `seconds` is ended, and raises TimeoutError."""
    if not version.setup:
        return
    script = fill(version.setup, {"root": shlex.quote(str(root)), "python": shlex.quote(sys.executable)})
    env = outside_hooks(without_provider_keys(os.environ, key_env)) | {"PWD": str(root)}
    env = {name: value for name, value in env.items() if name not in unset}
    # Supervised like an agent, so that an interrupted setup is not still writing when the next begins.
    control, theirs = socket.socketpair()
    with theirs, open(log, "wb", opener=owner_only) as output:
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
            control.settimeout(seconds)
            said = replies.read().split()
    finally:
        supervisor.wait()
    if said[2:4] != [b"ended", b"0"]:
        with log.open("rb") as output:
            output.seek(max(0, log.stat().st_size - 4096))
            tail = "\n".join(output.read().decode(errors="replace").splitlines()[-_SHOWN_LINES:])
        how = f"exited {said[3].decode()}" if said[2:3] == [b"ended"] else "could not run"
        raise InputError(f"the setup of version {version.name} {how}. Its log, {log}, ends:\n{tail}")
