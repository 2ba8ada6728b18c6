"""`cacheeval run`, `resume` and `report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cacheeval.cli import shared

_VERSION = "a name in the suite, git:REF, PRESET, PRESET@RELEASE, a command"
_RunName = Annotated[str | None, Argument(metavar="RUN", help="A run's id or folder. Default: the last.")]
_MaxPairs = Annotated[int | None, Option(metavar="N", help="Pairs in all, by the last round.")]


def run(
    suite: shared.SuiteName = None,
    *,
    old: Annotated[
        str | None, Option(metavar="V", help=f"The version to beat: {_VERSION} or baseline.")
    ] = None,
    new: Annotated[
        str | None, Option(metavar="V", help="The version to judge, in the same forms but baseline.")
    ] = None,
    mode: shared.Mode = "simulate",
    upstream: shared.Upstream = None,
    host: shared.Host = None,
    tasks: shared.Tasks,
    pairs: Annotated[int | None, Option(metavar="N", help="Old/new pairs in the first round.")] = None,
    max_pairs: _MaxPairs = None,
    max_cost: shared.MaxCost = None,
    soft_cap: shared.SoftCap = False,
    thresholds: shared.Thresholds,
    prices: shared.Prices = None,
    seed: Annotated[int, Option(metavar="N", help="Sets the order of trials.")] = 0,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
    unconfined: shared.Unconfined = False,
    measure_anyway: Annotated[
        bool, Option("--measure-anyway", help="Skip the free check that comes before a paid run.")
    ] = False,
    fresh_base: Annotated[
        bool, Option("--fresh-base", help="Play the old version in full, and keep nothing for later.")
    ] = False,
    search_seconds: shared.SearchSeconds = None,
    out: shared.Out = None,
    formats: shared.Formats,
    show_text: shared.ShowText = False,
    verbose: shared.Verbose = False,
) -> None:
    """Compare two versions of an agent.

    Exits 0 pass, 1 regress, 2 bad input, 3 inconclusive, 4 invalid.
    """
    from cacheeval import runner
    from cacheeval.cli.outcome import deliver_run
    from cacheeval.cli.progress import showing_progress
    from cacheeval.culprit import time_limit
    from cacheeval.report.files import check_folder, check_formats

    check_formats(formats)
    check_folder(out or shared.REPORTS)
    seconds = time_limit(search_seconds)
    options = runner.Options(
        suite=suite,
        old=old,
        new=new,
        mode=mode,
        upstream=upstream,
        host=host,
        tasks=tuple(tasks),
        pairs=pairs,
        max_pairs=max_pairs,
        max_cost=max_cost,
        soft_cap=soft_cap,
        thresholds=tuple(thresholds),
        prices=prices,
        seed=seed,
        unconfined=unconfined,
        measure_anyway=measure_anyway,
        fresh_base=fresh_base,
    )
    with showing_progress() as progress:
        played = runner.start(options, Path.cwd(), progress, jobs=jobs, cluster=cluster)
    deliver_run(played, out, formats, show_text=show_text, verbose=verbose, search_seconds=seconds)


def resume(
    name: _RunName = None,
    *,
    max_pairs: _MaxPairs = None,
    max_cost: shared.MaxCost = None,
    soft_cap: shared.SoftCap = False,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
    search_seconds: shared.SearchSeconds = None,
    out: shared.Out = None,
    formats: shared.Formats,
    show_text: shared.ShowText = False,
    verbose: shared.Verbose = False,
) -> None:
    """Go on with a run that was cut short or inconclusive, without repeating finished trials."""
    from cacheeval import runner
    from cacheeval.cli.outcome import deliver_run, save_baseline
    from cacheeval.cli.progress import showing_progress
    from cacheeval.culprit import time_limit
    from cacheeval.report.files import check_folder, check_formats

    check_formats(formats)
    check_folder(out or shared.REPORTS)
    seconds = time_limit(search_seconds)
    options = runner.Options(max_pairs=max_pairs, max_cost=max_cost, soft_cap=soft_cap)
    with showing_progress() as progress:
        played = runner.resume(name, options, Path.cwd(), progress, jobs=jobs, cluster=cluster)
    if played.plan.for_baseline:
        save_baseline(played)
    else:
        deliver_run(played, out, formats, show_text=show_text, verbose=verbose, search_seconds=seconds)


def report(
    name: _RunName = None,
    *,
    thresholds: shared.Thresholds,
    prices: shared.Prices = None,
    out: shared.Out = None,
    formats: shared.Formats,
    show_text: shared.ShowText = False,
    verbose: shared.Verbose = False,
) -> None:
    """Judge a stored run again, under the suite's present thresholds and prices. Runs nothing."""
    from cacheeval import runner
    from cacheeval.cli.outcome import deliver_run

    stored = runner.rejudge(name, runner.Options(thresholds=tuple(thresholds), prices=prices), Path.cwd())
    deliver_run(stored, out, formats, show_text=show_text, verbose=verbose)
