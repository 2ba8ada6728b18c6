"""The vendors' own clients against scripted replies, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import anthropic
import openai
import pytest
from google import genai
from google.genai import errors as gemini_errors
from msgspec.structs import replace

from cacheeval.core.exchange import Reply, ToolCall
from cacheeval.core.usage import Usage
from cacheeval.dialects import Held, answer_locally, find_endpoint
from support.dialects import FUNCTION, REPLY, request

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
ARGUMENTS = [call.arguments for call in REPLY.calls]


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        endpoint, kind, number = (
            find_endpoint(self.command, self.path),
            "application/json",
            next(server.numbers),
        )
        dialect, status = endpoint.dialect, server.status
        if status != 200:
            answer = dialect.write_error(status, "scripted")
        elif endpoint.action != "generate":
            status, answer = answer_locally(endpoint, self.path, body, server.held, f"n{number}")
        else:
            server.prompts.append(dialect.read_prompt(self.path, {}, body, server.held))
            reply = replace(server.reply, id=f"r{number}")
            kind, answer = dialect.write_reply(server.prompts[-1], reply, server.usage)
            dialect.remember(self.path, body, answer, server.held)
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_POST = do_GET = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.held, server.prompts, server.numbers, server.status = Held(), [], count(), 200
        server.reply, server.usage = REPLY, Usage(1000, 600, {300: 100}, 50, 20)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def claude(server):
    # Strict validation fails on any reply that does not fit the SDK's types.
    options = {"max_retries": 0, "_strict_response_validation": True}
    with anthropic.Anthropic(base_url=server.url, api_key="dummy", **options) as client:
        yield client


@pytest.fixture
def gpt(server):
    options = {"max_retries": 0, "_strict_response_validation": True}
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="dummy", **options) as client:
        yield client


@pytest.fixture
def gemini(server):
    with genai.Client(api_key="dummy", vertexai=False, http_options={"base_url": server.url}) as client:
        yield client


@pytest.fixture
def bedrock(server):
    session = pytest.importorskip("botocore.session").Session()
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    return session.create_client("bedrock-runtime", "us-east-1", endpoint_url=server.url, **keys)


def assert_reply_came_back(server):
    """The second request is the first, then the scripted reply."""
    first, second = server.prompts
    assert [b.digest for b in second.blocks[: len(first.blocks)]] == [b.digest for b in first.blocks]
    added = second.blocks[len(first.blocks) :]
    assert [b.kind for b in added[:4]] == ["thinking", "text", "tool_call", "tool_call"]
    assert [b.text for b in added[:2]] == [REPLY.thinking, REPLY.text]
    assert [json.loads(b.text) for b in added[2:4]] == ARGUMENTS
    assert [b.call_id[-2:] for b in added[2:4]] == ["c1", "c2"]


@both_ways
def test_anthropic_sdk_reads_a_reply_and_sends_it_back(server, claude, stream):
    _, body = request("anthropic")
    if stream:
        with claude.messages.stream(**body) as events:
            message = events.get_final_message()
    else:
        message = claude.messages.create(**body)
    usage = message.usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (300, 600, 50)
    assert usage.cache_creation.ephemeral_5m_input_tokens == 100
    assert message.stop_reason == "tool_use"
    body["messages"].append({"role": "assistant", "content": message.content})
    claude.messages.create(**body)
    assert_reply_came_back(server)


def test_anthropic_thread_is_rebuilt(server, claude):
    _, body = request("anthropic")
    first = claude.beta.messages.create(**body, thread={"type": "create"})
    claude.beta.messages.create(
        model=body["model"],
        max_tokens=9,
        messages=[{"role": "user", "content": "More."}],
        thread={"type": "continue", "previous_message_id": first.id},
    )
    assert_reply_came_back(server)


@both_ways
def test_openai_sdk_reads_a_chat_reply_and_sends_it_back(server, gpt, stream):
    _, body = request("openai-chat", tools=[{"type": "function", "function": FUNCTION | {"strict": True}}])
    if stream:
        with gpt.chat.completions.stream(**body, stream_options={"include_usage": True}) as events:
            completion = events.get_final_completion()
    else:
        completion = gpt.chat.completions.create(**body)
    usage = completion.usage
    assert (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens) == (
        1000,
        600,
        50,
    )
    assert completion.choices[0].finish_reason == "tool_calls"
    body["messages"].append(completion.choices[0].message.model_dump(warnings=False))
    gpt.chat.completions.create(**body)
    assert_reply_came_back(server)


@both_ways
@pytest.mark.parametrize("history", ["resent", "previous_response_id", "conversation", "references"])
def test_openai_sdk_reads_a_response_and_continues_it(server, gpt, stream, history):
    _, body = request("openai-responses")
    if history == "conversation":
        body["conversation"] = gpt.conversations.create(items=[{"role": "user", "content": "Hello."}]).id
    if stream:
        with gpt.responses.stream(**body) as events:
            response = events.get_final_response()
    else:
        response = gpt.responses.create(**body)
    assert (response.usage.input_tokens, response.usage.input_tokens_details.cached_tokens) == (1000, 600)
    assert response.output_text == REPLY.text
    if history == "resent":
        body["input"] += response.output
    elif history == "references":
        body["input"] += [{"type": "item_reference", "id": item.id} for item in response.output]
    else:
        body["input"] = "More."
        body.setdefault(history, response.id)
    gpt.responses.create(**body)
    assert_reply_came_back(server)


def test_openai_sdk_reads_free_text_calls_namespaces_and_tool_search(server, gpt):
    tools = [
        {
            "type": "namespace",
            "name": "shell",
            "description": "",
            "tools": [{"type": "custom", "name": "exec"}],
        },
        {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}},
    ]
    server.reply = Reply(
        calls=(ToolCall("a", "exec", "ls\n", "shell"), ToolCall("b", "tool_search", {"query": "x"}))
    )
    with gpt.responses.stream(model="gpt-6.3-astra", input="Go.", tools=tools) as events:
        run, search = events.get_final_response().output
    assert (run.type, run.namespace, run.input) == ("custom_tool_call", "shell", "ls\n")
    assert (search.type, search.arguments) == ("tool_search_call", {"query": "x"})


def test_scripted_compaction_keeps_its_summary_readable(server, gpt):
    server.reply = Reply(text="The summary.")
    compacted = gpt.with_options(_extra_kwargs={"_strict_response_validation": False}).responses.compact(
        model="gpt-5.6-sol", input="Fix CI."
    )
    gpt.responses.create(
        model="gpt-5.6-sol", input=[item.model_dump(warnings=False) for item in compacted.output]
    )
    assert not server.prompts[0].tools_allowed
    assert [block.text for block in server.prompts[1].blocks] == ["Fix CI.", "The summary."]


@both_ways
def test_gemini_sdk_reads_a_reply_and_sends_it_back(server, gemini, stream):
    config = {"system_instruction": "Be brief.", "tools": [{"function_declarations": [FUNCTION]}]}
    asked = {"model": "gemini-3.8-flash", "config": config}
    if stream:
        (response,) = gemini.models.generate_content_stream(contents="Fix CI.", **asked)
    else:
        response = gemini.models.generate_content(contents="Fix CI.", **asked)
    usage = response.usage_metadata
    assert (usage.prompt_token_count, usage.cached_content_token_count, usage.thoughts_token_count) == (
        1000,
        600,
        20,
    )
    assert server.prompts[0].tools[0].schema == FUNCTION["parameters"]
    gemini.models.generate_content(contents=["Fix CI.", response.candidates[0].content], **asked)
    assert_reply_came_back(server)


def test_gemini_sdk_manages_an_explicit_cache(server, gemini):
    model = "gemini-3.8-flash"
    cache = gemini.caches.create(model=model, config={"system_instruction": "Rules. " * 50, "ttl": "600s"})
    assert (cache.expire_time - cache.create_time).total_seconds() == pytest.approx(600, abs=1)
    gemini.models.generate_content(model=model, contents="Go.", config={"cached_content": cache.name})
    (prompt,) = server.prompts
    assert (prompt.cache_object, prompt.object_blocks, len(prompt.blocks)) == (cache.name, 1, 2)
    assert prompt.blocks[0].tokens == cache.usage_metadata.total_token_count
    assert gemini.caches.update(name=cache.name, config={"ttl": "7200s"}).expire_time > cache.expire_time
    gemini.caches.delete(name=cache.name)
    with pytest.raises(gemini_errors.ClientError):
        gemini.caches.get(name=cache.name)


@both_ways
def test_gemini_sdk_reads_an_interaction_and_continues_it(server, gemini, stream):
    _, body = request("gemini-interactions")
    if stream:
        events = list(gemini.interactions.create(**body, stream=True))
        deltas = [event.delta for event in events if event.event_type == "step.delta"]
        assert [d.text for d in deltas if d.type == "text"] == [REPLY.text]
        assert [json.loads(d.arguments) for d in deltas if d.type == "arguments_delta"] == ARGUMENTS
        interaction = events[-1].interaction
    else:
        interaction = gemini.interactions.create(**body)
        assert [step.arguments for step in interaction.steps[2:]] == ARGUMENTS
    assert (interaction.usage.total_input_tokens, interaction.usage.total_cached_tokens) == (1000, 600)
    gemini.interactions.create(**body | {"input": "More."}, previous_interaction_id=interaction.id)
    assert_reply_came_back(server)


def test_botocore_reads_converse_and_sends_it_back(server, bedrock):
    body = request("bedrock-converse")[1] | {"modelId": "us.anthropic.claude-sonnet-5-6"}
    response = bedrock.converse(**body)
    assert (response["usage"]["inputTokens"], response["usage"]["cacheReadInputTokens"]) == (300, 600)
    body["messages"].append(response["output"]["message"])
    events = list(bedrock.converse_stream(**body)["stream"])
    assert_reply_came_back(server)
    deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
    assert [json.loads(delta["toolUse"]["input"]) for delta in deltas if "toolUse" in delta] == ARGUMENTS
    assert events[-1]["metadata"]["usage"] == response["usage"]


@both_ways
def test_botocore_reads_invoke_model(server, bedrock, stream):
    model = "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-sonnet-5-6"
    asked = {"modelId": model, "body": json.dumps(request("bedrock-invoke")[1])}
    if stream:
        chunks = bedrock.invoke_model_with_response_stream(**asked)["body"]
        deltas = [json.loads(chunk["chunk"]["bytes"]).get("delta", {}) for chunk in chunks]
        assert [json.loads(delta["partial_json"]) for delta in deltas if "partial_json" in delta] == ARGUMENTS
    else:
        message = json.load(bedrock.invoke_model(**asked)["body"])
        assert [block["input"] for block in message["content"][2:]] == ARGUMENTS
    assert server.prompts[0].model == "us.anthropic.claude-sonnet-5-6"


def test_vertex_and_azure_clients_find_their_routes(server):
    options = {"region": "global", "project_id": "p", "access_token": "dummy"}
    with anthropic.AnthropicVertex(base_url=f"{server.url}/v1", **options) as client:
        with client.messages.stream(**request("anthropic")[1]) as events:
            events.until_done()
        assert client.messages.count_tokens(model="claude-sonnet-5-6", messages=[]).input_tokens == 0
    with openai.AzureOpenAI(azure_endpoint=server.url, api_key="dummy", api_version="2026-01-01") as client:
        client.chat.completions.create(**request("openai-chat")[1])
    assert [prompt.model for prompt in server.prompts] == ["claude-sonnet-5-6", "gpt-5.5"]


def test_token_counts_are_answered_locally(claude, gpt, gemini, bedrock):
    text = "one two three " * 100
    turns = [{"role": "user", "content": text}]
    converse = {"converse": {"messages": [{"role": "user", "content": [{"text": text}]}]}}
    counts = [
        claude.messages.count_tokens(model="claude-sonnet-4-6", messages=turns).input_tokens,
        gpt.responses.input_tokens.count(model="gpt-5.5", input=turns).input_tokens,
        gemini.models.count_tokens(model="gemini-3.8-flash", contents=text).total_tokens,
        bedrock.count_tokens(modelId="anthropic.claude-sonnet-4-6", input=converse)["inputTokens"],
    ]
    assert counts == pytest.approx([300] * 4, rel=0.2)


def test_errors_raise_each_sdks_own_exception(server, claude, gpt, gemini, bedrock):
    server.status = 400
    with pytest.raises(anthropic.BadRequestError, match="scripted"):
        claude.messages.create(**request("anthropic")[1])
    with pytest.raises(openai.BadRequestError, match="scripted"):
        gpt.responses.create(**request("openai-responses")[1])
    with pytest.raises(gemini_errors.ClientError, match="scripted"):
        gemini.models.generate_content(model="gemini-3.8-flash", contents="Go.")
    with pytest.raises(bedrock.exceptions.ValidationException, match="scripted"):
        bedrock.converse(modelId="m", messages=[])
