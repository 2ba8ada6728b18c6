"""cacheeval from Python. It calls the same functions as the command line, and imports them as late."""

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.core.figures import Mode
from cacheeval.core.report import Report
from cacheeval.core.verdict import Verdict
from cacheeval.report.audit import Audit
from cacheeval.report.audit import without_text as audit_without_text
from cacheeval.report.files import DEFAULT_FORMATS, write_reports
from cacheeval.report.public import without_text
from cacheeval.store.sources import read_patch, write_patch
from cacheeval.traffic.audit import options as audit_options
from cacheeval.traffic.audit.gather import gather
from cacheeval.traffic.audit.summary import summarise

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import pandas as pd

__all__ = [
    "Audit",
    "InputError",
    "Report",
    "Run",
    "audit",
    "compare_traffic",
    "load_run",
    "run",
]

StrPath = str | os.PathLike[str]
Table = Literal["checks", "findings", "trials", "calls"]

_log = logging.getLogger("cacheeval")


@dataclass(frozen=True, repr=False)
class Run:
    """A judged run."""

    report: Report
    """What `report.json` holds."""
    show_text: bool = False
    """Whether its findings keep the prompt text that differed."""
    patch: bytes = b""
    """The revert that was proved to remove a regression, for `git apply`. It holds source."""

    @property
    def verdict(self) -> Verdict:
        return self.report.verdict

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def frame(self, table: Table) -> "pd.DataFrame":
        from cacheeval.report import frames

        _check_choice("table", table, get_args(Table))
        frame: pd.DataFrame = getattr(frames, table)(self.report)
        return frame

    def write(self, out: StrPath, formats: Iterable[str] = DEFAULT_FORMATS) -> list[Path]:
        """`formats` are markdown, json, html, junit, sarif and csv."""
        written = write_reports(self.report, Path(out), formats=_several(formats), show_text=self.show_text)
        return written + write_patch(self.patch, Path(out))

    def __bool__(self) -> bool:
        """So that `assert cacheeval.run(...)` can fail."""
        return self.passed

    def __repr__(self) -> str:
        return f"<Run {self.report.run_id} ({self.report.mode}): {self.verdict}. {self.report.reason}>"

    def _repr_markdown_(self) -> str:
        from cacheeval.report import markdown

        return markdown.render(self.report, show_text=self.show_text)


def run(
    suite: StrPath | None = None,
    *,
    old: str | None = None,
    new: str | None = None,
    mode: Mode = "simulate",
    upstream: str | None = None,
    host: str | None = None,
    tasks: Iterable[str] = (),
    pairs: int | None = None,
    max_pairs: int | None = None,
    max_cost: float | None = None,
    soft_cap: bool = False,
    thresholds: Iterable[str] = (),
    prices: StrPath | None = None,
    seed: int = 0,
    jobs: int | None = None,
    cluster: str | None = None,
    unconfined: bool = False,
    measure_anyway: bool = False,
    fresh_base: bool = False,
    search_seconds: float | None = None,
    show_text: bool = False,
    cwd: StrPath = ".",
) -> Run:
    """As `cacheeval run` in `cwd`, but it writes no report. Bad input raises InputError."""
    from cacheeval import runner
    from cacheeval.culprit import find_culprit, time_limit
    from cacheeval.judging.report import assemble
    from cacheeval.runner.cluster import check_cluster

    _check_choice("mode", mode, get_args(Mode))
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be 1 or more, not {jobs}")
    folder, seconds = Path(cwd).resolve(), time_limit(search_seconds)
    options = runner.Options(
        suite=None if suite is None else os.fspath(suite),
        old=old,
        new=new,
        mode=mode,
        upstream=upstream,
        host=host,
        tasks=_several(tasks),
        pairs=pairs,
        max_pairs=max_pairs,
        max_cost=max_cost,
        soft_cap=soft_cap,
        thresholds=_several(thresholds),
        prices=None if prices is None else folder / prices,
        seed=seed,
        unconfined=unconfined,
        measure_anyway=measure_anyway,
        fresh_base=fresh_base,
    )
    if cluster is not None:
        check_cluster(cluster)
    played = runner.start(options, folder, runner.Progress(_log.info), jobs=jobs, cluster=cluster)
    report = assemble(played)
    if report.verdict == "regress" and seconds:
        _log.info("regress: %s", report.reason)
        if find_culprit(played, report, seconds, _log.info) == "interrupted":
            raise KeyboardInterrupt  # The caller is to stop too. `load_run` has the verdict.
        report = assemble(played)
    return _as_run(report, show_text, read_patch(played.stored))


def load_run(
    name: StrPath | None = None,
    *,
    thresholds: Iterable[str] = (),
    prices: StrPath | None = None,
    show_text: bool = False,
    cwd: StrPath = ".",
) -> Run:
    """A stored run, by default the last, judged again as `cacheeval report` does; or a `report.json`."""
    from cacheeval import runner
    from cacheeval.judging.report import assemble
    from cacheeval.report import json

    folder, thresholds = Path(cwd).resolve(), _several(thresholds)
    files = () if name is None else (folder / name, folder / name / "report.json")
    if file := next((file for file in files if file.is_file()), None):
        if thresholds or prices:
            raise InputError("a report cannot be judged again; name the stored run", file)
        return _as_run(json.read(file), show_text)
    options = runner.Options(thresholds=thresholds, prices=None if prices is None else folder / prices)
    stored = runner.rejudge(None if name is None else os.fspath(name), options, folder)
    return _as_run(assemble(stored), show_text, read_patch(stored.stored))


def audit(
    *paths: StrPath,
    since: str | None = None,
    until: str | None = None,
    thresholds: Iterable[str] = (),
    suite: StrPath | None = None,
    prices: StrPath | None = None,
    rules: StrPath | None = None,
    host: str | None = None,
    calls: StrPath | None = None,
    jobs: int | None = None,
    executor: "Executor | None" = None,
    show_text: bool = False,
) -> Audit:
    """As `cacheeval audit`. An `executor`, such as a Dask client's, must see the logs at the same paths."""
    options = _traffic_options(paths, since, until, thresholds, suite, prices, rules, host)
    settings = audit_options.settle(options, Path.cwd())
    scan = gather(
        options, settings, calls=None if calls is None else Path(calls), jobs=jobs, executor=executor
    )
    result = summarise(scan, settings)
    return result if show_text else audit_without_text(result)


def compare_traffic(
    *paths: StrPath,
    old: StrPath | Iterable[StrPath] = (),
    new: StrPath | Iterable[StrPath] = (),
    split: str | None = None,
    old_version: str | None = None,
    new_version: str | None = None,
    since: str | None = None,
    until: str | None = None,
    thresholds: Iterable[str] = (),
    suite: StrPath | None = None,
    prices: StrPath | None = None,
    rules: StrPath | None = None,
    host: str | None = None,
    jobs: int | None = None,
    executor: "Executor | None" = None,
    show_text: bool = False,
) -> Run:
    """As `cacheeval audit` when it compares two sets of traffic, but it writes no report."""
    from cacheeval.traffic.audit.compare import compare

    options = replace(
        _traffic_options(paths, since, until, thresholds, suite, prices, rules, host),
        old=_paths(old),
        new=_paths(new),
        split=split,
        old_version=old_version,
        new_version=new_version,
    )
    if not options.compares:
        raise InputError("say what to compare: old with new, split, or old_version with new_version")
    settings = audit_options.settle(options, Path.cwd())
    scan = gather(options, settings, jobs=jobs, executor=executor)
    return _as_run(compare(scan, options, settings), show_text)


def _traffic_options(
    paths: Iterable[StrPath],
    since: str | None,
    until: str | None,
    thresholds: Iterable[str],
    suite: StrPath | None,
    prices: StrPath | None,
    rules: StrPath | None,
    host: str | None,
) -> audit_options.Options:
    return audit_options.Options(
        paths=_paths(paths),
        since=since,
        until=until,
        thresholds=_several(thresholds),
        suite=None if suite is None else os.fspath(suite),
        prices=None if prices is None else Path(prices),
        rules=None if rules is None else Path(rules),
        host=host,
    )


def _paths(given: StrPath | Iterable[StrPath]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(path) for path in given]


def _as_run(report: Report, show_text: bool, patch: bytes = b"") -> Run:
    return Run(report if show_text else without_text(report), show_text, patch if report.culprit else b"")


def _several(given: Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _check_choice(name: str, given: str, choices: tuple[str, ...]) -> None:
    if given not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {given!r}")
