"""The sandbox proper: each program runs in namespaces of its own, and sees only what it needs."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from cacheeval.processes.starting import Fork, Origin, OwnMount
from cacheeval.sandbox.base import FOLDERS, OWN_COPY, WORKSPACE, Sandbox
from cacheeval.sandbox.confinement import not_as_root
from cacheeval.sandbox.mounts import IN_MEMORY, INSIDE, PORT, ROOT, Mount, sandbox_command
from cacheeval.sandbox.program import Program

_STAGE = INSIDE / "forker"
"""What a forker sees and its processes do not."""


class Bubblewrap(Sandbox):
    confined = True

    @property
    def _seen(self) -> Path:
        return INSIDE

    @property
    def _own_port(self) -> int:
        return 0 if self._suite.sandbox.network else PORT

    def _launcher(self, program: Program, bytecode: Path | None, cwd: str) -> Sequence[str]:
        own = [Mount(kind, source, Path(place)) for kind, source, place in self._own(self._folder)]
        own += [Mount("--bind", str(self._folder / OWN_COPY), ROOT)] if program.own_copy else []
        mounts = [*program.mounts, *own, *_shared(bytecode)]
        empty, network = self._folder / "empty", self._suite.sandbox.network
        command = sandbox_command(mounts, empty=empty, network=network, cwd=Path(cwd))
        return [*command, *(not_as_root() if program.helpers else ())]

    def _fork(self, program: Program, bytecode: Path | None, cwd: str) -> Fork | None:
        origin = _origin(program.mounts, bytecode, self._folder, self._suite.sandbox.network)
        return origin and Fork(origin, cwd, self._own(f"{_STAGE}/worker"))

    def _own(self, folder: Path | str) -> list[OwnMount]:
        workspace = self.workspace.name
        names = (workspace, *FOLDERS, "inbox")
        own: list[OwnMount] = [("--bind", f"{folder}/{name}", f"{INSIDE}/{name}") for name in names]
        if workspace != WORKSPACE:  # One path that a suite can spell out, whatever the trial.
            own.append(("--symlink", workspace, f"{INSIDE}/{WORKSPACE}"))
        return own

    def _share_bytecode(self, bytecode: Path) -> Path:
        for name in {WORKSPACE, self.workspace.name, *FOLDERS}:
            self._keep_out_of(bytecode, INSIDE / name)
        return INSIDE / "bytecode"


def _shared(bytecode: Path | None) -> list[Mount]:
    return [Mount("--bind", str(bytecode), INSIDE / "bytecode")] if bytecode else []


@lru_cache(256)
def _origin(mounts: tuple[Mount, ...], bytecode: Path | None, worker: Path, network: bool) -> Origin | None:
    """None where the suite opens a folder in place of one that each process must get anew."""
    made = [Path(name) for name in (*IN_MEMORY, "/dev/pts", "/proc", INSIDE)]
    covering = {place for folder in made for place in (folder, *folder.parents)}
    if any(mount.place in covering or mount.place.parts[1] == "proc" for mount in mounts):
        return None
    staged = [
        Mount("--bind", str(worker), _STAGE / "worker"),
        Mount("--tmpfs", "", _STAGE / "root"),
        # The kernel gives a new /proc only to a process that can see the whole of another.
        Mount("--bind", "/proc", _STAGE / "proc"),
    ]
    command = sandbox_command([*mounts, *_shared(bytecode), *staged], empty=worker / "empty", network=network)
    # Without this, root cannot be itself in a namespace that it makes.
    command += ["--cap-add", "CAP_SETFCAP"] if os.getuid() == 0 else []
    return Origin(tuple(command), (bytes(_STAGE), tuple(map(os.fsencode, IN_MEMORY)), not network))
