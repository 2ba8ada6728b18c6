"""OpenAI Chat Completions, which most self-hosted servers speak too."""

from collections.abc import Sequence

import openai

from backends import MAX_OUTPUT
from backends.openai_common import CACHE_KEY, connect, data_url, generation, marker
from conversation import AgentError, Conversation, Image, Json, Reply, ToolCall


class Backend:
    # Later models take tools only through Responses.
    default_model = "gpt-5.6-sol"
    small_model = "gpt-5.6-luna"

    def __init__(self) -> None:
        self.client = connect()

    def user(self, parts: Sequence[str | Image]) -> Json:
        return {"role": "user", "content": [_part(part) for part in parts]}

    def results(self, calls: list[ToolCall], results: list[str]) -> list[Json]:
        return [
            {"role": "tool", "tool_call_id": call.id, "content": result}
            for call, result in zip(calls, results, strict=True)
        ]

    def build(self, chat: Conversation, *, final: bool) -> Json:
        rules = {"role": "system", "content": [_part(chat.system) | marker(chat.model)]}
        request = {
            "model": chat.model,
            "max_completion_tokens": MAX_OUTPUT,
            "tools": [{"type": "function", "function": tool} for tool in chat.tools],
            "messages": [rules, *chat.history],
            "prompt_cache_key": CACHE_KEY,
            "stream_options": {"include_usage": True},
        }
        # From GPT-5.4 this API takes tools only without reasoning.
        return request | ({"reasoning_effort": "none"} if generation(chat.model) >= (5, 4) else {})

    def send(self, request: Json) -> Reply:
        text, reasoning, input_tokens, finished = "", "", 0, False
        calls: dict[int, ToolCall] = {}
        try:
            for chunk in self.client.chat.completions.create(**request, stream=True):
                input_tokens = chunk.usage.prompt_tokens if chunk.usage else input_tokens
                for choice in chunk.choices:
                    finished = finished or bool(choice.finish_reason)
                    text += choice.delta.content or ""
                    reasoning += getattr(choice.delta, "reasoning_content", None) or ""
                    for piece in choice.delta.tool_calls or ():
                        call = calls.setdefault(piece.index, ToolCall(piece.id or "", "", ""))
                        if piece.function:
                            call.name += piece.function.name or ""
                            call.arguments += piece.function.arguments or ""
        except openai.OpenAIError as error:
            raise AgentError(error) from error
        if not finished:
            raise AgentError("the reply was cut off")
        return Reply([_assistant(text, reasoning, [*calls.values()])], text, [*calls.values()], input_tokens)


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": data_url(part)}}


def _assistant(text: str, reasoning: str, calls: list[ToolCall]) -> Json:
    message: Json = {"role": "assistant", "content": text}
    if reasoning:
        message["reasoning_content"] = reasoning
    if calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in calls
        ]
    return message
