"""What is folded below the first screen."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from cacheeval.core.figures import SIDES, STATES, Metrics
from cacheeval.core.findings import Alternative, Part, PartChange
from cacheeval.core.report import Breakdown, ModelAccuracy, Report, VersionInfo
from cacheeval.report import checks, findings, numbers, summary
from cacheeval.report.document import (
    Command,
    Item,
    Row,
    Section,
    Table,
    Text,
    joined,
    name,
    names,
    printable,
    prose,
    sentence,
)

BY_TASK = "By task"
COMPARED = ("Token hit rate", "Lost reuse", "Cost per success", "Success rate")

_FIGURES: dict[str, Callable[[Metrics], str]] = {
    "Trials": lambda m: numbers.count(m.trials),
    "Calls": lambda m: numbers.count(m.calls),
    "Calls without usage": lambda m: numbers.count(m.calls_missing_usage),
    "Input tokens": lambda m: numbers.count(m.input_tokens),
    "Read from cache": lambda m: numbers.count(m.read_tokens),
    "Written to cache": lambda m: numbers.count(m.write_tokens),
    "Output tokens": lambda m: numbers.count(m.output_tokens),
    "Token hit rate": lambda m: numbers.rate(m.token_hit_rate),
    "Request hit rate": lambda m: numbers.rate(m.request_hit_rate),
    "Lost reuse": lambda m: numbers.rate(m.lost_reuse),
    "Cost": lambda m: numbers.usd(m.cost_usd),
    "Success rate": lambda m: numbers.rate(m.success_rate),
    "Cost per success": lambda m: numbers.cost_per_success(m.cost_per_success_usd, m.success_rate),
    "TTFT p50": lambda m: numbers.milliseconds(m.ttft_ms.p50),
    "TTFT p95": lambda m: numbers.milliseconds(m.ttft_ms.p95),
    "TTFT samples": lambda m: numbers.count(m.ttft_ms.n),
    "First output p50": lambda m: numbers.seconds(m.first_output_s.p50),
    "First output p95": lambda m: numbers.seconds(m.first_output_s.p95),
    "Task time p50": lambda m: numbers.seconds(m.task_time_s.p50),
    "Task time p95": lambda m: numbers.seconds(m.task_time_s.p95),
    "Task time samples": lambda m: numbers.count(m.task_time_s.n),
}


def sections(report: Report, max_rows: int) -> list[Section]:
    found = [
        Section("Totals" if report.mode == "audit" else "Cold and warm", _states(report)),
        Section("Precision", checks.precision(report)),
        Section("All checks", _all_checks(report, max_rows)),
        Section("All findings", _all_findings(report, max_rows)),
        Section("Failed trials", _failures(report, max_rows)),
        Section("By model", _breakdown(report, "model", max_rows)),
        Section("By task type", _breakdown(report, "type", max_rows)),
        Section(BY_TASK, _breakdown(report, "task", max_rows)),
        Section("What changed in the prompt", _assembly(report, max_rows)),
        Section("What other caching would cost", _alternatives(report)),
        Section("Versions and context", _versions(report)),
        Section("What was tested", _coverage(report, max_rows)),
        Section("Method and how to reproduce", _method(report, max_rows)),
    ]
    return [section for section in found if section.items]


def has_ceilings(report: Report) -> bool:
    return any(check.ceiling for check in report.checks)


def heading(figure: str, mode: str, ceilings: bool = False) -> str:
    """A scripted trial succeeds by following its transcript, which says nothing of its answers."""
    if ceilings and figure.endswith("hit rate"):
        return f"{figure} (ceiling)"
    return checks.KEPT if figure == "Success rate" and mode in checks.SCRIPTED else figure


def metrics_table(columns: Mapping[str, Metrics], mode: str = "", ceilings: bool = False) -> Table:
    """A column for each group of calls. Rows that cannot apply to any of them are left out."""
    groups = columns.values()
    absent = {
        "Trials": all(m.trials is None for m in groups),
        "Calls without usage": not any(m.calls_missing_usage for m in groups),
        "Success rate": all(m.success_rate is None for m in groups),
        "Cost per success": all(m.success_rate is None for m in groups),
        "TTFT": not any(m.ttft_ms.n for m in groups),
        "First output": not any(m.first_output_s.n for m in groups),
        "Task time": not any(m.task_time_s.n for m in groups),
    }
    left_out = tuple(start for start, gone in absent.items() if gone)
    rows = [
        Row([heading(row, mode, ceilings), *map(write, groups)])
        for row, write in _FIGURES.items()
        if not row.startswith(left_out)
    ]
    return Table(["", *map(printable, columns)], "<" + ">" * len(columns), rows)


def alternatives_table(alternatives: Sequence[Alternative]) -> Table:
    monthly = any(way.usd_per_month is not None for way in alternatives)
    header = ["Same requests", "Token hit rate", "Cost", *["A month"] * monthly]
    rows = [
        [
            way.name,
            numbers.rate(way.token_hit_rate),
            numbers.usd(way.cost_usd),
            numbers.usd(way.usd_per_month),
        ]
        for way in alternatives
    ]
    return Table(header, "<>>>"[: len(header)], [Row(row[: len(header)]) for row in rows])


def accuracy_sentence(accuracy: ModelAccuracy) -> str:
    return (
        f"The cache model told hit from miss on {numbers.rate(accuracy.hit_or_miss_right)} of "
        f"{numbers.plural(accuracy.calls, 'call')}. It predicted a token hit rate of "
        f"{numbers.rate(accuracy.predicted_hit_rate)}; the provider gave "
        f"{numbers.rate(accuracy.measured_hit_rate)}."
    )


def comparison(part: Breakdown, figures: Sequence[str] = COMPARED) -> list[str]:
    """Each figure as `old → new`, or once where they agree."""
    cells = []
    for figure in figures:
        old, new = (_FIGURES[figure](metrics) if metrics else "none" for metrics in (part.old, part.new))
        cells.append(old if old == new else f"{old} → {new}")
    return cells


def worst_first(report: Report, by: str) -> list[Breakdown]:
    def harm(part: Breakdown) -> tuple[float, float]:
        if not (part.old and part.new):
            return 0, 0
        return (
            (part.old.success_rate or 0) - (part.new.success_rate or 0),
            (part.new.cost_usd or 0) - (part.old.cost_usd or 0),
        )

    return sorted((part for part in report.breakdowns if part.by == by), key=harm, reverse=True)


def _rest(total: int, shown: int) -> list[Item]:
    return [prose(f"{total - shown:,} more are in `report.json`.")] if total > shown else []


def _states(report: Report) -> list[Item]:
    versions = [(side, report.versions[side]) for side in SIDES if side in report.versions]
    columns = {
        f"{side.capitalize()}, {state}": metrics
        for state in STATES
        for side, states in versions
        if (metrics := getattr(states, state)).calls
    }
    if not columns:
        whole = {side.capitalize(): states.all for side, states in versions if states.all.calls}
        return [metrics_table(whole)] if whole else []
    meaning = "A cold trial starts with an empty cache. A warm one follows another task, as in production."
    return [metrics_table(columns, report.mode, has_ceilings(report)), meaning]


def _all_checks(report: Report, max_rows: int) -> list[Item]:
    order = ["regress", "inconclusive", "accepted", "pass", "skipped"]
    echoes = checks.echoes(report)
    folded = set(map(id, echoes))
    ranked = sorted((c for c in report.checks if id(c) not in folded), key=lambda c: order.index(c.outcome))
    items: list[Item] = []
    if len(ranked) > len(checks.leading(report)):
        items += [*checks.table(report, ranked[:max_rows]), *_rest(len(ranked), max_rows)]
    if echoes:
        counted = numbers.plural(len(echoes), "check")
        said = f"Not listed: {counted} of one task, type or model with the same result as the whole run's."
        failing = dict.fromkeys(c.scope.partition(" ")[2] for c in echoes if c.outcome == "regress")
        where = (" The regression shows in ", names([*failing], 5), ".") if failing else ""
        items.append((said, where, prose(" `report.json` has them all.")))
    return items


def _all_findings(report: Report, max_rows: int) -> list[Item]:
    audit = report.mode == "audit"
    rows = [
        Row(
            [
                card.cause,
                card.status,
                joined([card.source, card.where]),
                numbers.count(card.finding.lost_tokens),
                numbers.usd(card.finding.lost_usd),
                findings.conversations(card.finding, 3) if audit else card.tasks,
            ]
        )
        for card in findings.cards(report.findings)[:max_rows]
    ]
    header = ["Cause", "Status", "Place", "Lost tokens", "Lost", "Conversations" if audit else "Tasks"]
    table = Table(header, "<<<>><", rows)
    explain = prose("`cacheeval explain CAUSE` describes a cause and its fix.")
    return [table, *_rest(len(report.findings), max_rows), explain] if rows else []


def _failures(report: Report, max_rows: int) -> list[Item]:
    groups = summary.failures(report)
    rows = [
        Row([side, prose(reason), numbers.count(len(trials)), summary.task_names(trials)])
        for side, reason, trials in groups[:max_rows]
    ]
    table = Table(["Version", "Reason", "Trials", "Tasks"], "<<><", rows)
    return [table, *_rest(len(groups), max_rows)] if rows else []


def _breakdown(report: Report, by: str, max_rows: int) -> list[Item]:
    parts = worst_first(report, by)
    if len(parts) < 2:
        return []
    figures = ("Token hit rate", "Lost reuse", "Cost") if report.mode == "audit" else COMPARED
    rows = [Row([name(part.name), *comparison(part, figures)]) for part in parts[:max_rows]]
    header = [by.capitalize(), *(heading(figure, report.mode, has_ceilings(report)) for figure in figures)]
    blend = [] if report.mode == "audit" else ["These figures are of cold and warm trials together."]
    return [Table(header, "<" + ">" * (len(header) - 1), rows), *blend, *_rest(len(parts), max_rows)]


def _assembly(report: Report, max_rows: int) -> list[Item]:
    def described(part: Part | None) -> Text:
        if part is None:
            return ""
        return joined([name(part.fingerprint), numbers.plural(part.tokens, "token") if part.tokens else ""])

    def sides(entry: PartChange) -> list[Text]:
        if entry.places:
            return [f"place {place:,}" for place in entry.places]
        return [described(entry.old), described(entry.new)]

    changes = report.assembly.changes if report.assembly else ()
    rows = [
        Row([(f"{part.kind} ", name(part.name)), entry.change, *sides(entry)])
        for entry in changes[:max_rows]
        if (part := entry.new or entry.old)
    ]
    table = Table(["Part", "Change", "Old", "New"], "<<<<", rows)
    return [table, *_rest(len(changes), max_rows)] if rows else []


def _alternatives(report: Report) -> list[Item]:
    about = report.about.get("new")
    if not about or not about.alternatives:
        return []
    basis = "the new version at your traffic" if report.forecast else "the new version's warm trials"
    meaning = f"Simulated: {basis} with one thing changed. Costs are per task."
    meaning += " The hit rates are ceilings." * any("new" in check.ceiling for check in report.checks)
    return [alternatives_table(about.alternatives), meaning]


def _versions(report: Report) -> list[Item]:
    def context(about: VersionInfo) -> str:
        if about.peak_context_tokens is None:
            return numbers.UNKNOWN
        peak = numbers.plural(about.peak_context_tokens, "token")
        if not about.context_window:
            return f"{peak}, window unknown"
        share = numbers.rate(about.peak_context_tokens / about.context_window)
        return f"{peak}, {share} of {numbers.count(about.context_window)}"

    facts: dict[str, Callable[[VersionInfo], Text]] = {
        "Name": lambda about: name(about.name),
        "Commit": lambda about: name((about.commit or "")[:12]),
        "Models": lambda about: names(about.models, 5) if about.models else "",
        "Peak context": context,
        "Calls to tools not offered": lambda a: "" if a.tool_errors is None else numbers.count(a.tool_errors),
        "Refused hosts": lambda about: names(about.dialled, 10) if about.dialled else "",
    }
    sides = [side for side in SIDES if side in report.about]
    rows = [Row([fact, *(write(report.about[side]) for side in sides)]) for fact, write in facts.items()]
    rows = [row for row in rows if any(row.cells[1:])]
    return [Table(["", *(side.capitalize() for side in sides)], "<" * (len(sides) + 1), rows)] if rows else []


def _coverage(report: Report, max_rows: int) -> list[Item]:
    items: list[Item] = [("Exercised: ", names(report.scenarios, max_rows), ".")] if report.scenarios else []
    whys = report.scenarios_skipped | {each.what: each.why for each in report.not_tested}
    by_why: defaultdict[str, list[str]] = defaultdict(list)
    for what, why in whys.items():
        by_why[why].append(what)
    skipped = [Row([names(whats, max_rows), prose(why)]) for why, whats in by_why.items()]
    if skipped:
        items += [Table(["Not tested", "Why"], "<<", skipped[:max_rows]), *_rest(len(skipped), max_rows)]
    return items


def _method(report: Report, max_rows: int) -> list[Item]:
    items: list[Item] = [sentence(line) for line in report.method[:max_rows]]
    items += [("Warning: ", sentence(line)) for line in report.warnings[summary.MAX_WARNINGS : max_rows]]
    if accuracy := report.model_accuracy:
        items.append(accuracy_sentence(accuracy))
    if (bill := report.spending) and report.mode != "simulate":
        spent, priming, cap = map(numbers.usd, (bill.spent_usd, bill.priming_usd, bill.cap_usd))
        judge = "" if bill.judge_usd == 0 else f"; the rubrics' judge: {numbers.usd(bill.judge_usd)}"
        again = "" if bill.repeats_usd == 0 else f"; tasks played again: {numbers.usd(bill.repeats_usd)}"
        items.append(f"Spent: {spent}, under a cap of {cap}. Of that, priming: {priming}{again}{judge}.")
    stamps = {"Run ": report.run_id, "made ": report.created, "prices of ": report.price_date}
    if stamp := joined((word, name(fact)) for word, fact in stamps.items() if fact):
        items.append((stamp, "."))
    if report.command:
        items.append(Command(printable(report.command, 4000)))
    return items
