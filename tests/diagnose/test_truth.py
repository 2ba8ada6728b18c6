"""Two versions' requests, through the diagnosis, to the findings that a report would show."""

import time
from typing import get_args

import msgspec
import pytest
from msgspec.structs import replace

from cacheeval.core.exchange import Call
from cacheeval.core.findings import Break, BreakSum, Form, When
from cacheeval.diagnose import CAUSES, FindingTally, Sighting, Terms, group_faults, group_findings
from cacheeval.diagnose.clocks import latent_clocks, unseen
from cacheeval.diagnose.text import edits
from cacheeval.measure.apart import set_apart
from support.conversations import (
    CLAUDE,
    EVERY,
    GEMINI,
    OLD_GPT,
    RULES_TEXT,
    Traffic,
    causes,
    named,
    prose,
    start,
    tool,
)

every = pytest.mark.parametrize("target", EVERY, ids=named)
WORDS = ["amber", "birch", "cedar", "dune", "elm", "fern", "gorse"]


def play(*habits, target=CLAUDE, runs=2, steps=7, **options):
    """Each habit changes a copy of the chat before it is sent. The agent restarts before call 5."""
    traffic = Traffic()
    for run in range(runs):
        chat = start(target, run, **options)
        for call in range(steps):
            sent = chat.copy()
            for habit in habits:
                habit(sent, run, call)
            traffic.send(sent, event="resume" if call == 5 else "")
            chat.step()
    return traffic


def compare(old, new):
    sides = {"old": old, "new": new}
    seen = [Sighting(side, "", b) for side, each in sides.items() for r in each.reuses for b in r.breaks]
    shielded = {cause for reuse in old.reuses for cause in reuse.shielded}
    terms = Terms({"old": 2, "new": 2}, scripted=True, shielded_in_old=shielded)
    return [fault.finding for fault in group_faults(seen, terms)]


def told(old, new):
    return sorted((found.cause, found.version, found.hidden) for found in compare(old, new))


def says(text, *, last=False):
    def habit(chat, run, call):
        parts = [text(run, call), chat.system[0]]
        chat.system[0] = "\n".join(parts[::-1] if last else parts)

    return habit


def cuts(message, at):
    def habit(chat, run, call):
        if call >= at:
            chat.history[message]["texts"] = ["[cut]"]

    return habit


CLOCK = says(lambda run, call: f"Now: 1{run}:00:0{call}")
NOTES = says(lambda run, call: prose(("notes", run, call), 20))


@every
@pytest.mark.parametrize("first", [0, 2])
@pytest.mark.parametrize("place", ["block in front", "inline", "system", "system block"])
def test_a_note_for_one_call_is_one_finding_wherever_it_goes(target, place, first):
    def note(chat, run, call):
        text, texts = f"The checker found {call} warnings in the last edit.", chat.history[0]["texts"]
        if call % 3 != first:
            return
        if place == "block in front":
            texts.insert(0, text)
        elif place == "inline":
            texts[0] = f"{text}\n{texts[0]}"
        elif place == "system":
            chat.system[0] += f"\n\n{text}"
        else:
            chat.system.append(text)

    old, new = play(target=target, runs=1), play(note, target=target, runs=1, steps=5)
    (found,) = compare(old, new)
    assert (found.cause, found.version) == ("ephemeral-injection", "new")
    assert found.lost_tokens == new.verdict()[0]


def test_context_that_comes_and_later_goes_is_one_finding():
    def context(chat, run, call):
        if 1 <= call <= 3:
            chat.history[0]["texts"].insert(0, "Keep to the house style.")

    assert told(play(), play(context)) == [("system-changed", "new", False)]


@pytest.mark.parametrize(
    "zones", [("UTC", "LINT"), ("UTC", "+14"), ("Europe/Paris", "Pacific Standard Time")]
)
def test_a_clock_and_its_zone_are_one_value(zones):
    days = "Monday, January 04", "Tuesday, January 05"
    clock = says(
        lambda run, call: f"Time: {days[call > 4]}, 2027 at 03:0{run}:11 PM {zones[call > 4]}", last=True
    )
    assert told(play(), play(clock)) == [("dynamic-value", "new", False)]


@every
@pytest.mark.parametrize(
    "values",
    [
        ("Folder: /home/ann/shop", "Folder: /srv/blog", "Folder: /srv/b2"),
        (
            "You are helping Ann Lee today.",
            "You are helping José de Souza today.",
            "You are helping 李明 today.",
        ),
        (
            "Ann of Acme has written to us.",
            "Bo of Initech has written to us.",
            "Cy of Acme has written to us.",
        ),
        ("amber", "birch", "cedar"),
    ],
    ids=lambda values: values[0],
)
def test_whatever_differs_in_each_conversation_is_a_value(target, values):
    new = play(says(lambda run, call: values[run]), target=target, runs=3, steps=2)
    assert told(Traffic(), new) == [("dynamic-value", "new", False)]


def test_a_random_word_is_one_value_within_and_between_conversations():
    word = says(lambda run, call: f"Trace: {WORDS[run]}{WORDS[call]}")
    assert told(play(), play(word)) == [("dynamic-value", "new", False)]


def test_a_mode_and_a_passage_are_not_values():
    mode = says(lambda run, call: f"Mode: {'plan' if call < 3 else 'build'}")
    assert told(play(), play(mode)) == told(play(), play(NOTES)) == [("system-changed", "new", False)]


@every
def test_a_count_of_the_dropped_messages_is_no_fault_of_its_own(target):
    def window(chat, run, call):
        if call > 8:
            chat.history[1:-16] = [{"role": "user", "texts": [f"({call - 8} earlier steps are left out.)"]}]

    assert told(Traffic(), play(window, target=target, runs=1, steps=12)) == [
        ("history-trimmed", "new", False)
    ]


def hints(mark):
    def habit(chat, run, call):
        chat.user("Remember to keep answers short.").marks = (mark,)

    return habit


def test_the_blame_goes_to_what_changed_between_the_versions():
    assert told(play(hints(-2)), play(hints(-1))) == [("marker-misplaced", "new", False)]
    assert told(play(), play(hints(-1))) == [("ephemeral-injection", "new", False)]


def restarts(marks, *, steps):
    """Each turn opens with a reminder that a restart does not load again. `marks` are from the end."""
    traffic = Traffic()
    for run in range(2):
        chat = start(CLAUDE, run, marks=marks)
        for turn in range(3):
            opening = chat.history[-1]["texts"]
            opening.insert(0, f"<reminder>The file {turn}.py was changed by a linter.</reminder>")
            traffic.send(chat, event="resume" if turn else "")
            for _ in range(steps if turn else 5):
                traffic.send(chat.step(words=40 if turn else 400))
            del opening[:-1]
            chat.say(prose(("reply", run, turn), 10)).user(prose(("turn", run, turn), 10))
    return traffic


@pytest.mark.parametrize("steps", [0, 3])
def test_a_dropped_marker_is_the_cause_where_both_versions_drop_the_text_behind_it(steps):
    found = compare(restarts((-2, -1), steps=steps), restarts((-1,), steps=steps))
    assert [(f.cause, f.fix) for f in found if f.version == "new"] == [
        ("marker-misplaced", CAUSES["marker-misplaced"].fixes["no-fallback"])
    ]
    assert [f.cause for f in found if f.version == "both"] == ["ephemeral-injection"]


def test_an_edit_that_moves_out_of_the_same_markers_reach_is_not_the_markers_fault():
    old, new = play(cuts(8, at=5), steps=12), play(cuts(8, at=5), cuts(4, at=11), steps=12)
    assert [f.cause for f in compare(old, new) if f.version == "new"] == ["history-edited"]


def against_stored(old, new):
    kept, tally = FindingTally(), FindingTally()
    for side, into, traffic in (("new", kept, old), ("new", tally, new)):
        for found in (found for reuse in traffic.reuses for found in reuse.breaks):
            into.add(Sighting(side, "task", found))
    written = msgspec.json.encode(list(kept.stored("task", 2)))
    assert b"Now" not in written
    for stored in msgspec.json.decode(written, type=list[BreakSum]):
        tally.add_stored(stored, 2)
    faults = tally.faults(Terms({"old": 2, "new": 2}, scripted=True))
    return sorted((found.cause, found.version, found.hidden) for found, _ in faults)


def test_stored_breaks_stand_in_for_the_old_version_and_hold_no_text():
    request = says(lambda run, call: f"Request: {run}{call}", last=True)
    versions = [play(), play(CLOCK), play(CLOCK, request), play(cuts(2, at=3))]
    for old, new in [(0, 1), (1, 1), (1, 0), (1, 2), (2, 2), (3, 3), (3, 1)]:
        assert against_stored(versions[old], versions[new]) == told(versions[old], versions[new])


def test_a_version_that_stops_short_of_a_break_has_not_fixed_it():
    seen = [Sighting("old", "task", b) for reuse in play(cuts(2, at=3)).reuses for b in reuse.breaks]
    assert [f.version for f, _ in group_faults(seen, Terms(unfinished={"other"}))] == ["old"]
    assert group_faults(seen, Terms(unfinished={"task"})) == []


def test_a_latent_clock_is_not_masked_by_another_value_in_its_block():
    now = Traffic().now
    stamp = time.strftime("%Y-%m-%d %H:%M", time.gmtime(now))

    def left(text):
        traffic = play(says(text), runs=1, steps=2)
        latent = latent_clocks(traffic.calls[0].prompt, now)
        return len(latent), len(unseen(latent, traffic.reuses[1].breaks))

    assert left(lambda run, call: f"Now: {stamp}\nRequest: {call}") == (1, 1)
    assert left(lambda run, call: f"Now: {'2031-03-03 03:03' if call else stamp}") == (1, 0)


@pytest.mark.parametrize(
    ("shared", "added", "cause"),
    [
        (CLOCK, says(lambda run, call: f"Request: {run}{call}", last=True), "dynamic-value"),
        (NOTES, says(lambda run, call: prose(("plan", call), 20), last=True), "system-changed"),
        (CLOCK, cuts(2, at=3), "history-edited"),
    ],
)
def test_a_break_that_both_versions_have_hides_no_new_one(shared, added, cause):
    old, new = play(shared), play(shared, added)
    found = compare(old, new)
    assert [(f.cause, f.hidden) for f in found if f.version == "new"] == [(cause, True)]
    assert [f.hidden for f in found if f.version == "both"] == [False]
    assert [sum(r.hidden_tokens for r in each.reuses) > 0 for each in (old, new)] == [False, True]


def test_a_different_break_with_the_same_cause_is_new_however_small():
    per_conversation = says(lambda run, call: f"Build: {run}")
    also_at_resume = says(lambda run, call: f"Build: {run}{call > 4:d}")
    found = compare(play(per_conversation), play(also_at_resume))
    assert [(f.version, f.detail) for f in found] == [
        ("new", "a number changes at a resume"),
        ("both", "a number changes between conversations"),
    ]


def test_a_break_that_strikes_a_little_more_often_is_new_but_one_in_a_longer_prompt_is_not():
    def counter(last):
        return says(lambda run, call: f"Count: {min(call, last)}")

    old = play(counter(9), steps=12)
    assert [f.version for f in compare(old, play(counter(10), steps=12))] == ["new", "both"]
    longer = play(counter(9), steps=12, system=[f"{RULES_TEXT}\n{prose('more', 400)}"])
    assert told(old, longer) == [("dynamic-value", "both", False)]


def test_a_clock_where_a_date_was_is_new_but_a_date_where_a_clock_was_is_not():
    date = play(says(lambda run, call: f"Opened: 2027-01-0{4 + (call > 4)}"))
    clock = play(says(lambda run, call: f"Opened: 2027-01-0{4 + (call > 4)} 10:00"))
    assert told(date, clock) == [("dynamic-value", "new", False)]
    assert told(clock, date) == [("dynamic-value", "both", False)]


def test_only_a_version_that_loses_no_more_has_fixed_anything():
    old = play(cuts(2, at=3))
    assert told(old, play()) == [("history-edited", "old", False)]
    assert told(old, play(CLOCK)) == [("dynamic-value", "new", False)]
    assert told(play(CLOCK), play(system_marks=(), marks=())) == [("marker-missing", "new", False)]


def one_more_tool(when):
    return lambda chat, run, call: chat.tools.extend([tool("deploy")] * when(run, call))


@pytest.mark.parametrize(
    ("habits", "options", "cause", "case"),
    [
        ([NOTES], {}, "system-changed", ""),
        ([says(lambda run, call: prose(run, 30))], {}, "system-changed", "between-conversations"),
        ([says(lambda run, call: prose(call > 4, 30))], {}, "system-changed", "at-resume"),
        ([says(lambda run, call: f"Id: {run}")], {}, "dynamic-value", "between-conversations"),
        ([says(lambda run, call: f"Pid: {call > 4:d}")], {}, "dynamic-value", "at-resume"),
        ([one_more_tool(lambda run, call: run)], {}, "tool-set-changed", "between-conversations"),
        ([hints(-1)], {}, "ephemeral-injection", "under-marker"),
        ([], {"marks": ()}, "marker-missing", "history-unmarked"),
        ([], {"system_marks": ()}, "marker-missing", "shared-unmarked"),
        ([], {"marks": (0,)}, "marker-misplaced", "left-behind"),
    ],
)
def test_the_fix_is_for_what_the_agent_was_seen_to_do(habits, options, cause, case):
    (found,) = compare(Traffic(), play(*habits, **options))
    assert (found.cause, found.fix) == (cause, CAUSES[cause].fixes[case] if case else CAUSES[cause].fix)


@pytest.mark.parametrize(
    ("ttl", "pause", "helps"), [(None, 400, True), (None, 4000, False), ("1h", 4000, False)]
)
def test_a_longer_lifetime_is_advised_only_where_one_would_help(ttl, pause, helps):
    traffic = Traffic()
    traffic.send(traffic.run(start(CLAUDE, ttl=ttl), 1).step(), after=pause)
    (found,) = compare(Traffic(), traffic)
    assert (found.fix == CAUSES["ttl-expired"].fix) == helps


def test_the_pages_give_a_fix_for_every_form_and_for_nothing_unknown():
    cases = {case for cause in CAUSES.values() for case in cause.fixes}
    assert cases - set(get_args(When)) == set(get_args(Form)) - {""}


def test_the_wording_of_a_break_decides_nothing():
    def redefine(chat, run, call):
        chat.tools[call > 2]["text"] += f" Call {WORDS[call]}."

    breaks = [found for reuse in play(redefine, CLOCK).reuses for found in reuse.breaks]
    reworded = [replace(found, where="here", detail="so") for found in breaks]
    was, now = (
        sorted(
            (f.cause, f.calls, f.lost_tokens, f.fix)
            for f in group_findings(Sighting(None, "", b) for b in each)
        )
        for each in (breaks, reworded)
    )
    assert was == now
    assert len(was) > 2


def test_breaks_that_were_stored_without_facts_still_group_by_field():
    line = '{"cause":"history-edited","where":"messages[%d], character 3",'
    line += '"detail":"","lost_tokens":50,"lost_usd":1}'
    stored = [msgspec.json.decode(line % at, type=Break) for at in (2, 4)]
    assert [found.calls for found in group_findings(Sighting(None, "", each) for each in stored)] == [2]


@pytest.mark.parametrize("owned_by_trials", [True, False])
def test_a_break_is_not_traced_to_an_earlier_run_that_said_the_same(owned_by_trials):
    """The runs are told apart by their trials where the API has no call ids, and else by those."""
    traffic = Traffic()
    for run in range(2):
        chat = start(GEMINI if owned_by_trials else CLAUDE)
        traffic.now += 100_000
        for call in range(5):
            prompt = chat.copy(system=[f"Now: 1{run}:00:0{call}\n{RULES_TEXT}"]).prompt()
            calls = [Call(prompt.dialect, prompt.model, prompt=prompt)]
            if owned_by_trials:
                set_apart(calls, str(run), chat.history[0]["texts"])
            assert causes(traffic.send(calls[0].prompt)) == ["dynamic-value"] * (call > 0)
            chat.step(arguments={"path": f"{call}.py"}).history[-1]["texts"] = [prose(call)]


@pytest.mark.parametrize("target", [OLD_GPT, GEMINI], ids=named)
def test_a_profile_that_ends_the_system_text_is_no_hidden_break_in_a_cache_that_reads_up_to_it(target):
    profile = says(lambda run, call: f"Profile\nName: {WORDS[run]}\nPlan: {WORDS[run + 2]}", last=True)
    greeting = says(lambda run, call: f"You are talking to {WORDS[run]} now.")
    old, new = play(profile, target=target), play(profile, greeting, target=target)
    assert told(old, new) == [("dynamic-value", "new", False)]


def test_an_excerpt_shows_the_old_request_no_line_of_the_new_one():
    old, new = (f"Profile\nName: {name}\nPlan: {plan}\nEnd" for name, plan in (WORDS[:2], WORDS[2:4]))
    shown = [each.before + each.was + each.after for each in (edit.excerpt for edit in edits(old, new))]
    assert shown == [
        "Profile\nName: amber",
        "Plan: birch\nEnd",
    ]
