"""What lanes and a cluster's blocks agree on."""

import asyncio
from types import SimpleNamespace

import pytest

from cacheeval.core.trial import Trial
from cacheeval.runner import lanes
from cacheeval.runner.schedule import Pair

TASK = SimpleNamespace(name="task", scenarios=(), steps=())
PAIR = Pair(0, TASK, None, ("old", "new"))


@pytest.mark.parametrize(
    ("trials", "settled"),
    [
        ([("old", 0, "")], False),
        ([("old", 0, ""), ("new", 0, "")], True),
        ([("old", 0, ""), ("new", 0, "outage"), ("old", 1, "")], False),
        ([("old", 0, "outage"), ("old", 1, "outage"), ("old", 2, "outage")], True),
    ],
)
def test_a_pair_is_settled_by_a_sound_attempt_or_its_last(trials, settled):
    played = [Trial("1", side, "task", attempt=attempt, trouble=trouble) for side, attempt, trouble in trials]
    assert lanes.is_settled(PAIR, played) == settled


def test_a_tag_that_is_stored_or_in_use_is_drawn_again(monkeypatch):
    async def play(_stage, _cell, _task, planned, on_stored):
        on_stored(planned)
        return planned

    monkeypatch.setattr(lanes, "play", play)
    monkeypatch.setattr(lanes, "new_tag", iter(["stored", "1", "1", "2"]).__next__)
    plan = SimpleNamespace(suite=SimpleNamespace(tasks=[TASK]))
    run, played = SimpleNamespace(plan=plan, attachments=lambda tag: tag == "stored"), []
    asyncio.run(lanes.Lanes(SimpleNamespace(run=run, provider=None), [None], [], played.append).play([PAIR]))
    assert [trial.tag for trial in played] == ["1", "2"]
