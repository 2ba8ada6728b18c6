"""A judged run as the one report model."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from cacheeval.core.figures import SIDES, Side, TrialFigures
from cacheeval.core.report import Breakdown, Report, Spending, States, TrialRow, VersionInfo
from cacheeval.core.trial import UNGRADED, Role, Trial
from cacheeval.core.verdict import Judgement
from cacheeval.gate.baseline import baseline_metrics
from cacheeval.gate.groups import as_reported, by_state
from cacheeval.judging import caveats
from cacheeval.judging.blind_spots import blind_spots
from cacheeval.judging.cost_change import cost_change, task_tallies
from cacheeval.judging.explanation import explained
from cacheeval.judging.findings import assembly_diff, findings
from cacheeval.judging.forecasts import Dollars
from cacheeval.judging.gathering import results_of
from cacheeval.judging.results import Comparison
from cacheeval.judging.rules import judge
from cacheeval.judging.trials import MeasuredRun, MeasuredTrial
from cacheeval.judging.untested import not_tested
from cacheeval.measure.accuracy import model_accuracy
from cacheeval.measure.calls import read_calls
from cacheeval.measure.metrics import add_tallies, tally_metrics, trial_metrics
from cacheeval.report.public import without_secrets
from cacheeval.store.runs import JUDGE
from cacheeval.store.sources import read_sources
from cacheeval.suite.load import suite_file
from cacheeval.suite.model import Version
from cacheeval.versions.packages.installs import project_of
from cacheeval.versions.stand_in import working_root


def assemble(run: MeasuredRun) -> Report:
    plan, results, standards = run.plan, results_of(run), run.standards
    judgement = judge(results, standards, run.stored.end)
    if run.base and judgement.verdict == "regress":  # It passed, and is now held to other thresholds.
        advice = "That is against a stored base; `cacheeval run --fresh-base` would confirm it."
        judgement = replace(judgement, verdict="inconclusive", reason=f"{judgement.reason} {advice}")
    if plan.before_paid and judgement.verdict == "pass":  # It was resumed, or judged again.
        reason = f"The free check finds no break, but nothing was measured. Run `{plan.command}` again."
        judgement = replace(judgement, verdict="inconclusive", reason=reason)
    comparison = Comparison(results, standards)
    figures, left_out = comparison.figures, comparison.unfollowed
    counted = [each for each in run.counted() if each.trial.task not in left_out]
    exercised, skipped = caveats.scenarios(run, counted)
    sources = read_sources(run.stored)
    dollars = Dollars(run, figures, counted)
    report = Report(
        mode=plan.mode,
        verdict=judgement.verdict,
        reason=judgement.reason,
        suite=plan.suite.name,
        suite_file=_in_repository(suite_file(Path(plan.suite.folder)), plan.versions["new"]),
        run_id=plan.id,
        created=plan.created.isoformat(timespec="seconds"),
        price_date=plan.price_date.isoformat(),
        versions={side: _states(run, side, figures) for side in SIDES},
        about={side: _about(run, side, counted, dollars) for side in SIDES},
        checks=judgement.checks,
        findings=findings(run, counted, sources, dollars),
        culprit=sources.culprit if judgement.verdict == "regress" else None,
        assembly=assembly_diff(run),
        breakdowns=tuple(_breakdowns(figures)),
        scenarios=exercised,
        scenarios_skipped=skipped,
        not_tested=(
            *not_tested(comparison, judgement.checks, skipped),
            *blind_spots(run, counted, results.differences),
        ),
        differences=tuple(results.differences),
        forecast=dollars.forecast,
        traffic=dollars.volume,
        advice=dollars.advice() if judgement.verdict == "pass" else (),
        spending=None if run.simulated else _spending(run, judgement),
        model_accuracy=model_accuracy([each for s in counted for each in s.measured.predictions]),
        warnings=(*judgement.warnings, *caveats.warnings(run, counted, pools=comparison.pools)),
        method=tuple(caveats.method(run, counted)),
        command=plan.command,
        trials=tuple(_rows(run, [*counted, *run.counted_alone()])),
    )
    tallies = task_tallies(figures, evenly=run.simulated or "old" not in plan.versions or comparison.pools)
    report = replace(report, cost_change=cost_change(report, tallies, counted))
    return without_secrets(replace(report, reason=explained(report)))


def _states(run: MeasuredRun, side: Side, figures: Sequence[TrialFigures]) -> States:
    baseline = run.standards.baseline
    if side in run.plan.versions or baseline is None:
        return States(*by_state([trial for trial in figures if trial.side == side]))
    tasks = {trial.task for trial in figures}
    return baseline_metrics(baseline, run.prices, tasks=tasks, provider=run.provider)


def _about(run: MeasuredRun, side: Side, counted: Sequence[MeasuredTrial], dollars: Dollars) -> VersionInfo:
    baseline = run.standards.baseline
    version = run.plan.versions.get(side)
    if version is None:
        assert baseline is not None
        name = f"baseline of {baseline.date} ({baseline.version})"
        return VersionInfo(name, baseline.commit, baseline.models)
    own = [each for each in counted if each.trial.side == side]
    rows = [row for each in own for row in each.measured.rows if row.input_tokens is not None]
    peak = max(rows, key=lambda row: row.input_tokens or 0, default=None)
    trials = [trial for trial in run.trials.values() if trial.side == side]
    return VersionInfo(
        name=version.name,
        commit=version.commit,
        folder=_in_repository(working_root(version), version),
        models=tuple(sorted({model for each in own for model in each.measured.by_model})),
        peak_context_tokens=peak.input_tokens if peak else None,
        context_window=run.prices.context_window(peak.model) if peak else None,
        alternatives=dollars.alternatives(side),
        dialled=tuple(sorted({host for trial in trials for host in trial.dialled})),
        tool_errors=sum({s.trial.tag: s.measured.tool_errors for s in own}.values()) if own else None,
    )


def _in_repository(path: Path | None, version: Version) -> str:
    """From the top of the version's repository. Empty for the top itself, and for a path outside."""
    top = project_of(working_root(version))
    return "/".join(path.relative_to(top).parts) if path and path.is_relative_to(top) else ""


def _breakdowns(figures: Sequence[TrialFigures]) -> Iterator[Breakdown]:
    splits: dict[Literal["model", "type", "task"], Callable[[TrialFigures], dict[str, TrialFigures]]] = {
        "model": lambda t: {name: replace(t, by_model={name: tally}) for name, tally in t.by_model.items()},
        "type": lambda t: {t.task_type: t},
        "task": lambda t: {t.task: t},
    }
    for by, split in splits.items():
        groups: defaultdict[str, defaultdict[Side, list[TrialFigures]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for trial in figures:
            for name, part in split(trial).items():
                groups[name][trial.side].append(part)
        for name, sides in sorted(groups.items()):
            old, new = (as_reported(sides[side]) if sides[side] else None for side in SIDES)
            yield Breakdown(by, name, old, new)


def _spending(run: MeasuredRun, judgement: Judgement) -> Spending:
    usd, unpriced_tokens = run.stored.spent()
    spent, pairs, more = None if unpriced_tokens else usd, len(run.log.counted), judgement.more_pairs
    return Spending(
        spent_usd=spent,
        priming_usd=_cost_of(run, "priming"),
        repeats_usd=_cost_of(run, "repeat"),
        cap_usd=run.plan.suite.limits.max_cost,
        judge_usd=_judge_usd(run),
        more_pairs=more,
        more_usd=spent / pairs * more if spent is not None and more and pairs else None,
    )


def _cost_of(run: MeasuredRun, role: Role) -> float | None:
    tallies = [tally for trial in run.log.having(role) for tally in run.measured(trial).by_model.values()]
    return tally_metrics(add_tallies(tallies)).cost_usd if tallies else 0.0


def _judge_usd(run: MeasuredRun) -> float | None:
    usd = 0.0
    for trial in (trial for trial in run.trials.values() if trial.judge_exchanges):
        for call in read_calls(run.stored.exchanges(trial.tag + JUDGE, trial.judge_exchanges)).calls:
            cost = run.prices.cost(call.model, call.usage, provider=call.provider) if call.usage else None
            if cost is not None and not cost.incomplete:
                usd += cost.usd
            elif call.status == 200:
                return None
    return usd


def _why_not(trial: Trial) -> str:
    if trial.trouble == UNGRADED:
        return f"its answer was not graded ({trial.why_spoilt})"
    return f"the provider failed ({trial.why_spoilt})" if trial.trouble else trial.failure


def _rows(run: MeasuredRun, counted: Sequence[MeasuredTrial]) -> Iterator[TrialRow]:
    tags = {each.trial.tag for each in counted}
    # A probe is listed only when it is all that there is to explain an invalid run.
    others: list[Trial] = run.log.having("measured") or [t for t in run.log.having("probe") if t.failure]
    dropped = [t for t in others if t.tag not in tags and t.task not in run.log.beyond_the_agent]
    for trial, state, _, measured, figures in (
        *counted,
        *(s for t in dropped for s in run.measured_pair([t])),
    ):
        yield TrialRow(
            side=trial.side,
            task=trial.task,
            task_type=figures.task_type,
            state=state,
            observed=measured.observed,
            pair=figures.pair,
            success=figures.success and trial.trouble != UNGRADED,
            failure=_why_not(trial),
            counted=trial.tag in tags,
            time_s=figures.time_s,
            cost_usd=trial_metrics([figures]).cost_usd,
            calls=measured.rows,
        )
