"""Sub-agents that start from their parent's cache entry."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from conversation import Conversation, ToolCall
from workspace import tool

MAX_DEPTH = 2
MAX_CONCURRENT = 8
TOOL = tool("delegate", "Give a task to a sub-agent that knows this conversation.", prompt="string")
BRIEF = "You are now a sub-agent. Do only the task below, then report what you found or changed."


def fork(parent: Conversation) -> Conversation:
    """The parent's last request, whole: same model, tools, system text and history."""
    # Refused here, because taking the tool away from a sub-agent would change its prefix.
    if parent.depth >= MAX_DEPTH:
        raise ValueError("this sub-agent cannot delegate further")
    return replace(
        parent,
        history=parent.history[: parent.sent],
        told=dict(parent.told),
        memory=dict(parent.memory),
        depth=parent.depth + 1,
    )


def run_all(calls: list[ToolCall], run: Callable[[ToolCall], str]) -> list[str]:
    """Sub-agents run side by side and other tools in turn. Results keep the order of the calls."""
    with ThreadPoolExecutor(MAX_CONCURRENT) as pool:
        started = [pool.submit(run, call) if call.name == "delegate" else run(call) for call in calls]
    return [result if isinstance(result, str) else result.result() for result in started]
