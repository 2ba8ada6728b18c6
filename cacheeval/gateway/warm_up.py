"""Requests that ask for no output: they fill the cache, and are no step of a transcript."""

from typing import Any

import msgspec

from cacheeval.core.exchange import Reply
from cacheeval.core.prompt import Json, Prompt
from cacheeval.core.usage import Usage
from cacheeval.dialects import DIALECTS
from cacheeval.dialects.openai import output
from cacheeval.dialects.streams import JSON, SSE, write_sse
from cacheeval.dialects.wire import dig, encode


class _Asked(msgspec.Struct):
    generate: Any = None
    prompt_cache_options: Any = None


def is_warm_up(prompt: Prompt, body: bytes) -> bool:
    if prompt.dialect != "openai-responses":
        return prompt.max_output == 0 and prompt.dialect in ("anthropic", "bedrock-invoke")
    asked = msgspec.json.decode(body, type=_Asked)
    return asked.generate is False or dig(asked.prompt_cache_options, "prewarm") is True


def write_warm_up(prompt: Prompt, reply: Reply, usage: Usage) -> tuple[str, bytes]:
    if prompt.dialect != "openai-responses":
        return DIALECTS[prompt.dialect].write_reply(prompt, reply, usage)
    response: Json = output.write_response(prompt, reply, usage) | {"output": []}
    return (
        (SSE, write_sse(output.write_events(response), "type")) if prompt.stream else (JSON, encode(response))
    )
