"""Traces, as tasks and in an audit."""

import json
from pathlib import Path

import pytest

from cacheeval.core.errors import InputError
from cacheeval.core.transcript import Invoke, Say, User
from cacheeval.importers import read_file
from support.importing import imported, saved

SAMPLES = sorted(Path(__file__).with_name("traces").glob("*.json*"))
EACH_SAMPLE = pytest.mark.parametrize("sample", SAMPLES, ids=lambda file: file.stem)
FIND = Invoke("find_order", {"order": "A-7"}, note="Looking.", result="lost")
STEPS = (FIND, Say("It is lost."), User("Refund it."), Say("Refunded."))
TOOLS = [{"type": "function", "function": {"name": "find_order", "parameters": {}}}]


def calls_in(file):
    problems = []
    calls = list(read_file(file, problems))
    assert not problems
    return calls


@EACH_SAMPLE
def test_a_session_becomes_one_task(sample):
    [task] = imported(sample).values()
    assert (task.name, task.prompt, task.steps) == ("trace-s1", "Where is A-7?", STEPS)
    assert (task.vars, task.tools, task.side_calls) == ({"customer": "c1"}, {"find_order": ("order",)}, ())


@EACH_SAMPLE
def test_an_audit_gets_usage_and_prompts(sample):
    calls = calls_in(sample)
    assert [(c.usage.total, c.usage.read, c.usage.output) for c in calls] == [
        (110, 0, 5),
        *[(2110, 2000, 5)] * 2,
    ]
    assert all(c.usage.writes == {3600: 100} for c in calls if "anthropic" in sample.name)
    assert {call.conversation for call in calls} == {"s1"}
    texts = [[block.text for block in call.prompt.blocks] for call in calls]
    assert texts[2][: len(texts[1])] == texts[1]
    assert (texts[0][1:], texts[2][-1]) == (["Be kind.", "Where is A-7?"], "Refund it.")


def observation(number, messages, reply, trace="t", tools=(), **more):
    return {
        "id": f"o{number}",
        "trace_id": trace,
        "type": "GENERATION",
        "start_time": f"2026-05-29 13:46:{number:02}.963000",
        "provided_model_name": "gpt-4o",
        "input": json.dumps({"messages": [{"role": r, "content": c} for r, c in messages], "tools": tools}),
        "output": reply,
        **more,
    }


def test_routers_and_titles_are_side_calls_and_a_trimmed_history_loses_no_turn():
    one, two = [("user", "One")], [("assistant", "1"), ("user", "Two")]
    three = [("assistant", "2"), ("user", "Three")]
    rows = [
        observation(1, [("system", "Route it."), *one], "billing", "a"),
        observation(2, one, "1", "a", TOOLS),
        observation(3, [*one, *two], "2", "b", TOOLS),
        observation(4, three, "3", "c", TOOLS),
        observation(5, [*three, ("assistant", "3"), ("user", "Title?")], "Counting", "c"),
    ]
    rows = [row | {"session_id": "s"} for row in rows]
    [task] = imported(saved("p1.jsonl", rows[:3]), saved("p2.jsonl", rows[2:])).values()
    assert task.steps == (Say("1"), User("Two"), Say("2"), User("Three"), Say("3"))
    assert [(call.after, call.say) for call in task.side_calls] == [(0, "billing"), (5, "Counting")]


def test_a_sub_agent_with_more_calls_is_not_the_conversation():
    def history(name, turns):
        return [m for n in range(turns) for m in (("assistant", f"{name}{n}"), ("user", "On"))]

    inner = [observation(2 + n, [("user", "Dig"), *history("sub", n)], f"sub{n}") for n in range(3)]
    outer = [observation(1 + 8 * n, [("user", "Go"), *history("top", n)], f"top{n}") for n in range(2)]
    [task] = imported(saved("a.jsonl", outer + inner)).values()
    assert (task.said, len(task.side_calls)) == (("Go", "On"), 3)


def test_a_trace_gives_its_observations_their_session_and_user():
    inner = observation(1, [("user", "Hi")], "Hello", usage_details={"input": 5, "input_cached_tokens": 95})
    trace = {"id": "t", "timestamp": "2026-05-29", "sessionId": "s", "userId": "u", "observations": [inner]}
    file = saved("trace.json", json.dumps(trace, indent=1))
    assert imported(file)["trace-s"].vars == {"customer": "u"}
    assert [(call.usage.total, call.usage.read) for call in calls_in(file)] == [(100, 95)]


def test_a_run_without_messages_is_audited_by_its_usage_and_cannot_be_a_task():
    run = {"id": "r", "run_type": "llm", "inputs": {}, "prompt_tokens": 9, "completion_tokens": 1}
    [call] = calls_in(file := saved("runs.json", [{"runs": [run]}]))
    assert (call.prompt, call.usage.total, call.usage.read) == (None, 9, None)
    with pytest.raises(InputError, match=r"runs\.json: its model calls hold no messages"):
        imported(file)


def spans(*attributes):
    return [
        {
            "context": {"trace_id": "t", "span_id": str(n)},
            "start_time": f"2026-01-01T00:00:0{n}Z",
            "attributes": each,
        }
        for n, each in enumerate(attributes)
    ]


def test_opentelemetry_messages():
    call = {"type": "tool_call", "id": "c", "name": "find_order", "arguments": {"order": "A-7"}}
    said = [
        {"role": "user", "parts": [{"type": "text", "content": "Where?"}]},
        {"role": "assistant", "parts": [{"type": "text", "content": "Looking."}, call]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "lost"}]},
        {"role": "assistant", "parts": [{"type": "text", "content": "It is lost."}]},
    ]
    each = [
        {"gen_ai.input.messages": json.dumps(said[:n]), "gen_ai.output.messages": [said[n]], "user.id": "u"}
        for n in (1, 3)
    ]
    [task] = imported(saved("spans.jsonl", spans(*each))).values()
    assert (task.prompt, task.steps, task.vars) == ("Where?", STEPS[:2], {"customer": "u"})


def test_openinference_messages():
    call = "llm.input_messages.1.message.tool_calls.0.tool_call"
    attributes = {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.contents.0.message_content.type": "text",
        "llm.input_messages.0.message.contents.0.message_content.text": "Where?",
        "llm.input_messages.1.message.role": "assistant",
        "llm.input_messages.1.message.content": "Looking.",
        f"{call}.function.name": "find_order",
        f"{call}.function.arguments": '{"order": "A-7"}',
        "llm.input_messages.2.message.role": "tool",
        "llm.input_messages.2.message.content": "lost",
        "llm.output_messages.0.message.content": "It is lost.",
    }
    [task] = imported(saved("spans.jsonl", spans(attributes))).values()
    assert (task.prompt, task.steps) == ("Where?", STEPS[:2])


def test_a_session_with_no_history_gives_its_traces_in_time_order(tmp_path):
    """So that a later export, with a longer trace, renames no task."""
    questions = ["Hello?", "Where is my order, which I placed last week?", "And A-7?"]
    rows = [
        observation(number, [("user", question)], "OK.", trace=f"t{number}", session_id="s")
        for number, question in enumerate(questions)
    ]
    (file := tmp_path / "traces.json").write_text(json.dumps(rows))
    tasks = imported(file).values()
    assert {task.name: task.prompt for task in tasks} == dict(
        zip(("trace-s", "trace-s-2", "trace-s-3"), questions, strict=True)
    )
