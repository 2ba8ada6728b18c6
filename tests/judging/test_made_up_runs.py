"""Whole runs through `next_step` and `judge`, with made-up trials and no process."""

from collections import Counter

import pytest
import rare_faults as made
from made_up import STANDARDS
from msgspec.structs import replace

from cacheeval.core.differences import Difference
from cacheeval.core.thresholds import Limit, Thresholds
from cacheeval.core.transcript import Say
from cacheeval.core.trial import Trial
from cacheeval.judging.results import Comparison, Standards
from cacheeval.judging.rules import judge
from cacheeval.judging.steps import More, Repeat, next_step
from cacheeval.judging.untested import not_tested
from cacheeval.runner.free_check import as_free_check
from cacheeval.store.runs import End

Luck, Row, sound = made.Luck, made.Row, made.sound


@pytest.fixture(autouse=True)
def default_pairs(monkeypatch):
    monkeypatch.delenv("CACHEEVAL_MIN_PAIRS")


def played(new, tasks=3, mode="simulate", old=sound, **options):
    run = made.MadeUpRun(Row(old, new, tasks, mode), seed=1, **options)
    return run, run.play_out()


def repeated(run):
    return Counter(trial.task for trial in run.luck if trial.role == "repeat" and trial.side == "new")


def breaks_task_0(_rng, task):
    return Luck(made.CALLS * (task == 0))


@pytest.mark.parametrize("name", list(made.ROWS))
def test_faults_are_blocked_and_an_agent_is_not_blocked_against_itself(name):
    row, (verdicts, _) = made.ROWS[name], made.measure(name, runs=10, seed=1)
    assert verdicts["regress"] == (0 if row.old is row.new else 10)


@pytest.mark.parametrize("new", [sound, lambda *_: Luck(2)], ids=["no difference", "in every pair"])
def test_nothing_is_played_again_where_the_first_round_is_clear(new):
    run, judgement = played(new)
    assert (judgement.verdict, repeated(run)) == ("pass" if new is sound else "regress", {})


def test_only_the_task_that_differs_is_played_again_and_it_counts_once():
    run, judgement = played(breaks_task_0, tasks=25)
    lost = next(check for check in judgement.checks if check.metric == "lost_reuse")
    assert (judgement.verdict, list(repeated(run))) == ("regress", ["0"])
    assert lost.new == pytest.approx(0.9 / 25)


def test_a_run_stopped_before_a_difference_has_repeated_neither_blocks_nor_passes():
    run, _ = played(breaks_task_0, tasks=25)
    run.luck = {trial: luck for trial, luck in run.luck.items() if trial.role != "repeat"}
    assert judge(run.results(), STANDARDS, None).verdict == "inconclusive"


def test_a_resumed_run_first_finishes_the_repeats_that_it_had_begun():
    run, _ = played(breaks_task_0, tasks=25)
    run.luck = {t: luck for t, luck in run.luck.items() if t.role != "repeat" or t.tag == "repeat 2 new"}
    assert next_step(run.results(), STANDARDS, More(0, 25)) == Repeat(0, ("0",) * 3, 25)
    assert run.play_out().verdict == "regress"


def test_answers_that_turn_wrong_are_named_with_why():
    run, judgement = played(made.two_answers_wrong, 50, "live")
    blocked = {check.scope: check.note for check in judgement.checks if check.outcome == "regress"}
    assert blocked == dict.fromkeys(("task 0", "task 1"), "The agent failed `contains`.")
    assert set(repeated(run)) == {"0", "1"}


def test_a_required_task_blocks_when_its_failure_repeats_though_the_old_version_fails_it_too():
    wrong = made.two_answers_wrong
    assert played(wrong, 50, "live", old=wrong)[1].verdict == "pass"
    judgement = played(wrong, 50, "live", old=wrong, required=1)[1]
    assert [check.scope for check in judgement.checks if check.outcome == "regress"] == ["task 0"]


def test_a_required_task_that_fails_once_does_not_block():
    failures = iter([True])
    run, judgement = played(
        lambda _, task: Luck(failed=task == 0 and next(failures, False)), 50, "live", required=1
    )
    assert judgement.verdict == "pass"
    assert repeated(run)["0"] >= 3


def test_a_scenario_that_only_the_new_version_has_no_command_for_is_a_regression():
    run, _ = played(sound)
    run.plan = replace(run.plan, lost_scenarios={"resume": "version new has no `resume` under `commands`"})
    judgement = judge(run.results(), STANDARDS, End("done"))
    assert (judgement.verdict, judgement.checks[-1].scope) == ("regress", "task resume")


@pytest.mark.parametrize(
    ("kind", "accepted", "verdict"),
    [("may_cost", "", "inconclusive"), ("may_cost", "worth it", "pass"), ("answers", "", "pass")],
)
def test_a_setting_that_may_cost_more_holds_up_a_pass_until_it_is_accepted(kind, accepted, verdict):
    run, _ = played(sound)
    effort = Difference("reasoning.effort", kind, "high", "xhigh", settled_by="live", accepted=accepted)
    judgement = judge(
        made.Results(run.results().log, run.results().figures, differences=[effort]),
        STANDARDS,
        End("done"),
    )
    assert judgement.verdict == verdict
    assert ("high → xhigh" in judgement.reason and "--mode live" in judgement.reason) == (verdict != "pass")


def test_the_free_check_samples_tasks_with_no_transcript_and_keeps_every_other():
    plan = made.MadeUpRun(Row(sound, sound, tasks=500), seed=1).plan
    scripted = replace(plan.suite.tasks[0], steps=(Say("Done."),))
    plan = replace(plan, suite=replace(plan.suite, tasks=(scripted, *plan.suite.tasks[1:])))
    free = as_free_check(plan, replace(plan, mode="live"))
    assert (free.suite.tasks[0], len(free.suite.tasks), free.first_pairs) == (scripted, 22, 22)
    assert len(free.tasks_left_out) == 478


@pytest.mark.parametrize("mode", ["simulate", "replay"])
@pytest.mark.parametrize(("crashes", "verdict"), [(1, "pass"), (99, "invalid")])
def test_a_task_that_both_versions_fail_is_played_again_before_the_run_is_invalid(mode, crashes, verdict):
    def agent():
        left = iter([True] * crashes)
        return lambda _, task: Luck(failed=task == 0 and next(left, False))

    run, judgement = played(agent(), 30 if mode == "simulate" else 24, mode, old=agent())
    assert (judgement.verdict, repeated(run)) == (verdict, {"0": min(crashes, 2)})


def test_a_check_that_passes_only_because_the_agent_varies_is_named_as_not_tested():
    run, judgement = played(sound)
    checks = [judgement.checks[0].noted("pass", "varies")]
    untested = not_tested(Comparison(run.results(), STANDARDS), checks, {})
    assert "a loss within the agent's own variation" in [each.what for each in untested]


def test_a_ceiling_on_dollars_holds_for_cold_and_warm_each():
    run, judgement = played(sound)
    cold, warm = (check.new for check in judgement.checks if check.metric == "cost_per_success_usd")
    limit = Limit(0.1, relative=True, ceiling=0.9 * cold + 0.1 * warm)
    standards = Standards(Thresholds({"cost_per_success_usd": limit}), STANDARDS.prices)
    checks = judge(run.results(), standards, End("done")).checks
    assert {c.state: c.outcome for c in checks if c.against == "limit"} == {"cold": "regress", "warm": "pass"}


def test_over_a_thousand_provider_faults_on_one_version_hold_up_a_pass():
    run, _ = played(sound, 50, "live")
    spoilt = (("old", 500), ("new", 700))
    run.luck |= {
        Trial(f"{side} {n}", side, "0", attempt=1 + n, state="warm", trouble="overloaded"): Luck()
        for side, count in spoilt
        for n in range(count)
    }
    assert "too unevenly for chance: 700 new, 500 old" in judge(run.results(), STANDARDS, End("done")).reason
