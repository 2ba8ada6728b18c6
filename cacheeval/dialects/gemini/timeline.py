"""The steps of an interaction: as blocks, as stream events, and as a provider will take them."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw

from cacheeval.core.prompt import Json, Tool
from cacheeval.dialects.base import (
    GEMINI_PLACEHOLDER,
)
from cacheeval.dialects.blocks import Blocks
from cacheeval.dialects.gemini import common
from cacheeval.dialects.wire import (
    arguments_of,
    arguments_text,
    compact,
    decode,
    dig,
    listed,
    string,
    without,
)

_MEDIA = ("image", "audio", "video", "document")
_CONTENT = ("text", *_MEDIA)


def is_list(raw: Raw) -> bool:
    return memoryview(raw)[0] == ord("[")


def split(raw: Raw) -> list[Raw]:
    return decode(raw, type=list[Raw]) if is_list(raw) else [raw]


def produced(message: Json) -> list[Json]:
    """The model's steps. A retrieved interaction lists its input first."""
    steps = listed(message.get("steps") or message.get("outputs"))
    inputs = [at for at, step in enumerate(steps) if step.get("type") in ("user_input", "function_result")]
    return steps[inputs[-1] + 1 :] if inputs else steps


def text_of(content: Any) -> str:
    return (
        content if isinstance(content, str) else "".join(string(part.get("text")) for part in listed(content))
    )


def read_tools(out: Blocks, tools: Any, path: str, *, loaded: bool = False) -> None:
    for index, tool in enumerate(listed(tools)):
        deferred = bool(tool.get("defer_loading")) and not loaded
        out.define(f"{path}[{index}]", without(tool, "headers"), deferred=deferred)
        if deferred and (summary := tool.get("short_description")):  # all that the model sees of it
            out.define(f"{path}[{index}]", {"type": "deferred", "tool": tool.get("name"), "summary": summary})
        if tool.get("type") == "function" or tool.get("execution") == "client":
            schema = tool.get("parameters") or {"type": "object", "properties": {}}
            out.offer({"name": tool["type"]} | tool, common.json_schema(schema), deferred=deferred)


def read_system(out: Blocks, system: Any, path: str) -> None:
    _content(out, "system", system, path)


def read_step(out: Blocks, step: Any, path: str) -> None:
    if isinstance(step, str):
        out.text("user", path, step)
        return
    match step.get("type"):
        case kind if kind in _CONTENT:
            _part(out, "user", step, path)
        case "user_input" | "model_output" | None as kind:
            role = "assistant" if kind == "model_output" or step.get("role") == "model" else "user"
            _content(out, role, step.get("content"), f"{path}.content")
        case "system_input":
            _content(out, "system", step.get("content"), f"{path}.content")
            read_tools(out, step.get("added_tools"), f"{path}.added_tools")
            if removed := step.get("removed_tools"):
                out.other("system", f"{path}.removed_tools", {"removed_tools": removed})
        case "thought":
            out.thinking(path, text_of(step.get("summary")))
        case "function_call":
            arguments = arguments_text(step.get("arguments"))
            out.add("tool_call", "assistant", path, arguments, name=step.get("name"), call_id=step.get("id"))
        case "function_result":
            _result(out, step, path)
        case "tool_search_result":
            out.other("assistant", path, without(step, "signature", "result"))
            read_tools(out, step.get("result"), f"{path}.result", loaded=True)
        case _:
            out.other("assistant", path, without(step, "signature"))


def _content(out: Blocks, role: str, content: Any, path: str) -> None:
    if isinstance(content, str):
        out.text(role, path, content)
        return
    for index, part in enumerate(listed(content)):
        _part(out, role, part, f"{path}[{index}]")


def _part(out: Blocks, role: str, part: Json, path: str) -> None:
    if part["type"] == "text":
        out.text(role, path, part.get("text"))
    elif part["type"] in _MEDIA:
        out.media(role, path, part["type"], without(part))
    else:
        read_step(out, part, path)


def _result(out: Blocks, step: Json, path: str) -> None:
    result: Any = step.get("result")
    texts, attached = [], []
    for index, part in enumerate(result if isinstance(result, list) else [result]):
        kind = dig(part, "type")
        if kind in _MEDIA:
            attached.append((f"{path}.result[{index}]", kind, part))
        else:
            texts.append(part["text"] if kind == "text" and "text" in part else common.result_text(part))
    out.result(path, texts, attached, step.get("call_id"))


def fill(step: Json, deltas: list[Json]) -> Json:
    """A streamed step with its deltas applied."""

    def joined(kind: str, *keys: str) -> str:
        return "".join(string(dig(delta, *keys)) for delta in deltas if delta.get("type") == kind)

    if text := joined("text", "text"):
        step["content"] = [{"type": "text", "text": text_of(step.get("content")) + text}]
    if summary := joined("thought_summary", "content", "text"):
        step["summary"] = [{"type": "text", "text": text_of(step.get("summary")) + summary}]
    if signature := joined("thought_signature", "signature"):
        step["signature"] = signature
    if arguments := joined("arguments_delta", "arguments"):
        step["arguments"] = arguments_of(arguments)
    return step


def write_search(call_id: str, found: list[Tool]) -> list[Json]:
    """The steps in which the server's own search loads these tools."""
    names, signed = {"function_names": [tool.name for tool in found]}, {"signature": GEMINI_PLACEHOLDER}
    definitions = [
        {"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema}
        for tool in found
    ]
    return [
        {"type": "tool_search_call", "id": call_id, "arguments": names, **signed},
        {"type": "tool_search_result", "call_id": call_id, "result": definitions, **signed},
    ]


def write_events(index: int, step: Json) -> Iterator[Json]:
    opening: Json = {"type": step["type"]}
    if step["type"] == "thought":
        deltas = [
            {"type": "thought_summary", "content": step["summary"][0]},
            {"type": "thought_signature", "signature": step["signature"]},
        ]
    elif step["type"] == "model_output":
        deltas = step["content"]
    elif step["type"] == "function_call":
        opening = step | {"arguments": {}}
        deltas = [{"type": "arguments_delta", "arguments": compact(step["arguments"])}]
    else:
        opening, deltas = step, []
    yield {"event_type": "step.start", "index": index, "step": opening}
    for delta in deltas:
        yield {"event_type": "step.delta", "index": index, "delta": delta}
    yield {"event_type": "step.stop", "index": index}


def for_provider(stated: list[Any]) -> list[Json]:
    """A scripted history as steps, each of the model's turns with calls opening on a signed thought."""
    steps: list[Json] = []
    turn_start = 0
    for step in stated:
        if isinstance(step, str):
            step = {"type": "text", "text": step}
        kind = step.get("type")
        if kind in _CONTENT:
            if not steps or steps[-1].get("type") != "user_input":
                steps.append({"type": "user_input", "content": []})
            steps[-1]["content"].append(step)
        else:
            steps.append(step)
        if kind == "function_call" and steps[turn_start].get("type") != "thought":
            steps.insert(turn_start, {"type": "thought", "signature": GEMINI_PLACEHOLDER})
        if kind not in ("thought", "model_output", "function_call", "tool_search_call", "tool_search_result"):
            turn_start = len(steps)
    return steps
