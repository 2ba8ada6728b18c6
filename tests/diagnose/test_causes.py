"""Each cause, from request bodies through the real dialects."""

import pytest
from msgspec.structs import replace

from cacheeval.cache.rules import RuleBook
from cacheeval.core.exchange import Reply, ToolCall
from cacheeval.core.usage import Usage
from support.conversations import (
    BEDROCK,
    CLAUDE,
    EVERY,
    GEMINI,
    GPT,
    GPT_CHAT,
    MARKED,
    OLD_GPT,
    PRICES,
    RULES_TEXT,
    Chat,
    Traffic,
    causes,
    named,
    prose,
    start,
    tool,
)

every = pytest.mark.parametrize("target", EVERY, ids=named)
marked = pytest.mark.parametrize("target", MARKED, ids=named)
SUMMARISE = "Summarise the conversation so far."


def after_change(target, change, *, event="", **options):
    """What is found in the call that follows a change to a running conversation."""
    traffic = Traffic()
    chat = traffic.run(start(target, **options), 4)
    assert traffic.verdict() == (0, [])
    change(chat)
    return traffic.send(chat.step(), event=event)


def system_says(text):
    return lambda chat: chat.system.__setitem__(0, text)


@every
@pytest.mark.parametrize(
    ("was", "now", "what"),
    [
        ("2027-01-02T10:02:11Z", "2027-01-02T10:02:19Z", "a timestamp"),
        ("9:59 AM", "10:00 AM", "a timestamp"),
        ("Sat Jan  2 10:02:11 2027", "Sat Jan  2 10:02:19 2027", "a timestamp"),
        ("1798880000.25", "1798880005.5", "a timestamp"),
        ("Sunday, January 31, 2027", "Monday, February 1, 2027", "a date"),
        ("0b9f6a52-7c1e-4f0a-9d55-1a2b3c4d5e6f", "c4e1d7aa-03b2-4c6d-8e9f-aabbccddeeff", "an id"),
        ("req_8fK2x", "req_Qz71b", "an id"),
        ("9", "10", "a number"),
    ],
)
def test_a_changing_value_is_found_at_its_first_character(target, was, now, what):
    reuse = after_change(
        target, system_says(f"Now: {now}\n{RULES_TEXT}"), system=[f"Now: {was}\n{RULES_TEXT}"]
    )
    (found,) = reuse.breaks
    assert (found.cause, found.detail) == ("dynamic-value", f"{what} changes between calls")
    assert found.where.endswith(", character 5")
    assert found.lost_tokens == reuse.lost_tokens > 5000


def test_a_rewrite_costs_the_write_rate_less_the_read_rate():
    traffic = Traffic()
    chat = traffic.run(start(CLAUDE, system=[f"Turn 1. {RULES_TEXT}"]))
    earlier = chat.prompt().tokens
    (found,) = traffic.send(chat.copy(system=[f"Turn 2. {RULES_TEXT}"]).step()).breaks
    rates = PRICES.rates(CLAUDE[1])
    assert (found.where, found.block, found.lost_tokens) == ("system[0], character 5", 3, earlier)
    assert found.lost_usd == pytest.approx(earlier * (rates.write - rates.read) / 1e6)
    assert (found.excerpt.before, found.excerpt.was, found.excerpt.now) == ("Turn ", "1", "2")


def test_an_unmarked_repeat_costs_the_input_rate_less_the_read_rate():
    traffic = Traffic()
    traffic.run(start(CLAUDE, system_marks=(), marks=()), 1)
    (found,), rates = traffic.reuses[-1].breaks, PRICES.rates(CLAUDE[1])
    assert found.lost_usd == pytest.approx(found.lost_tokens * (rates.input - rates.read) / 1e6)


@every
def test_a_value_fixed_per_conversation_is_found_by_the_second_conversation(target):
    traffic = Traffic()
    traffic.run(start(target, system=[f"Session a1b2c3d4. {RULES_TEXT} Started 10:00:01. {RULES_TEXT}"]), 1)
    reuse = traffic.send(
        start(target, "second", system=[f"Session 9f8e7d6c. {RULES_TEXT} Started 10:00:31. {RULES_TEXT}"])
    )
    assert [(b.cause, b.detail) for b in reuse.breaks] == [
        ("dynamic-value", "an id changes between conversations"),
        ("dynamic-value", "a timestamp changes between conversations"),
    ]


@every
def test_an_earlier_run_of_the_same_task_is_not_taken_for_the_same_conversation(target):
    traffic, script = Traffic(), start(target).step().step().step()
    for run in (1, 2):
        traffic.now += 100_000
        for length in (1, 3, 5, 7):
            chat = script.copy(system=[f"Now: 1{run}:00:0{length}\n{RULES_TEXT}"])
            chat.history[0]["texts"][0] += f" (run {run})"
            chat.history[length:] = []
            assert causes(traffic.send(chat)) == ["dynamic-value"] * (length > 1)


@every
def test_a_clock_in_a_first_message_that_is_rebuilt(target):
    traffic, task = Traffic(), prose("task", 1000)
    chat = Chat(*target).user(f"At 10:00:01: {task}")
    traffic.send(chat)
    chat.history[0]["texts"] = [f"At 10:00:06: {task}"]
    assert causes(traffic.send(chat.step())) == ["dynamic-value"]


def reverse_schema(chat):
    properties = chat.tools[1]["schema"]["properties"]
    chat.tools[1]["schema"]["properties"] = dict(reversed(properties.items()))


def reverse_arguments(chat):
    call = chat.history[1]["calls"][0]
    call["arguments"] = dict(reversed(call["arguments"].items()))


def slide(chat):
    del chat.history[1:3]


CHANGES = {
    "system-changed": system_says(f"Notes: likes tabs\n{RULES_TEXT}"),
    "tool-order": lambda chat: chat.tools.reverse(),
    "tool-set-changed: added": lambda chat: chat.tools.append(tool("deploy")),
    "tool-set-changed: removed": lambda chat: chat.tools.pop(0),
    "tool-schema-changed": lambda chat: chat.tools[1].update(text="Runs in /b. " + chat.tools[1]["text"]),
    "key-order: schema": reverse_schema,
    "key-order: arguments": reverse_arguments,
    "history-edited: result cut": lambda chat: chat.history[2].update(texts=["[cut]"]),
    "history-edited: inserted": lambda chat: chat.history.insert(3, {"role": "user", "texts": ["Hurry."]}),
    "history-trimmed": slide,
    "system-hoisted: block": lambda chat: chat.system.append("The build is red again."),
    "system-hoisted: paragraph": system_says(f"{RULES_TEXT}\n\nReminder: run the tests."),
    "system-changed: appended notes": system_says(f"{RULES_TEXT}\n\nNotes: likes tabs"),
}


@every
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_to_what_was_sent_gets_its_own_cause_and_no_other(target, name):
    reuse = after_change(target, CHANGES[name])
    assert causes(reuse) == [name.partition(":")[0]]
    assert reuse.breaks[0].lost_tokens == reuse.lost_tokens > 1000
    assert reuse.breaks[0].lost_usd > 0


@every
@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("Skills: pdf, sql, web.", "Skills: web, pdf, sql."),
        ("- file1.py\n- file2.py\n- file3.py", "- file3.py\n- file1.py\n- file2.py"),
        ("1. pdf\n2. sql", "1. sql\n2. pdf"),
    ],
)
def test_list_order(target, was, now):
    reuse = after_change(target, system_says(f"{now}\n{RULES_TEXT}"), system=[f"{was}\n{RULES_TEXT}"])
    assert causes(reuse) == ["list-order"]


def test_system_blocks_that_swap_places_are_list_order():
    reuse = after_change(CLAUDE, lambda chat: chat.system.reverse(), system=[RULES_TEXT, prose("more")])
    assert causes(reuse) == ["list-order"]


@pytest.mark.parametrize("target", [CLAUDE, GPT, OLD_GPT], ids=named)
def test_replaced_call_ids_are_edited_history(target):
    def renumber(chat):
        for item in chat.history[1::2]:
            item["calls"][0]["id"] += "x"

    (found,) = after_change(target, renumber).breaks
    assert (found.cause, "id of a tool call" in found.detail) == ("history-edited", True)


@every
def test_working_memory_in_the_middle(target):
    traffic, chat = Traffic(), start(target).user("<memory></memory>")
    traffic.run(chat)
    chat.history[1]["texts"] = ["<memory>money.py: read; last command: exit 1</memory>"]
    assert causes(traffic.send(chat.step())) == ["history-edited"]


@every
def test_working_memory_is_not_traced_to_another_run_with_the_same_results(target):
    traffic = Traffic()
    for run in (1, 2):
        traffic.now += 100_000
        chat = start(target).user("")
        chat.history[0]["texts"][0] += f" (run {run})"
        for step in range(4):
            chat.history[1]["texts"] = [f"<memory>{'read; ' * step}</memory>"]
            assert set(causes(traffic.send(chat))) <= {"history-edited"}
            chat.step().history[-1]["texts"] = [prose(step, 800)]


@every
def test_rebuilt_context_in_front_of_the_task_is_system_changed(target):
    traffic, chat = Traffic(), Chat(*target).user("Notes: none", prose("task"))
    traffic.run(chat)
    chat.history[0]["texts"][0] = "Notes: likes tabs"
    assert causes(traffic.send(chat.step())) == ["system-changed"]


@every
def test_a_window_that_keeps_sliding_is_found_even_when_each_cut_is_large(target):
    traffic = Traffic()
    chat = traffic.run(start(target), 4)
    for _ in range(2):
        chat.step().step()
        del chat.history[1:5]
        traffic.send(chat)
        traffic.send(chat.step())
    assert "history-trimmed" in traffic.verdict()[1]


@pytest.mark.parametrize("target", [CLAUDE, BEDROCK, GPT], ids=named)
def test_thinking_dropped(target):
    traffic = Traffic()
    chat = traffic.run(start(target), 4, thinking=prose("thought", 600))
    for item in chat.history:
        item["thinking"] = None
    assert causes(traffic.send(chat.say("Done.").user("Next."))) == ["thinking-dropped"]


@pytest.mark.parametrize("target", [*MARKED, GPT, GPT_CHAT], ids=named)
@pytest.mark.parametrize("inline", [False, True])
def test_ephemeral_injection(target, inline):
    def with_hint(chat):
        sent = chat.copy(marks=(-1,))
        if inline:
            sent.history[-1]["texts"][-1] += "\n\nRemember to keep answers short."
        else:
            sent.user("Remember to keep answers short.")
        return sent

    traffic, chat = Traffic(), Chat(*target).user(prose("task", 200))
    traffic.send(with_hint(chat))
    for _ in range(3):
        assert causes(traffic.send(with_hint(chat.step()))) == ["ephemeral-injection"]


def test_a_transcript_that_grows_inside_one_message_is_edited_history():
    traffic, text = Traffic(), prose("so far", 2000)
    traffic.send(Chat(*CLAUDE).user(text))
    assert causes(traffic.send(Chat(*CLAUDE).user(f"{text}\n{prose('more')}"))) == ["history-edited"]


@marked
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"system_marks": (), "marks": ()}, "marker-missing"),
        ({"marks": ()}, "marker-missing"),
        ({"marks": (0,)}, "marker-misplaced"),
    ],
)
def test_history_that_markers_do_not_cover(target, options, cause):
    traffic = Traffic()
    traffic.run(start(target, **options))
    assert causes(traffic.reuses[-1]) == [cause]


@pytest.mark.parametrize("target", [*MARKED, GPT, GPT_CHAT], ids=named)
def test_an_unmarked_shared_part_is_found_by_the_second_conversation(target):
    traffic = Traffic()
    traffic.run(start(target, system_marks=()))
    assert traffic.verdict() == (0, [])
    assert causes(traffic.send(start(target, "second", system_marks=()))) == ["marker-missing"]


def test_reads_that_only_the_other_versions_entry_explains_are_still_lost():
    traffic = Traffic()
    traffic.run(start(CLAUDE, system_marks=()))
    second = start(CLAUDE, "second", system_marks=())
    head = second.prompt().tokens - second.prompt().blocks[-1].tokens
    reuse = traffic.send(second, reports=lambda total: Usage(total, head, {300: total - head}))
    assert (causes(reuse), reuse.lost_tokens) == (["marker-missing"], head)
    assert reuse.breaks[0].lost_usd > 0


@pytest.mark.parametrize("target", [*MARKED, GPT], ids=named)
def test_a_marker_after_a_per_conversation_value_is_misplaced(target):
    traffic = Traffic()
    traffic.run(start(target, system=[RULES_TEXT, "Started at 10:00:01"]))
    reuse = traffic.send(start(target, "second", system=[RULES_TEXT, "Started at 10:00:31"]))
    assert causes(reuse)[0] == "marker-misplaced"


def test_instructions_that_the_model_renders_last_are_reported_but_are_not_lost_reuse():
    traffic = Traffic()
    traffic.run(start(GPT, system=[], fields={"instructions": RULES_TEXT}), 1)
    assert traffic.verdict() == (0, ["marker-misplaced"])
    assert traffic.reuses[-1].breaks[0].where == "instructions"


@marked
@pytest.mark.parametrize("status", [200, 400])
def test_marker_invalid(target, status):
    chat = start(target, marks=(0, 2, 4, 6)).step().step().step()
    assert causes(Traffic().send(chat, status=status)) == ["marker-invalid"]


def test_lookback_exceeded():
    traffic = Traffic()
    chat = traffic.run(start(BEDROCK, marks=(-1,)))
    assert causes(traffic.send(chat.step(15, words=20))) == ["lookback-exceeded"]


@marked
def test_a_marked_prefix_below_the_minimum_loses_the_history(target):
    traffic = Traffic()
    traffic.run(start(target, system=["Be brief."], tools=[], marks=()))
    assert causes(traffic.reuses[-1]) == ["below-minimum"]
    assert traffic.reuses[-1].lost_tokens > 1024


def test_a_marked_prompt_that_is_too_short_is_noted_without_lost_reuse():
    traffic = Traffic()
    traffic.run(start(CLAUDE, system=["Be brief."], tools=[]), 1, words=20)
    assert traffic.verdict() == (0, ["below-minimum"])


@every
def test_ttl_expired_is_a_finding_but_not_lost_reuse(target):
    traffic = Traffic()
    chat = traffic.run(start(target))
    reuse = traffic.send(chat.step(), after=4000)
    assert (causes(reuse), reuse.lost_tokens) == (["ttl-expired"], 0)
    assert reuse.breaks[0].lost_tokens > 6000


@pytest.mark.parametrize(
    ("target", "other"),
    [(CLAUDE, "claude-haiku-5-5"), (GPT, "gpt-5.6"), (GEMINI, "gemini-3.1-pro")],
    ids=named,
)
def test_model_switched(target, other):
    (found,) = after_change(target, lambda chat: setattr(chat, "model", other)).breaks
    assert (found.cause, found.detail) == ("model-switched", f"the model changes from {target[1]} to {other}")


@pytest.mark.parametrize(
    ("target", "fields", "where"),
    [
        (CLAUDE, {"output_config": {"effort": "low"}}, "output_config.effort"),
        (GPT, {"reasoning": {"effort": "low"}}, "reasoning.effort"),
        (OLD_GPT, {"reasoning_effort": "low"}, "reasoning_effort"),
    ],
    ids=named,
)
def test_parameter_changed(target, fields, where):
    (found,) = after_change(target, lambda chat: chat.fields.update(fields)).breaks
    assert (found.cause, found.where) == ("parameter-changed", where)
    assert found.detail == f"{where} changes from its default to low"


@pytest.mark.parametrize("target", [GPT, OLD_GPT], ids=named)
@pytest.mark.parametrize("event", ["", "resume", "fork"])
def test_cache_key_changed(target, event):
    def change(chat):
        chat.fields["prompt_cache_key"] = "second-secret"

    (found,) = after_change(target, change, event=event, fields={"prompt_cache_key": "first-secret"}).breaks
    assert found.cause == "cache-key-changed"
    assert "secret" not in repr(found)


def missed(total):
    return Usage(total, 0)


@pytest.mark.parametrize(
    ("target", "options", "fields", "cause"),
    [
        (CLAUDE, {}, {}, "unknown"),
        (GEMINI, {}, {}, "unknown"),
        (OLD_GPT, {"fields": {"prompt_cache_key": "k"}}, {}, "unknown"),
        (OLD_GPT, {}, {}, "cache-key-missing"),
        (CLAUDE, {}, {"route": "west"}, "route-changed"),
        (CLAUDE, {}, {"miss_reason": "system_changed"}, "system-changed"),
        (CLAUDE, {}, {"miss_reason": "unavailable"}, "unknown"),
    ],
    ids=named,
)
def test_a_providers_miss_on_an_intact_prefix_is_not_lost_reuse(target, options, fields, cause):
    traffic, chat = Traffic(), start(target, **options)
    traffic.send(chat, reports=missed, route="east")
    reuse = traffic.send(chat.step(), reports=missed, **fields)
    assert (causes(reuse), reuse.lost_tokens) == ([cause], 0)


def test_a_miss_after_a_setting_changes_points_to_it_even_if_the_rules_do_not():
    traffic, chat = Traffic(), start(OLD_GPT)
    traffic.send(chat, reports=missed)
    prompt = replace(chat.step().prompt(), settings={"novel": "true"})
    (found,) = traffic.send(prompt, reports=missed).breaks
    assert (found.cause, found.where) == ("parameter-changed", "novel")


def test_cache_key_shared():
    traffic = Traffic()
    chats = [start(OLD_GPT, task, fields={"prompt_cache_key": "all"}) for task in range(20)]
    for chat in chats:
        traffic.send(chat, after=1)
    assert causes(traffic.send(chats[0].step(), reports=missed)) == ["cache-key-shared"]


def test_reads_that_stop_inside_the_history_of_a_local_engine_suggest_its_template():
    traffic = Traffic(RuleBook(host="llama.cpp"))
    opening = start(OLD_GPT).prompt().tokens
    chat = traffic.run(start(OLD_GPT))
    assert causes(traffic.send(chat.step(), reports=lambda total: Usage(total, opening))) == [
        "template-rerendered"
    ]


@every
@pytest.mark.parametrize("field", ["tools", "system"])
def test_fork_diverged_names_the_field(target, field):
    traffic = Traffic()
    parent = traffic.run(start(target), 10)
    changes = {"tools": {"tools": parent.tools[1:]}, "system": {"system": ["You help another agent."]}}[field]
    reuse = traffic.send(parent.copy(**changes).user("Find the test."), event="fork")
    assert causes(reuse) == ["fork-diverged"]
    assert {"tools": "loses edit", "system": "system text"}[field] in reuse.breaks[0].detail
    assert traffic.send(parent.step()).breaks == ()


def test_a_fork_is_recognised_in_an_audit_by_the_task_that_it_was_handed():
    traffic, task = Traffic(), "Find the failing test and say why it fails."
    parent = traffic.run(start(CLAUDE))
    child = parent.copy(tools=parent.tools[1:]).step(name="Task", arguments={"prompt": task}).user(task)
    assert causes(traffic.send(child)) == ["fork-diverged"]


@every
def test_resume_diverged(target):
    traffic = Traffic()
    chat = traffic.run(Chat(*target).user(prose("intro"), prose("task", 60)))
    del chat.history[0]["texts"][0]
    (found,) = traffic.send(chat.say("Done.").user("Go on."), event="resume").breaks
    assert (found.cause, found.detail[:15]) == ("resume-diverged", "after a restart")


@every
@pytest.mark.parametrize(
    "name", ["tool-order", "key-order: arguments", "system-changed", "tool-set-changed: removed"]
)
def test_a_narrower_cause_keeps_its_name_after_a_restart(target, name):
    assert causes(after_change(target, CHANGES[name], event="resume")) == [name.partition(":")[0]]


@every
@pytest.mark.parametrize("event", ["compaction", ""])
@pytest.mark.parametrize("as_text", [True, False])
def test_compaction_diverged(target, event, as_text):
    traffic = Traffic()
    chat = traffic.run(start(target), 10).step()
    side = chat.copy(tools=[], system=["You condense transcripts."])
    if as_text:
        side.history = []
        side.user("\n".join(text for item in chat.history for text in item["texts"]))
    reuse = traffic.send(side.user(SUMMARISE), event=event)
    assert causes(reuse) == ["compaction-diverged"]


def test_a_summary_request_that_forbids_tools_diverges_by_that_parameter():
    traffic = Traffic()
    chat = traffic.run(start(CLAUDE)).step()
    (found,) = traffic.send(chat.copy(fields={"tool_choice": {"type": "none"}}).user(SUMMARISE)).breaks
    assert (found.cause, found.where.partition(".")[0]) == ("compaction-diverged", "tool_choice")


@every
def test_concurrent_cold_start(target):
    traffic = Traffic()
    for task in range(3):
        traffic.send(start(target, task), after=0.01, first_event_s=2.0)
    assert [causes(reuse) for reuse in traffic.reuses] == [[], *[["concurrent-cold-start"]] * 2]
    assert traffic.verdict()[0] == 0


@pytest.mark.parametrize("target", [*MARKED, GPT], ids=named)
def test_a_side_call_that_writes_in_vain_is_found_in_hindsight(target):
    traffic = Traffic()
    chat = traffic.run(start(target))
    written = traffic.send(
        Chat(*target, tools=[], system=["Rate this."]).user(prose("log", 3000))
    ).predicted.written
    traffic.send(chat.step())
    (found,), rates = traffic.diagnoser.finish(), PRICES.rates(target[1])
    assert (found.cause, found.lost_tokens) == ("write-never-read", written)
    assert found.lost_usd == pytest.approx(written * (rates.write - rates.input) / 1e6)
    assert traffic.diagnoser.finish() == []


def test_single_requests_waste_only_the_writes_after_their_shared_part():
    traffic = Traffic()
    chats = [Chat(*CLAUDE, tools=[]).user(prose(number, 1000)) for number in range(3)]
    for chat in chats:
        traffic.send(chat)
    (found,) = traffic.diagnoser.finish()
    assert found.lost_tokens == sum(chat.prompt().blocks[-1].tokens for chat in chats)


def test_explicit_cache_stuck():
    traffic, chat = Traffic(), start(GEMINI)
    for _ in range(4):
        reuse = traffic.send(replace(chat.step().prompt(), cache_object="cachedContents/a", object_blocks=4))
    assert causes(reuse) == ["explicit-cache-stuck"]


@every
def test_a_break_behind_another_is_reported_and_counted_once(target):
    def change(chat):
        chat.system[0] = f"Now: 10:00:06\n{RULES_TEXT}"
        reverse_arguments(chat)

    reuse = after_change(target, change, system=[f"Now: 10:00:01\n{RULES_TEXT}"])
    first, second = reuse.breaks
    assert [(b.cause, b.hidden) for b in reuse.breaks] == [("dynamic-value", False), ("key-order", True)]
    assert reuse.lost_tokens == first.lost_tokens > second.lost_tokens > 0


def test_two_breaks_in_one_block_are_both_found():
    was, now = (
        f"{skills}\n{RULES_TEXT}\nNow: {at}" for skills, at in (("a, b", "10:00:01"), ("b, a", "10:00:06"))
    )
    assert causes(after_change(CLAUDE, system_says(now), system=[was])) == ["list-order", "dynamic-value"]


def test_without_any_marker_a_clock_is_the_hidden_break():
    traffic, chat = Traffic(), start(CLAUDE, system_marks=(), marks=())
    for second in (1, 6):
        reuse = traffic.send(chat.step().copy(system=[f"Now: 10:00:0{second}\n{RULES_TEXT}"]))
    assert [(b.cause, b.hidden) for b in reuse.breaks] == [("marker-missing", False), ("dynamic-value", True)]


def test_the_reply_ties_a_wholly_rewritten_first_message_to_its_conversation():
    traffic, chat = Traffic(), Chat(*CLAUDE, system_marks=()).user(prose("as typed"))
    later = Chat(*CLAUDE, system_marks=()).user(prose("as stored")).step()
    made = later.history[1]["calls"][0]
    traffic.send(chat, reply=Reply(calls=(ToolCall(made["id"], "read", {}),)))
    assert causes(traffic.send(later))[0] == "history-edited"


@every
def test_no_prompt_text_is_in_a_place_or_a_description(target):
    for change in CHANGES.values():
        for found in after_change(target, change).breaks:
            assert not {"likes", "Hurry.", "[cut]", "red", "/b."} & set(
                f"{found.where} {found.detail}".split()
            )


@every
def test_a_value_fixed_per_conversation_is_found_after_a_conversation_that_outlasted_the_entry(target):
    traffic, chat = Traffic(), start(target, system=[f"Session a1b2c3d4. {RULES_TEXT}"])
    traffic.send(chat)
    for _ in range(10):
        traffic.send(chat.step(), after=240)
    reuse = traffic.send(start(target, "second", system=[f"Session 9f8e7d6c. {RULES_TEXT}"]))
    assert causes(reuse) == ["dynamic-value"]
    assert reuse.lost_tokens > 1000
