"""Chat messages in one form, from those of OpenAI, Anthropic, Gemini, LangChain and OpenTelemetry."""

import json
from typing import Any

from msgspec import Struct

from cacheeval.core.errors import InputError
from cacheeval.core.exchange import Reply, ToolCall
from cacheeval.core.prompt import Json

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "gpt", "bot", "agent", "reasoning"), "assistant"),
    **dict.fromkeys(("tool", "function", "function_call_output", "custom_tool_call_output"), "tool"),
    **dict.fromkeys(("function_call", "custom_tool_call"), "assistant"),
}
_TEXTS = ("text", "input_text", "output_text", "refusal")
_CALLS = ("tool_use", "tool_call", "tool-call", "function_call", "custom_tool_call")
_RESULTS = ("tool_result", "tool_call_response", "tool-result")
_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "id")


class Message(Struct, frozen=True):
    role: str
    """system, user or assistant. Tool results are the user's."""
    blocks: list[Json]
    """As Anthropic spells them: `text`, `tool_use` and `tool_result`. Any other is kept as it came."""

    def of_type(self, kind: str) -> list[Json]:
        return [block for block in self.blocks if block.get("type") == kind]

    @property
    def text(self) -> str:
        return "\n\n".join(block["text"] for block in self.of_type("text"))

    @property
    def reply(self) -> Reply:
        calls = (ToolCall(call["id"], call["name"], call["input"]) for call in self.of_type("tool_use"))
        return Reply(text=self.text, calls=tuple(calls))


def parsed(value: Any) -> Any:
    """Exports and spans hold JSON within strings."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def dig(value: Any, *path: str | int) -> Any:
    """The value at a path of keys and indexes, or None where the path ends early."""
    try:
        for key in path:
            value = None if isinstance(value, str) else value[key]
    except (LookupError, TypeError):
        return None
    return value


def first(entries: Any, *keys: str) -> Any:
    """The value of the first of the keys that has one."""
    if isinstance(entries, dict):
        for key in keys:
            if (value := entries.get(key)) is not None:
                return value
    return None


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and _unwrapped(value[0])[0] is not None


def read_messages(items: list[Any]) -> list[Message]:
    """Raises InputError. The pieces of one reply, which some APIs list apart, become one message."""
    messages: list[Message] = []
    for number, item in enumerate(items, 1):
        role, fields = _unwrapped(item)
        if role is None and str(dig(item, "type")).endswith("_call"):
            continue  # A tool that the provider ran itself.
        if role is None:
            raise InputError(f"message {number} needs a `role`: system, user, assistant or tool")
        try:
            message = Message("user" if role == "tool" else role, _blocks(role, fields))
        except InputError as error:
            raise InputError(f"message {number}: {error.cause}") from None
        if role == "assistant" and messages and messages[-1].role == role:
            messages[-1].blocks.extend(message.blocks)
        else:
            messages.append(message)
    return messages


def read_reply(output: Any) -> Message | None:
    """From a response, a message, or the text alone."""
    value = parsed(output)
    generation = dig(value, "generations", 0, 0) or dig(value, "generations", 0)
    inner = first(generation, "message", "text") or dig(value, "choices", 0, "message")
    if inner := inner or dig(value, "candidates", 0, "content"):
        return read_reply(inner)
    for items in (value, [value], first(value, "output", "messages")):
        if is_chat(items):
            return next((each for each in read_messages(items)[::-1] if each.role == "assistant"), None)
    if isinstance(value, dict) and "output" in value:
        return read_reply(value["output"])
    if isinstance(value, list) and value and dig(value, 0, "type") in (*_TEXTS, *_CALLS, "thinking"):
        return Message("assistant", _blocks("assistant", {"content": value}))
    return Message("assistant", _content(as_text(output))) if output else None


def _unwrapped(item: Any) -> tuple[str | None, Json]:
    if not isinstance(item, dict):
        return None, {}
    name = first(item, "role", "from", "type")
    if name == "constructor":  # LangChain's own serialisation
        name = dig(item, "kwargs", "role") or str(dig(item, "id", -1))
    fields = first(item, "kwargs", "data")
    role = _ROLES.get(str(name).strip().lower().removesuffix("chunk").removesuffix("message"))
    return role, fields if isinstance(fields, dict) else item


def _blocks(role: str, fields: Json) -> list[Json]:
    if fields.get("type") in _CALLS:
        return [_call(fields)]
    content = first(fields, "content", "parts", "contents", "value", "output", "text", "refusal")
    blocks = _content(content)
    if role == "tool" and not any(block.get("type") == "tool_result" for block in blocks):
        return [_result(fields, content, first(fields, *_IDS[:-1]))]
    listed = fields.get("tool_calls") or dig(fields, "additional_kwargs", "tool_calls") or []
    if not isinstance(listed := parsed(listed), list):
        raise InputError("`tool_calls` must be a list")
    calls = [_call(call) for call in (*listed, *filter(None, [fields.get("function_call")]))]
    # LangChain lists a call in the content too, and in a stream without its arguments.
    ids = {call["id"] for call in calls}
    return [block for block in blocks if block.get("type") != "tool_use" or block["id"] not in ids] + calls


def _content(content: Any) -> list[Json]:
    if isinstance(content, dict) and "type" not in content:
        content = as_text(content)
    parts = content if isinstance(content, list) else [] if content is None else [content]
    return [block for block in map(_block, parts) if block.get("text") != ""]


def _block(part: Any) -> Json:
    if not isinstance(part, dict):
        return {"type": "text", "text": as_text(part)}
    kind = part.get("type")
    if kind in _TEXTS or (kind is None and "text" in part and not part.get("thought")):
        text = first(part, "text", "content", "refusal")
        return _marked({"type": "text", "text": "" if text is None else as_text(text)}, part)
    if call := part if kind in _CALLS else first(part, "functionCall", "function_call"):
        return _call(call)
    if result := part if kind in _RESULTS else first(part, "functionResponse", "function_response"):
        return _result(result, first(result, "content", "response", "result", "output"), first(result, *_IDS))
    return part


def _call(call: Any) -> Json:
    named = first(call, "function", "custom") or call
    if not isinstance(name := first(named, "name", "toolName"), str) or not name.strip():
        raise InputError("a tool call has no name")
    given = parsed(first(named, "arguments", "args", "input")) or {}
    arguments = given if isinstance(given, dict) else as_text(given)
    block = {"type": "tool_use", "id": str(first(call, *_IDS) or ""), "name": name, "input": arguments}
    return _marked(block, call)


def _result(fields: Json, content: Any, call_id: Any) -> Json:
    parts = content if isinstance(content, list) else []
    texts = [part for part in parts if dig(part, "type") in _TEXTS]
    text = Message("user", _content(texts)).text if texts else "" if content is None else as_text(content)
    block = {"type": "tool_result", "tool_use_id": str(call_id or ""), "content": text}
    return _marked(block, fields, *texts)


def _marked(block: Json, *sources: Json) -> Json:
    marker = next((each["cache_control"] for each in sources if each.get("cache_control")), None)
    return block | {"cache_control": marker} if marker else block
