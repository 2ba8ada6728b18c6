"""`record --all`: finds the tasks that need a transcript, and records them side by side under one cap."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.core.transcript import SCENARIO, Task, starts_process
from cacheeval.recording.lone_trial import LoneTrial
from cacheeval.recording.record import Recorded, RecordingError, as_played, played_live, transcribed
from cacheeval.runner.selection import select_tasks
from cacheeval.suite.model import Suite, Version


class Renewal(NamedTuple):
    outcomes: dict[str, Recorded | RecordingError]
    """By task. One that the cap or an interruption cut off is absent."""
    stopped: RecordingError | None
    spent: tuple[float, int]
    """Dollars, and tokens of models with no price."""


def needing_transcripts(suite: Suite, version: Version, cwd: Path) -> dict[str, str]:
    """Each task's name, and why. Transcripts are tried against `version` for free."""
    why = {task.name: "has no transcript" for task in suite.tasks if not task.has_transcript}
    if scripted := tuple(_playable(suite, version)):
        for trial in LoneTrial(cwd, suite, version, scripted[0], "simulate", scripted[1:]).play_all():
            if not trial.calls:
                raise RecordingError(f"The agent {trial.failure}, so no transcript could be tried.")
            if trial.failure_kind in ("stale", "lacks_tool"):
                why[trial.task] = f"is stale: the agent {trial.failure}"
    return {task.name: why[task.name] for task in suite.tasks if task.name in why}


def _playable(suite: Suite, version: Version) -> Iterator[Task]:
    """A scenario's steps are written on purpose, whether or not this agent can take them."""
    names = [task.name for task in suite.tasks if task.has_transcript and task.type != SCENARIO]
    kept = suite.with_only([task for task in suite.tasks if task.name in names])
    for task in select_tasks(kept, (), "simulate", {"new": version}, None)[0] if names else ():
        yield replace(task, check=None)


def record_all(suite: Suite, version: Version, tasks: Sequence[Task], cwd: Path) -> Renewal:
    outcomes: dict[str, Recorded | RecordingError] = {}
    played = {}
    for task in tasks:
        try:
            played[task.name] = as_played(task, version, list(filter(starts_process, task.steps)))
        except InputError as error:
            outcomes[task.name] = RecordingError(error.cause)
    if not played:
        return Renewal(outcomes, None, (0.0, 0))
    first, *more = played.values()
    lone, stopped = LoneTrial(cwd, suite, version, first, "live", more), None
    try:
        played_live(lone, cwd)
    except RecordingError as error:
        stopped = error
    for trial in lone.played:
        try:
            outcomes[trial.task] = transcribed(lone, trial, played[trial.task], cwd)
        except RecordingError as error:
            outcomes[trial.task] = error
    return Renewal(outcomes, stopped, lone.stored.spent())
