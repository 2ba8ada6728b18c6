"""Where bubblewrap cannot run: a trial has folders of its own, but the user's access to everything else."""

from collections.abc import Sequence
from pathlib import Path

from cacheeval.processes.starting import Fork, Origin
from cacheeval.sandbox.base import Sandbox
from cacheeval.sandbox.program import Program
from cacheeval.suite.model import Suite


class Unconfined(Sandbox):
    confined = False

    def __init__(self, suite: Suite, private: Path) -> None:
        super().__init__(suite, private)
        self._barriers: set[Path] = set()
        self.alias = self._folder.name, "cacheeval" + "0" * 12

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        for barrier in self._barriers:
            barrier.unlink(missing_ok=True)

    @property
    def _seen(self) -> Path:
        return self._folder

    @property
    def _own_port(self) -> int:
        return 0

    def _launcher(self, program: Program, bytecode: Path | None, cwd: str) -> Sequence[str]:
        return ()

    def _fork(self, program: Program, bytecode: Path | None, cwd: str) -> Fork:
        return Fork(Origin(), cwd)

    def _share_bytecode(self, bytecode: Path) -> Path:
        self._barriers.add(self._keep_out_of(bytecode, self._folder))
        return bytecode
