"""A warm trial follows one that really left the prefix cached."""

import asyncio
import time
from types import SimpleNamespace

from msgspec.structs import replace

from cacheeval.judging.schedule import Pair
from cacheeval.runner import workers

TASK = SimpleNamespace(name="task", scenarios=(), steps=())


def roles_played(monkeypatch, outcome, pairs):
    played = []

    async def play(_context, _sandbox, _task, planned, on_stored):
        trial = replace(planned, **({"started": time.time(), "calls": 1} | outcome(len(played))))
        on_stored(trial)
        return trial

    monkeypatch.setattr(workers, "play", play)
    run = SimpleNamespace(plan=SimpleNamespace(suite=SimpleNamespace(tasks=[TASK])), tags=set)
    worker = workers.Workers(
        SimpleNamespace(stored=run, provider=SimpleNamespace(rest=lambda: asyncio.sleep(0))),
        ["sandbox"],
        (),
        played.append,
    )
    asyncio.run(worker.play([Pair(number, TASK, "warm", ("new",)) for number in range(pairs)]))
    return [trial.role for trial in played]


def test_one_warm_trial_primes_the_next(monkeypatch):
    assert roles_played(monkeypatch, lambda _: {}, 2) == ["priming", "measured", "measured"]


def test_a_cache_that_cooled_during_a_slow_check_is_primed_again(monkeypatch):
    slow_check = {"started": time.time() - 400, "time_s": 10}
    assert roles_played(monkeypatch, lambda _: slow_check, 2) == ["priming", "measured"] * 2


def test_priming_that_sent_nothing_is_tried_again_but_not_for_ever(monkeypatch):
    assert roles_played(monkeypatch, lambda n: {"calls": n}, 1) == ["priming", "priming", "measured"]
    assert roles_played(monkeypatch, lambda _: {"calls": 0}, 1) == [*["priming"] * 3, "measured"]
