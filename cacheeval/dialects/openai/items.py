"""Responses input: its items as blocks, and the history that the server holds."""

import base64
from typing import Any

from msgspec import Raw

from cacheeval.core.prompt import Json
from cacheeval.dialects.blocks import Blocks
from cacheeval.dialects.held import Held, History
from cacheeval.dialects.openai import common
from cacheeval.dialects.openai.tools import BUILT_IN_CALLS, read_tools, read_update
from cacheeval.dialects.tool_search import TOOL_SEARCH
from cacheeval.dialects.wire import arguments_text, decode, dig, encode, listed, mapping, string, without

TRIGGER = '{"type":"compaction_trigger"}'
"""The text of the block that asks for compaction."""
_SCRIPTED_SUMMARY = "scripted."
_REFERENCE_BYTES = 300
_SCRIPTED_KINDS = ("message", "function_call", "custom_tool_call", "tool_search", *BUILT_IN_CALLS)


def seal_summary(text: str) -> str:
    """A scripted compaction item's content, which stays readable to the gateway."""
    return _SCRIPTED_SUMMARY + base64.urlsafe_b64encode(text.encode()).decode()


def scripted_summary(item: Json) -> str | None:
    sealed = string(item.get("encrypted_content"))
    if item.get("type") != "compaction" or not sealed.startswith(_SCRIPTED_SUMMARY):
        return None
    return base64.urlsafe_b64decode(sealed.removeprefix(_SCRIPTED_SUMMARY)).decode()


def conversation_id(conversation: Any) -> str:
    return string(dig(conversation, "id") or conversation or None)


def earlier(previous_response_id: Any, conversation: Any, held: Held) -> History:
    return held.get(string(previous_response_id) or conversation_id(conversation))


def own_items(value: str | list[Raw] | None, held: Held) -> list[Raw | bytes]:
    """A request's input as items, with each known reference replaced by the item that it names."""
    if isinstance(value, str):
        return [encode({"role": "user", "content": value})]
    return [_resolve(raw, held) if len(raw) < _REFERENCE_BYTES else raw for raw in value or ()]


def _resolve(raw: Raw, held: Held) -> Raw | bytes:
    if b'"id"' not in (text := bytes(raw)) or b'"call_id"' in text:
        return raw
    item = decode(raw)
    # Reasoning can come back as a bare id too.
    if _is_reference(item) or (item.get("type") == "reasoning" and not item.get("encrypted_content")):
        return next(iter(held.get(string(item.get("id"))).items), raw)
    return raw


def _is_reference(item: Json) -> bool:
    return item.get("type") == "item_reference" or without(item).keys() == {"id"}


def read_instructions(out: Blocks, instructions: Any, path: str) -> None:
    if isinstance(instructions, list):
        instructions = "\n".join(common.text_of(item.get("content")) for item in instructions)
    out.text("system", path, instructions)


def read_text_input(out: Blocks, item: Json, path: str) -> None:
    out.text("user", path, item["content"])


def read_item(out: Blocks, item: Json, path: str) -> None:
    call_id = item.get("call_id")
    match item.get("type") or ("item_reference" if _is_reference(item) else "message"):
        case "message":
            common.read_content(out, common.role_of(item), item.get("content"), f"{path}.content")
        case "function_call" | "custom_tool_call" | "tool_search_call" as kind:
            name = TOOL_SEARCH if kind == "tool_search_call" else item.get("name")
            arguments = arguments_text(item.get("arguments", item.get("input")))
            out.add("tool_call", "assistant", path, arguments, name=name, call_id=call_id)
        case str(kind) if kind in BUILT_IN_CALLS:
            arguments = arguments_text(built_in_arguments(item))
            out.add(
                "tool_call", "assistant", path, arguments, name=kind.removesuffix("_call"), call_id=call_id
            )
        case (
            "function_call_output"
            | "custom_tool_call_output"
            | "computer_call_output"
            | "shell_call_output"
            | "apply_patch_call_output"
        ):
            common.read_result(out, item.get("output"), path, "output", call_id)
        case "reasoning":
            text = common.text_of(item.get("summary")) or common.text_of(item.get("content"))
            out.thinking(path, text, item.get("encrypted_content") or item.get("id"))
        case "additional_tools":
            read_tools(out, item.get("tools"), f"{path}.tools")
        case "tool_search_output":
            tools = listed(item.get("tools"))
            names = [string(t.get("name")) for tool in tools for t in (tool, *listed(tool.get("tools")))]
            out.result(path, names, [], call_id)
            read_tools(out, tools, f"{path}.tools", loaded=True)
        case "compaction":
            if (summary := scripted_summary(item)) is not None:
                out.text("assistant", path, summary)
            else:
                out.sealed("other", path, string(item.get("encrypted_content")))
        case "item_reference":
            out.other("assistant", path, {"type": "item_reference", "id": item.get("id")})
        case "configuration_update":
            read_update(out, item, path)
        case "video_read_call_output":
            _read_video(out, item.get("output"), path, call_id)
        case "image_generation_call":
            out.media("assistant", path, "image", item.get("result"))
        case kind:
            out.other("tool" if "output" in kind else "assistant", path, without(item, "id", "status"))
    out.mark_as(item)


def built_in_arguments(call: Json) -> Json:
    return without(mapping(call.get(BUILT_IN_CALLS[call["type"]])))


def _read_video(out: Blocks, media: Any, path: str, call_id: Any) -> None:
    if not isinstance(media, dict):  # why it could not be read
        out.result(path, [string(media)], [], call_id)
        return
    frames = enumerate(listed(media.get("frames")))
    attached = [(f"{path}.output.frames[{index}]", "image", frame) for index, frame in frames]
    attached += ((f"{path}.output.audio", "audio", audio) for audio in listed(media.get("audio")))
    out.result(path, [], attached, call_id)
    out.mark_as(media)


def after_compaction(history: History, later: list[bytes]) -> History:
    """Only the user's and the developer's items outlast a compaction. `later` begins with its item."""
    kept = (
        raw
        for raw in history.items
        if (item := decode(raw)).get("role") in ("user", "developer", "system")
        or item.get("type") == "configuration_update"
    )
    return History((*kept, *later), partial=history.partial)


def for_provider(raw: Raw | bytes) -> Json | None:
    """An item of a scripted history in a form that a provider which never issued it accepts, if any."""
    item: Json = decode(raw)
    if (summary := scripted_summary(item)) is not None:
        return {"role": "assistant", "content": summary}
    if item.get("type") == "reasoning":
        return None
    # The kinds that are never scripted keep their ids, which most of them must have.
    if _is_reference(item) or not string(item.get("type") or "message").startswith(_SCRIPTED_KINDS):
        return item
    return {key: value for key, value in item.items() if key != "id"}
