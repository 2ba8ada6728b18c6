"""A tool search that the server runs, as in Responses and Gemini's Interactions."""

from msgspec.structs import replace

from cacheeval.core.exchange import Reply
from cacheeval.core.prompt import Prompt, Tool

TOOL_SEARCH = "tool_search"


def within_reach(prompt: Prompt) -> Prompt:
    """Where the server runs the tool search, a deferred tool can be called without a search by the agent."""
    if (
        not any(tool.deferred for tool in prompt.tools)
        or any(tool.name == TOOL_SEARCH for tool in prompt.tools)
        or not any(block.kind == "tool" and block.name == TOOL_SEARCH for block in prompt.blocks)
    ):
        return prompt
    return replace(prompt, tools=tuple(replace(tool, deferred=False) for tool in prompt.tools))


def to_load(prompt: Prompt, reply: Reply) -> list[Tool]:
    """The tools that a reply calls and the prompt does not yet define, which the server's search adds."""
    wanted = {(call.namespace, call.name) for call in reply.calls}
    defined = {block.name for block in prompt.blocks if block.kind == "tool"} | {TOOL_SEARCH}
    return [
        tool
        for tool in prompt.tools
        if (tool.namespace, tool.name) in wanted and not tool.deferred and tool.name not in defined
    ]
