"""What looks like a break and is not."""

import json

import pytest

from cacheeval.core.usage import Usage
from support.conversations import (
    CLAUDE,
    EVERY,
    GEMINI,
    GEMINI_4,
    GPT,
    MARKED,
    OLD_CLAUDE,
    OLD_GPT,
    RULES_TEXT,
    Chat,
    Traffic,
    causes,
    named,
    prose,
    start,
    tool,
)

FAMILIES = [
    *EVERY,
    OLD_CLAUDE,
    GEMINI_4,
    ("openai-chat", "gpt-5.5"),
    ("openai-chat", "deepseek-chat"),
    ("openai-chat", "grok-4"),
    ("openai-chat", "gpt-3.5-turbo"),
]
every = pytest.mark.parametrize("target", FAMILIES, ids=named)
CLEAN = (0, [])


@every
def test_a_correct_agent_loses_nothing_in_any_scenario(target):
    traffic = Traffic()
    traffic.run(start(target, "earlier"), 2)
    chat = traffic.run(start(target), 4, thinking=prose("thought", 50))
    traffic.send(chat.step(30, words=30))
    traffic.send(chat.step(words=10))
    children = [chat.copy().user("You are a sub-agent.", prose(number, 30)) for number in range(2)]
    for child in children:
        traffic.send(child, event="fork")
    for child in children * 2:
        traffic.send(child.step())
    traffic.send(chat.step())
    traffic.send(chat.say("Done.").user("Now the docs."), event="resume")
    traffic.send(chat.step(), status=529)
    traffic.send(chat)
    traffic.send(chat.step().copy(marks=(-4,)).user("Summarise this conversation."), event="compaction")
    traffic.run(Chat(*target).user("The conversation so far:", prose("summary", 100)))
    traffic.run(start(target, "later"))
    assert traffic.verdict() == CLEAN


@every
def test_a_pause_is_an_expiry_and_nothing_else(target):
    traffic = Traffic()
    chat = traffic.run(start(target))
    traffic.send(chat.say("Done.").user("Again."), after=360, event="resume")
    traffic.send(chat.step())
    assert traffic.verdict() in (CLEAN, (0, ["ttl-expired"]))


def sent_twice(target, respell):
    traffic = Traffic()
    chat = traffic.run(start(target).user("Café"))
    traffic.send(chat.step().prompt(respell))
    return traffic.verdict()


def test_a_string_for_a_list_of_one_block():
    def respell(body):
        body["messages"][0]["content"] = body["messages"][0]["content"][0]["text"]
        return json.dumps(body)

    assert sent_twice(CLAUDE, respell) == CLEAN


@every
def test_envelope_formatting(target):
    def respell(body):
        for name in {"messages", "input", "contents"} & body.keys():
            body[name] = [dict(reversed(message.items())) for message in body[name]]
        return json.dumps(dict(reversed(body.items())), indent=2, ensure_ascii=False)

    assert sent_twice(target, respell) == CLEAN


@pytest.mark.parametrize("target", [CLAUDE, GPT, OLD_GPT], ids=named)
def test_sampling_transport_and_request_ids(target):
    traffic, chat = Traffic(), start(target)
    for number in range(3):
        chat.fields = {
            "temperature": number / 4,
            "stream": bool(number % 2),
            "metadata": {"user_id": str(number)},
        }
        traffic.send(chat.step().prompt(headers={"traceparent": str(number), "idempotency-key": str(number)}))
    assert traffic.verdict() == CLEAN


@every
def test_times_in_appended_content_and_a_file_read_twice(target):
    traffic, chat = Traffic(), start(target)
    for second in range(4):
        chat.step().history[-1]["texts"] = [prose("the same file")]
        traffic.send(chat.user(f"It is 09:14:0{second}."))
    assert traffic.verdict() == CLEAN


@pytest.mark.parametrize(("target", "found"), [(CLAUDE, set()), (OLD_GPT, {"dynamic-value"})], ids=named)
def test_an_attribution_block_is_harmless_only_at_its_own_provider(target, found):
    traffic, chat = Traffic(), start(target)
    for number in range(3):
        chat.system = [f"x-anthropic-billing-header: cc_version=2.1; cch=a{number}f3{number};", RULES_TEXT]
        traffic.send(chat.step())
    assert set(traffic.verdict()[1]) == found


@every
def test_a_new_conversation_that_finds_the_cache_cold(target):
    traffic = Traffic()
    traffic.run(start(target))
    traffic.send(start(target, "tomorrow"), after=100_000)
    traffic.send(start(target, "tomorrow"), after=100_000)
    assert traffic.verdict() == CLEAN


def test_a_release_that_rewords_its_prompt():
    traffic = Traffic()
    traffic.send(start(CLAUDE), agent_version="1")
    traffic.send(start(CLAUDE, "second", system=[f"Be brief. {RULES_TEXT}"]), agent_version="2")
    assert traffic.verdict() == CLEAN


@every
@pytest.mark.parametrize("how", ["trim", "prune", "summary"])
def test_one_reset_of_the_history(target, how):
    traffic = Traffic()
    chat = traffic.run(start(target), 10).step()
    if how == "prune":
        for item in chat.history[2:-6:2]:
            item["texts"] = ["[removed]"]
    else:
        summary = [{"role": "user", "texts": ["Summary of earlier work: " + prose("summary", 50)]}]
        chat.history[1:-6] = summary if how == "summary" else []
    traffic.run(chat)
    assert traffic.verdict() == CLEAN


def test_a_reset_that_loses_the_tools_too_is_found():
    traffic = Traffic()
    chat = traffic.run(start(CLAUDE), 10).step()
    del chat.history[1:-6]
    chat.tools.reverse()
    assert causes(traffic.send(chat)) == ["tool-order"]


def test_pruning_when_already_cold_is_only_an_expiry():
    traffic = Traffic()
    chat = traffic.run(start(CLAUDE), 6)
    chat.history[2]["texts"] = ["[cut]"]
    assert causes(traffic.send(chat.step(), after=400)) == ["ttl-expired"]


@every
def test_side_calls_and_sub_agents_with_prompts_of_their_own(target):
    traffic, chat = Traffic(), start(target)
    title = chat.copy(tools=[], system=["Summarise this conversation in a title."], marks=(), system_marks=())
    traffic.send(title)
    traffic.run(chat, 1)
    traffic.send(title.say("Fixed it.").user("Give it a title."))
    helper = start(target, "search", system=[prose("other rules", 4000)])
    traffic.send(helper, event="fork")
    traffic.send(helper.step())
    traffic.send(chat.step())
    assert traffic.verdict() == CLEAN


@every
def test_an_appended_update(target):
    traffic = Traffic()
    chat = traffic.run(start(target)).say("Done.").user("Plan only.")
    if target[0] != "bedrock-converse":
        chat.history.append({"role": "system", "texts": [prose("plan mode", 100)]})
    traffic.run(chat)
    assert traffic.verdict() == CLEAN


def test_a_deferred_tool_added():
    traffic = Traffic()
    chat = traffic.run(start(CLAUDE))
    chat.tools.append(tool("deploy") | {"more": {"defer_loading": True}})
    traffic.send(chat.step())
    assert traffic.verdict() == CLEAN


@pytest.mark.parametrize("resent", [True, False])
def test_thinking_that_the_model_discards_anyway(resent):
    traffic = Traffic()
    chat = traffic.run(start(OLD_CLAUDE), 12, thinking=prose("thought", 50), words=50)
    for item in chat.history if not resent else ():
        item["thinking"] = None
    traffic.run(chat.say("Done.").user("Next."))
    assert traffic.verdict() == CLEAN


@pytest.mark.parametrize("target", [CLAUDE, OLD_GPT, GEMINI], ids=named)
def test_reads_that_are_rounded_down_or_counted_by_another_tokenizer(target):
    traffic, chat, cached = Traffic(), start(target), 0
    for _ in range(4):
        total = int(chat.step().prompt().tokens * 0.8)
        usage = Usage(total, cached // 128 * 128)
        traffic.send(chat, usage=usage)
        cached = total
    assert traffic.verdict() == CLEAN


def test_reported_reads_outrank_a_difference_that_the_provider_ignores():
    traffic, chat = Traffic(), start(CLAUDE).step()
    earlier = chat.prompt().tokens
    traffic.send(chat, usage=Usage(earlier, 0, {300: earlier}))
    chat.tools.append(tool("deploy"))
    traffic.send(chat.step(), reports=lambda total: Usage(total, earlier, {300: total - earlier}))
    assert traffic.verdict() == CLEAN


@pytest.mark.parametrize("target", EVERY, ids=named)
def test_a_short_unmarked_prompt(target):
    traffic = Traffic()
    for number in range(4):
        traffic.send(
            start(target, number, tools=[], system=[prose("classify", 100)], marks=(), system_marks=())
        )
    assert traffic.verdict() == CLEAN


def test_a_slow_call_says_nothing_about_the_cache():
    traffic, chat = Traffic(), start(CLAUDE)
    traffic.send(chat, first_event_s=12.0, ttft_s=12.0)
    traffic.send(chat.step(), after=15, first_event_s=12.0, ttft_s=12.0)
    assert traffic.verdict() == CLEAN


@every
@pytest.mark.parametrize("folders", ["ab", "aa"])
def test_values_of_one_conversation_after_the_shared_part(target, folders):
    traffic = Traffic()
    for task, folder in enumerate(folders):
        environment = f"Folder: /home/{folder}\n{prose('environment', 100)}"
        traffic.run(start(target, task, system=[RULES_TEXT, environment], system_marks=(0,)), 1)
    lost, found = traffic.verdict()
    # Where system text precedes the tools, the value costs their definitions.
    assert (lost, found) == CLEAN or (target[1].startswith("gemini") and found == ["system-changed"])


@pytest.mark.parametrize("target", [*MARKED, OLD_GPT, GEMINI, GEMINI_4], ids=named)
@pytest.mark.parametrize("changing", [True, False])
def test_working_memory_behind_the_last_marker(target, changing):
    traffic, chat = Traffic(), start(target, marks=(-2,))
    for number in range(5):
        traffic.send(chat.copy().user(f"Step {number * changing}.\n{prose('memory', 200)}"))
        chat.step()
    assert traffic.verdict() == CLEAN


@every
def test_questions_that_share_examples_are_not_edits_of_each_other(target):
    traffic = Traffic()
    examples = Chat(*target, marks=(1,)).user(prose("example")).say("positive")
    for number in range(4):
        traffic.send(examples.copy().user("Classify:", f"{prose('form', 200)} case {number}"))
    assert traffic.verdict()[0] == 0
    assert set(traffic.verdict()[1]) <= {"write-never-read"}


@every
def test_a_rewind_to_an_earlier_turn(target):
    traffic = Traffic()
    chat = traffic.run(start(target))
    traffic.run(chat.copy().say("Done.").user("Do it this way."))
    traffic.run(chat.say("Done.").user("No, that way."))
    assert traffic.verdict() == CLEAN


def test_a_failed_call_writes_nothing_and_its_retry_is_no_break():
    traffic, chat = Traffic(), start(CLAUDE)
    assert traffic.send(chat, status=529).predicted is None
    assert traffic.send(chat).predicted.read == 0
    assert traffic.verdict() == CLEAN


def test_conversations_of_one_call_among_longer_ones_wrote_for_good_reason():
    traffic = Traffic()
    for number in range(5):
        traffic.send(Chat(*CLAUDE, tools=[]).user(prose(number, 1000)))
    traffic.run(start(CLAUDE, tools=[]), 1)
    assert traffic.verdict() == CLEAN
