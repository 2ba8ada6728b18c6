"""A long conversation in each API: an agent for growth.py, with one tool whose results are seeded prose.

python -S benchmarks/talker.py API PROMPT
"""

import http.client
import json
import os
import random
import sys
from collections.abc import Callable
from typing import NamedTuple

CLAUDE = "claude-sonnet-4-5-20250929"
_SENTENCE = 'the log of a failing step says "no such file" in src/café.py at line 12, then\n'
_WORDS = _SENTENCE.split(" ")
_TOOL = {"name": "look", "description": "Looks something up."}
_SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}


class Api(NamedTuple):
    path: str
    history: str
    """The field that grows."""
    opening: Callable
    """The first request, from the system text and the prompt."""
    turn: Callable
    """What a reply adds to the history, given the tool's result. Nothing once it calls no tool."""


def _messages(reply, result):
    results = [
        {"type": "tool_result", "tool_use_id": part["id"], "content": result}
        for part in reply["content"]
        if part["type"] == "tool_use"
    ]
    return results and [
        {"role": "assistant", "content": reply["content"]},
        {"role": "user", "content": results},
    ]


def _chat(reply, result):
    said = reply["choices"][0]["message"]
    results = [
        {"role": "tool", "tool_call_id": c["id"], "content": result} for c in said.get("tool_calls") or ()
    ]
    return results and [said, *results]


def _responses(reply, result):
    calls = [item for item in reply["output"] if item["type"] == "function_call"]
    results = [{"type": "function_call_output", "call_id": c["call_id"], "output": result} for c in calls]
    return results and [*reply["output"], *results]


def _gemini(reply, result):
    said = reply["candidates"][0]["content"]
    answer = {"functionResponse": {"name": "look", "response": {"output": result}}}
    results = [answer for part in said["parts"] if "functionCall" in part]
    return results and [said, {"role": "user", "parts": results}]


def _converse(reply, result):
    said = reply["output"]["message"]
    ids = [part["toolUse"]["toolUseId"] for part in said["content"] if "toolUse" in part]
    results = [{"toolResult": {"toolUseId": each, "content": [{"text": result}]}} for each in ids]
    return results and [said, {"role": "user", "content": results}]


APIS = {
    "anthropic": Api(
        "/v1/messages",
        "messages",
        lambda system, prompt: {
            "model": CLAUDE,
            "max_tokens": 1024,
            "cache_control": {"type": "ephemeral"},
            "tools": [_TOOL | {"input_schema": _SCHEMA}],
            "system": system,
            "messages": [{"role": "user", "content": prompt}],
        },
        _messages,
    ),
    "openai-chat": Api(
        "/v1/chat/completions",
        "messages",
        lambda system, prompt: {
            "model": "gpt-5.5",
            "tools": [{"type": "function", "function": _TOOL | {"parameters": _SCHEMA}}],
            "messages": [{"role": "system", "content": system}, {"role": "user", "content": prompt}],
        },
        _chat,
    ),
    "openai-responses": Api(
        "/v1/responses",
        "input",
        lambda system, prompt: {
            "model": "gpt-5.5",
            "tools": [_TOOL | {"type": "function", "parameters": _SCHEMA}],
            "instructions": system,
            "input": [{"role": "user", "content": prompt}],
        },
        _responses,
    ),
    "gemini": Api(
        "/v1beta/models/gemini-3.8-flash:generateContent",
        "contents",
        lambda system, prompt: {
            "tools": [{"functionDeclarations": [_TOOL | {"parameters": _SCHEMA}]}],
            "systemInstruction": {"parts": [{"text": system}]},
            "contents": [{"role": "user", "parts": [{"text": prompt}]}],
        },
        _gemini,
    ),
    "bedrock-converse": Api(
        f"/model/anthropic.{CLAUDE}-v1:0/converse",
        "messages",
        lambda system, prompt: {
            "toolConfig": {"tools": [{"toolSpec": _TOOL | {"inputSchema": {"json": _SCHEMA}}}]},
            "system": [{"text": system}, {"cachePoint": {"type": "default"}}],
            "messages": [{"role": "user", "content": [{"text": prompt}]}],
        },
        _converse,
    ),
}


def requests(api, prompt):
    """Yields each request's body, and is sent the reply's."""
    rng = random.Random(prompt)
    request = api.opening(" ".join(random.Random(0).choices(_WORDS, k=6000)), prompt)
    request |= json.loads(os.environ.get("FIELDS", "{}"))
    while True:
        reply = yield json.dumps(request, ensure_ascii=False).encode()
        if not (added := api.turn(json.loads(reply), " ".join(rng.choices(_WORDS, k=400)))):
            return
        request[api.history] += added


def main():
    api = APIS[sys.argv[1]]
    line = http.client.HTTPConnection(os.environ["CACHEEVAL_GATEWAY"].removeprefix("http://"))
    talk, reply = requests(api, sys.argv[2]), None
    try:
        while True:
            line.request("POST", api.path, talk.send(reply), {"content-type": "application/json"})
            reply = line.getresponse().read()
    except StopIteration:
        pass


if __name__ == "__main__":
    main()
