"""Plans a run and plays its trials. The command line and the Python API both come in here."""

from contextlib import nullcontext
from pathlib import Path

from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.judging.findings import guess_sources
from cacheeval.judging.trials import MeasuredRun
from cacheeval.runner.free_check import as_free_check, cleared, found_a_break, free_options, lacks_customers
from cacheeval.runner.options import Options
from cacheeval.runner.plan import new_plan, reopen_run, store_plan, under_todays_suite
from cacheeval.runner.progress import Progress
from cacheeval.store.runs import StoredRun
from cacheeval.suite.load import load_suite

__all__ = ["Options", "Progress", "rejudge", "resume", "start"]


def start(
    options: Options,
    cwd: Path,
    progress: Progress,
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    for_baseline: bool = False,
) -> MeasuredRun:
    """Plays a new run to its end, here or on the Dask cluster at that address.

    Where the free check before a paid run finds a break, that simulated run is the one returned.
    """
    from cacheeval.runner.bases.live import with_kept_trials  # Judging alone needs no sandbox.
    from cacheeval.runner.bases.simulated import sharing_its_base

    def played(stored: StoredRun) -> MeasuredRun:
        # A cluster's workers have packages of their own, which no key made here covers.
        sharing = not (options.fresh_base or cluster)
        if sharing and stored.plan.mode == "live":
            with_kept_trials(stored)
        run = MeasuredRun(stored, cwd=cwd)
        with sharing_its_base(run) if sharing else nullcontext():
            return _played(run, progress, jobs, cluster)

    if options.mode == "simulate" and options.upstream:
        progress.say("simulate calls no provider, so --upstream is not used; --mode replay would use it.")
    suite = load_suite(options.suite, cwd)
    plan, baseline = new_plan(options, cwd, progress.say, for_baseline=for_baseline, loaded=suite)
    if plan.mode != "simulate" and not (for_baseline or options.measure_anyway):
        try:
            free, free_baseline = new_plan(free_options(options), cwd, lambda _: None, loaded=suite)
        except InputError as error:
            progress.say(f"The free check is skipped: {error}.")
        else:
            progress.say("First the free check, for breaks that need no provider to show.")
            run = played(store_plan(as_free_check(free, plan), free_baseline, cwd))
            if found_a_break(run) or lacks_customers(run, plan):
                return run
            plan = replace(plan, checked_free=cleared(run))
    return played(store_plan(plan, baseline, cwd))


def resume(
    name: str | None,
    options: Options,
    cwd: Path,
    progress: Progress,
    *,
    jobs: int | None = None,
    cluster: str | None = None,
) -> MeasuredRun:
    """Plays what a stored run still lacks. With no name, the last run."""
    return _played(MeasuredRun(reopen_run(name, options, cwd), cwd=cwd), progress, jobs, cluster)


def rejudge(name: str | None, options: Options, cwd: Path, *, suite_name: str | None = None) -> MeasuredRun:
    """A stored run under today's thresholds, prices and rules. It plays nothing."""
    return MeasuredRun(*under_todays_suite(name, options, cwd, suite_name), cwd=cwd)


def _played(run: MeasuredRun, progress: Progress, jobs: int | None, cluster: str | None) -> MeasuredRun:
    from cacheeval.runner.bases.live import keep_trials
    from cacheeval.runner.loop import play_to_the_end  # Judging alone needs no HTTP library.

    play_to_the_end(run, progress, jobs, cluster)
    if not cluster:  # Its workers have packages of their own.
        keep_trials(run)
    if not run.plan.for_baseline:
        guess_sources(run)
    return run
