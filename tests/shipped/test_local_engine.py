"""What replay relies on from the real llama-server, in token counts."""

import json
import urllib.request

import pytest

from support.engine import engine, local_engine  # noqa: F401

TOOL = {"type": "function", "function": {"name": "read_file", "description": "Read a file. " * 20}}


@pytest.fixture
def post(engine):  # noqa: F811
    def send(path, **body):
        with urllib.request.urlopen(engine + path, json.dumps(body).encode()) as response:
            return json.load(response)

    return send


def test_the_converted_model_answers_a_question(post):
    messages = [
        {"role": "system", "content": "You are a helpful AI assistant named SmolLM, trained by Hugging Face"},
        {"role": "user", "content": "What is the capital of France?"},
    ]
    reply = post("/v1/chat/completions", messages=messages, temperature=0, max_tokens=7)
    assert reply["choices"][0]["message"]["content"] == "The capital of France is Paris."


def test_the_template_shows_tools_and_calls_and_only_appends(post):
    made = {"id": "a", "type": "function", "function": {"name": "read_file", "arguments": '{"path":"x.py"}'}}
    messages = [
        {
            "role": "user",
            "content": [{"type": "text", "text": "Hello."}, {"type": "text", "text": "Fix it."}],
        },
        {"role": "assistant", "content": None, "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "a", "content": "x = 1"},
    ]
    first, second = (post("/apply-template", messages=messages[:n], tools=[TOOL])["prompt"] for n in (1, 3))
    assert "Read a file." in first and second.startswith(first)
    assert "<|im_start|>user\nHello.\nFix it.<|im_end|>" in first
    assert "x.py" in second and "x = 1" in second


def test_two_prefixes_survive_each_other_and_one_request_can_be_made_cold(post):
    def unread(rules, task, **fields):
        messages = [{"role": "system", "content": rules * 12}, {"role": "user", "content": task}]
        usage = post("/v1/chat/completions", messages=messages, tools=[TOOL], max_tokens=1, **fields)["usage"]
        return usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"], usage[
            "prompt_tokens"
        ]

    old, new = "Be very brief. ", "Say only little. "
    unread(old, "One")
    assert unread(new, "Two")[0] > 48
    assert unread(old, "Three")[0] < 10
    assert unread(new, "Four")[0] < 10
    computed, total = unread(old, "Five", cache_prompt=False)
    assert computed == total
    assert unread(old, "Six")[0] < 10
    assert unread(new, "Seven")[0] < 10


def test_a_server_that_is_no_program_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(local_engine, "TOOLS", tmp_path)
    with pytest.raises(local_engine.EngineError, match="is not a program"):
        local_engine.set_up(str(tmp_path / "absent"))
