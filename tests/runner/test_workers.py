"""What workers and a cluster's batches agree on."""

import asyncio
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from cacheeval.core.trial import REFUSED_EDIT, Trial
from cacheeval.judging.schedule import Pair
from cacheeval.runner import workers

TASK = SimpleNamespace(name="task", scenarios=(), steps=())
PAIR = Pair(0, TASK, None, ("old", "new"))


@pytest.mark.parametrize(
    ("trials", "settled"),
    [
        ([("old", 0, "")], False),
        ([("old", 0, ""), ("new", 0, "")], True),
        ([("old", 0, ""), ("new", 0, "outage"), ("old", 1, "")], False),
        ([("old", 0, "outage"), ("old", 1, "outage"), ("old", 2, "outage")], False),
    ],
)
def test_a_pair_is_settled_only_by_a_sound_attempt(trials, settled):
    played = [Trial("1", side, "task", attempt=attempt, trouble=trouble) for side, attempt, trouble in trials]
    assert workers.is_whole(PAIR, played) == settled


def test_a_tag_that_is_stored_or_in_use_is_drawn_again(monkeypatch):
    async def play(_context, _sandbox, _task, planned, on_stored):
        on_stored(planned)
        return planned

    monkeypatch.setattr(workers, "play", play)
    monkeypatch.setattr(workers, "new_tag", iter(["stored", "1", "1", "2"]).__next__)
    plan = SimpleNamespace(suite=SimpleNamespace(tasks=[TASK]))
    run, played = SimpleNamespace(plan=plan, tags=lambda: {"stored"}), []
    asyncio.run(
        workers.Workers(SimpleNamespace(stored=run, provider=None), [None], [], played.append).play([PAIR])
    )
    assert [trial.tag for trial in played] == ["1", "2"]


def sitting(monkeypatch, done, troubles, pairs=(PAIR,)):
    """The trials that one sitting plays, which meet `troubles` in turn and then none."""
    troubles, played = iter(troubles), []

    async def play(_context, _sandbox, _task, planned, on_stored):
        trouble = next(troubles, "")
        on_stored(trial := replace(planned, trouble=trouble, trouble_cause=trouble and "HTTP 529"))
        return trial

    monkeypatch.setattr(workers, "play", play)
    run = SimpleNamespace(plan=SimpleNamespace(suite=SimpleNamespace(tasks=[TASK])), tags=set)
    stage = SimpleNamespace(stored=run, provider=SimpleNamespace(rest=lambda: asyncio.sleep(0)))
    asyncio.run(workers.Workers(stage, [None], done, played.append).play(pairs))
    return played


def test_each_sitting_plays_a_spoilt_pair_again_and_a_whole_one_never(monkeypatch):
    first = sitting(monkeypatch, [], ["outage"] * 5)
    second = sitting(monkeypatch, first, ["", "stall"])
    assert [trial.attempt for trial in first] == [0, 1, 2]
    assert [(trial.attempt, trial.side) for trial in second] == [
        (3, "old"),
        (3, "new"),
        (4, "old"),
        (4, "new"),
    ]
    assert sitting(monkeypatch, first + second, []) == []


def test_finding_out_what_a_provider_refuses_is_no_outage_and_uses_no_attempt(monkeypatch):
    assert workers.is_whole(PAIR, sitting(monkeypatch, [], [REFUSED_EDIT] * 7))


def test_an_outage_gives_its_cause(monkeypatch):
    with pytest.raises(workers.OutageError, match="HTTP 529"):
        sitting(monkeypatch, [], ["outage"] * 6, [PAIR, PAIR._replace(number=1)])
