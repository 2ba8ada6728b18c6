"""Runs beside an old version's kept trials, through the real steps and verdict, with no process."""

import dataclasses
from collections import Counter

import pytest
from gate_error_rates import Run, Terms
from msgspec.structs import replace
from populations import Change, MadeUpAgent, Outcome

from cacheeval.judging.kept_trials import KeptTrials, Opening, outdated
from cacheeval.judging.rules import judge
from cacheeval.judging.schedule import pairs_of
from cacheeval.store.runs import End
from support.trials import tally


@dataclasses.dataclass(frozen=True)
class Steady(MadeUpAgent):
    """It solves every task at the same price, but for the `broken` ones of the new version."""

    tasks: int = 80
    types: int = 1
    broken: int = 0

    def drawn(self, rng):
        def draw(task, state, change, moment):
            wrong = change.kept < 1 and task < self.broken
            usd, time_s = (factor * rng.uniform(0.9, 1.1) for factor in (change.cost, change.time))
            return Outcome(not wrong, tally(usd=usd), time_s)

        return draw


def played(change=None, since=None, agent=None, cap=None):
    run = Run(agent or Steady(), change or Change(), Terms(288, cap, since or Change()), seed=1)
    return run, run.play_out()


def trials(run):
    return Counter(trial.side for trial in run.trials if trial.role == "measured")


def blocked(judgement):
    return {(check.metric, check.scope) for check in judgement.checks if check.outcome == "regress"}


def test_an_unchanged_release_passes_with_the_old_version_played_only_for_its_times():
    run, judgement = played()
    assert (judgement.verdict, trials(run)) == ("pass", {"old": 20, "new": 80})
    sizes = {check.metric: check.n for check in judgement.checks}
    assert (sizes["success_rate"], sizes["task_time_p50"]) == (80, 20)


@pytest.mark.parametrize(
    ("change", "metric"), [(Change(cost=1.5), "cost_per_success_usd"), (Change(time=2), "task_time_p50")]
)
def test_what_the_fresh_pairs_confirm_blocks_with_no_more_old_trials(change, metric):
    run, judgement = played(change)
    assert (blocked(judgement), trials(run)["old"]) == ({(metric, "")}, 20)


def test_kept_times_are_never_compared():
    assert played(since=Change(time=0.2))[1].verdict == "pass"


def test_a_provider_that_got_dearer_for_both_versions_does_not_block():
    run, judgement = played(since=Change(cost=0.6))
    assert (judgement.verdict, trials(run)) == ("pass", {"old": 80, "new": 80})
    assert next(check.n for check in judgement.checks if check.metric == "task_time_p50") == 20


def test_a_provider_that_got_cheaper_does_not_hide_a_dearer_release():
    judgement = played(Change(cost=1.5), since=Change(cost=1.5))[1]
    assert blocked(judgement) == {("cost_per_success_usd", "")}


def test_with_no_dollars_to_play_the_old_version_afresh_there_is_neither_pass_nor_block():
    run, judgement = played(since=Change(cost=0.6), cap=15)
    assert (judgement.verdict, trials(run)["old"]) == ("inconclusive", 20)
    assert "its cost per success has changed" in judgement.reason

    limits = replace(run.plan.suite.limits, max_cost=50)
    run.plan = replace(run.plan, suite=replace(run.plan.suite, limits=limits))
    assert (run.play_out().verdict, trials(run)) == ("pass", {"old": 80, "new": 80})


def test_one_answer_that_turns_wrong_is_blocked_on_fresh_pairs():
    run, judgement = played(Change(kept=0), agent=Steady(broken=1))
    assert blocked(judgement) == {("success_rate", "task 0")}
    assert sum(trial.role == "repeat" and trial.side == "old" for trial in run.trials) >= 6


def test_a_task_with_no_kept_trial_is_played_by_both():
    run = Run(Steady(), Change(), Terms(288), seed=1)
    run.kept = [trial for trial in run.kept if int(trial.task) >= 40]
    assert run.play_out().verdict == "pass"
    assert {str(n) for n in range(40)} <= {trial.task for trial in run.trials if trial.side == "old"}


def test_a_resumed_run_plays_nothing_twice_and_spares_the_same_trials():
    whole, _ = played()
    cut = Run(Steady(), Change(), Terms(288), seed=1)
    cut.trials = dict(list(whole.trials.items())[:50])
    cut._played = {trial.tag for trial in cut.trials}
    assert judge(cut.results(), cut.standards, None).verdict == "inconclusive"
    assert cut.play_out().verdict == "pass"
    assert {trial.tag for trial in cut.trials} == {trial.tag for trial in whole.trials}


def test_another_snapshot_holds_up_a_pass():
    run, _ = played()
    results = dataclasses.replace(run.results(), outdated="the snapshot has changed")
    assert judge(results, run.standards, End("done")).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("opening", "snapshots", "why"),
    [
        (Opening("a", 1010), {"gpt": ["gpt-1"], "other": ["x"]}, ""),
        (Opening("b", 5000), {}, ""),
        (Opening("a", 1100), {}, "its first request has changed"),
        (Opening("a", 1000), {"gpt": ["gpt-2"]}, "the provider now answers `gpt` with another snapshot"),
    ],
)
def test_what_shows_that_kept_trials_are_outdated(opening, snapshots, why):
    batch = KeptTrials(None, {}, {}, {"gpt": ("gpt-1",)}, Opening("a", 1000), ())
    assert outdated([batch], opening, snapshots) == why


def test_kept_trials_of_other_models_altogether_are_outdated():
    batch = KeptTrials(None, {}, {}, {"gpt": ("gpt-1",)}, None, ())
    assert outdated([batch], None, {"mini": ["mini-1"]}) == "it now asks for another model"


def test_a_small_first_round_does_not_leave_too_few_fresh_pairs_to_see_a_cheaper_provider():
    run = Run(Steady(tasks=40), Change(cost=1.5), Terms(100, None, Change(cost=1.5)), seed=320)
    run.plan = replace(run.plan, first_pairs=4, max_pairs=60)
    assert blocked(run.play_out()) == {("cost_per_success_usd", "")}


def test_a_run_resumed_with_fewer_pairs_than_it_spared_ends_inconclusive():
    run = Run(Steady(), Change(), Terms(288, None, Change(cost=0.6)), seed=1)
    run.plan = replace(run.plan, first_pairs=20, max_pairs=20)
    schedule = pairs_of(replace(run.plan, max_pairs=28))
    run.play([*schedule[:20], *(pair.without_old() for pair in schedule[20:])], "measured")
    assert run.play_out().verdict == "inconclusive"
