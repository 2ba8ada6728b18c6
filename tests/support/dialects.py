"""One small request in every dialect, and shortcuts for reading exchanges."""

import base64
import json
from copy import deepcopy

from cacheeval.core.exchange import Exchange, Reply, ToolCall
from cacheeval.core.usage import Usage
from cacheeval.dialects import DIALECTS, CallReader, Held, find_endpoint

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
FUNCTION = {"name": "read", "description": "Reads a file.", "parameters": SCHEMA}
CLAUDE_BODY = {
    "max_tokens": 4096,
    "tools": [{"name": "read", "description": "Reads a file.", "input_schema": SCHEMA}],
    "system": "Be brief.",
    "messages": [{"role": "user", "content": "Fix CI."}],
}
REQUESTS = {
    "anthropic": ("/v1/messages", {"model": "claude-sonnet-5-6", **CLAUDE_BODY}),
    "openai-chat": (
        "/v1/chat/completions",
        {
            "model": "gpt-5.5",
            "tools": [{"type": "function", "function": FUNCTION}],
            "messages": [
                {"role": "developer", "content": "Be brief."},
                {"role": "user", "content": "Fix CI."},
            ],
        },
    ),
    "openai-responses": (
        "/v1/responses",
        {
            "model": "gpt-5.6-sol",
            "tools": [{"type": "function", **FUNCTION}],
            "instructions": "Be brief.",
            "input": [{"role": "user", "content": "Fix CI."}],
        },
    ),
    "gemini": (
        "/v1beta/models/gemini-3.8-flash:generateContent",
        {
            "tools": [{"functionDeclarations": [FUNCTION]}],
            "systemInstruction": {"parts": [{"text": "Be brief."}]},
            "contents": [{"role": "user", "parts": [{"text": "Fix CI."}]}],
        },
    ),
    "gemini-interactions": (
        "/v1/interactions",
        {
            "model": "gemini-4-neon",
            "tools": [{"type": "function", **FUNCTION}],
            "system_instruction": "Be brief.",
            "input": [{"type": "user_input", "content": [{"type": "text", "text": "Fix CI."}]}],
        },
    ),
    "bedrock-converse": (
        "/model/global.anthropic.claude-sonnet-5-6/converse",
        {
            "toolConfig": {
                "tools": [
                    {
                        "toolSpec": {
                            "name": "read",
                            "description": "Reads a file.",
                            "inputSchema": {"json": SCHEMA},
                        }
                    }
                ]
            },
            "system": [{"text": "Be brief."}],
            "messages": [{"role": "user", "content": [{"text": "Fix CI."}]}],
        },
    ),
    "bedrock-invoke": (
        "/model/global.anthropic.claude-sonnet-5-6/invoke",
        {"anthropic_version": "bedrock-2023-05-31", **CLAUDE_BODY},
    ),
}
STREAM_URLS = {
    "gemini": "/v1beta/models/gemini-3.8-flash:streamGenerateContent?alt=sse",
    "bedrock-converse": "/model/global.anthropic.claude-sonnet-5-6/converse-stream",
    "bedrock-invoke": "/model/global.anthropic.claude-sonnet-5-6/invoke-with-response-stream",
}
REPLY = Reply(
    "r1",
    "Looking: é, \u2028 and\n\ndata: too.",
    (ToolCall("c1", "read", {"path": "b.py", "limit": 3}), ToolCall("c2", "read", {"path": "a.py"})),
    "Read both.",
)
USAGE = Usage(1000, read=600, output=50)


def encoded(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def request(name, stream=False, **fields):
    """The url and body, with `fields` in place of the usual ones. None removes a field."""
    url, body = REQUESTS[name]
    if stream and name in STREAM_URLS:
        url = STREAM_URLS[name]
    elif stream:
        fields["stream"] = True
    return url, {key: value for key, value in (deepcopy(body) | fields).items() if value is not None}


def read(url, body, held=None, headers=None):
    return find_endpoint("POST", url).dialect.read_prompt(url, headers or {}, encoded(body), held or Held())


def prompt_of(name, held=None, **fields):
    return read(*request(name, **fields), held)


def digests(prompt):
    return [block.digest for block in prompt.blocks]


def scripted(name, stream=False, reply=REPLY, usage=USAGE, **fields):
    """A whole exchange whose answer is written by the dialect."""
    url, body = request(name, stream, **fields)
    _, answer = DIALECTS[name].write_reply(read(url, body), reply, usage)
    return Exchange("POST", url, request_body=encoded(body), status=200, response_body=answer)


def call_of(name, answer, *, status=200, headers=None, origin="", **fields):
    url, body = request(name, **fields)
    return CallReader().read(
        Exchange("POST", origin + url, {}, encoded(body), status, headers or {}, encoded(answer))
    )


def sse(*events):
    return b"".join(b"data: %b\n\n" % encoded(event) for event in events)


def recorded(path):
    """The exchanges of one recording in the corpus."""
    for line in path.read_text(encoding="utf-8").split("\n"):
        if line:
            row = json.loads(line)
            binary = row.get("response_body_base64")
            answer = base64.b64decode(binary) if binary else (row["response_body"] or "").encode()
            body = (row["request_body"] or "").encode()
            yield Exchange(row["method"], row["url"], row["request_headers"], body, row["status"], {}, answer)
