"""The new version's warm hit rate and cost per success across stored reports."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from cacheeval.core.errors import InputError
from cacheeval.core.verdict import Outcome, Verdict
from cacheeval.report import json, numbers, summary
from cacheeval.report.document import Item, Row, Strong, Table, Text, joined, name, names, printable

_BAR_WIDTH = 5


class Point(Struct, frozen=True):
    created: str
    version: str
    commit: str | None
    verdict: Verdict
    accepted: bool
    """A regression in it was accepted."""
    trials: int | None
    token_hit_rate: float | None
    cost_per_success_usd: float | None
    success_rate: float | None
    models: tuple[str, ...]
    price_date: str
    file: str


class Series(Struct, frozen=True):
    """The runs of one suite in one mode, oldest first. Modes are never pooled."""

    suite: str
    mode: str
    points: list[Point]


def collect(paths: Iterable[Path]) -> tuple[list[Series], list[InputError]]:
    """Also returns what was wrong with each `report.json` that turned up in a folder and is not ours."""
    runs: defaultdict[tuple[str, str], dict[object, Point]] = defaultdict(dict)
    unreadable = []
    for path in paths:
        for file in sorted(path.rglob("report.json")) if path.is_dir() else [path]:
            try:
                report = json.read(file)
            except InputError as error:
                if file == path:
                    raise
                unreadable.append(error)
                continue
            if "new" not in report.versions:
                continue
            about, metrics = report.about.get("new"), report.versions["new"].usual
            # An invalid run measured nothing trustworthy, so it is listed without figures.
            trusted = report.verdict != "invalid"
            point = Point(
                created=report.created,
                version=about.name if about else "",
                commit=about.commit if about else None,
                verdict=report.verdict,
                accepted=any(check.outcome == "accepted" for check in report.checks),
                trials=metrics.trials,
                token_hit_rate=metrics.token_hit_rate if trusted else None,
                cost_per_success_usd=metrics.cost_per_success_usd if trusted else None,
                success_rate=metrics.success_rate if trusted else None,
                models=about.models if about else (),
                price_date=report.price_date,
                file=str(file),
            )
            # A run that was copied, or judged again, counts once.
            runs[report.suite, report.mode][report.run_id or file.resolve()] = point
    series = [
        Series(*key, sorted(runs[key].values(), key=lambda point: point.created)) for key in sorted(runs)
    ]
    return series, unreadable


def describe(series: Series) -> list[Item]:
    title = joined(
        [series.suite and name(series.suite), series.mode, numbers.plural(len(series.points), "run")]
    )
    dearest = max((point.cost_per_success_usd or 0 for point in series.points), default=0)
    rows = [
        Row(
            [
                printable(point.created[:16].replace("T", " ")),
                _version(point, series.points),
                numbers.rate(point.token_hit_rate),
                _bar(point.token_hit_rate, 1),
                numbers.cost_per_success(point.cost_per_success_usd, point.success_rate),
                _bar(point.cost_per_success_usd, dearest),
                "invalid" if point.verdict == "invalid" else _outcome(point),
            ],
            _outcome(point),
        )
        for point in series.points
    ]
    table = Table(["When (UTC)", "Version", "Hit rate", "", "Per success", "", "Verdict"], "<<><><<", rows)
    return [(Strong(summary.BASES[series.mode][0]), ": ", title), table, *_remarks(series.points)]


def _version(point: Point, points: Sequence[Point]) -> Text:
    """Whatever tells it from the other runs: its name, its commit, or both."""
    commit = (point.commit or "")[:7]
    if not commit:
        return name(point.version)
    if commit in point.version or len({each.version for each in points}) == 1:
        return name(commit)
    one_commit = len({each.commit for each in points}) == 1
    return name(point.version), "" if one_commit else (" ", name(commit))


def _outcome(point: Point) -> Outcome:
    if point.verdict == "invalid":
        return "skipped"
    return "accepted" if point.verdict == "pass" and point.accepted else point.verdict


def _bar(value: float | None, full: float) -> str:
    return "#" * round(_BAR_WIDTH * min(value / full, 1)) if value and full > 0 else ""


def _remarks(points: Sequence[Point]) -> list[Text]:
    known = [point for point in points if point.token_hit_rate is not None]
    if len(known) < 2:
        return []
    first, last = known[0], known[-1]
    hits = numbers.between(first.token_hit_rate, last.token_hit_rate, relative=False)
    cost = numbers.between(first.cost_per_success_usd, last.cost_per_success_usd, relative=True)
    remarks: list[Text] = [
        f"First to last: token hit rate {hits}, cost per success {cost or numbers.UNKNOWN}."
    ]
    if len({point.models for point in known}) > 1:
        models = sorted({model for point in known for model in point.models})
        remarks.append(("The models differ between runs: ", names(models), "."))
    if len({point.trials for point in known}) > 1:
        remarks.append("The number of trials differs between runs, so their tasks may too.")
    return [joined(remarks, " ")]
