"""Messages requests: reading them as blocks, and editing them."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Raw

from cacheeval.core.errors import UnreadableError
from cacheeval.core.prompt import Json, Prompt
from cacheeval.dialects.base import (
    PROBE_OUTPUT,
    Edits,
    affinity_key,
    lead_content,
    lead_description,
    output_cap,
)
from cacheeval.dialects.blocks import Blocks, control_ttl
from cacheeval.dialects.held import Held, History
from cacheeval.dialects.tokens import sizes_for
from cacheeval.dialects.wire import (
    Body,
    arguments_text,
    compact,
    count,
    decode,
    dig,
    fields_decoder,
    listed,
    mapping,
    settings_of,
    string,
    without,
)

FIELDS = fields_decoder(
    model=str,
    tools=Raw,
    system=Raw,
    messages=list[Raw],
    stream=bool,
    max_tokens=int,
    cache_control=Json,
    thread=Json,
    thinking=Json,
    tool_choice=Json,
    output_config=Json,
    output_format=Json,
    speed=str,
    context_management=Json,
    mcp_servers=list[Json],
)
_SETTINGS = (
    "tool_choice",
    "thinking",
    "output_config.effort",
    "output_config.format",
    "output_format",
    "speed",
    "citations",
    "context_management",
    "mcp_servers",
)
_DEFAULTS = {
    "tool_choice": {"type": "auto"},
    "thinking": {"type": "disabled"},
    "speed": "standard",
}
_MEDIUM_EFFORT = re.compile(r"(opus-5[-.][56]|sonnet-5[-.]6|haiku-5[-.]5)(?!\d)")
"""The models whose default effort is not `high`."""
_BILLING_LINE = "x-anthropic-billing-header:"
_THINKING = ("thinking", "redacted_thinking")
_TEXT = {"type": "text"}


def thread_of(request: Json, held: Held) -> History:
    """What the server already has of this request's thread, with the `tools` and `system` now in force."""
    earlier = held.get(string(dig(request, "thread", "previous_message_id")))
    stated = {name: bytes(request[name]) for name in ("tools", "system") if name in request}
    return History(earlier.items, earlier.fields | stated, earlier.partial)


def read(
    dialect: str, model: str, stream: bool, headers: Mapping[str, str], request: Json, held: Held
) -> Prompt:
    if request.get("messages") is None:
        raise UnreadableError("the request has no `messages`")
    thread = thread_of(request, held)
    out = Blocks(sizes_for(model))
    out.read(_tools, thread.fields.get("tools"), "tools")
    out.read(_system, thread.fields.get("system"), "system")
    out.read_each(_message, thread.items, "thread.messages")
    out.read_each(_message, request["messages"], "messages")
    output_format = dig(request, "output_config", "format") or request.get("output_format")
    return Prompt(
        dialect,
        model,
        tuple(out.blocks),
        tuple(out.tools),
        read_settings(request | {"citations": out.cites or None}, model),
        auto_marker=control_ttl(request.get("cache_control")),
        cache_key=affinity_key(headers),
        partial=thread.partial,
        stream=stream,
        max_output=request.get("max_tokens"),
        thinking=dig(request, "thinking", "type") not in (None, "disabled"),
        tools_allowed=dig(request, "tool_choice", "type") != "none",
        response_schema=mapping(dig(output_format, "schema")) or None,
    )


def read_settings(request: Json, model: str) -> dict[str, str]:
    choice = {key: value for key, value in mapping(request.get("tool_choice")).items() if value is not False}
    servers = [without(server, "authorization_token") for server in listed(request.get("mcp_servers"))]
    defaults = _DEFAULTS | {"output_config.effort": "medium" if _MEDIUM_EFFORT.search(model) else "high"}
    return settings_of(request | {"tool_choice": choice, "mcp_servers": servers or None}, _SETTINGS, defaults)


def _tools(out: Blocks, tools: Any, path: str) -> None:
    for index, tool in enumerate(listed(tools)):
        deferred = bool(tool.get("defer_loading"))
        definition = without(tool, "type") if tool.get("type") == "custom" else tool
        out.define(f"{path}[{index}]", definition, deferred=deferred)
        if "input_schema" in tool:
            out.offer(tool, tool["input_schema"], deferred=deferred)
        if not deferred:
            out.mark_as(tool)


def _system(out: Blocks, system: Any, path: str) -> None:
    _content(out, "system", system, path)


def _message(out: Blocks, message: Json, path: str) -> None:
    role = string(message["role"])
    if message.get("output_config"):  # It can carry no marker, so one on the content must cover it.
        out.other(role, f"{path}.output_config", message["output_config"])
    _content(out, role, message.get("content"), f"{path}.content")


def _content(out: Blocks, role: str, content: Any, path: str) -> None:
    if isinstance(content, str):
        out.text(role, path, content)
        return
    for index, part in enumerate(listed(content)):
        _part(out, role, part, f"{path}[{index}]")
        out.mark_as(part)


def _part(out: Blocks, role: str, part: Json, path: str) -> None:
    out.cites |= dig(part, "citations", "enabled") is True
    match part.get("type"):
        case "text" if part["text"] == "" and part.get("cache_control"):  # kept, as the API refuses it
            out.add("text", role, path, "")
        case "text":
            out.text(role, path, part["text"])
        case "tool_use":
            arguments = arguments_text(part.get("input"))
            out.add("tool_call", role, path, arguments, name=part.get("name"), call_id=part.get("id"))
        case "tool_result":
            _result(out, part, path)
        case "thinking" | "redacted_thinking":
            out.thinking(path, part.get("thinking"), part.get("signature") or part.get("data"))
        case "document" if dig(part, "source", "type") in ("text", "content"):
            out.other(role, path, part)
        case "image" | "document" as label:
            out.media(role, path, label, without(part, "cache_control"))
        case kind:
            out.other(role, path, part)
            if kind == "tool_addition" and "input_schema" in (tool := mapping(part.get("tool"))):
                out.offer(tool, tool["input_schema"])


def _result(out: Blocks, result: Json, path: str) -> None:
    content = result.get("content")
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else listed(content)
    texts, media = [], []
    for index, part in enumerate(parts):
        kind = part.get("type")
        out.cites |= dig(part, "citations", "enabled") is True
        if kind == "text":
            texts.append(part["text"])
        elif kind in ("image", "document") and dig(part, "source", "type") not in ("text", "content"):
            media.append((f"{path}.content[{index}]", kind, without(part, "cache_control")))
        else:
            texts.append(compact(dict(sorted(without(part, "cache_control").items()))))
    out.result(path, texts, media, result.get("tool_use_id"))
    for part in parts:
        out.mark_as(part)


def edit(body: Body, held: Held, edits: Edits) -> None:
    if edits.probe:
        _make_stateless(body, held)
    # A thread's later requests inherit the nonce with whatever they do not state again.
    previous = string(dig(body.get("thread"), "previous_message_id"))
    carrier = "tools" if "tools" in held.get(previous).fields else "system"
    if edits.nonce and (not previous or body.has(carrier)):
        _lead(body, edits.nonce)
    # The cap must exceed a thinking budget, and changing the budget would change the prefix.
    budget = count(dig(body.get("thinking"), "budget_tokens")) or 0
    cap = output_cap(count(body.get("max_tokens")), edits, max(PROBE_OUTPUT, budget + 1))
    if cap is not None:
        body.set("max_tokens", cap)


def _make_stateless(body: Body, held: Held) -> None:
    thread = held.get(string(dig(body.get("thread"), "previous_message_id")))
    if not thread.partial:
        body.drop("thread")
    for name, raw in thread.fields.items():
        if not body.has(name):
            body.set(name, Raw(raw))
    if dig(body.get("diagnostics"), "previous_message_id"):
        body.merge("diagnostics", previous_message_id=None)
    if thread.items or body.mentions("messages", b'thinking"'):
        messages = [*map(decode, thread.items), *listed(body.get("messages"))]
        # No provider signed the scripted reasoning. A history with none at all is accepted.
        for message in messages:
            if isinstance(message.get("content"), list):
                message["content"] = [p for p in message["content"] if p.get("type") not in _THINKING]
        body.set("messages", [m for m in messages if m.get("content") or m.get("role") != "assistant"])


def _lead(body: Body, nonce: str) -> None:
    tools = listed(body.get("tools"))
    # The provider's own tools have no description to change.
    first = next((tool for tool in tools if "input_schema" in tool and not tool.get("defer_loading")), None)
    if first is not None:
        lead_description(first, nonce)
        body.set("tools", tools)
        return
    system = body.get("system")
    # The provider drops Claude Code's billing line, and knows it by how it starts.
    if isinstance(system, list) and system and string(system[0].get("text")).startswith(_BILLING_LINE):
        body.set("system", [system[0], *lead_content(system[1:], nonce, _TEXT)])
    else:
        body.set("system", lead_content(system, nonce, _TEXT))
