"""`cacheeval baseline` and `cacheeval accept`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cacheeval.cli import shared

if TYPE_CHECKING:
    from cacheeval.runner.judge import Judge
    from cacheeval.store.runs import End


def baseline(
    suite: shared.SuiteName = None,
    version: Annotated[
        str | None, typer.Option(metavar="V", help="Default: the suite's new version.")
    ] = None,
    mode: shared.ModeOption = shared.ModeName.simulate,
    upstream: shared.Upstream = None,
    host: shared.Host = None,
    task: shared.Tasks = None,
    trials: Annotated[
        int | None, typer.Option("--trials", "--pairs", min=1, metavar="N", help="How many.")
    ] = None,
    max_cost: shared.MaxCost = None,
    prices: shared.Prices = None,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
    unconfined: shared.Unconfined = False,
) -> None:
    """Measure a version and its normal spread, and keep the figures in baselines/."""
    from cacheeval.cli.output import say
    from cacheeval.cli.run import play_out
    from cacheeval.runner.judge import Judge
    from cacheeval.runner.options import Options
    from cacheeval.runner.planning import start_run

    options = Options(
        suite=suite,
        new=version,
        mode=mode.value,
        upstream=upstream,
        host=host,
        tasks=tuple(task or ()),
        pairs=trials,
        max_cost=max_cost,
        prices=prices,
        unconfined=unconfined,
    )
    judge = Judge(start_run(options, Path.cwd(), say, for_baseline=True), Path.cwd())
    save(judge, play_out(judge, jobs, cluster))


def save(judge: "Judge", end: "End") -> None:
    from rich.console import Console

    from cacheeval.cli.output import say
    from cacheeval.core.verdict import EXIT_STATUS
    from cacheeval.gate.baseline import write_baseline
    from cacheeval.report import terminal
    from cacheeval.runner.baselines import NoBaselineError, baseline_of, own_baseline_path

    plan = judge.evidence.plan
    try:
        if end.kind != "done":
            raise NoBaselineError(end.reason)
        made = baseline_of(judge.evidence)
    except NoBaselineError as error:
        say(f"No baseline was written: {error}.")
        raise typer.Exit(EXIT_STATUS["inconclusive" if end.kind == "budget" else "invalid"]) from None
    path = own_baseline_path(Path(), plan.suite.name, plan.mode)
    write_baseline(made, path)
    terminal.show_metrics({"cold": made.metrics.cold, "warm": made.metrics.warm}, Console())
    ungated = ("ttft", "task_time") if plan.mode == "simulate" else ()
    suggested = ", ".join(
        f"{metric}: {limit}"
        for metric, limit in made.suggested_thresholds.items()
        if not metric.startswith(ungated)
    )
    basis = "Simulated" if plan.mode == "simulate" else "Measured"
    typer.echo(
        f"{basis} figures. Thresholds that this spread supports: {suggested}\nWrote {path}; commit it."
    )


def accept(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the regression is worth it.")],
    suite: shared.SuiteName = None,
) -> None:
    """Record the last run's regression beside the baseline, so that it stops blocking at that size."""
    from cacheeval.core.errors import InputError
    from cacheeval.gate import accepted
    from cacheeval.gate.wording import describe
    from cacheeval.report.document import printable
    from cacheeval.runner.options import Options
    from cacheeval.runner.planning import rejudge
    from cacheeval.suite.load import load_suite

    cwd = Path.cwd()
    judge = rejudge(None, Options(), cwd, suite_name=suite and load_suite(suite, cwd, with_tasks=False).name)
    judgement = judge.final(judge.evidence.run.end)
    if judgement.verdict != "regress":
        raise InputError(
            f"the last run's verdict is {judgement.verdict}, so there is no regression to accept"
        )
    checks = judge.regressions()
    accepted.accept(checks, reason, judge.accepted_file)
    for check in checks:
        typer.echo(printable(f"Accepted: {describe(check)}."))
    typer.echo(f"Wrote {judge.accepted_file.relative_to(cwd)}; commit it with the change, for review.")
