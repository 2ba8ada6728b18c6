"""Anthropic Messages. Nothing is cached without a marker, and an entry exists only where a marker was."""

import json
from collections.abc import Sequence

import anthropic
import httpx2

from backends import MAX_OUTPUT, RETRIES
from conversation import AgentError, Conversation, Image, Json, Reply, ToolCall

MARKER = {"cache_control": {"type": "ephemeral"}}


class Backend:
    default_model = "claude-sonnet-5-6"
    small_model = "claude-haiku-5-5"

    def __init__(self) -> None:
        self.client = anthropic.Anthropic(max_retries=RETRIES)
        if not (self.client.api_key or self.client.auth_token or self.client.credentials):
            raise AgentError("set ANTHROPIC_API_KEY")

    def user(self, parts: Sequence[str | Image]) -> Json:
        return {"role": "user", "content": [_block(part) for part in parts]}

    def results(self, calls: list[ToolCall], results: list[str]) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": call.id, "content": result}
            for call, result in zip(calls, results, strict=True)
        ]
        return [{"role": "user", "content": blocks}]

    def build(self, chat: Conversation, *, final: bool) -> Json:
        # A marker looks back only 20 blocks for an entry. One where the last request ended finds that entry
        # however many tool calls came since; the one at the end writes the next.
        ends = {chat.sent} if final else {chat.sent, len(chat.history)}
        return {
            "model": chat.model,
            "max_tokens": MAX_OUTPUT,
            "tools": [
                {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
                for tool in chat.tools
            ],
            # This marker ends the part that every conversation shares.
            "system": [{"type": "text", "text": chat.system, **MARKER}],
            "messages": [_marked(m) if n in ends else m for n, m in enumerate(chat.history, 1)],
        }

    def send(self, request: Json) -> Reply:
        try:
            with self.client.messages.stream(**request) as stream:
                message = stream.get_final_message()
        except (anthropic.AnthropicError, httpx2.HTTPError) as error:
            raise AgentError(error) from error
        if not message.stop_reason:
            raise AgentError("the reply was cut off")
        usage = message.usage
        content = [block.to_dict(mode="json", exclude_none=True) for block in message.content]
        return Reply(
            [{"role": "assistant", "content": content}] if content else [],
            "".join(block.text for block in message.content if block.type == "text"),
            [ToolCall(b.id, b.name, json.dumps(b.input)) for b in message.content if b.type == "tool_use"],
            usage.input_tokens
            + (usage.cache_read_input_tokens or 0)
            + (usage.cache_creation_input_tokens or 0),
        )


def _block(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image", "source": {"type": "base64", "media_type": part.media_type, "data": part.base64}}


def _marked(message: Json) -> Json:
    *rest, last = message["content"]
    return {**message, "content": [*rest, {**last, **MARKER}]}
