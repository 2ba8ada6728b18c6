"""Scripted calls sized and billed by their recording's counts."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from cacheeval.cache.rules import RuleBook
from cacheeval.core.errors import InputError
from cacheeval.core.exchange import Call, Reply, ToolCall
from cacheeval.core.transcript import Run, Say, Task
from cacheeval.core.usage import Usage
from cacheeval.judging.minimums import near_minimum
from cacheeval.measure.calibration import calibrate
from cacheeval.recording.counts import counts_of
from cacheeval.recording.record import from_conversation
from cacheeval.recording.side_calls import with_side_calls
from cacheeval.recording.transcribe import Round
from cacheeval.recording.write import write_task
from cacheeval.suite.digest import task_digest
from cacheeval.suite.load import load_task
from support.prompts import GPT, SONNET, answer, prompt, result, said, system

RULES = RuleBook()
REPLIES = Reply(calls=(ToolCall("c", "look_up", {"id": 7}),)), Reply(text="It is lost.")


def requests(rules=2000, thought=20, model=SONNET):
    head = system("Rules", rules, 300), said("Where is it?")
    later = answer(f"Sealed {thought}", thought, kind="thinking"), answer("call", 30), result("lost", 70)
    return prompt(*head, model=model), prompt(*head, *later, model=model)


def recorded(first=2600, second=3700):
    usages = Usage(first, output=1000, reasoning=950), Usage(second, output=12)
    line = [
        Round(n, *each, usage=usages[n])
        for n, each in enumerate(zip(requests(thought=400), REPLIES, strict=True))
    ]
    return from_conversation(line, Task("lost", ""), None).task


def played(task, first_step=0, **changes):
    calls = [
        Call(each.dialect, each.model, prompt=each, usage=Usage(each.tokens, output=9), step=str(step))
        for step, each in enumerate(requests(**changes), first_step)
    ]
    calibrate(calls, task, RULES, simulated=True)
    return calls


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 10_000), st.integers(1, 10_000))
def test_an_unchanged_version_has_the_recorded_counts(first, more):
    calls = played(recorded(first, first + more))
    assert [(c.prompt.tokens, c.usage.output) for c in calls] == [(first, 1000), (first + more, 12)]


def test_what_a_version_adds_is_estimated_at_the_recorded_density_and_not_as_reasoning():
    same, longer = played(recorded()), played(recorded(), rules=3000)
    added = [after.prompt.tokens - before.prompt.tokens for before, after in zip(same, longer, strict=True)]
    assert added[0] == added[1] == pytest.approx(1000 * 2600 / 2100, rel=0.05)


def test_a_move_to_another_model_does_not_save_the_hidden_reasoning():
    assert played(recorded(), model=GPT)[0].usage.output == round(1000 / 1.5)


def test_a_count_follows_a_step_that_moves_and_leaves_one_that_changes():
    task = recorded()
    edited = replace(task, steps=(Run("ls"), replace(task.steps[0], expect=("other",)), Say("It is found.")))
    assert [call.usage.output for call in played(edited, first_step=1)] == [1000, 9]


def test_a_side_call_is_billed_for_its_recorded_output():
    request, reply = prompt(said("A title, please")), Reply(text="A lost parcel")
    rounds = [Round(0, request, reply, usage=Usage(130, output=700))]
    task = with_side_calls(Task("lost", "Where is it?"), [], rounds, {0: 0})
    call = Call("anthropic", SONNET, prompt=request, reply=reply, usage=Usage(100, output=4))
    calibrate([call], replace(task, counts=counts_of(rounds)), RULES, simulated=True)
    assert (call.prompt.tokens, call.usage.output) == (130, 700)


def test_counts_are_written_and_read_back_and_a_bad_one_is_placed(tmp_path):
    file = write_task(recorded(), tmp_path / "lost")
    assert load_task(file) == recorded()
    assert load_task(file).counts[0].reasoning == 950
    file.write_text(file.read_text().replace("output: 12", "output: -12"))
    with pytest.raises(InputError, match=r"task\.yaml:\d+"):
        load_task(file)


def test_a_task_without_counts_keeps_the_digest_that_baselines_have():
    assert task_digest(Task("lost", "Where is it?", steps=(Say("It is lost."),))) == "25f4e05f5bb247ca"


@pytest.mark.parametrize(
    ("size", "task", "near"),
    [
        (3000, Task("t", ""), False),
        (1100, Task("t", ""), True),
        (900, Task("t", ""), True),
        (1100, recorded(), False),
        (1030, recorded(), True),
    ],
)
def test_recorded_counts_narrow_what_is_near_a_minimum(size, task, near):
    model = "claude-sonnet-4-5"
    task = replace(task, counts=tuple(replace(count, model=model) for count in task.counts))
    assert bool(near_minimum(requests(size, model=model)[0], task, RULES)) == near
