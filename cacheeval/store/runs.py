"""A run on disk: what was planned, each finished trial, and every charge.

.cacheeval/runs/ID/
    run.json              the plan, with the suite as it was
    TAG.exchanges.zst     a trial's exchanges, written as they happen
    TAG.json              the trial, written once it has finished
    TAG.log               the end of the agent's output, if the trial failed
    baseline.json         the baseline that it is judged against, as it was
    ledger                a line per charge or refund
    end.json              written when the run stops by itself
"""

import fcntl
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from cacheeval.core.errors import InputError
from cacheeval.core.exchange import Exchange
from cacheeval.core.figures import Mode, Side
from cacheeval.core.trial import Trial
from cacheeval.core.usage import Rates
from cacheeval.store.exchanges import SUFFIX, Recording, read_exchanges
from cacheeval.store.private import private_folder, write_atomically
from cacheeval.suite.model import Suite, Version

FORMAT = 1
PRIVATE = ".cacheeval"

_T = TypeVar("_T")


class Plan(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    id: str
    created: datetime
    price_date: date
    mode: Mode
    suite: Suite
    """With only the tasks that this run uses."""
    versions: dict[Side, Version]
    """Without `old` when a baseline stands in for it, or is being made."""
    first_pairs: int
    max_pairs: int
    seed: int
    confined: bool
    command: str = ""
    left_out: dict[str, str] = {}
    """Scenarios that no task of this run exercises, and why."""
    task_digests: dict[str, str] = {}
    trees: dict[Side, str] = {}
    """Digests of the versions' checkouts, so that a resumed run measures the same code."""
    for_baseline: bool = False
    threshold_options: tuple[str, ...] = ()
    price_options: dict[str, Rates] = {}
    """What the command line laid over the suite, which still holds when the run is judged again."""


class End(Struct, frozen=True):
    kind: Literal["done", "budget", "credentials", "outage", "unreached"]
    reason: str = ""
    last_look: bool = False
    """No pairs or dollars were left for another look."""


class StoredRun:
    def __init__(self, folder: Path) -> None:
        self.folder, self.private = folder, folder.parent.parent
        self.baseline_file, self._ledger = folder / "baseline.json", folder / "ledger"
        stated = _read(folder / "run.json", _Stamp).format
        if stated > FORMAT:
            raise InputError(
                f"a newer cacheeval stored this run (format {stated}); upgrade to open it", folder
            )
        self.plan = _read(folder / "run.json", Plan)

    @classmethod
    def create(cls, cwd: Path, plan: Plan) -> "StoredRun":
        folder = private_folder(cwd / PRIVATE) / "runs" / plan.id
        folder.mkdir(parents=True)
        write_atomically(folder / "run.json", msgspec.json.encode(plan), durable=True)
        return cls(folder)

    @classmethod
    def find(cls, cwd: Path, name: str | None = None, *, suite: str | None = None) -> "StoredRun":
        """The run with this id or folder; without one, the newest."""
        runs = cwd / PRIVATE / "runs"
        if name is not None:
            # By default a run's reports go to a folder that is named after it.
            for folder in (runs / name, cwd / name, runs / Path(name).name):
                if (folder / "run.json").is_file():
                    return cls(folder)
            raise InputError(f"there is no stored run named {name}", runs)
        for file in sorted(runs.glob("*/run.json"), reverse=True):
            run = cls(file.parent)
            if suite is None or (suite == run.plan.suite.name and not run.plan.for_baseline):
                return run
        raise InputError(
            f"no run{f' of {suite}' if suite else ''} is stored here; `cacheeval run` makes one", runs
        )

    def replan(self, plan: Plan) -> None:
        write_atomically(self.folder / "run.json", msgspec.json.encode(plan), durable=True)
        self.plan = plan

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Two processes that resumed one run would each spend up to its cap."""
        with (self.folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError("another cacheeval is working on this run", self.folder) from None
            yield

    def recording(self, tag: str) -> Recording:
        return Recording(self.folder / f"{tag}{SUFFIX}")

    def exchanges(self, tag: str, expected: int = 0) -> Iterator[Exchange]:
        path = self.folder / f"{tag}{SUFFIX}"
        for exchange in read_exchanges(path):
            expected -= 1
            yield exchange
        if expected > 0:
            raise InputError("this recording has been cut short since its trial ended", path)

    def log(self, tag: str) -> Path:
        return self.folder / f"{tag}.log"

    def attachments(self, tag: str) -> list[Path]:
        """Those of a trial's recording and log that exist."""
        return [file for file in (self.folder / f"{tag}{SUFFIX}", self.log(tag)) if file.exists()]

    def attach(self, name: str, data: bytes) -> None:
        """Keep a recording or log that was made on another machine."""
        file = self.folder / Path(name).name
        write_atomically(file, data)
        file.chmod(0o600)

    def add(self, trial: Trial) -> None:
        paid = self.plan.mode != "simulate"
        write_atomically(self.folder / f"{trial.tag}.json", msgspec.json.encode(trial), durable=paid)

    def trials(self) -> list[Trial]:
        return sorted(
            (_read(path, Trial) for path in self.folder.glob("[0-9]*.json")), key=lambda t: t.started
        )

    def charge(self, amount: tuple[float, int]) -> None:
        entry = f"\n{amount[0]!r} {amount[1]};".encode()
        while entry:  # A filling disk takes part of it, and raises at the rest.
            entry = entry[os.write(self._open_ledger, entry) :]

    @cached_property
    def _open_ledger(self) -> int:
        descriptor = os.open(self._ledger, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        weakref.finalize(self, os.close, descriptor)
        return descriptor

    def spent(self) -> tuple[float, int]:
        """Dollars, and tokens of models with no price. A call that never settled counts at its worst."""
        ledger = self._ledger
        lines = ledger.read_text(errors="replace").splitlines() if ledger.exists() else []
        # A full disk can cut a line short, which is why each has a closing mark.
        entries = [line[:-1].split() for line in lines if line.endswith(";")]
        try:
            return max(0.0, sum(float(usd) for usd, _ in entries)), sum(int(tokens) for _, tokens in entries)
        except ValueError:
            raise InputError("this stored file is damaged, so what was spent is unknown", ledger) from None

    @property
    def end(self) -> End | None:
        path = self.folder / "end.json"
        return _read(path, End) if path.exists() else None

    def mark_end(self, end: End | None) -> None:
        if end is None:
            (self.folder / "end.json").unlink(missing_ok=True)
        else:
            write_atomically(self.folder / "end.json", msgspec.json.encode(end))


class _Stamp(Struct):
    format: int


def _read(path: Path, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"this stored file is damaged: {error}", path) from None
