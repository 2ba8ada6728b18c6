"""Versions of the agent that break its cache on purpose. Do not copy this file; the agent does not use it.

Each is a change that looks reasonable in review and leaves every answer correct.
Usage: AGENT_MISTAKE=NAME python mistakes.py [the agent's arguments]
"""

import os
from dataclasses import replace
from datetime import datetime

import compaction
import deferred
import memory
import notices
from agent import Agent, main
from conversation import Conversation, ToolCall


class Timestamp(Agent):
    """Tells the model the time, at the top of the system prompt."""

    def view(self, chat: Conversation) -> Conversation:
        return replace(chat, system=f"Current time: {datetime.now():%Y-%m-%d %H:%M:%S}\n\n{chat.system}")


class ToolOrder(Agent):
    """Lists the most recently used tool first."""

    def call_tool(self, chat: Conversation, call: ToolCall) -> str:
        chat.tools = sorted(chat.tools, key=lambda tool: tool["name"] != call.name)
        return super().call_tool(chat, call)


class PlanSwapsTools(Agent):
    """Enforces plan mode by hiding the tools that write."""

    def view(self, chat: Conversation) -> Conversation:
        hidden = notices.REFUSED_WHILE_PLANNING if self.options.plan else ()
        return replace(chat, tools=[tool for tool in chat.tools if tool["name"] not in hidden])


class ToolsGrow(Agent):
    """Adds what a tool search finds to the tool list."""

    def search_tools(self, chat: Conversation, query: str) -> str:
        found = deferred.search(query)
        chat.tools = chat.tools + [tool for tool in found if tool not in chat.tools]
        return f"Loaded {', '.join(tool['name'] for tool in found)}."


class ModelSwitch(Agent):
    """Moves the whole conversation to another model: when asked to, and to check its edits cheaply."""

    def view(self, chat: Conversation) -> Conversation:
        return replace(chat, model=self.backend.small_model) if "edited" in chat.memory.values() else chat

    def hand_off(self, chat: Conversation, model: str) -> None:
        chat.model = model


class SeparateSummariser(Agent):
    """Compacts through a call of its own, with a short system prompt, no tools and the history as text."""

    def summarise(self, chat: Conversation) -> str:
        side = Conversation(chat.sdk, chat.model, "You condense the transcripts of a coding agent.", [])
        self.tell(side, "\n".join(text_of(chat.history)), compaction.REQUEST)
        return self.ask(side, final=True).text


class MemoryInMiddle(Agent):
    """Keeps one up-to-date copy of working memory, just after the task."""

    def reminder(self, chat: Conversation, calls: list[ToolCall], results: list[str]) -> str:
        memory.update(chat, calls, results)
        return ""

    def view(self, chat: Conversation) -> Conversation:
        task, *rest = chat.history
        history = [task, self.backend.user([memory.render(chat)]), *rest]
        return replace(chat, history=history, sent=chat.sent and chat.sent + 1)


def text_of(value: object, key: str = "") -> list[str]:
    """What people and tools said, in any API's form of history."""
    if isinstance(value, dict):
        return [text for name, inner in value.items() for text in text_of(inner, name)]
    if isinstance(value, list):
        return [text for inner in value for text in text_of(inner, key)]
    return [value] if isinstance(value, str) and key in ("text", "content", "output") else []


MISTAKES: dict[str, type[Agent]] = {
    "timestamp": Timestamp,
    "tool-order": ToolOrder,
    "plan-swaps-tools": PlanSwapsTools,
    "tools-grow": ToolsGrow,
    "model-switch": ModelSwitch,
    "separate-summariser": SeparateSummariser,
    "memory-in-middle": MemoryInMiddle,
}

if __name__ == "__main__":
    main(MISTAKES[os.environ["AGENT_MISTAKE"]])
