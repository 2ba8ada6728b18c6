"""Responses tools: their definitions, later changes to the offer, and the built-in ones that agents run."""

from typing import Any

from cacheeval.core.prompt import Json, Tool
from cacheeval.dialects.blocks import Blocks
from cacheeval.dialects.openai import common
from cacheeval.dialects.tool_search import TOOL_SEARCH
from cacheeval.dialects.wire import dig, listed, string, without

BUILT_IN_CALLS = {"shell_call": "action", "apply_patch_call": "operation"}
"""Where the call to a built-in tool has its arguments."""
# The API has no schemas for these. A transcript's step is one command, which the call then lists.
_BUILT_IN_ARGUMENTS = {"shell": ("command",), "apply_patch": ("type", "path", "diff")}


class _Switch(Tool, frozen=True):
    """Turns on or off the tools before it: all, those of a namespace, or one."""

    on: bool = False

    def covers(self, tool: Tool) -> bool:
        if self.name:
            return (self.namespace, self.name) == (tool.namespace, tool.name)
        return self.namespace in ("", tool.namespace)


def read_tools(out: Blocks, tools: Any, path: str, namespace: str = "", *, loaded: bool = False) -> None:
    for index, tool in enumerate(listed(tools)):
        _read_tool(out, tool, f"{path}[{index}]", namespace, loaded=loaded)


def _read_tool(out: Blocks, tool: Json, path: str, namespace: str = "", *, loaded: bool = False) -> None:
    kind = tool.get("type")
    deferred = bool(tool.get("defer_loading")) and not loaded
    out.define(path, without(tool, "tools", "authorization", "headers"), deferred=deferred)
    if not deferred:
        out.mark_as(tool)
    if kind == "namespace":
        read_tools(out, tool.get("tools"), f"{path}.tools", string(tool.get("name")), loaded=loaded)
    elif kind in ("function", "custom") and "name" in tool:
        common.offer_function(out, tool, free_text=kind == "custom", deferred=deferred, namespace=namespace)
    elif kind == TOOL_SEARCH and tool.get("execution") == "client":
        common.offer_function(out, tool | {"name": TOOL_SEARCH}, free_text=False, deferred=False)
    elif kind in _BUILT_IN_ARGUMENTS and dig(tool, "environment", "type") in (None, "local"):
        properties = {name: {"type": "string"} for name in _BUILT_IN_ARGUMENTS[kind]}
        out.offer({"name": kind}, {"type": "object", "properties": properties})


def read_update(out: Blocks, item: Json, path: str) -> None:
    """A `configuration_update`: a block for each tool that it defines, and one for all else."""
    rest, defined = without(item, "id", "tools"), []
    for action, entries in without(item.get("tools") or {}).items():
        references = rest[f"tools.{action}"] = []
        if action == "replace":
            out.tools.append(_Switch(""))
        for index, entry in enumerate(listed(entries)):
            if definition := entry.get("definition"):
                defined.append((definition, f"{path}.tools.{action}[{index}].definition"))
            else:
                references.append(entry.get("reference") or entry)
                out.tools.append(_switch(references[-1], on=action != "remove"))
    out.other("system", path, rest)
    for definition, place in defined:
        _read_tool(out, definition, place)


def _switch(reference: Json, *, on: bool) -> _Switch:
    name = string(reference.get("name") or reference["type"])
    if reference["type"] == "namespace":
        return _Switch("", namespace=name, on=on)
    return _Switch(name, namespace=string(reference.get("namespace")), on=on)


def in_force(stated: list[Tool]) -> list[Tool]:
    """The tools that are on offer after every update."""
    if _Switch not in map(type, stated):
        return stated
    latest: dict[tuple[str, str], tuple[Tool, bool]] = {}
    for each in stated:
        if isinstance(each, _Switch):
            latest |= {key: (tool, each.on) for key, (tool, _) in latest.items() if each.covers(tool)}
        else:
            latest[each.namespace, each.name] = each, True
    return [tool for tool, on in latest.values() if on]
