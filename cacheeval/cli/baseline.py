"""`cacheeval baseline` and `cacheeval accept`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from cacheeval.cli import shared


def baseline(
    suite: shared.SuiteName = None,
    *,
    version: Annotated[
        str | None, Option(metavar="V", help="The version to measure. Default: the suite's new one.")
    ] = None,
    mode: shared.Mode = "simulate",
    upstream: shared.Upstream = None,
    host: shared.Host = None,
    tasks: shared.Tasks,
    pairs: Annotated[
        int | None, Option("--trials", "--pairs", min=1, metavar="N", help="Trials to play.")
    ] = None,
    max_cost: shared.MaxCost = None,
    soft_cap: shared.SoftCap = False,
    prices: shared.Prices = None,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
    unconfined: shared.Unconfined = False,
) -> None:
    """Measure a version and its normal spread, and keep the figures in baselines/."""
    from cacheeval import runner
    from cacheeval.cli.outcome import save_baseline
    from cacheeval.cli.progress import showing_progress

    options = runner.Options(
        suite=suite,
        new=version,
        mode=mode,
        upstream=upstream,
        host=host,
        tasks=tuple(tasks),
        pairs=pairs,
        max_cost=max_cost,
        soft_cap=soft_cap,
        prices=prices,
        unconfined=unconfined,
    )
    with showing_progress() as progress:
        played = runner.start(options, Path.cwd(), progress, jobs=jobs, cluster=cluster, for_baseline=True)
    save_baseline(played)


def accept(
    reason: Annotated[str, Option(metavar="TEXT", help="Why the regression is worth it.")],
    suite: shared.SuiteName = None,
) -> None:
    """Record the last run's regression or unmeasured setting, so that it stops blocking at that size."""
    from cacheeval import runner
    from cacheeval.core.errors import InputError
    from cacheeval.gate import accepted
    from cacheeval.gate.baseline import own_baseline_path
    from cacheeval.gate.settings import unsettled
    from cacheeval.gate.wording import describe
    from cacheeval.judging.gathering import results_of
    from cacheeval.judging.rules import judge, regressions
    from cacheeval.report.document import printable
    from cacheeval.suite.load import load_suite

    cwd = Path.cwd()
    name = suite and load_suite(suite, cwd, with_tasks=False).name
    run = runner.rejudge(None, runner.Options(), cwd, suite_name=name)
    results = results_of(run)
    case = results, run.standards, run.stored.end
    judgement = judge(*case)
    verdict, settings = judgement.verdict, [*unsettled(results.differences), *judgement.doubts]
    if verdict != "regress" and not (verdict == "inconclusive" and settings):
        raise InputError(f"the last run's verdict is {verdict}, so there is no regression to accept")
    checks = regressions(*case) if verdict == "regress" else []
    file = accepted.accepted_path(own_baseline_path(Path(), run.plan.suite.name, run.plan.mode))
    accepted.accept(checks, reason, file, settings=settings)
    for said in (*map(describe, checks), *(f"{each.name}, {each.old} to {each.new}" for each in settings)):
        typer.echo(printable(f"Accepted: {said}."))
    typer.echo(f"Wrote {file}; commit it with the change, for review.")
