"""Lets the real minute turn for a version whose prompt shows it, or may.

Nothing else tells an agent that reads its clock again on resume from one that keeps what it first read, or a
bare time of day from fixed text, or the minute of a service's start from that of each request.
"""

import asyncio
import time

from cacheeval.core.trial import Trial
from cacheeval.core.usage import MINUTE
from cacheeval.judging.trials import MeasuredRun
from cacheeval.measure.calls import read_calls
from cacheeval.measure.clock import first_to_resume, maybe_minutes, shows_the_minute
from cacheeval.store.runs import StoredRun


async def leave_the_probes_minute(run: MeasuredRun) -> None:
    """Comes before the first pair."""
    probes = filter(None, map(run.log.probe, run.played_sides if run.simulated else ()))

    def in_doubt(probe: Trial) -> bool:
        calls = run.calls(probe)
        served = calls if probe.service_start else ()
        return bool(maybe_minutes(calls)) or any(shows_the_minute(call, probe.started) for call in served)

    if ends := [probe.started + probe.time_s for probe in probes if in_doubt(probe)]:
        await asyncio.sleep((max(ends) // MINUTE + 1) * MINUTE - time.time())


async def let_the_minute_turn(stored: StoredRun, trial: Trial, began: float) -> None:
    """Comes before the second turn of a trial that really `began` then."""
    plan = stored.plan
    first_round = plan.mode == "simulate" and trial.role == "measured" and trial.pair < len(plan.suite.tasks)
    if not first_round or trial.task != first_to_resume(plan.suite.tasks):
        return
    calls = read_calls(stored.exchanges(trial.tag)).calls
    if any(shows_the_minute(call, began) for call in calls[-1:] + calls[:1]):
        await asyncio.sleep(MINUTE - time.time() % MINUTE)
