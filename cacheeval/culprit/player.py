"""Plays one task on one version in `simulate`, apart from the run, and reads the result."""

import asyncio
import dataclasses
from collections.abc import Callable
from itertools import count
from pathlib import Path

import msgspec
from msgspec.structs import replace

from cacheeval.core.culprit import Outcome
from cacheeval.core.figures import State
from cacheeval.core.tag import TAG_DIGITS
from cacheeval.core.trial import Role, Trial
from cacheeval.culprit.scenes import Reading
from cacheeval.judging.trials import MeasuredRun
from cacheeval.measure.clock import learn_clocks
from cacheeval.measure.metrics import add_tallies, tally_metrics
from cacheeval.measure.trials import Measured
from cacheeval.processes.folders import remove
from cacheeval.runner.context import equipped
from cacheeval.runner.signals import run_until_signalled
from cacheeval.runner.trial import play
from cacheeval.store.private import private_folder, write_atomically
from cacheeval.store.runs import StoredRun
from cacheeval.suite.model import Version

_SLOWER, _LEAST_PATIENCE_S = 5, 20.0
"""A candidate that takes this many times as long as any finished trial of the run is taken to hang."""


def reading_of(trial: Trial, measured: Measured) -> Reading:
    metrics = tally_metrics(add_tallies(measured.by_model.values()))
    outcome = Outcome(not trial.failure, metrics.token_hit_rate, metrics.lost_reuse, metrics.cost_usd)
    return Reading(outcome, bool(trial.calls), measured.breaks)


class Player:
    def __init__(self, run: MeasuredRun, folder: Path, seconds_left: Callable[[], float]) -> None:
        """`folder` is two below the private one, as a run's is."""
        self._run, self._folder, self._seconds_left = run, folder, seconds_left
        self._tags = count(10 ** (TAG_DIGITS - 1))
        self.trials = 0
        probes = filter(None, map(run.log.probe, run.plan.versions))
        # A paid run's probes did not pause, so they cannot say that no clock ticks.
        self._ticks = not run.simulated or any(learn_clocks(run.calls(each), ()).ticking for each in probes)
        longest = max((trial.time_s for trial in run.trials.values() if not trial.failure), default=0)
        limits = run.plan.suite.limits
        seconds = min(limits.trial_seconds, max(_LEAST_PATIENCE_S, _SLOWER * longest))
        self._limits = replace(limits, trial_seconds=seconds)

    def play(
        self, version: Version, task: str, primer: str | None, *, checked: bool, apart: bool = False
    ) -> dict[State, Reading]:
        """Warm too, given a `primer`. The task's check is sure to run only where it is `checked`."""
        # A clock is priced by a probe's slow replies. But a probe runs no check, and keeps its lifetimes.
        alone = primer is None and not (self._ticks and (checked or self._run.old_lifetimes))
        first: Role = "probe" if self._ticks else "priming"
        planned = [] if alone else [Trial(str(next(self._tags)), "new", primer or task, first)]
        role: Role = "probe" if alone and self._ticks else "measured"
        planned.append(Trial(str(next(self._tags)), "new", task, role))
        own = self._apart_from_the_run([each.task for each in reversed(planned)])
        *primers, trial = run_until_signalled(self._played(own, version, planned, apart))
        readings: dict[State, Reading] = {"cold": reading_of(trial, own.measured(trial))}
        if primer:
            readings["warm"] = reading_of(trial, own.measured(trial, tuple(primers)))
        return readings

    def _apart_from_the_run(self, names: list[str]) -> MeasuredRun:
        run = self._run
        tasks = (run.tasks[name] for name in dict.fromkeys(names))
        scripted = tuple(
            task if task.has_transcript else replace(task, steps=(), check=None) for task in tasks
        )
        suite = replace(run.suite.with_only(scripted), limits=self._limits)
        plan = replace(run.plan, mode="simulate", suite=suite, first_pairs=1, max_pairs=1, for_baseline=False)
        remove(self._folder)
        write_atomically(private_folder(self._folder) / "run.json", msgspec.json.encode(plan))
        own = MeasuredRun(StoredRun(self._folder))
        own.old_lifetimes = run.old_lifetimes
        own.known_clocks = run.clocks("new")
        return own

    async def _played(
        self, own: MeasuredRun, version: Version, planned: list[Trial], apart: bool
    ) -> list[Trial]:
        played = []
        async with (
            asyncio.timeout(self._seconds_left()),
            equipped(own, 2 if apart else 1, versions={"new": version}) as (context, sandboxes),
        ):
            # A renamed tool is followed by comparing how the run's two versions open.
            context = dataclasses.replace(context, opening=self._run.first_prompt)
            for trial, sandbox in zip(planned, (sandboxes[0], sandboxes[-1]), strict=False):
                self.trials += 1
                played.append(await play(context, sandbox, own.tasks[trial.task], trial, own.add))
        return played
