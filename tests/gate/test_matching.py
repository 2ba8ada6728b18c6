"""Unpaired trials, put in units."""

from collections import Counter, defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from cacheeval.core.figures import SIDES, STATES
from cacheeval.gate.groups import by_state
from cacheeval.gate.matching import matched
from support.trials import trial

PLAYS = st.lists(st.tuples(st.sampled_from(SIDES), st.sampled_from(STATES), st.integers(0, 2)), max_size=30)


def played(side, state, task, number, **figures):
    return replace(trial(side, number, state, **figures), task=str(task))


@settings(derandomize=True, max_examples=150)
@given(PLAYS)
def test_every_trial_of_a_shared_task_is_in_one_unit_whose_versions_weigh_the_same(plays):
    trials = [played(*play, number, time_s=number) for number, play in enumerate(plays)]
    counts = Counter((each.task, each.side) for each in trials)
    shared = [each for each in trials if all(counts[each.task, side] for side in SIDES)]
    units = defaultdict(list)
    for each in matched(trials):
        units[each.pair].append(each)
    assert sorted(each.time_s for unit in units.values() for each in unit) == [t.time_s for t in shared]
    assert len(units) == sum(min(counts[task, side] for side in SIDES) for task in "012")
    for unit in units.values():
        old, new = ([each for each in unit if each.side == side] for side in SIDES)
        assert len({each.task for each in unit}) == 1
        assert sum(each.weight for each in old) == pytest.approx(len(new))
        assert {t.state for t in old if not t.unmatched} == {t.state for t in new if not t.unmatched}


def test_trials_that_ran_side_by_side_stay_together():
    fresh = [played(side, state, 0, n, time_s=n) for n, state in enumerate(STATES * 2) for side in SIDES]
    kept = [played("old", STATES[n % 2], 0, n).untimed() for n in range(9)]
    timed = [each for each in matched([*kept, *fresh, played("new", "warm", 0, 0).untimed()]) if each.timed]
    assert sorted(Counter((each.pair, each.time_s) for each in timed).values()) == [2] * 4


def test_a_dear_task_that_one_version_played_more_often_does_not_make_it_dearer():
    prices = {0: {"usd": 0.1, "tokens": 1000, "hit": 0.9}, 1: {"usd": 3.0, "tokens": 9000, "hit": 0.2}}
    plays = [("old", state, task) for state in STATES for task in (0, 1, 1, 1)]
    plays += [("new", "cold", 0), ("new", "warm", 1)]
    both = matched([played(*play, n, **prices[play[2]]) for n, play in enumerate(plays)])
    old, new = (by_state([each for each in both if each.side == side]) for side in SIDES)
    for was, now in zip(old, new, strict=True):
        assert was.cost_per_success_usd == pytest.approx(now.cost_per_success_usd)
        assert was.token_hit_rate == pytest.approx(now.token_hit_rate)
