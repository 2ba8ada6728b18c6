"""Messages, held against the types of the installed SDK."""

import asyncio
import json
from contextlib import contextmanager
from typing import get_args, get_type_hints

import anthropic
import pytest
from anthropic.types import beta
from anthropic.types.beta.message_create_params import MessageCreateParamsBase
from pydantic import TypeAdapter

from cacheeval.cache.model import CacheModel
from cacheeval.cache.rules import RuleBook
from cacheeval.core.exchange import Exchange
from cacheeval.core.transcript import Run, Say
from cacheeval.core.usage import Usage
from cacheeval.dialects import DIALECTS, CallReader, Edits, Held
from cacheeval.dialects.anthropic.request import FIELDS
from cacheeval.dialects.anthropic.response import fold
from cacheeval.gateway.upstream.billing import Billable
from cacheeval.gateway.upstream.budget import Amount, Budget
from cacheeval.pricing import PriceBook
from support.audits import RULES, audited
from support.dialects import SCHEMA, call_of, digests, encoded, prompt_of, recorded, request, scripted, sse
from support.gateway import DUMMY, gateway
from support.logs import START, answer, claude_usage, exchange, save
from support.provider import Provider

MODEL = "claude-sonnet-5-6"
MARKER = {"type": "ephemeral"}
SHELL = {"name": "shell", "input_schema": {"type": "object", "properties": {"command": {"type": "string"}}}}
SEARCH = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
STEPS = (Run("ls"), Run("pwd"), Say("Fixed."))
OPENING = {"type": "message_start", "message": {"usage": {"input_tokens": 500, "output_tokens": 1}}}
HANDOVER = {
    "type": "fallback",
    "from": {"model": "a"},
    "to": {"model": "b"},
    "trigger": {"category": "cyber"},
}


def said(role, *parts, **fields):
    content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"role": role, "content": content, **fields}


def client_of(opened):
    return anthropic.Anthropic(
        base_url=opened.url, api_key=DUMMY, max_retries=0, _strict_response_validation=True
    )


@contextmanager
def scripting(replay):
    with (
        Provider() as provider,
        gateway(STEPS, provider.url if replay else None) as opened,
        client_of(opened) as client,
    ):
        yield provider, opened, client


def ask(client, stream=False, **fields):
    fields = {"model": MODEL, "max_tokens": 4096} | fields
    if not stream:
        return client.beta.messages.create(**fields)
    with client.beta.messages.stream(**fields) as events:
        return events.get_final_message()


def with_result(message):
    result = {"type": "tool_result", "tool_use_id": message.content[-1].id, "content": "ok"}
    return [message.to_param(), said("user", result)]


def probed(name="anthropic", **fields):
    url, body = request(name, **fields)
    url, sent = DIALECTS[name].rewrite(url, encoded(body), Held(), Edits(discard_reply=True))
    return url, json.loads(sent)


def reads_after(first, second):
    cache = CacheModel(RuleBook())
    cache.serve(first, 0)
    return cache.serve(second, 10).read


def started(index, **block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def kinds(union):
    """The `type` of each member of one of the SDK's unions."""
    if members := [member for member in get_args(union) if isinstance(member, type) or get_args(member)]:
        return set().union(*map(kinds, members))
    fields = getattr(union, "model_fields", None)
    hint = fields["type"].annotation if fields else get_type_hints(union)["type"]
    while not isinstance(hint, str):
        hint = get_args(hint)[0]
    return {hint}


# What a new release of the SDK adds fails one of these four, until someone has judged it.


def test_every_request_field_is_read_or_known_not_to_matter():
    unread = {
        *("billing_policy", "diagnostics", "fallback_credit_token", "metadata", "resumption", "betas"),
        *("server_timeout_minutes", "service_tier", "stop_sequences", "user_profile_id", "workspace_id"),
    }
    assert set(MessageCreateParamsBase.__annotations__) - set(FIELDS.type.__annotations__) == unread
    assert set(beta.BetaOutputConfigParam.__annotations__) == {"effort", "format", "task_budget"}


def test_every_block_event_and_usage_field_is_known():
    blocks = {kind for kind in kinds(beta.BetaContentBlockParam) if not kind.endswith("_tool_result")}
    assert blocks == {
        *("text", "image", "document", "search_result", "thinking", "redacted_thinking", "tool_use"),
        *("tool_result", "server_tool_use", "mcp_tool_use", "container_upload", "compaction", "fallback"),
        *("tool_addition", "tool_removal", "mcp_tool_listing"),
    }
    assert kinds(beta.BetaRawMessageStreamEvent) == {
        f"{what}_{when}" for what in ("message", "content_block") for when in ("start", "delta", "stop")
    }
    assert set(beta.BetaUsage.model_fields) == {
        *("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "cache_creation"),
        *("output_tokens", "output_tokens_details", "iterations", "inference_geo", "service_tier", "speed"),
        *("fallback_credit", "server_tool_use"),
    }
    assert set(beta.BetaCacheCreation.model_fields) == {f"ephemeral_{t}_input_tokens" for t in ("5m", "1h")}


def test_every_delta_that_the_model_writes_is_a_first_token():
    deltas = get_args(get_args(beta.BetaRawContentBlockDelta)[0])
    firsts = {}
    for model in deltas:
        (kind,) = kinds(model)
        delta = dict.fromkeys(model.model_fields, "x") | {"type": kind}
        events = [OPENING, {"type": "content_block_delta", "index": 0, "delta": delta}]
        firsts[kind] = fold(events, False).first_token
    assert firsts.pop("citations_delta") is None
    assert set(firsts.values()) == {1}


def test_the_providers_tools_are_offered_only_if_the_agent_runs_them():
    typed = sorted(kinds(beta.BetaToolUnionParam) - {"custom"})
    tools = [{"type": kind} | ({} if "toolset" in kind else {"name": kind}) for kind in typed]
    offered = {tool.name for tool in prompt_of("anthropic", tools=tools).tools}
    assert {kind.partition("_20")[0] for kind in offered} == {
        *("bash", "text_editor", "computer", "memory", "wait"),
    }
    assert {kind.partition("_20")[0] for kind in typed if kind not in offered} == {
        *("advisor", "code_execution", "web_search", "web_fetch", "tool_search_tool_bm25"),
        *("tool_search_tool_regex", "mcp_toolset", "browser_toolset", "computer_toolset"),
    }


@pytest.mark.parametrize("fields", [{}, {"compaction": {"type": "summarize"}}, {"max_tokens": 0}])
def test_scripted_replies_fit_the_sdks_types(fields):
    whole = scripted("anthropic", **fields).response_body
    beta.BetaMessage.model_validate_json(whole, strict=True, extra="forbid")
    events = TypeAdapter(beta.BetaRawMessageStreamEvent)
    for line in scripted("anthropic", True, **fields).response_body.splitlines():
        if line.startswith(b"data:"):
            events.validate_json(line[5:], strict=True, extra="forbid")


@pytest.mark.parametrize(
    ("tools", "added", "name"),
    [
        ([{"type": "bash_20250124", "name": "bash"}], None, "bash"),
        ([], {"type": "tool_definition", "definition": SHELL}, "shell"),
        ([SHELL | {"defer_loading": True}], {"type": "tool_reference", "name": "shell"}, "shell"),
        ([SHELL | {"defer_loading": True}, SEARCH], None, "shell"),
    ],
    ids=["the-providers-bash", "inline", "deferred", "the-providers-search"],
)
def test_a_step_is_taken_with_a_tool_however_it_was_offered(tools, added, name):
    with gateway(STEPS) as opened, client_of(opened) as client:
        messages = [said("user", opened.script.begin_turn(0, "Fix it."))]
        messages += [said("system", {"type": "tool_addition", "tool": added})] if added else []
        message = ask(client, tools=tools, messages=messages)
    assert [(b.name, b.input) for b in message.content if b.type == "tool_use"] == [(name, {"command": "ls"})]


def test_a_removed_tool_is_offered_again_only_once_it_is_added():
    named = {"tool": {"type": "tool_reference", "name": "read"}}
    removed = [said("user", "Go."), said("system", named | {"type": "tool_removal"})]
    assert prompt_of("anthropic", messages=removed).tools == ()
    again = prompt_of("anthropic", messages=[*removed, said("system", named | {"type": "tool_addition"})])
    assert [(tool.name, tool.schema) for tool in again.tools] == [("read", SCHEMA)]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("replay", [False, True])
def test_the_transcript_goes_on_past_a_compaction_on_demand(replay, stream):
    with scripting(replay) as (provider, opened, client):
        messages = [said("user", opened.script.begin_turn(0, "Fix it."))]
        messages += with_result(ask(client, stream, tools=[SHELL], messages=messages))
        summary = ask(client, stream, tools=[SHELL], messages=messages, compaction={"type": "summarize"})
        assert (summary.stop_reason, [b.type for b in summary.content]) == ("compaction", ["compaction"])
        messages = [summary.to_param()]
        messages += with_result(ask(client, stream, tools=[SHELL], messages=messages))
        assert ask(client, stream, tools=[SHELL], messages=messages).content[0].text == "Fixed."
    assert opened.script.shortfall() is None
    assert [call.event for call in opened.calls()] == ["", "compaction", "", ""]
    if replay:  # The provider would refuse a summary that it did not sign.
        sent = provider.requests[2][3]["messages"]
        assert [(m["role"], [part["type"] for part in m["content"]]) for m in sent] == [("user", ["text"])]


def test_history_before_a_compaction_block_is_no_part_of_the_prompt(shared):
    (path,) = (shared / "corpus" / "exchanges").glob("*/*anthropic_compaction_end_to_end*")
    call = list(map(CallReader().read, recorded(path)))[-1]
    assert call.prompt.tokens == pytest.approx(call.usage.total, rel=0.5)


@pytest.mark.parametrize("part", [HANDOVER, {"type": "compaction", "content": None}])
def test_blocks_that_are_not_rendered_change_nothing(part):
    def history(*more):
        return prompt_of("anthropic", messages=[said("user", "Go."), said("assistant", *more, "Done.")])

    assert digests(history(part)) == digests(history())


def reminded(turns):
    messages = []
    for turn in range(turns):
        reminder = said("system", f"Reminder {turn}. " * 400, clear_at="next_user_message")
        messages += [said("assistant", f"Done with {turn}."), said("user", f"Task {turn}. " * 200), reminder]
    return {"system": RULES, "messages": messages[1:], "cache_control": MARKER}


def test_a_message_for_one_turn_is_neither_cached_nor_billed_again():
    first, second = (prompt_of("anthropic", **reminded(turns)) for turns in (1, 2))
    assert [b.text[:10] for b in second.blocks if b.text.startswith("Reminder")] == ["Reminder 1"]
    assert reads_after(first, second) == first.tokens - first.blocks[-1].tokens


def test_messages_for_one_turn_and_compactions_are_no_findings(tmp_path):
    bodies = [reminded(turns) for turns in (1, 2, 3, 4)]
    history, summary = bodies[-1]["messages"], {"type": "compaction", "content": "Four tasks are done."}
    bodies.append(
        bodies[-1] | {"messages": [*history, said("assistant", summary, "Next?"), said("user", "End.")]}
    )
    cache, lines = CacheModel(RuleBook()), []
    for at, body in enumerate(bodies):
        body["system"] = [{"type": "text", "text": RULES, "cache_control": MARKER}]
        usage = cache.serve(prompt_of("anthropic", **body), 10 * at)
        reported = answer(claude_usage(usage.plain, usage.read, usage.written, 10))
        sent = json.dumps(request("anthropic", **body)[1])
        lines.append(exchange(request_body=sent, response_body=reported, started=START + 10 * at))
    save(tmp_path / "log.jsonl", *lines)
    assert audited(tmp_path / "log.jsonl")["findings"] == []


@pytest.mark.parametrize(
    "around",
    [
        lambda part: {"type": "search_result", "source": "s", "title": "t", "content": [part]},
        lambda part: {"type": "mcp_tool_result", "tool_use_id": "a", "content": [part]},
        lambda part: {"type": "document", "source": {"type": "content", "content": [part]}},
    ],
)
@pytest.mark.parametrize("in_result", [False, True])
def test_a_marker_inside_a_block_is_a_marker_and_not_text(around, in_result):
    def prompt(**marker):
        part = around({"type": "text", "text": "Found."} | marker)
        part = {"type": "tool_result", "tool_use_id": "b", "content": [part]} if in_result else part
        return prompt_of("anthropic", messages=[said("user", part)])

    assert prompt(cache_control=MARKER).blocks[-1].marker == 300
    assert digests(prompt(cache_control=MARKER)) == digests(prompt())


@pytest.mark.parametrize(
    ("changed", "kept"),
    [
        ({"output_config": {"task_budget": {"type": "tokens", "total": 90_000, "remaining": 50_000}}}, 2),
        ({"container": {"skills": [{"type": "anthropic", "skill_id": "xlsx"}]}}, 0),
        ({"container": "container_1", "inference_geo": "us"}, 3),
    ],
)
def test_settings_that_are_rendered_cost_what_follows_them(changed, kept):
    fields = {"system": [{"type": "text", "text": RULES, "cache_control": MARKER}], "cache_control": MARKER}
    first = prompt_of("anthropic", **fields)
    read = reads_after(first, prompt_of("anthropic", **fields, **changed))
    assert read == sum(block.tokens for block in first.blocks[:kept])


@pytest.mark.parametrize("replay", [False, True])
def test_a_request_for_no_output_warms_the_cache_and_is_no_step(replay):
    with scripting(replay) as (_, opened, client):
        message = ask(client, tools=[SHELL], messages=[said("user", "Warm up.")], max_tokens=0)
    assert (message.content, message.stop_reason, message.usage.output_tokens) == ([], "max_tokens", 0)
    assert [call.step for call in opened.calls()] == [""]


def test_replay_does_not_stream_a_warm_up_on_bedrock():
    assert probed("bedrock-invoke", max_tokens=0)[0].endswith("/invoke")


def test_replay_caps_the_output_of_fallbacks():
    thinking = {"type": "enabled", "budget_tokens": 2000}
    chain = [{"model": "a", "max_tokens": 64_000}, {"model": "b", "thinking": thinking}, {"model": "c"}]
    sent = probed(fallbacks=chain)[1]
    assert [entry.get("max_tokens", sent["max_tokens"]) for entry in sent["fallbacks"]] == [16, 2001, 16]
    assert probed(fallbacks="default")[1]["fallbacks"] == "default"


DEAR = "claude-opus-5"


@pytest.mark.parametrize(
    ("fields", "passes"),
    [
        ({"inference_geo": "us"}, [{"region": "us"}]),
        ({"fallbacks": "default"}, [{}, {}]),
        (
            {"fallbacks": [{"model": DEAR, "max_tokens": 64_000, "speed": "fast"}]},
            [{}, {"model": DEAR, "output": 64_000, "tier": "fast"}],
        ),
        ({"context_management": {"edits": [{"type": "compact_20260112"}]}}, [{}, {}]),
    ],
    ids=["region", "default-fallback", "fallback", "compaction"],
)
def test_the_cap_holds_every_pass_that_a_request_allows(fields, passes):
    prompt, prices = prompt_of("anthropic", **fields), PriceBook()
    usage = Usage(0, passes=tuple(Usage(**{"total": prompt.tokens, "output": 4096} | one) for one in passes))
    hold = asyncio.run(Budget(Amount(25), prices).hold(Billable(prompt)))
    assert 1 <= hold.amount.usd / prices.cost(MODEL, usage).usd < 1.4


def test_every_declined_attempt_with_no_output_is_free():
    hops = [("message", "a", 0), ("message", "b", 0), ("message", "c", 30), ("fallback_message", "c", 9)]
    passes = [{"type": kind, "model": m, "input_tokens": 500, "output_tokens": n} for kind, m, n in hops]
    content = [HANDOVER, HANDOVER | {"from": {"model": "b"}}]
    usage = call_of("anthropic", {"content": content, "usage": passes[-1] | {"iterations": passes}}).usage
    assert [one.billed for one in usage.passes] == [False, False, True, True]


def test_a_block_that_was_left_unfinished_is_billed_and_is_no_part_of_the_reply():
    refusal, usage = {"stop_reason": "refusal"}, {"input_tokens": 500, "output_tokens": 40}
    call = {"type": "tool_use", "id": "t", "name": "read", "input": {}}
    streamed = sse(
        OPENING,
        started(0, **call),
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "input_json_delta", "partial_json": "{"},
        },
        {"type": "content_block_stop", "index": 0, "incomplete": True},
        {"type": "message_delta", "delta": refusal, "usage": usage},
        {"type": "message_stop"},
    )
    for body in (streamed, refusal | {"content": [], "incomplete_content": [call], "usage": usage}):
        read = call_of("anthropic", body)
        assert (read.reply.calls, read.usage.billed) == ((), True)


def test_a_fallback_takes_the_index_of_an_unfinished_block_and_none_of_its_text():
    events = [
        OPENING,
        started(0, type="text", text=""),
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "So"}},
        {"type": "content_block_stop", "index": 0, "incomplete": True},
        started(0, **HANDOVER),
    ]
    assert fold(events, True).message["content"] == [HANDOVER]


@pytest.mark.parametrize(
    ("block", "ttft"),
    [
        ({"type": "redacted_thinking", "data": "abc"}, 0.5),
        ({"type": "compaction", "content": "So far.", "signature": "s"}, 0.5),
        ({"type": "compaction", "content": None}, None),
        (HANDOVER, None),
    ],
)
def test_a_block_that_arrives_whole_is_a_first_token_if_the_model_wrote_it(block, ttft):
    (url, body), opening, rest = request("anthropic", True), sse(OPENING), sse(started(0, **block))
    arrivals = [(len(opening), 0.1), (len(opening + rest), 0.5)]
    streamed = Exchange("POST", url, {}, encoded(body), 200, {}, opening + rest, arrivals=arrivals)
    assert CallReader().read(streamed).ttft_s == ttft


def test_the_sdks_tool_runner_compacts_and_finishes_the_transcript():
    @anthropic.beta_tool
    def shell(command: str) -> str:
        """Runs a command."""
        return "ok"

    with scripting(False) as (_, opened, client):
        messages = [said("user", opened.script.begin_turn(0, "Fix it."))]
        runner = client.beta.messages.tool_runner(
            model=MODEL, max_tokens=99, tools=[shell], messages=messages
        )
        stops = []
        for message in runner:
            stops.append(message.stop_reason)
            if len(stops) == 1:
                runner.compact_before_next_turn()
    assert stops == ["tool_use", "compaction", "tool_use", "end_turn"]
    assert opened.script.shortfall() is None
