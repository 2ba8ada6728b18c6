"""The gate's checks, as rows and sentences."""

import math
from collections.abc import Sequence

from cacheeval.core.figures import Side
from cacheeval.core.metrics import METRICS, TIMES, Metric
from cacheeval.core.report import Report
from cacheeval.core.verdict import Check
from cacheeval.report import numbers, terms
from cacheeval.report.document import Item, Row, Strong, Table, Text, joined, name, plain, prose, sentence

DETECTABLE = "Smallest detectable regression"
KEPT, SCRIPTED = "Kept to transcript", ("simulate", "replay")

_CEILING = "A ceiling is the best case, as this provider does not promise a hit. `--mode replay` measures it."
_MAX_EXTRA_ROWS = 4
_OUTCOME_WORDS = {"skipped": "not gated"}


def label(report: Report, check: Check) -> Text:
    kind, _, scope = check.scope.partition(" ")
    return joined(
        [
            metric_label(report, check.metric),
            "" if check.state == "all" else check.state,
            "at your traffic" if check.at_traffic else "",
            (f"{kind} ", name(scope)) if scope else "",
            "against baseline" if check.against == "baseline" else "",
        ]
    )


def metric_label(report: Report, metric: Metric) -> str:
    if report.mode == "audit" and metric == "cost_per_success_usd":
        return "Cost per call"  # Production traffic has no successes.
    return KEPT if report.mode in SCRIPTED and metric == "success_rate" else METRICS[metric].label


def value(report: Report, check: Check, side: Side) -> str:
    figure = check.old if side == "old" else check.new
    if side == "old" and figure is None and check.against == "limit":
        return ""
    written = numbers.figure(check.metric, figure)
    if check.metric == "cost_per_success_usd" and written == numbers.UNKNOWN:
        return numbers.cost_per_success(figure, _success_rate(report, check, side))
    if side in check.ceiling:
        return f"{'≤' if check.metric == 'token_hit_rate' else '≥'}{written}"
    return written


def ceiling_mark(check: Check) -> str:
    return "" if not check.ceiling else " (ceiling)" if check.metric == "token_hit_rate" else " (at ceiling)"


def change(check: Check) -> str:
    return numbers.change(check.change, relative=check.limit.relative)


def movement(report: Report, check: Check) -> str:
    """`91.2% to 4.0% (-87.2 pt)`."""
    text = plain(joined([value(report, check, "old"), value(report, check, "new")], " to "))
    return f"{text} ({change(check)})" if change(check) else text


def line(report: Report, check: Check) -> str:
    """A check as one line of plain text."""
    limit = numbers.threshold(check.metric, check.limit)
    spread = f", 95% interval {numbers.interval(*check.interval)}" if check.interval else ""
    facts = f"{movement(report, check)}{spread}, threshold {limit}, n = {check.n:,}"
    outcome = _OUTCOME_WORDS.get(check.outcome, check.outcome)
    return plain(
        joined(
            [
                (label(report, check), ceiling_mark(check), f": {facts}: {outcome}."),
                check.note and sentence(check.note),
            ],
            " ",
        )
    )


def leading(report: Report) -> list[Check]:
    """The checks for the first screen: the run's own, and narrower ones only where they matter."""
    main: dict[tuple[str, str], Check] = {}
    extra = []
    for check in report.checks:
        if check.outcome == "skipped" and _says_nothing(report, check):
            continue
        if not check.scope and (check.metric, check.state) not in main:
            main[check.metric, check.state] = check
        elif check.outcome in ("regress", "inconclusive"):
            extra.append(check)
    blocked = {check.metric for check in main.values() if check.outcome == "regress"}
    extra = sorted((c for c in extra if c.metric not in blocked), key=lambda c: c.outcome != "regress")
    return [*main.values(), *extra[:_MAX_EXTRA_ROWS]]


def table(report: Report, checks: Sequence[Check], *, intervals: bool = True) -> list[Item]:
    """The table, then its numbered footnotes."""
    if not checks:
        return []
    with_interval = intervals and any(check.interval for check in checks)
    footnotes: dict[str, int] = {}
    rows = []
    for check in checks:
        outcome = _OUTCOME_WORDS.get(check.outcome, check.outcome)
        mark = ""
        if check.note and check.outcome != "accepted":
            mark = f" [{footnotes.setdefault(check.note, len(footnotes) + 1)}]"
        spread = numbers.interval(*check.interval) if check.interval else ""
        cells: list[Text] = [
            (label(report, check), ceiling_mark(check), mark),
            value(report, check, "old"),
            value(report, check, "new"),
            Strong(change(check)) if check.outcome == "regress" else change(check),
            *([spread] if with_interval else []),
            numbers.threshold(check.metric, check.limit),
            numbers.count(check.n),
            outcome,
        ]
        rows.append(Row(cells, check.outcome))
    header = ["Metric", "Old", "New", "Change", *["95% interval"] * with_interval, "Threshold", "n", "Result"]
    said: list[Text] = [(f"[{number}] ", sentence(note)) for note, number in footnotes.items()]
    notes = joined([*said, prose(_CEILING) if any(check.ceiling for check in checks) else ""], " ")
    return [Table(header, f"<{'>' * (len(header) - 2)}<", rows), *([notes] if notes else [])]


def key(report: Report) -> Text:
    """What the words of the first screen's table mean."""
    counted = "conversations" if report.mode == "audit" else "pairs of old and new trials"
    return terms.explained(table(report, leading(report)), n=counted)


def echoes(report: Report) -> list[Check]:
    """Checks of a task, type or model that only say again what the whole run's check of that metric says."""
    whole = {(c.metric, c.against, c.outcome, c.note) for c in report.checks if not c.scope}
    first = leading(report)
    return [
        c
        for c in report.checks
        if c.scope and (c.metric, c.against, c.outcome, c.note) in whole and c not in first
    ]


def precision(report: Report) -> list[Item]:
    """Intervals and detectable sizes, as a table of their own."""
    rows = [
        Row([label(report, c), numbers.interval(*c.interval) if c.interval else "", _detectable(c)])
        for c in _noisy(report)
    ]
    return [Table(["Metric", "95% interval", DETECTABLE], "<>>", rows)] if rows else []


def detectable(report: Report) -> Text:
    return joined(((label(report, c), " ", size) for c in _noisy(report) if (size := _detectable(c))), "; ")


def _noisy(report: Report) -> list[Check]:
    """Without noise, the smallest detectable regression is the threshold, which the table shows."""
    measured = report.mode != "simulate"
    return [check for check in leading(report) if check.interval or (measured and _detectable(check))]


def _detectable(check: Check) -> str:
    if check.detectable is None or not math.isfinite(check.detectable):
        # Leaving out a noisy metric would make the run look more sensitive than it was.
        return numbers.UNKNOWN if check.interval and check.outcome != "skipped" else ""
    return numbers.worsening(check.metric, check.detectable, relative=check.limit.relative)


def _says_nothing(report: Report, check: Check) -> bool:
    untimed = report.mode == "simulate" and check.metric in TIMES
    return untimed or (check.old is None and check.new is None)


def _success_rate(report: Report, check: Check, side: Side) -> float | None:
    if check.scope:
        part = next((b for b in report.breakdowns if f"{b.by} {b.name}" == check.scope), None)
        metrics = getattr(part, side, None)
    else:
        metrics = getattr(report.versions.get(side), check.state, None)
    return metrics.success_rate if metrics else None
