"""Traffic added up, in bounded memory. Sums made in different processes merge."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from zlib import crc32

from msgspec import Struct

from cacheeval.core.figures import Side, Tally
from cacheeval.core.findings import Break
from cacheeval.core.usage import HOUR
from cacheeval.diagnose.grouping import FindingTally
from cacheeval.importers import Problem
from cacheeval.measure.accuracy import AccuracyTally
from cacheeval.measure.metrics import merge_tally
from cacheeval.report.audit import Coverage
from cacheeval.traffic.audit.contents import ToolCosts
from cacheeval.traffic.audit.lifetimes import OtherLifetimes, Shift
from cacheeval.traffic.audit.timeline import Periods

MAX_NAMES = 5000
"""Days, models, agent versions or conversations that are kept apart."""
MAX_PROBLEMS = 1000
OTHERS = "(others)"
_POOLS = 1000
_DAY_S = 24 * HOUR


class Sums(Struct, gc=False):
    """Some calls to one model."""

    file: str
    tally: Tally
    uncached_usd: float = 0.0
    lost_usd: float | None = 0.0
    causes: dict[str, int] = {}
    """Lost tokens."""
    silent: int = 0
    """Calls with no usage at all."""
    uncounted: int = 0
    """Calls with usage but no cache counts."""
    impossible: int = 0

    @property
    def priced(self) -> int:
        return self.tally.calls - self.silent - self.tally.calls_unpriced

    def count_break(self, found: Break) -> None:
        if not found.hidden:  # Its tokens count under the break in front of it.
            self._lose({found.cause: found.lost_tokens}, found.lost_usd)

    def merge(self, other: "Sums") -> None:
        merge_tally(self.tally, other.tally)
        self.uncached_usd += other.uncached_usd
        self.silent += other.silent
        self.uncounted += other.uncounted
        self.impossible += other.impossible
        self._lose(other.causes, other.lost_usd)

    def _lose(self, causes: dict[str, int], usd: float | None) -> None:
        for cause, tokens in causes.items():
            self.causes[cause] = self.causes.get(cause, 0) + tokens
        self.lost_usd = None if self.lost_usd is None or usd is None else self.lost_usd + usd


ByModel = dict[str, Sums]


def add_up(by_model: ByModel) -> Sums:
    return _sum(by_model.values())


def _sum(parts: Collection[Sums]) -> Sums:
    """One part is its own sum, so the result is not to be changed."""
    if len(parts) == 1:
        return next(iter(parts))
    total = Sums(next((sums.file for sums in parts), ""), Tally())
    for sums in parts:
        total.merge(sums)
    return total


def harm(by_model: ByModel) -> tuple[float, int, float]:
    """Sorts the worst last."""
    parts = by_model.values()
    return (
        sum(sums.lost_usd or 0 for sums in parts),
        sum(sum(sums.causes.values()) for sums in parts),
        sum(sums.tally.cost.usd for sums in parts),
    )


@dataclass
class Table:
    """Sums by name. Past the limit the least harmful are pooled, each name always into the same pool."""

    named: dict[str, ByModel] = field(default_factory=dict)
    pools: dict[int, ByModel] = field(default_factory=dict)

    def add(self, name: str, model: str, sums: Sums) -> None:
        if name not in self.named and len(self.named) >= 2 * MAX_NAMES:
            self._pool(sorted(self.named, key=lambda name: harm(self.named[name]))[:MAX_NAMES])
        _merge(self.named.setdefault(name, {}), {model: sums})

    def merge(self, other: "Table") -> None:
        for name, by_model in other.named.items():
            for model, sums in by_model.items():
                self.add(name, model, sums)
        for number, by_model in other.pools.items():
            _merge(self.pools.setdefault(number, {}), by_model)

    def units(self) -> list[ByModel]:
        """Groups of calls that share no name, and so count as independent."""
        if not self.pools:
            return list(self.named.values())
        pooled = Table()
        pooled.merge(self)
        pooled._pool(list(pooled.named))
        return [by_model for _, by_model in sorted(pooled.pools.items())]

    def _pool(self, names: list[str]) -> None:
        for name in names:
            number = crc32(name.encode(errors="replace")) % _POOLS
            _merge(self.pools.setdefault(number, {}), self.named.pop(name))


def _merge(into: ByModel, more: ByModel) -> None:
    for model, sums in more.items():
        if model not in into and len(into) >= MAX_NAMES:
            model = OTHERS
        if model not in into:
            into[model] = Sums(sums.file, Tally())
        into[model].merge(sums)


@dataclass
class Ledger:
    """One set of traffic."""

    models: ByModel = field(default_factory=dict)
    days: Table = field(default_factory=Table)
    periods: Periods = field(default_factory=Periods)
    versions: Table = field(default_factory=Table)
    conversations: Table = field(default_factory=Table)

    def add(self, model: str, version: str, conversation: str, periods: dict[int | None, Sums]) -> None:
        """`periods` has a conversation's calls to one model, by when their period starts."""
        days: defaultdict[int | None, list[Sums]] = defaultdict(list)
        for at, sums in periods.items():
            days[at and at - at % _DAY_S].append(sums)
        by_day = {at: _sum(parts) for at, parts in days.items()}
        whole = _sum(by_day.values())
        _merge(self.models, {model: whole})
        self.conversations.add(conversation, model, whole)
        for sums in (whole, *by_day.values(), *periods.values()):
            sums.tally.ttft_ms = []  # Only the totals and the gate need these.
        self.versions.add(version, "", whole)
        for at, sums in by_day.items():
            self.days.add("" if at is None else datetime.fromtimestamp(at, UTC).date().isoformat(), "", sums)
        for at, sums in periods.items():
            if at is not None:
                self.periods.add(at, sums.tally)

    def merge(self, other: "Ledger") -> None:
        _merge(self.models, other.models)
        self.days.merge(other.days)
        self.periods.merge(other.periods)
        self.versions.merge(other.versions)
        self.conversations.merge(other.conversations)


@dataclass
class Scan:
    """All that is kept of some files."""

    ledgers: dict[Side | None, Ledger] = field(default_factory=dict)
    """By side in a comparison, else under None."""
    findings: FindingTally = field(default_factory=FindingTally)
    accuracy: AccuracyTally = field(default_factory=AccuracyTally)
    coverage: Coverage = field(default_factory=Coverage)
    span: tuple[float, float] | None = None
    """The times of the first and the last call that count."""
    versions_seen: set[str] = field(default_factory=set)
    files: int = 0
    problems: list[Problem] = field(default_factory=list)
    problem_count: int = 0
    longer: Shift = field(default_factory=Shift)
    shorter: Shift = field(default_factory=Shift)
    """What the other cache lifetimes would change."""
    untimed: bool = False
    tools: ToolCosts = field(default_factory=ToolCosts)

    def ledger(self, side: Side | None) -> Ledger:
        if side not in self.ledgers:
            self.ledgers[side] = Ledger()
        return self.ledgers[side]

    def note_span(self, first: float, last: float) -> None:
        self.span = (min(first, self.span[0]), max(last, self.span[1])) if self.span else (first, last)

    def note_lifetimes(self, other: "Scan | OtherLifetimes") -> None:
        self.longer.add(other.longer)
        self.shorter.add(other.shorter)
        self.untimed |= other.untimed

    def note_problems(self, problems: list[Problem], count: int) -> None:
        self.problem_count += count
        self.problems += problems[: MAX_PROBLEMS - len(self.problems)]

    def merge(self, other: "Scan") -> None:
        for side, ledger in other.ledgers.items():
            self.ledger(side).merge(ledger)
        self.findings.merge(other.findings)
        self.accuracy.merge(other.accuracy)
        for name in Coverage.__struct_fields__:
            own, more = getattr(self.coverage, name), getattr(other.coverage, name)
            total = dict(Counter(own) + Counter(more)) if isinstance(own, dict) else own + more
            setattr(self.coverage, name, total)
        if other.span:
            self.note_span(*other.span)
        self.versions_seen |= other.versions_seen
        self.files += other.files
        self.note_lifetimes(other)
        self.tools.merge(other.tools)
        self.note_problems(other.problems, other.problem_count)
