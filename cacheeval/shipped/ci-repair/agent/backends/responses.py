"""OpenAI Responses, with the history kept here and not on the server."""

from collections.abc import Sequence

import openai

from backends import MAX_OUTPUT
from backends.openai_common import CACHE_KEY, connect, data_url, marker
from conversation import AgentError, Conversation, Image, Json, Reply, ToolCall


class Backend:
    default_model = "gpt-6.2-sol"
    small_model = "gpt-6-luna"

    def __init__(self) -> None:
        self.client = connect()

    def user(self, parts: Sequence[str | Image]) -> Json:
        return {"role": "user", "content": [_part(part) for part in parts]}

    def results(self, calls: list[ToolCall], results: list[str]) -> list[Json]:
        return [
            {"type": "function_call_output", "call_id": call.id, "output": result}
            for call, result in zip(calls, results, strict=True)
        ]

    def build(self, chat: Conversation, *, final: bool) -> Json:
        # Not `instructions`: from GPT-6.2 those follow the input and are never cached.
        rules = {"role": "developer", "content": [_part(chat.system) | marker(chat.model)]}
        return {
            "model": chat.model,
            "max_output_tokens": MAX_OUTPUT,
            "tools": [{"type": "function", **tool, "strict": False} for tool in chat.tools],
            "input": [rules, *chat.history],
            "prompt_cache_key": CACHE_KEY,
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }

    def send(self, request: Json) -> Reply:
        response = None
        try:
            for event in self.client.responses.create(**request, stream=True):
                if event.type in ("response.completed", "response.incomplete", "response.failed"):
                    response = event.response
        except openai.OpenAIError as error:
            raise AgentError(error) from error
        if response is None:
            raise AgentError("the reply was cut off")
        if response.error:
            raise AgentError(response.error.message)
        return Reply(
            [item.to_dict(mode="json", exclude_none=True) for item in response.output],
            response.output_text,
            [ToolCall(i.call_id, i.name, i.arguments) for i in response.output if i.type == "function_call"],
            response.usage.input_tokens if response.usage else 0,
        )


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
