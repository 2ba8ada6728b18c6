"""A run from start to end: ask what to play, play it, and ask again."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Protocol

from cacheeval.core.errors import InvalidRunError
from cacheeval.core.figures import Side
from cacheeval.core.trial import Role, Trial
from cacheeval.gateway.upstream.provider import HaltError, OutageError
from cacheeval.judging.gathering import results_of
from cacheeval.judging.schedule import Pair, pairs_of, repeats_of
from cacheeval.judging.steps import More, Probe, Repeat, Step, next_step, pairs_in
from cacheeval.judging.stored_base import write_packed
from cacheeval.judging.trials import MeasuredRun
from cacheeval.runner.bases.keeping import why_play_old
from cacheeval.runner.cluster import ClusterError
from cacheeval.runner.context import equipped
from cacheeval.runner.estimate import announce
from cacheeval.runner.minute import leave_the_probes_minute
from cacheeval.runner.progress import Progress
from cacheeval.runner.selection import probe_task
from cacheeval.runner.service.ahead import start_services
from cacheeval.runner.signals import run_until_signalled
from cacheeval.runner.workers import Workers, worker_count
from cacheeval.store.runs import End


class Players(Protocol):
    """This machine's workers, or a cluster's."""

    async def play(self, pairs: Sequence[Pair], role: Role = "measured") -> None:
        """Skips the trials that an earlier sitting finished."""

    def primings(self, pairs: int) -> int:
        """How many priming trials each version is likely to need for that many pairs."""


def play_to_the_end(run: MeasuredRun, progress: Progress, jobs: int | None, cluster: str | None) -> None:
    """Plays what the stored run still lacks, and stores how it ended."""
    stored = run.stored
    with stored.exclusively():
        earlier, trials = stored.end, len(run.trials)
        stored.mark_end(None)
        try:
            end = run_until_signalled(play_run(run, progress, jobs, cluster))
        except BaseException as error:
            if len(run.trials) == trials:  # Nothing was added, so its verdict stands.
                stored.mark_end(earlier)
            if isinstance(error, KeyboardInterrupt | OSError):
                progress.say(f"Stopped. Finished trials are kept: `cacheeval resume {run.plan.id}` goes on.")
            raise
        if run.base and end.kind == "done":
            write_packed(run.base, stored.base_file)
        elif run.base:
            run.stand_on(None)
        stored.mark_end(end)


async def play_run(run: MeasuredRun, progress: Progress, jobs: int | None, cluster: str | None) -> End:
    try:
        async with _players(run, progress, jobs, cluster) as players:
            return await _take_steps(run, players, progress)
    except HaltError as halt:
        return End(halt.kind, halt.reason)
    except OutageError as outage:
        return End("outage", f"the provider is in trouble ({outage})")
    except ClusterError as error:
        return End("outage", str(error))
    except InvalidRunError as error:
        return End("invalid", str(error).removesuffix("."))


async def _take_steps(run: MeasuredRun, players: Players, progress: Progress) -> End:
    plan, schedule = run.plan, pairs_of(run.plan)
    last: Step | None = None
    asked: set[tuple[Role, int, Side]] = set()
    while True:
        step = next_step(results_of(run), run.standards, last)
        if run.base and (why := why_play_old(run, step)):
            progress.say(f"{why}, so the old version is played afresh.")
            run.stand_on(None)
            run.stored.base_file.unlink(missing_ok=True)
            last = None  # As a resumed run does, it takes the same steps and plays what they lack.
            continue
        if isinstance(step, End):
            return step
        role: Role
        if isinstance(step, Probe):
            pairs, role = [Pair(step.number, probe_task(plan.suite.tasks), None, step.sides)], "probe"
        elif isinstance(step, More):
            pairs, role = pairs_in(step, schedule), "measured"
            if step.why:
                progress.say(f"{step.why}. So the old version is played afresh.")
            elif step.start:
                progress.say(f"Not settled after {step.start} pairs; going on to {step.stop}.")
            elif plan.mode != "simulate":
                announce(run, pairs, players.primings, progress.say)
            else:
                await leave_the_probes_minute(run)
        else:
            pairs, role = repeats_of(plan, step.start, step.tasks), "repeat"
            if not isinstance(last, Repeat):
                progress.say("Playing tasks again, to tell a difference from chance.")
        pairs = [p._replace(order=tuple(s for s in p.order if s in run.played_sides)) for p in pairs]
        before = len(asked)
        asked.update((role, pair.number, side) for pair in pairs for side in pair.order if role != "probe")
        progress.expect(len(asked) - before)
        await players.play(pairs, role)
        last = step


@asynccontextmanager
async def _players(
    run: MeasuredRun, progress: Progress, jobs: int | None, cluster: str | None
) -> AsyncIterator[Players]:
    def played(trial: Trial) -> None:
        run.add(trial)
        progress.played(trial)

    own = [trial for trial in run.trials.values() if trial.side in run.played_sides]
    for trial in own:
        progress.played(trial)
    if cluster is None:
        async with equipped(run, worker_count(run.plan, jobs)) as (context, sandboxes):
            if not own:  # A resumed run may have little left to play.
                start_services(context, sandboxes, run.played_sides)
            yield Workers(context, sandboxes, own, played)
    else:
        from cacheeval.runner.cluster.fleet import fleet

        async with fleet(cluster, run, jobs, played, progress.say) as workers:
            yield workers
