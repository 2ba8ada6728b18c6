"""Two sets of traffic as the report that a run gives."""

from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec.structs import replace

from cacheeval.core.figures import SIDES, Metrics, Side, Tally
from cacheeval.core.report import Breakdown, NotTested, Report, States, VersionInfo
from cacheeval.gate import judge_unpaired
from cacheeval.gate.wording import unchecked_metrics
from cacheeval.measure.metrics import tally_metrics
from cacheeval.report import numbers
from cacheeval.report.audit_notes import coverage_notes, unpriced_note
from cacheeval.traffic.audit import summary as audit
from cacheeval.traffic.audit.options import Options, Settings
from cacheeval.traffic.audit.sums import Scan, add_up

_METHOD = (
    "Old and new are separate sets of production traffic, so nothing is paired and n counts conversations.",
    "Cost per call stands in for cost per success. Both sets are billed at today's prices.",
    "A change in what users ask for looks the same as a change in the agent.",
)


def compare(scan: Scan, options: Options, settings: Settings, command: str = "") -> Report:
    audit.require_calls(scan, settings)
    ledgers = {side: scan.ledger(side) for side in SIDES}
    totals = {side: tally_metrics(add_up(ledger.models).tally) for side, ledger in ledgers.items()}
    old, new = (audit.units(ledgers[side], side) for side in SIDES)
    judgement = audit.on_evidence(judge_unpaired(old, new, settings.thresholds), scan)
    # A cause is held against the new traffic only where it loses more for each call.
    findings = scan.findings.findings(trials={side: totals[side].calls for side in SIDES})
    findings = [
        audit.with_conversations(found, ledgers["old" if found.version == "old" else "new"])
        for found in findings
    ]
    periods = [ledger.periods for ledger in ledgers.values()]
    models = sorted({model for ledger in ledgers.values() for model in ledger.models})
    now, unplanned = datetime.now(UTC), tally_metrics(Tally())

    def of_model(model: str, side: Side) -> Metrics | None:
        sums = ledgers[side].models.get(model)
        return tally_metrics(sums.tally) if sums else None

    return Report(
        mode="audit",
        verdict=judgement.verdict,
        reason=judgement.reason,
        run_id=f"audit-{now:%Y%m%d-%H%M%S}",
        created=now.isoformat(timespec="seconds"),
        price_date=str(settings.price_date or ""),
        versions={side: States(totals[side], unplanned, unplanned) for side in SIDES},
        about={
            side: VersionInfo(_name(side, options, settings), models=tuple(sorted(ledgers[side].models)))
            for side in SIDES
        },
        checks=judgement.checks,
        findings=tuple(replace(found, lost_usd_per_trial=None) for found in findings),
        timelines={side: ledgers[side].periods.timeline(*periods) for side in SIDES},
        breakdowns=tuple(Breakdown("model", m, of_model(m, "old"), of_model(m, "new")) for m in models),
        not_tested=(*unchecked_metrics(judgement.checks), *_unseen(scan)),
        model_accuracy=scan.accuracy.accuracy(),
        warnings=tuple(_warnings(scan, settings)),
        method=(*_METHOD, *_method(scan)),
        command=command,
    )


def _name(side: Side, options: Options, settings: Settings) -> str:
    if settings.split is not None:
        return f"calls {'before' if side == 'old' else 'from'} {audit.instant(settings.split)}"
    version, paths = (
        (options.old_version, options.old) if side == "old" else (options.new_version, options.new)
    )
    return version or ", ".join(map(str, paths))


def _unseen(scan: Scan) -> Iterator[NotTested]:
    why = "users decide their length too, so cost is gated for each call, and more calls do not block"
    yield NotTested("the calls in a conversation", why, "condition")
    why = "the sets are not paired, so it looks the same as a change in the agent"
    yield NotTested("a change in what users ask", why, "condition")
    if scan.problems or scan.coverage.without_time:
        yield NotTested("parts of the logs", "they could not be read, or have no time", "condition")
    if unlinked := audit.coverage(scan).unlinked:
        why = f"{numbers.plural(unlinked, 'request')} continued one that is not in the logs, or is too old"
        yield NotTested("breaks in earlier history", why, "condition")


def _warnings(scan: Scan, settings: Settings) -> Iterator[str]:
    if settings.versions and not all(scan.ledger(side).models for side in SIDES):
        yield f"One of the agent versions made no call; {audit.versions_seen(scan)}."
    if scan.problems:
        yield f"{numbers.plural(scan.problem_count, 'problem')} in the logs, such as {scan.problems[0]}"
    for side in SIDES:
        if unpriced := audit.unpriced_models(scan.ledger(side).models):
            missing = (
                name for sums in scan.ledger(side).models.values() for name in sums.tally.missing_rates
            )
            yield f"In the {side} traffic, {unpriced_note(unpriced, missing)}"
    if scan.coverage.without_time:
        yield f"Left out for having no time: {numbers.plural(scan.coverage.without_time, 'call')}."


def _method(scan: Scan) -> Iterator[str]:
    if any(ledger.conversations.pools for ledger in scan.ledgers.values()):
        yield "There were so many conversations that they were pooled at random, and n counts pools."
    yield from coverage_notes(audit.coverage(scan))
