"""One request's body, path and headers as named values that are safe to publish."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw

from cacheeval.cache.names import plain_name
from cacheeval.core.differences import OTHER_HEADERS
from cacheeval.core.exchange import Exchange
from cacheeval.core.prompt import Prompt
from cacheeval.core.public import shape, shown_value
from cacheeval.dialects.routes import region_of
from cacheeval.dialects.wire import compact, decode_shallow, listed
from cacheeval.differences.lifetimes import lifetime_of
from cacheeval.differences.table import DEFERRED, LIFETIME, MARKERS, Row, has_rows_below, plain_field, row_of
from cacheeval.differences.wording import SYSTEM, TOOLS

SET = "set"
_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_NAME = re.compile(r"[\w.:-]{1,80}", re.ASCII)
_PROVIDERS_WORDS = re.compile(r"[\w.:/@, -]{1,400}", re.ASCII)
_AGENTS_TOOLS = re.compile(
    r"function(_declarations)?|custom|namespace|(local_)?shell|apply_patch|computer\w*|bash|text_editor|memory"
    r"|tool_search\w*|tool_spec|cache_point"
)
"""The agent runs these itself. A tool search runs on the server, but has no fee."""
_DATED = re.compile(r"(_preview)?(_\d{8}|_\d{4}_\d\d_\d\d)?$")


def request_settings(exchange: Exchange, prompt: Prompt) -> dict[str, str]:
    """All that could matter, by its name on the wire. What the table calls harmless is left out."""
    dialect = prompt.dialect
    stated: dict[str, Any] = dict(_headers(exchange.request_headers))
    tools: dict[str, str] = {}
    for name, raw in _leaves(dialect, "", exchange.request_body):
        if plain_field(name) in ("tools", "tool_config.tools"):
            tools = _tool_settings(bytes(raw))
        elif row_of(dialect, name).kind != "harmless":
            stated[name] = _decoded(raw)
    stated |= {"model": plain_name(prompt.model), "stream": prompt.stream, "api": dialect}
    stated |= {"region": region_of(exchange.url) or None, LIFETIME: lifetime_of(prompt) or None}
    settings = {
        name: text
        for name, value in stated.items()
        if (row := row_of(dialect, name)).kind != "harmless" and (text := _as_text(value, row))
    }
    return settings | tools | dict(_wording(prompt))


def _headers(headers: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name in filter(_NAME.fullmatch, headers.get(OTHER_HEADERS, "").split()):
        yield f"header {name}", SET
    for name, value in headers.items():
        yield f"header {name}", ", ".join(sorted(part.strip() for part in value.split(",")))


def _leaves(dialect: str, stem: str, raw: bytes | Raw) -> Iterator[tuple[str, Raw]]:
    """The prompt's own fields stay undecoded."""
    for key, value in _fields(raw).items():
        name = stem + (key if _NAME.fullmatch(key) else "other")
        if memoryview(value)[0] == ord("{") and has_rows_below(dialect, name):
            yield from _leaves(dialect, f"{name}.", value)
        else:
            yield name, value


def _decoded(raw: Raw | bytes) -> Any:
    try:
        return decode_shallow(raw)
    except (msgspec.DecodeError, RecursionError, UnicodeError):  # No dialect reads this field.
        return SET


def _as_text(value: Any, row: Row) -> str:
    """Empty for a value that is as good as none."""
    if value is None or value == [] or (value == {} and not row.presence):
        return ""
    if row.presence or value == SET:
        return SET
    if row.shown and isinstance(value, list):
        value = ", ".join(sorted(map(str, value)))
    if isinstance(value, str) and (row.shown or row.order) and _PROVIDERS_WORDS.fullmatch(value):
        text = value.lower()
    else:
        spelt = msgspec.json.encode(value, order="sorted").decode()
        text = shown_value(msgspec.json.decode(spelt)) or f"{SET}#{shape(spelt)}"
    return "" if text in row.same_as_unset else text


@lru_cache(maxsize=8)
def _tool_settings(raw: bytes) -> dict[str, str]:
    tools = [tool for tool in listed(_decoded(raw)) if isinstance(tool, dict)]
    tools += [inner for tool in tools for inner in listed(tool.get("tools")) if isinstance(inner, dict)]
    settings = {f"tool {kind}": SET for tool in tools for kind in _server_tools(tool)}
    deferred = sum(bool(tool.get("defer_loading")) for tool in tools)
    return settings | {DEFERRED: str(deferred)} if deferred else settings


def _server_tools(tool: dict[str, Any]) -> Iterator[str]:
    """Gemini and Bedrock name a tool's sort by a key, and the others by its `type`."""
    stated = [key for key, value in tool.items() if value is not None]
    for spelt in [tool["type"]] if "type" in stated else [] if "name" in stated else stated:
        kind = _DATED.sub("", plain_field(str(spelt)), count=1)
        hosted = kind == "shell" and "container" in compact(tool.get("environment"))
        if _NAME.fullmatch(kind) and (hosted or not _AGENTS_TOOLS.fullmatch(kind)):
            yield kind


def _wording(prompt: Prompt) -> Iterator[tuple[str, str]]:
    tools, system, marked = list[str](), list[str](), list[str]()
    for block in prompt.blocks:
        if block.section == "messages":
            break
        (tools if block.section == "tools" else system).append(shape(block.text))
        if block.marker:
            marked.append(f"system block {len(system)}" if system else "tools")
    if marked:
        yield MARKERS, f"on {' and '.join(dict.fromkeys(marked))}"
    for name, shapes in ((TOOLS, sorted(tools)), (SYSTEM, system)):
        if shapes:
            yield name, f"{SET}#{hashlib.sha256(''.join(shapes).encode()).hexdigest()[:8]}"
