"""`cacheeval run`, `resume` and `report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from cacheeval.cli import shared

if TYPE_CHECKING:
    from cacheeval.runner.judge import Judge
    from cacheeval.store.runs import End

_VERSION = "a name in the suite, git:REF, a preset or a command"
_REPORTS = Path("reports")
RunName = Annotated[
    str | None, typer.Argument(metavar="[RUN]", help="A run's id or folder. Default: the last.")
]
MaxPairs = Annotated[int | None, typer.Option(metavar="N", help="Pairs at the last look.")]


def run(
    suite: shared.SuiteName = None,
    old: Annotated[
        str | None, typer.Option(metavar="V", help=f"The version to beat: {_VERSION}, or baseline.")
    ] = None,
    new: Annotated[str | None, typer.Option(metavar="V", help=f"The version to judge: {_VERSION}.")] = None,
    mode: shared.ModeOption = shared.ModeName.simulate,
    upstream: shared.Upstream = None,
    host: shared.Host = None,
    task: shared.Tasks = None,
    pairs: Annotated[int | None, typer.Option(metavar="N", help="Old/new pairs at the first look.")] = None,
    max_pairs: MaxPairs = None,
    max_cost: shared.MaxCost = None,
    threshold: shared.ThresholdOptions = None,
    prices: shared.Prices = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Sets the order of trials.")] = 0,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
    unconfined: shared.Unconfined = False,
    out: shared.Out = None,
    formats: shared.Formats = None,
    show_text: shared.ShowText = False,
    verbose: shared.Verbose = False,
) -> None:
    """Compare two versions of an agent. Exits 0 pass, 1 regress, 2 bad input, 3 inconclusive, 4 invalid."""
    from cacheeval.cli.output import say
    from cacheeval.report.files import check_folder, check_formats
    from cacheeval.runner.judge import Judge
    from cacheeval.runner.options import Options
    from cacheeval.runner.planning import start_run

    check_formats(formats or ())
    check_folder(out or _REPORTS)
    options = Options(
        suite=suite,
        old=old,
        new=new,
        mode=mode.value,
        upstream=upstream,
        host=host,
        tasks=tuple(task or ()),
        pairs=pairs,
        max_pairs=max_pairs,
        max_cost=max_cost,
        thresholds=tuple(threshold or ()),
        prices=prices,
        seed=seed,
        unconfined=unconfined,
    )
    judge = Judge(start_run(options, Path.cwd(), say), Path.cwd())
    _finish(judge, play_out(judge, jobs, cluster), out, formats, show_text, verbose)


def resume(
    name: RunName = None,
    max_pairs: MaxPairs = None,
    max_cost: shared.MaxCost = None,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
    out: shared.Out = None,
    formats: shared.Formats = None,
    show_text: shared.ShowText = False,
    verbose: shared.Verbose = False,
) -> None:
    """Go on with a run that was cut short or inconclusive, without repeating finished trials."""
    from cacheeval.report.files import check_folder, check_formats
    from cacheeval.runner.judge import Judge
    from cacheeval.runner.options import Options
    from cacheeval.runner.planning import reopen_run

    check_formats(formats or ())
    check_folder(out or _REPORTS)
    judge = Judge(reopen_run(name, Options(max_pairs=max_pairs, max_cost=max_cost), Path.cwd()), Path.cwd())
    end = play_out(judge, jobs, cluster)
    if judge.is_for_baseline:
        from cacheeval.cli.baseline import save

        save(judge, end)
    else:
        _finish(judge, end, out, formats, show_text, verbose)


def report(
    name: RunName = None,
    threshold: shared.ThresholdOptions = None,
    prices: shared.Prices = None,
    out: shared.Out = None,
    formats: shared.Formats = None,
    show_text: shared.ShowText = False,
    verbose: shared.Verbose = False,
) -> None:
    """Judge a stored run again, under the suite's present thresholds and prices. Runs nothing."""
    from cacheeval.runner.options import Options
    from cacheeval.runner.planning import rejudge

    judge = rejudge(name, Options(thresholds=tuple(threshold or ()), prices=prices), Path.cwd())
    _finish(judge, judge.evidence.run.end, out, formats, show_text, verbose)


def play_out(judge: "Judge", jobs: int | None, cluster: str | None = None) -> "End":
    from cacheeval.cli.output import say
    from cacheeval.cli.progress import watching
    from cacheeval.runner.execute import execute

    evidence = judge.evidence
    try:
        with watching(sum(trial.role != "priming" for trial in evidence.trials.values())) as watcher:
            return execute(judge, watcher, jobs, cluster)
    except (KeyboardInterrupt, OSError):
        say(f"Stopped. Finished trials are kept: `cacheeval resume {evidence.plan.id}` goes on.")
        raise


def _finish(
    judge: "Judge",
    end: "End | None",
    out: Path | None,
    formats: list[str] | None,
    show_text: bool,
    verbose: bool,
) -> NoReturn:
    from cacheeval.cli.output import deliver, say
    from cacheeval.runner.assemble import assemble

    evidence = judge.evidence
    result = assemble(judge, end)
    failed = [trial for trial in evidence.trials.values() if trial.failure and trial.role != "priming"]
    if failed and result.verdict != "pass":
        first = min(
            failed, key=lambda trial: (trial.task in evidence.beyond_the_agent(), trial.side == "old")
        )
        say(f"The output of a failed trial ({first.side}, {first.task}) is in {evidence.run.log(first.tag)}")
        if not first.calls:
            from cacheeval.runner.single import output_of, relative_path_fix

            root = Path(evidence.plan.versions[first.side].root)
            if fix := relative_path_fix(output_of(evidence.run, first.tag), root):
                say(fix)
    new = evidence.plan.versions["new"]
    folder = out or _REPORTS / evidence.plan.id
    deliver(
        result, folder, formats or (), show_text=show_text, verbose=verbose, root=Path(new.origin or new.root)
    )
