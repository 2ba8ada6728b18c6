import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cacheeval.core.exchange import Call
from cacheeval.core.prompt import Prompt, make_block
from cacheeval.measure.clock import Clocks, learn_clocks, on_virtual_clock

NOW = 1_798_890_121  # 2027-01-02 11:42:01 UTC


def trial(system, began, gap, calls=3, message=lambda _: "a result"):
    def at(moment):
        blocks = (
            make_block("system", "text", "system", "system[0]", system(moment), 10),
            make_block("messages", "text", "user", "messages[0]", f"CI run 123456789: {message(began)}", 10),
        )
        return Call("anthropic", "m", prompt=Prompt("anthropic", "m", blocks), at=moment, step="0")

    return [at(began + n * gap) for n in range(calls)]


def shown(system, began=NOW, *, once=False, start=0):
    """The system text of each call of an instant trial, after a probe with slow replies."""
    probe = trial((lambda _: system(began - 9)) if once else system, began - 9, 1.1)
    calls = trial((lambda _: system(began)) if once else system, began, 0.001)
    paced = on_virtual_clock(calls, [0] * 3, learn_clocks(probe, calls), began=began, start=start)
    return [call.prompt.blocks[0].text for call in paced]


def spelt(form):
    return lambda moment: time.strftime(form, time.gmtime(moment))


CLOCKS = [
    spelt("Now: %Y-%m-%dT%H:%M:%SZ. Rules."),
    spelt("%a %b %d %I:%M:%S %p"),
    spelt("%Hh%Mm%Ss"),
    spelt("run_%Y%m%d%H%M%S"),
    lambda moment: f"epoch {int(moment)}",
    lambda moment: f"epoch {int(moment * 1000)} ms",
]


def test_a_trial_that_starts_in_the_probes_last_second_still_shows_a_clock():
    probe, calls = trial(CLOCKS[0], NOW - 2.1, 1.1), trial(CLOCKS[0], NOW + 0.2, 0.001)
    paced = on_virtual_clock(calls, [0] * 3, learn_clocks(probe, calls), began=NOW + 0.2, start=0)
    assert [call.prompt.blocks[0].text for call in paced] == shown(CLOCKS[0])


@given(st.sampled_from(CLOCKS), st.integers(NOW - 3000, NOW + 1000))
def test_a_clock_with_seconds_ticks_on_every_call_whenever_the_trial_runs(clock, began):
    assert len(set(shown(clock, began))) == 3


@given(st.integers(NOW - 3000, NOW + 3000))
def test_the_rewritten_clock_does_not_depend_on_the_real_one(began):
    assert shown(spelt("It is %H:%M:%S."), began) == ["It is 09:00:00.", "It is 09:00:05.", "It is 09:00:10."]


@pytest.mark.parametrize("form", ["Started %H:%M:%S", "Now: %H:%M", "%Y-%m-%d %H:%M"])
def test_a_clock_read_once_holds_in_a_trial_and_differs_between_trials(form):
    first, second = (set(shown(spelt(form), once=True, start=start)) for start in (0, 76))
    assert (len(first), len(second), first == second) == (1, 1, False)


@pytest.mark.parametrize(
    "text", ["A log line: 11:42:01 ERROR", "We open at 11:42.", "Since 2027-03-09 11:42"]
)
def test_fixed_text_that_happens_to_show_the_present_time_is_left_alone(text):
    assert set(shown(lambda _: text)) == {text}


def test_a_time_in_the_tasks_own_message_is_left_alone():
    calls = trial(lambda _: "Rules.", NOW, 0.001, message=spelt("sent at %H:%M:%S"))
    paced = on_virtual_clock(calls, [0, 360, 360], Clocks(), began=NOW, start=0)
    assert [call.prompt.blocks for call in paced] == [call.prompt.blocks for call in calls]
    assert [call.at for call in paced] == [0, 365, 370]


def test_sub_agents_start_together_only_if_they_really_overlapped():
    def fork(step, at):
        return Call("anthropic", "m", step=step, event="fork", at=at, duration_s=0.3)

    for second_starts, times in ((0.1, [0, 0]), (0.4, [0, 5])):
        paced = on_virtual_clock(
            [fork("2.1.0", 0), fork("2.0.0", second_starts)], [0, 0], Clocks(), began=0, start=0
        )
        assert [(call.step, call.at) for call in paced] == list(zip(["2.0.0", "2.1.0"], times, strict=True))


def test_a_table_of_changing_numbers_is_followed_only_at_its_start():
    """Each followed number costs a search of the whole text."""

    def table(moment):
        return "\n".join(f"{row:x}".replace("0", "z") + f" row: {int(moment) % 997}" for row in range(3000))

    assert len(learn_clocks(trial(table, NOW, 1.1), []).ticking["system[0]"]) == 32
    assert len({text[:20] for text in shown(table)}) == 3
