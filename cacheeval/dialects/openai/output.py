"""Scripted Responses output: the response object and its stream of events."""

from collections.abc import Iterator

from cacheeval.core.exchange import Reply, ToolCall
from cacheeval.core.prompt import Json, Prompt, Tool
from cacheeval.core.usage import Usage
from cacheeval.dialects.openai import common
from cacheeval.dialects.openai.items import TRIGGER, seal_summary
from cacheeval.dialects.tool_search import TOOL_SEARCH, to_load
from cacheeval.dialects.wire import arguments_object, arguments_text, signature


def is_triggered(prompt: Prompt) -> bool:
    """Whether the input's last item asks for compaction, which then comes as an ordinary response."""
    return any(block.kind == "other" and block.text == TRIGGER for block in prompt.blocks[-1:])


def write_response(prompt: Prompt, reply: Reply, usage: Usage) -> Json:
    counts = common.write_usage(usage, "input_tokens", "output_tokens")
    if usage.written:
        long = sum(tokens for ttl, tokens in usage.writes.items() if ttl >= common.LONG)
        split = {"ttl_30m_tokens": usage.written - long, "ttl_12h_tokens": long}
        counts["input_tokens_details"]["cache_write_tokens_details"] = split
    head = {"id": f"resp_{reply.id}", "object": "response", "created_at": common.CREATED}
    if prompt.compacts and not is_triggered(prompt):
        return head | {"object": "response.compaction", "output": _compacted(prompt, reply), "usage": counts}
    return head | {
        "status": "completed",
        "model": prompt.model,
        "output": [_compaction(reply)] if prompt.compacts else list(_output(prompt, reply)),
        "error": None,
        "incomplete_details": None,
        "instructions": None,
        "metadata": {},
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "service_tier": "default",
        "usage": counts,
    }


def _compacted(prompt: Prompt, reply: Reply) -> list[Json]:
    """As the real endpoint answers: the user's messages, then one item for everything else."""
    texts = [block.text for block in prompt.blocks if block.role == "user" and block.kind == "text"]
    kept = [
        _message(f"msg_{reply.id}_{index}", "user", {"type": "input_text", "text": text})
        for index, text in enumerate(texts)
    ]
    return [*kept, _compaction(reply)]


def _compaction(reply: Reply) -> Json:
    return {"type": "compaction", "id": f"cmp_{reply.id}", "encrypted_content": seal_summary(reply.text)}


def _message(item_id: str, role: str, part: Json) -> Json:
    return {"type": "message", "id": item_id, "role": role, "status": "completed", "content": [part]}


def _output(prompt: Prompt, reply: Reply) -> Iterator[Json]:
    if reply.thinking:
        yield {
            "type": "reasoning",
            "id": f"rs_{reply.id}",
            "summary": [{"type": "summary_text", "text": reply.thinking}],
            "encrypted_content": signature(reply.thinking),
        }
    if reply.text or not reply.calls:
        part = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
        yield _message(f"msg_{reply.id}", "assistant", part)
    if found := to_load(prompt, reply):
        search = {"call_id": None, "execution": "server", "status": "completed"}
        paths = {"paths": [tool.namespace or tool.name for tool in found]}
        yield {"type": "tool_search_call", "id": f"tsc_{reply.id}", **search, "arguments": paths}
        yield {
            "type": "tool_search_output",
            "id": f"tso_{reply.id}",
            **search,
            "tools": [*map(_loaded, found)],
        }
    for index, call in enumerate(reply.calls):
        yield _call(prompt, call, f"{reply.id}_{index}") | {
            "call_id": f"call_{call.id}",
            "status": "completed",
        }


def _loaded(tool: Tool) -> Json:
    takes = {"type": "custom"} if tool.schema is None else {"type": "function", "parameters": tool.schema}
    definition = {**takes, "name": tool.name, "description": tool.description, "defer_loading": True}
    if tool.namespace:
        return {"type": "namespace", "name": tool.namespace, "description": "", "tools": [definition]}
    return definition


def _is_built_in(prompt: Prompt, name: str) -> bool:
    """A function can have the same name, and then the first of the two is the one that is called."""
    first = next((b.text for b in prompt.blocks if b.kind == "tool" and b.name == name), "")
    return f'"type":"{name}"' in first


def _call(prompt: Prompt, call: ToolCall, suffix: str) -> Json:
    if call.name == "shell" and _is_built_in(prompt, call.name):
        action = arguments_object(call.arguments)
        action = {"commands": [action["command"]]} if "command" in action else action
        return {"type": "shell_call", "id": f"sh_{suffix}", "action": action}
    if call.name == "apply_patch" and _is_built_in(prompt, call.name):
        return {"type": "apply_patch_call", "id": f"apc_{suffix}", "operation": call.arguments}
    if call.name == TOOL_SEARCH and _is_built_in(prompt, call.name):
        return {
            "type": "tool_search_call",
            "id": f"tsc_{suffix}",
            "execution": "client",
            "arguments": call.arguments,
        }
    named = {"name": call.name} | ({"namespace": call.namespace} if call.namespace else {})
    if common.takes_free_text(call, prompt):
        return {"type": "custom_tool_call", "id": f"ctc_{suffix}", **named, "input": call.arguments}
    return {
        "type": "function_call",
        "id": f"fc_{suffix}",
        **named,
        "arguments": arguments_text(call.arguments),
    }


def write_events(response: Json) -> list[Json]:
    opening: Json = {"response": response | {"status": "in_progress", "output": [], "usage": None}}
    events: list[tuple[str, Json]] = [("created", opening), ("in_progress", opening)]
    for index, item in enumerate(response["output"]):
        empty, inner = _item_events(item)
        status = {"status": "in_progress"} if "status" in item else {}
        events.append(("output_item.added", {"output_index": index, "item": item | empty | status}))
        events += ((name, {"item_id": item["id"], "output_index": index} | fields) for name, fields in inner)
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append(("completed", {"response": response}))
    return [
        {"type": f"response.{name}", "sequence_number": number} | fields
        for number, (name, fields) in enumerate(events)
    ]


def _item_events(item: Json) -> tuple[Json, list[tuple[str, Json]]]:
    """What is still empty when an item opens, and the events that fill it."""
    match item["type"]:
        case "message":
            place: Json = {"content_index": 0}
            return {"content": []}, _part_events("content_part", "output_text", place, item["content"][0])
        case "reasoning":
            place = {"summary_index": 0}
            part = item["summary"][0]
            return {"summary": []}, _part_events(
                "reasoning_summary_part", "reasoning_summary_text", place, part
            )
        case "function_call" | "custom_tool_call" as kind:
            field = "arguments" if kind == "function_call" else "input"
            name, value = f"{kind}_{field}", item[field]
            return {field: ""}, [(f"{name}.delta", {"delta": value}), (f"{name}.done", {field: value})]
        case _:
            return {}, []


def _part_events(part_name: str, text_name: str, place: Json, part: Json) -> list[tuple[str, Json]]:
    in_text: Json = place | ({"logprobs": []} if "logprobs" in part else {})
    return [
        (f"{part_name}.added", place | {"part": part | {"text": ""}}),
        (f"{text_name}.delta", in_text | {"delta": part["text"]}),
        (f"{text_name}.done", in_text | {"text": part["text"]}),
        (f"{part_name}.done", place | {"part": part}),
    ]
