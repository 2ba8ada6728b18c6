"""Gemini generateContent. Its cache is automatic, so all that it needs is a prefix that stays the same."""

import json
from collections.abc import Sequence

import httpx2
from google import genai
from google.genai import errors, types

from backends import MAX_OUTPUT, RETRIES
from conversation import AgentError, Conversation, Image, Json, Reply, ToolCall


class Backend:
    default_model = "gemini-3.8-flash"
    small_model = "gemini-3.5-flash-lite"

    def __init__(self) -> None:
        # Unlike the other SDKs, this one neither retries nor times out unless asked.
        retries = types.HttpRetryOptions(
            attempts=RETRIES + 1,
            initial_delay=0.5,
            jitter=0.25,
            http_status_codes=[408, 429, 500, 502, 503, 504, 529],
        )
        try:
            self.client = genai.Client(http_options=types.HttpOptions(retry_options=retries, timeout=600_000))
        except ValueError as error:
            raise AgentError(error) from error

    def user(self, parts: Sequence[str | Image]) -> Json:
        return {"role": "user", "parts": [_part(part) for part in parts]}

    def results(self, calls: list[ToolCall], results: list[str]) -> list[Json]:
        parts = [
            {"function_response": {"id": call.id or None, "name": call.name, "response": {"output": result}}}
            for call, result in zip(calls, results, strict=True)
        ]
        return [{"role": "user", "parts": parts}]

    def build(self, chat: Conversation, *, final: bool) -> Json:
        declarations = [
            {"name": t["name"], "description": t["description"], "parameters_json_schema": t["parameters"]}
            for t in chat.tools
        ]
        config = {
            "max_output_tokens": MAX_OUTPUT,
            "tools": [{"function_declarations": declarations}],
            "system_instruction": chat.system,
            "automatic_function_calling": {"disable": True},
        }
        return {"model": chat.model, "contents": [*chat.history], "config": config}

    def send(self, request: Json) -> Reply:
        parts: list[types.Part] = []
        input_tokens, finished = 0, False
        try:
            for chunk in self.client.models.generate_content_stream(**request):
                parts += chunk.parts or ()
                finished = finished or any(candidate.finish_reason for candidate in chunk.candidates or ())
                if chunk.usage_metadata:
                    input_tokens = chunk.usage_metadata.prompt_token_count or input_tokens
        except (errors.APIError, httpx2.HTTPError) as error:
            raise AgentError(error) from error
        if not finished:
            raise AgentError("the reply was cut off")
        # Parts go back one by one, as they came: a thought signature belongs to the part that carries it.
        kept = [part.model_dump(mode="json", exclude_none=True) for part in parts]
        kept = [part for part in kept if part != {"text": ""}]
        calls = [part.function_call for part in parts if part.function_call]
        return Reply(
            [{"role": "model", "parts": kept}] if kept else [],
            "".join(part.text for part in parts if part.text and not part.thought),
            [ToolCall(call.id or "", call.name or "", json.dumps(call.args or {})) for call in calls],
            input_tokens,
        )


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"text": part}
    return {"inline_data": {"mime_type": part.media_type, "data": part.base64}}
