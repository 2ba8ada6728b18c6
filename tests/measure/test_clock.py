import time
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cacheeval.core.exchange import Call
from cacheeval.core.prompt import Prompt, make_block
from cacheeval.core.transcript import Say, User
from cacheeval.dialects.tokens import estimate_tokens
from cacheeval.measure.clock import (
    Clocks,
    dates_shown,
    learn_clocks,
    maybe_minutes,
    on_virtual_clock,
    shows_the_minute,
)

NOW = 1_798_890_121  # 2027-01-02 11:42:01 UTC


def trial(system, began, gap, calls=3, message=lambda _: "a result"):
    def at(moment):
        blocks = (
            make_block("system", "text", "system", "system[0]", system(moment), 10),
            make_block("messages", "text", "user", "messages[0]", message(began), 10),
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


def test_the_transcripts_waits_pass_on_the_caches_clock():
    calls = trial(lambda _: "Rules.", NOW, 0.001)
    paced = on_virtual_clock(calls, [0, 360, 360], Clocks(), began=NOW, start=0)
    assert [call.prompt.blocks for call in paced] == [call.prompt.blocks for call in calls]
    assert [call.at for call in paced] == [0, 365, 370]


STEPS = (Say("a"), User("b"), Say("c"), User("d"), Say("e"), User("f", next_day=True), Say("g"))
MIDNIGHT = NOW - NOW % 86400
A_YEAR = st.integers(NOW, NOW + 365 * 86400).filter(lambda began: began % 86400 < 86397)


def turns(system, moments):
    """One call for each turn of `STEPS`. The last has its zone moved, as the next day's process has."""
    calls = []
    for turn, moment in enumerate(moments):
        zone = timezone(timedelta(hours=14 if moment % 86400 >= 36000 else -12)) if turn == 3 else UTC
        text = system(datetime.fromtimestamp(moment, zone))
        block = make_block("system", "text", "system", "system[0]", text, estimate_tokens(text, "m"))
        prompt, event = Prompt("anthropic", "m", (block,)), "resume" if turn else ""
        calls.append(Call("anthropic", "m", prompt=prompt, at=moment, step=str(2 * turn), event=event))
    return calls


def resumed(system, began, *, start=0):
    """The system block of each quick turn, after a trial in which the minute turned."""
    clocks = learn_clocks([], [], turns(system, [began, began + 60]))
    calls = turns(system, [began + n for n in range(4)])
    paced = on_virtual_clock(calls, [0] * 4, clocks, began=began, start=start, steps=STEPS)
    return [call.prompt.blocks[0] for call in paced]


@pytest.mark.parametrize(("waits", "times"), [([0, 0, 0], [0, 125, 250]), ([0, 30, 310], [0, 125, 410])])
def test_minutes_pass_before_a_resumed_turn_unless_the_transcript_waits_longer(waits, times):
    calls = turns(lambda _: "Rules.", [NOW] * 3)
    paced = on_virtual_clock(calls, waits, Clocks(), began=NOW, start=0, steps=STEPS)
    assert [call.at for call in paced] == times


@given(A_YEAR)
@example(MIDNIGHT - 2)
def test_a_minute_that_is_read_again_moves_with_each_turn_on_any_day(began):
    blocks = resumed(lambda now: f"Opened: {now:%A, %B %d, %Y %I:%M %p}.", began)
    times = ["Mon, Nov 11, 2030 09:00", "Mon, Nov 11, 2030 09:02", "Mon, Nov 11, 2030 09:04"]
    expected = [f"Opened: {each} AM." for each in (*times, "Tue, Nov 12, 2030 09:06")]
    assert [(b.text, b.tokens) for b in blocks] == [(text, estimate_tokens(text, "m")) for text in expected]


def test_a_minute_that_is_kept_from_the_first_turn_stays():
    assert len({block.text for block in resumed(lambda _: "Opened: 2027-01-02 11:42", NOW)}) == 1


@given(A_YEAR, st.sampled_from(["%Y-%m-%d", "%A, %B %d, %Y", "%d/%m/%Y", "%a %b %e %Y"]))
def test_a_date_moves_only_on_the_next_day(began, form):
    def system(now):
        return f"Today is {now:{form}}."

    blocks = resumed(system, began, start=76)
    assert blocks == resumed(system, NOW, start=76)
    assert blocks[0] == blocks[1] == blocks[2] != blocks[3]
    primer = resumed(system, began)
    assert (primer[0] == blocks[0], primer[3] == blocks[3]) == (True, False)


def test_the_real_midnight_does_not_move_the_date():
    assert len({block.text for block in resumed(lambda now: f"{now:%Y-%m-%d}", MIDNIGHT - 2)[:3]}) == 1


def test_the_name_of_the_zone_does_not_change_with_the_day():
    def system(now):
        return f"Now: {now:%H:%M:%S} {now.tzname().removeprefix('UTC')[:3] or 'UTC'}. Rules."

    assert {block.text[13:] for block in resumed(system, NOW)} == {" UTC. Rules."}


def test_the_present_never_catches_up_with_a_time_that_was_already_sent():
    calls = trial(lambda _: "Rules.", NOW, 10, message=lambda _: "It failed at 11:42:15.")
    paced = on_virtual_clock(calls, [0] * 3, Clocks(), began=NOW, start=0)
    assert [call.prompt for call in paced] == [call.prompt for call in calls]


@pytest.mark.parametrize(
    ("text", "waits"),
    [("Now: 11:42", True), ("Now: 11:42:01", False), ("Today is 2027-01-02", False), ("Open 11:42", False)],
)
def test_only_a_clock_that_shows_minutes_is_worth_a_real_wait(text, waits):
    assert shows_the_minute(trial(lambda _: text, NOW, 1)[0], NOW) is waits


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


def _after_the_minute_turned(system):
    probe, calls = trial(system, NOW, 1.1), trial(system, NOW + 60, 0.001)
    assert maybe_minutes(probe)
    clocks = learn_clocks(probe, calls)
    paced = (on_virtual_clock(calls, [0] * 3, clocks, began=NOW + 60, start=start) for start in (0, 76))
    return [each[0].prompt.blocks[0].text for each in paced]


@pytest.mark.parametrize("label", ["Uhrzeit", "Current time"])
def test_a_bare_time_in_another_zone_is_a_clock_once_it_has_moved_with_the_minute(label):
    shown = _after_the_minute_turned(lambda moment: spelt(f"{label}: %H:%M")(moment + 5.5 * 3600))
    assert shown == [f"{label}: 09:00", f"{label}: 09:01"]


def test_hours_that_stay_when_the_minute_turns_are_no_clock():
    text = "We open at 11:42, or 11:43."
    assert _after_the_minute_turned(lambda _: text) == [text] * 2


def test_a_date_that_did_not_move_is_shown_once():
    calls = [*trial(spelt("%Y-%m-%d"), NOW, 1), *trial(lambda _: "2027-01-03, since 2020-05-05", NOW, 1)]
    assert [len(dates_shown(some, NOW)) for some in (calls[:3], calls)] == [1, 2]
