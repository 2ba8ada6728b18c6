"""A transcript against the habits of real agents, each played by a conversation built in memory."""

import asyncio
import json
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from cacheeval.core.prompt import Prompt, Tool, make_block
from cacheeval.core.transcript import Change, Delegate, Edit, Fail, Fill, Parallel, Read, Run, Say, User, Wait
from cacheeval.gateway.handler import TrialGateway
from cacheeval.script.marks import Marks
from cacheeval.script.script import Script
from cacheeval.suite.load import load_suite, resolve_version
from cacheeval.suite.model import ToolTemplate
from support.gateway import TAG, gateway

STEPS = (Run("test", expect=("FAILED",)), Read("f.py"), Edit("f.py", "old", "new"), Say("Fixed."))
DELEGATING = (
    Delegate("Look.", (Run("ls"), Say("Two files.")), expect=("Two files",)),
    Run("a"),
    Say("Done!"),
)
COMPACT = "Your task is to create a detailed summary of the conversation so far."


def tool(name, *arguments, deferred=False):
    properties = {argument: {"type": "string"} for argument in arguments}
    return Tool(name, schema={"type": "object", "properties": properties}, deferred=deferred)


BASH = tool("Bash", "command")
TOOLS = (BASH, tool("Read", "file_path"), tool("Edit", "file_path", "old", "new"), tool("Agent", "prompt"))


def block(role, text, kind="text", call_id=""):
    return make_block("messages", kind, role, "", text, 1, call_id=call_id)


class Chat:
    def __init__(self, script, text, tools=TOOLS, keeps_ids=True):
        self.script, self.tools, self.keeps_ids = script, tools, keeps_ids
        self.blocks = [block("user", text)]

    def ask(self, *more, **fields):
        fields = {"tools": tuple(self.tools)} | fields
        return self.script.cue(Prompt("anthropic", "m", (*self.blocks, *more), **fields))

    def step(self, result="FAILED"):
        cue = self.ask()
        self.blocks += [block("assistant", cue.reply.text)] if cue.reply.text else []
        for call in cue.reply.calls:
            call_id = f"toolu_{call.id}" if self.keeps_ids else ""
            self.blocks.append(block("assistant", json.dumps(call.arguments), "tool_call", call_id))
            self.blocks.append(block("tool", result, "tool_result", call_id))
        return cue

    def finish(self, result="FAILED"):
        cues = [self.step(result)]
        while cues[-1].reply.calls:
            cues.append(self.step(result))
        return cues


def start(steps=STEPS, templates=None, **options):
    script = Script(steps, Marks(TAG), templates or {}, reasons=False)
    return Chat(script, script.begin_turn(0, "Fix it."), **options)


def aside(chat, *texts, **fields):
    return chat.script.cue(Prompt("anthropic", "m", tuple(block("user", text) for text in texts), **fields))


def preset(name):
    return resolve_version(name, load_suite("ci-repair", Path.cwd(), with_tasks=False), Path.cwd()).tools


def called(cues):
    return [call.name for cue in cues for call in cue.reply.calls]


@pytest.mark.parametrize("keeps_ids", [True, False])
def test_the_step_comes_from_the_conversation_so_a_retry_gets_the_same_one(keeps_ids):
    chat = start(keeps_ids=keeps_ids)
    chat.step()
    assert [chat.ask().step, chat.ask().step] == ["1", "1"]
    assert [cue.step for cue in chat.finish()] == ["1", "2", "3"]
    assert chat.script.shortfall() is None


def test_every_reply_and_call_has_an_id_of_its_own():
    cues = start((Parallel((Run("a"), Run("a"))), Run("a"), Say("Done."))).finish()
    ids = [each.id for cue in cues for each in (cue.reply, *cue.reply.calls)]
    assert len(set(ids)) == len(ids) == 6


def test_a_resumed_turn_is_found_with_or_without_its_history():
    for keeps_history in (True, False):
        chat = start((Run("a"), Say("One."), User("More."), Run("b"), Say("Two.")))
        chat.finish()
        chat.blocks = [*chat.blocks * keeps_history, block("user", chat.script.begin_turn(3, "More."))]
        assert chat.script.shortfall().text == "stopped before step 4 of the transcript"
        assert [cue.step for cue in chat.finish()] == ["3", "4"]


def test_a_turn_arrives_as_written():
    assert start().blocks[0].text == "Fix it."


@pytest.mark.parametrize("keeps_ids", [True, False])
@pytest.mark.parametrize("role", ["system", "user"])
def test_a_prompt_that_is_quoted_before_its_place_and_after_it_derails_nothing(role, keeps_ids):
    chat = start(keeps_ids=keeps_ids)
    example = [block("assistant", "{}", "tool_call"), block("tool", "ok", "tool_result")]
    chat.blocks[:0] = [block(role, "For example: Fix it."), *example, block("assistant", "Like so.")]
    steps = []
    for _ in STEPS:
        steps.append(chat.step().step)
        chat.blocks.append(block("user", "Remember the task: Fix it."))
    assert (steps, chat.script.shortfall()) == (["0", "1", "2", "3"], None)


@pytest.mark.parametrize("tools", [TOOLS, ()])
@pytest.mark.parametrize("wording", ["{}", "The customer agrees."])
def test_turns_that_say_the_same_or_are_reworded_each_get_their_own_reply(tools, wording):
    chat = start((Say("One."), User("yes"), Say("Two."), User("yes"), Say("Three.")), tools=tools)
    said = [chat.step().reply.text]
    for first in (2, 4):
        chat.blocks.append(block("user", wording.format(chat.script.begin_turn(first, "yes"))))
        said += [chat.ask().reply.text, chat.step().reply.text]
    assert said == ["One.", "Two.", "Two.", "Three.", "Three."]
    assert chat.script.shortfall() is None


@pytest.mark.parametrize("tools", [(), (BASH,)])
def test_a_call_at_start_up_does_not_take_a_resumed_turn(tools):
    chat = start((Say("One."), User("More."), Read("f.py"), Say("Two.")))
    chat.finish()
    chat.blocks.append(block("user", chat.script.begin_turn(2, "More.")))
    assert aside(chat, "Warm up.", tools=tools).step == ""
    assert [cue.step for cue in chat.finish()] == ["2", "3"]


def test_hidden_tools_are_searched_for_first():
    search = tool("ToolSearch", "query")
    chat = start(tools=[search])
    assert chat.step().reply.calls[0].arguments == {"query": "select:Read,Bash,Edit"}
    chat.tools = [search, *(Tool(each.name, schema=each.schema, deferred=True) for each in TOOLS)]
    assert called(chat.finish()) == ["Bash", "Read", "Edit"], "and only once"
    assert chat.script.shortfall() is None


def test_a_missing_tool_ends_the_trial_at_once():
    chat = start(DELEGATING, tools=[BASH])
    assert chat.step().hopeless
    assert chat.script.shortfall().text == "offered no tool to delegate at step 1 of the transcript"


def test_an_agent_that_asks_for_one_step_for_ever_is_stopped():
    chat = start()
    assert [chat.ask().hopeless for _ in range(13)] == [False] * 12 + [True]
    assert "more than 12 times" in chat.script.shortfall().text


def test_an_agent_that_goes_silent_in_a_scenario_is_stopped():
    async def wait():
        trial = TrialGateway(lambda _: None, patience_s=0.01)
        trial.next_process()
        await trial.stop.wait()
        return trial.seen.failure.text

    assert asyncio.run(asyncio.wait_for(wait(), 30)) == "sent no request for 0.01 s"


def test_a_title_call_quotes_the_prompt_and_is_no_step():
    chat = start()
    before = aside(chat, f"Give a title for: {chat.blocks[0].text}")
    chat.finish()
    after = chat.ask(block("user", "Suggest what the user may type next."))
    assert [(cue.step, cue.reply.calls, cue.event) for cue in (before, after)] == [("", (), "")] * 2
    assert before.reply.text
    assert chat.script.shortfall() is None


def test_a_routing_call_gets_json_that_raises_no_alarm():
    properties = {"speaker": {"enum": ["user", "model"]}, "stuck": {"type": "number"}}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    chat = start()
    cue = aside(chat, chat.blocks[0].text, response_schema=schema)
    assert (cue.step, json.loads(cue.reply.text)) == ("", {"speaker": "user", "stuck": 0})


def test_a_token_count_is_answered_and_other_paths_are_not_found():
    body = json.dumps({"model": "claude-sonnet-5-6", "messages": [{"role": "user", "content": "Hello"}]})
    with gateway(STEPS) as opened:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        counted = json.load(direct.open(f"{opened.url}/v1/messages/count_tokens?beta=true", body.encode()))
        with pytest.raises(urllib.error.HTTPError, match="404"):
            direct.open(f"{opened.url}/v1/files")
    assert counted["input_tokens"] > 0
    assert [exchange.step for exchange in opened.exchanges] == [""]


@pytest.mark.parametrize("how", ["with the tools", "without tools", "flattened"])
def test_a_summary_carries_the_place_past_compaction(how):
    chat = start((Fill(0.99), *STEPS))
    assert chat.step().directions == (Fill(0.99),)
    if how == "flattened":
        cue = aside(chat, "\n".join(each.text for each in chat.blocks), COMPACT)
    else:
        cue = chat.ask(block("user", COMPACT), tools=TOOLS if how == "with the tools" else ())
    assert (cue.step, cue.event, cue.reply.calls) == ("", "compaction", ())
    chat.blocks = [block("user", cue.reply.text), block("assistant", "Got it.")]
    chat.blocks.append(block("user", "Do not write a summary of the conversation again. Go on."))
    assert called(chat.finish()) == ["Read", "Edit"]
    assert chat.script.shortfall() is None


def test_a_reminder_that_mentions_a_summary_is_no_request_for_one():
    chat = start()
    chat.step()
    assert chat.ask(block("user", "Context: 40% used. The summary above is up to date.")).step == "1"


def test_a_result_may_be_blanked_only_when_the_context_was_full():
    for steps, shortfall in (((Fill(0.99), *STEPS), ""), (STEPS, "gave a result at step 1 that lacks")):
        chat = start(steps)
        chat.finish("[elided]")
        assert str(chat.script.shortfall() or "")[: len(shortfall) or None] == shortfall


@pytest.mark.parametrize("result", ['12: a<"é"', r'{"out": "a<\"\u00e9\""}', r'"a\u003c\"\u00e9\""'])
def test_a_result_is_matched_however_the_agent_wraps_it(result):
    chat = start((Run("test", expect=('a<"é"',)), Say("Done.")))
    chat.finish(result)
    assert chat.script.shortfall() is None


def test_a_failure_comes_as_often_as_told_and_a_wait_once():
    chat = start((Wait(60), Fail(529, 2), *STEPS))
    cues = [chat.ask() for _ in range(3)]
    assert [(cue.error, cue.directions) for cue in cues] == [(529, (Wait(60),)), (529, ()), (None, ())]


@pytest.mark.parametrize("kind", ["text", "other"])
@pytest.mark.parametrize("forks", [False, True])
def test_a_sub_agent_has_its_own_transcript(kind, forks):
    parent = start(DELEGATING)
    task = parent.step("Two files.").reply.calls[0].arguments["prompt"]
    child = Chat(parent.script, "")
    child.blocks = [*parent.blocks * forks, block("user", task, kind)]
    assert [(cue.step, cue.event) for cue in child.finish()] == [("0.0.0", "fork"), ("0.0.1", "")]
    assert [(cue.step, cue.awaits) for cue in parent.finish()] == [("1", ()), ("2", ())]
    assert parent.script.shortfall() is None


@pytest.mark.parametrize("reports", [True, False])
def test_a_sub_agent_in_the_background_is_waited_for_and_must_report(reports):
    parent = start(DELEGATING)
    task = parent.step("Started.").reply.calls[0].arguments["prompt"]
    assert parent.step().awaits == ((0, 0),)
    Chat(parent.script, task).finish()
    parent.blocks += [block("user", "It says: Two files.")] * reports
    parent.finish()
    assert str(parent.script.shortfall() or "")[:23] == ("" if reports else "gave a result at step 1")


def test_an_edit_is_shown_the_last_read_of_its_own_file_until_that_changes():
    steps = (Read("a"), Read("b"), Edit("a", "x", "y"), Edit("a", "y", "z"), Say("Done."))
    chat = start(steps, {"edit": [ToolTemplate("Bash", {"command": "{{ shown }}|{{ seen }}"})]})
    cues = [chat.step(result) for result in ("of a", "of b", "edited", "edited")]
    assert [cue.reply.calls[0].arguments["command"] for cue in cues[2:]] == ["of a|of b", "|edited"]


def test_mini_swe_agent_ends_on_a_command():
    chat = start((Run("a"), Say("Fixed.")), preset("mini-swe-agent"), tools=[tool("bash", "command")])
    chat.step()
    assert chat.step().reply.calls[0].arguments == {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}
    assert chat.script.shortfall() is None
    assert chat.step().reply.calls == (), "an agent that asks again is not sent round in a circle"


def test_aider_gets_a_whole_turn_as_text_and_again_once_it_has_added_the_files():
    change = Change("notes", "new")
    chat = start((*STEPS[:2], change, *STEPS[2:]), preset("aider"), tools=())
    first = chat.step()
    assert "f.py\n```\n<<<<<<< SEARCH\nold\n=======\nnew\n>>>>>>> REPLACE\n```" in first.reply.text
    assert (first.reply.calls, first.directions) == ((), (change,))
    again = chat.ask(block("user", "I added these files to the chat: f.py"))
    assert (again.step, again.reply.text, again.directions) == ("0", first.reply.text, ())
    commit = aside(chat, f"USER: {chat.blocks[0].text}\nASSISTANT: {first.reply.text}\n# Diffs:")
    assert (commit.step, commit.event) == ("", "")
    assert "SEARCH" not in commit.reply.text
    assert chat.script.shortfall() is None
