"""What an audit is asked for, checked before any log is read."""

import re
import time
from collections.abc import Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct

from cacheeval.cache.rules import Rule, RuleBook
from cacheeval.core.errors import InputError
from cacheeval.core.exchange import Call
from cacheeval.core.figures import Side
from cacheeval.core.metrics import METRICS, Metric
from cacheeval.core.thresholds import Limit, Thresholds
from cacheeval.core.usage import HOUR, MINUTE, Rates
from cacheeval.importers.values import seconds

_UNITS = {"m": MINUTE, "h": HOUR, "d": 24 * HOUR, "w": 7 * 24 * HOUR}


class Options(Struct, frozen=True, kw_only=True):
    """As the command line gives them."""

    paths: Sequence[Path] = ()
    old: Sequence[Path] = ()
    new: Sequence[Path] = ()
    split: str | None = None
    old_version: str | None = None
    new_version: str | None = None
    since: str | None = None
    until: str | None = None
    thresholds: Sequence[str] = ()
    suite: str | None = None
    prices: Path | None = None
    rules: Path | None = None
    host: str | None = None

    @property
    def compares(self) -> bool:
        named = (self.split, self.old_version, self.new_version)
        return bool(self.old or self.new) or any(given is not None for given in named)


class Settings(Struct, frozen=True, kw_only=True):
    """All that a worker needs besides its files."""

    prices: dict[str, Rates] = {}
    rules: tuple[Rule, ...] = ()
    host: str | None = None
    since: float | None = None
    until: float | None = None
    split: float | None = None
    versions: dict[str, Side] = {}
    thresholds: Thresholds = Thresholds()
    price_date: date | None = None
    """For every call of a comparison, so that a change of prices is no regression and hides none."""

    @property
    def needs_times(self) -> bool:
        return (self.since, self.until, self.split) != (None, None, None)

    def side_of(self, call: Call, given: Side | None) -> Side | Literal["neither"] | None:
        """`given` is the side that the call's file was named for."""
        if self.needs_times:
            at = call.at
            if at is None or at < (self.since or at) or (self.until is not None and at >= self.until):
                return "neither"
            if self.split is not None:
                return "old" if at < self.split else "new"
        return self.versions.get(call.agent_version, "neither") if self.versions else given


def settle(options: Options, cwd: Path) -> Settings:
    _check_sides(options)
    prices, rules, host, thresholds = dict[str, Rates](), tuple[Rule, ...](), options.host, Thresholds()
    if options.suite is not None or options.prices or options.rules:
        from cacheeval.suite.load import load_prices, load_rules, load_suite, prices_over

        prices = load_prices(options.prices) if options.prices else {}
        rules = load_rules(options.rules) if options.rules else ()
        if options.suite is not None:
            suite = load_suite(options.suite, cwd, with_tasks=False)
            prices = prices_over(prices, suite.prices)
            # The first match wins, so the option's rules come first.
            rules, host = (*rules, *suite.cache_rules), host or suite.provider.host
            if options.compares:
                thresholds = _changes_only(suite.thresholds)
    RuleBook(rules, host=host)
    since, until, split = (
        None if given is None else moment(given, name)
        for name, given in (
            ("--since", options.since),
            ("--until", options.until),
            ("--split", options.split),
        )
    )
    if since is not None and until is not None and since >= until:
        raise InputError("--since must be earlier than --until")
    named: tuple[tuple[str | None, Side], ...] = ((options.old_version, "old"), (options.new_version, "new"))
    return Settings(
        prices=prices,
        rules=rules,
        price_date=datetime.now(UTC).date() if options.compares else None,
        host=host,
        since=since,
        until=until,
        split=split,
        versions={name: side for name, side in named if name is not None},
        thresholds=_thresholds(options, thresholds),
    )


def moment(text: str, option: str) -> float:
    """A date or time, UTC unless it names a zone, or a span back from now."""
    if ago := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([mhdw])", text.strip().lower()):
        return time.time() - float(ago[1]) * _UNITS[ago[2]]
    if (at := seconds(text.strip().upper())) is None:
        wanted = "a date (2027-01-31), a time (2027-01-31T14:00+01:00) or a span back from now (36h, 7d)"
        raise InputError(f"expected {wanted}", f"{option} {text}")
    return at


def _check_sides(options: Options) -> None:
    versions = (options.old_version, options.new_version)
    if bool(options.old or options.new) + (options.split is not None) + (versions != (None, None)) > 1:
        raise InputError("compare in one way: --old with --new, --split, or --old-version with --new-version")
    if bool(options.old) != bool(options.new) or (options.old and options.paths):
        raise InputError("to compare two sets of logs, give each path after an --old or a --new of its own")
    if versions != (None, None) and (None in versions or versions[0] == versions[1]):
        raise InputError("--old-version and --new-version must name two agent versions")


def _thresholds(options: Options, base: Thresholds) -> Thresholds:
    if not options.thresholds:
        return base
    from cacheeval.suite.thresholds import parse_thresholds

    for option in options.thresholds:
        ((metric, limit),) = parse_thresholds([option]).overall.items()
        source, bounded = f"--threshold {option}", limit.bounded
        if METRICS[metric].needs_tasks and (bounded or limit.change is not None):
            raise InputError("traffic has no tasks, so this metric is never known", source)
        if not (options.compares or bounded):
            examples = "token_hit_rate.min=80% or cost_per_success_usd.max=0.05"
            raise InputError(f"one set of traffic takes a floor or a ceiling, such as {examples}", source)
    return parse_thresholds(options.thresholds, base)


def _changes_only(thresholds: Thresholds) -> Thresholds:
    """A suite's floors and ceilings are set for its tasks, and say nothing of production."""

    def changes(limits: dict[Metric, Limit]) -> dict[Metric, Limit]:
        return {metric: limit.unbounded() for metric, limit in limits.items()}

    by_model = {glob: changes(limits) for glob, limits in thresholds.models.items()}
    return Thresholds(changes(thresholds.overall), models=by_model)
