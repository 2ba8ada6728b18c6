"""A run on disk: what was planned, each finished trial, and every charge.

.cacheeval/runs/ID/
    run.json              the plan, with the suite as it was
    TAG.exchanges.zst     a trial's exchanges, written as they happen
    TAG.json              the trial, written once it has finished
    TAG.log               the end of the agent's output, if the trial failed
    TAG.answer            the agent's last answer
    TAG.service.exchanges.zst   the calls outside any conversation of the service that this trial started
    TAG.judge.exchanges.zst     what the judge of its rubrics was asked, and said
    baseline.json         the baseline that it is judged against, as it was
    base.json.gz          the old version's trials, if the run passed on a stored base and so played none
    kept.json.gz          in `live`, the old version's trials from earlier runs
    sources.json          the findings' lines, and what the search for a regression's line found
    revert.patch          the revert that it proved
    ledger                a line per charge or refund
    end.json              written when the run stops by itself, with a list of what the run then held
"""

import fcntl
import math
import os
import weakref
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from cacheeval.core.errors import InputError
from cacheeval.core.exchange import Exchange
from cacheeval.core.figures import Mode, Side
from cacheeval.core.trial import Trial
from cacheeval.core.usage import Rates
from cacheeval.store.coherence import gaps, plan_faults, trial_faults
from cacheeval.store.exchanges import SUFFIX, Recording, read_exchanges
from cacheeval.store.private import PRIVATE as PRIVATE
from cacheeval.store.private import owner_only, private_folder, write_atomically
from cacheeval.suite.model import Suite, Version

FORMAT = 1
OUTSIDE = ".service"
"""After a tag, it names the recording of what a service asks outside any conversation."""
JUDGE = ".judge"
"""Likewise for the calls that judged the trial's rubrics."""
_TRIALS = "[0-9]*.json"
_UNSAVED_S = 60
"""Linux and macOS take about half as long to put a write on the disk."""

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
    tasks_left_out: dict[str, str] = {}
    """The suite's other tasks, and why."""
    lost_scenarios: dict[str, str] = {}
    """Tasks that only the new version has no command for, and what it lacks."""
    checked_free: tuple[str, ...] = ()
    """Scenarios and tasks that a simulated run found no break in, just before this one."""
    before_paid: Mode | None = None
    """This is the free check of a run that was asked for in that mode."""
    began_on_base: bool = False
    """The old version's trials were taken from a stored base, at least at first."""
    keys: dict[Side, str] = {}
    """In `live`: under which each version's trials are kept for later runs."""
    task_digests: dict[str, str] = {}
    trees: dict[Side, str] = {}
    """Digests of the versions' checkouts, so that a resumed run measures the same code."""
    for_baseline: bool = False
    threshold_options: tuple[str, ...] = ()
    price_options: dict[str, Rates] = {}
    """What the command line laid over the suite, which still holds when the run is judged again."""


class End(Struct, frozen=True):
    kind: Literal["done", "budget", "credentials", "outage", "unreached", "invalid"]
    reason: str = ""
    last_look: bool = False
    """No pairs or dollars were left for another round."""


class _Held(Struct):
    """Beside `End` in its file. The first release did not write it."""

    checksums: dict[str, int] | None = None
    """The CRC-32 of the baseline and of each trial, by file name."""
    ledger_bytes: int = 0


class StoredRun:
    def __init__(self, folder: Path) -> None:
        self.folder, self.private = folder, folder.parent.parent
        self.baseline_file, self.ledger_file = folder / "baseline.json", folder / "ledger"
        self.base_file, self.kept_file = folder / "base.json.gz", folder / "kept.json.gz"
        stated = _read(folder / "run.json", _Stamp).format
        if stated > FORMAT:
            raise InputError(
                f"a newer cacheeval stored this run (format {stated}); upgrade to open it", folder
            )
        self.plan = _read(folder / "run.json", Plan)
        for fault in plan_faults(self.plan):
            raise _damaged(fault, folder / "run.json")

    @classmethod
    def create(cls, cwd: Path, plan: Plan) -> "StoredRun":
        folder = private_folder(cwd / PRIVATE / "runs") / plan.id
        folder.mkdir(mode=0o700)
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
        for folder in sorted(runs.glob("*/"), reverse=True):
            # One that has lost its plan is not passed over, or an older run's verdict would stand in.
            if not (folder / "run.json").exists() and not any(folder.glob(_TRIALS)):
                continue
            run = cls(folder)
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
        private_folder(self.folder)  # It may be resumed long after it was made, or from a copy.
        with open(self.folder / "lock", "w", opener=owner_only) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError("another cacheeval is working on this run", self.folder) from None
            yield

    def recording(self, tag: str) -> Recording:
        return Recording(self.recording_file(tag))

    def recording_file(self, tag: str) -> Path:
        return self.folder / f"{tag}{SUFFIX}"

    def exchanges(self, tag: str, expected: int = 0) -> Iterator[Exchange]:
        path = self.recording_file(tag)
        with _reading(path):
            for exchange in read_exchanges(path):
                expected -= 1
                yield exchange
        if expected > 0:
            raise InputError("this recording has been cut short since its trial ended", path)

    def log(self, tag: str) -> Path:
        return self.folder / f"{tag}.log"

    def output(self, tag: str) -> str:
        """The end of what the agent wrote, which is kept when the trial fails."""
        return self.log(tag).read_bytes().decode(errors="replace") if self.log(tag).exists() else ""

    def answer_file(self, tag: str) -> Path:
        return self.folder / f"{tag}.answer"

    def tags(self) -> set[str]:
        """All that name a file, whether or not their trial finished."""
        return {file.name.partition(".")[0] for file in self.folder.glob("[0-9]*")}

    def attachments(self, tag: str) -> list[Path]:
        """Those of a trial's recordings, log and answer that exist."""
        endings = (SUFFIX, OUTSIDE + SUFFIX, JUDGE + SUFFIX, ".log", ".answer")
        return [file for ending in endings if (file := self.folder / f"{tag}{ending}").exists()]

    def attach(self, name: str, data: bytes) -> None:
        """Keep a trial's recording, log or answer. It counts for nothing until the trial is added."""
        with open(self.folder / Path(name).name, "wb", opener=owner_only) as file:
            file.write(data)

    def attach_answer(self, tag: str, answer: str) -> None:
        self.attach(self.answer_file(tag).name, answer.encode(errors="replace"))

    def add(self, trial: Trial) -> None:
        """It does not wait for the disk: `drop_unsaved` makes up for a power cut."""
        write_atomically(self.folder / f"{trial.tag}.json", msgspec.json.encode(trial))

    def drop_unsaved(self) -> None:
        """A machine that goes down loses its last writes. Forget the trials from the first such loss on.

        Later trials may rest on that one. Damage to an older file has another cause, and is still refused.
        """
        if self.end is not None:
            return
        with self.exclusively():
            written = {file: file.stat().st_mtime for file in self.folder.glob(_TRIALS)}
            since = max(written.values(), default=0) - _UNSAVED_S
            lost = [at for file, at in written.items() if at > since and not self._is_whole(file)]
            first = min(lost, default=math.inf)
            for file in (file for file, at in written.items() if at >= first):
                file.unlink()

    def _is_whole(self, file: Path) -> bool:
        try:
            self.check_recording(_read(file, Trial))
        except InputError:
            return False
        return True

    def check_recording(self, trial: Trial) -> None:
        deque(self.exchanges(trial.tag, trial.exchanges), maxlen=0)

    def trials(self) -> list[Trial]:
        """Refuses a run that has lost a file, or whose files contradict each other."""
        end = self.end  # First, as a run that is under way may end while its trials are read.
        trials = {path.stem: _read(path, Trial) for path in sorted(self.folder.glob(_TRIALS))}
        if end is not None and (then := _read(self.folder / "end.json", _Held)).checksums is not None:
            self._check_against(then)
            end = None  # That list is exact. How it ended only suggests which trials it must have played.
        for tag, fault in trial_faults(self.plan, trials):
            raise _damaged(fault, self.folder / f"{tag}.json")
        for gap in gaps(self.plan, trials, end):
            raise InputError(f"this stored run is damaged: {gap} is missing", self.folder)
        return sorted(trials.values(), key=lambda trial: trial.started)

    def _held(self) -> _Held:
        names = (_TRIALS, self.baseline_file.name, self.base_file.name, self.kept_file.name)
        files = sorted(file for name in names for file in self.folder.glob(name))
        checksums = {file.name: zlib.crc32(_bytes(file)) for file in files}
        return _Held(checksums, self.ledger_file.stat().st_size if self.ledger_file.exists() else 0)

    def _check_against(self, then: _Held) -> None:
        now, listed = self._held(), then.checksums or {}
        for name, _ in sorted(listed.items() ^ (now.checksums or {}).items()):
            file = self.folder / name
            how = "removed" if not file.exists() else "changed" if name in listed else "added"
            raise InputError(f"this file was {how} after its run ended, as end.json shows", file)
        if now.ledger_bytes < then.ledger_bytes:
            raise _damaged("it has been cut short, so what was spent is unknown", self.ledger_file)

    def charge(self, amount: tuple[float, int]) -> None:
        entry = f"\n{amount[0]!r} {amount[1]};".encode()
        while entry:  # A filling disk takes part of it, and raises at the rest.
            entry = entry[os.write(self._open_ledger, entry) :]

    @cached_property
    def _open_ledger(self) -> int:
        descriptor = os.open(self.ledger_file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        weakref.finalize(self, os.close, descriptor)
        return descriptor

    def was_charged(self) -> bool:
        return self.ledger_file.exists() and b";" in _bytes(self.ledger_file)

    def spent(self) -> tuple[float, int]:
        """Dollars, and tokens of models with no price. A call that never settled counts at its worst."""
        ledger = self.ledger_file
        lines = _bytes(ledger).decode(errors="replace").splitlines() if ledger.exists() else []
        # A full disk can cut a line short, which is why each has a closing mark.
        entries = [line[:-1].split() for line in lines if line.endswith(";")]
        with suppress(ValueError):
            dollars, tokens = sum(float(usd) for usd, _ in entries), sum(int(count) for _, count in entries)
            # Refunds that cancel every charge may leave a rounding error.
            if -1e-6 < dollars < math.inf and tokens >= 0:
                return max(0.0, dollars), tokens
        raise InputError("this stored file is damaged, so what was spent is unknown", ledger)

    @property
    def end(self) -> End | None:
        path = self.folder / "end.json"
        return _read(path, End) if path.exists() else None

    def mark_end(self, end: End | None) -> None:
        if end is None:
            (self.folder / "end.json").unlink(missing_ok=True)
        else:
            write_atomically(
                self.folder / "end.json", msgspec.json.encode(asdict(end) | asdict(self._held()))
            )


class _Stamp(Struct):
    format: int


def _read(path: Path, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(_bytes(path), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _damaged(str(error), path) from None


def _bytes(path: Path) -> bytes:
    with _reading(path):
        return path.read_bytes()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"this file of a stored run cannot be read: {error.strerror}", path) from None


def _damaged(cause: str, path: Path) -> InputError:
    return InputError(f"this stored file is damaged: {cause}", path)
