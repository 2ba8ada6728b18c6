"""An agent that repairs a failing CI build in its working directory.

One rule keeps its prompt cacheable: what has been sent is never changed, and whatever is new goes last.
It imports nothing from cacheeval and is meant to be copied, without `mistakes/`. It runs any command that the
model writes, so by itself it belongs in a container.

To try a change, write a subclass of `Agent` named `Changed`, as in `mistakes/`, and name its file in the
variable AGENT_CHANGE. AGENT_SDK chooses the API, and AGENT_MODEL the model.
"""

import argparse
import gc
import json
import os
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import backends
import compaction
import deferred
import delegation
import memory
import notices
import workspace
from conversation import AgentError, Conversation, Image, Json, Reply, ToolCall, load, save

PROMPTS = Path(__file__).parent / "prompts"
MAX_STEPS = 150


class Agent:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.backend = backends.load(options.sdk)
        self.model: str = options.model or self.backend.default_model
        if self.model == "small":
            self.model = self.backend.small_model

    def run(self) -> str:
        """One user turn."""
        image = notices.read_image(self.options.image) if self.options.image else None
        chat = self.resume() if self.options.resume else self.start()
        if compaction.is_due(chat):
            self.compact(chat)
        self.tell(chat, *self.news(chat), *([image] if image else []), self.options.prompt)
        answer = self.work(chat)
        save(chat)
        return answer

    def work(self, chat: Conversation) -> str:
        """Ask the model and run its tools until it has an answer."""
        for _ in range(MAX_STEPS):
            reply = self.ask(chat)
            chat.sent, chat.input_tokens = len(chat.history), reply.input_tokens
            self.keep(chat, reply)
            if not reply.calls:
                return reply.text
            results = delegation.run_all(reply.calls, lambda call: self.call_tool(chat, call))
            results[-1] += self.reminder(chat, reply.calls, results)
            chat.history += self.backend.results(reply.calls, results)
            if compaction.is_due(chat):
                self.compact(chat)
            self.tell(chat, *self.news(chat))
        raise AgentError(f"no answer after {MAX_STEPS} steps")

    # Requests

    def ask(self, chat: Conversation, *, final: bool = False) -> Reply:
        """`final` says that no request will continue this one, so its end is not worth caching."""
        return self.backend.send(self.request(chat, final=final))

    def request(self, chat: Conversation, *, final: bool) -> Json:
        return self.backend.build(self.view(chat), final=final)

    def view(self, chat: Conversation) -> Conversation:
        """The conversation as the model sees it. Anything changed here must be changed alike every time."""
        return chat

    # History

    def start(self) -> Conversation:
        return Conversation(self.options.sdk, self.model, self.system_prompt(), self.tools())

    def system_prompt(self) -> str:
        """The same for every task, user and day, so that all conversations share one cache entry."""
        files = [PROMPTS / os.environ.get("AGENT_RULES", "rules.md")]
        if os.environ.get("AGENT_REFERENCE") != "off":
            files += sorted(PROMPTS.glob("reference/*.md"))
        return "\n".join(file.read_text(encoding="utf-8") for file in files)

    def tools(self) -> list[Json]:
        return sorted([*workspace.TOOLS, *deferred.TOOLS, delegation.TOOL], key=lambda tool: tool["name"])

    def resume(self) -> Conversation:
        chat = load()
        if chat.sdk != self.options.sdk:
            raise AgentError(f"the saved conversation needs AGENT_SDK={chat.sdk}")
        if self.options.model and chat.model != self.model:
            self.hand_off(chat, self.model)
        return chat

    def tell(self, chat: Conversation, *parts: str | Image) -> None:
        if parts:
            chat.history.append(self.backend.user(parts))

    def keep(self, chat: Conversation, reply: Reply) -> None:
        chat.history += reply.items

    def news(self, chat: Conversation) -> list[str]:
        changed = notices.untold(chat, notices.current(planning=self.options.plan))
        return changed + notices.unread(chat, self.options.inbox)

    def reminder(self, chat: Conversation, calls: list[ToolCall], results: list[str]) -> str:
        """Working memory rides on the newest tool result, and stays there."""
        return f"\n\n{memory.render(chat)}" if memory.update(chat, calls, results) else ""

    def summarise(self, chat: Conversation) -> str:
        """The whole conversation and one more message, so nearly all of it is read from the cache."""
        fork = replace(chat, history=[*chat.history])
        self.tell(fork, compaction.REQUEST)
        return self.ask(fork, final=True).text

    def compact(self, chat: Conversation) -> None:
        if summary := self.summarise(chat):
            compaction.clear(chat)
            self.tell(chat, compaction.PREFACE + summary)

    def hand_off(self, chat: Conversation, model: str) -> None:
        """Caches are per model. The old one reads the history cheaply; the new one gets a short brief."""
        self.compact(chat)
        chat.model = model

    # Tools

    def call_tool(self, chat: Conversation, call: ToolCall) -> str:
        try:
            return workspace.bounded(self.dispatch(chat, call.name, json.loads(call.arguments or "{}")))
        except (AttributeError, OSError, TypeError, ValueError) as error:  # The model can try again.
            return f"Error: {error}"

    def dispatch(self, chat: Conversation, name: str, arguments: Json) -> str:
        if self.options.plan and name in notices.REFUSED_WHILE_PLANNING:
            raise ValueError("plan mode is on, so files cannot be changed")
        if name == "delegate":
            return self.delegate(chat, **arguments)
        if name == "search_tools":
            return self.search_tools(chat, **arguments)
        if name == "call_tool":
            return self.dispatch(chat, *deferred.unwrap(**arguments))
        if function := workspace.FUNCTIONS.get(name) or deferred.FUNCTIONS.get(name):
            return function(**arguments)
        raise ValueError(f"there is no tool named {name}")

    def delegate(self, chat: Conversation, prompt: str) -> str:
        if not isinstance(prompt, str) or not prompt.strip():
            raise ValueError("a sub-agent needs a prompt")
        child = delegation.fork(chat)
        self.tell(child, delegation.BRIEF, prompt)
        return self.work(child)

    def search_tools(self, chat: Conversation, query: str) -> str:
        return json.dumps(deferred.search(query))


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Repair the failing CI build in this directory.")
    add = parser.add_argument
    add("prompt")
    add("--sdk", default=os.environ.get("AGENT_SDK") or "anthropic", help=" | ".join(backends.MODULES))
    add("--model", default=os.environ.get("AGENT_MODEL"), help="a model's name, or `small`")
    add("--resume", action="store_true", help="continue this directory's last conversation")
    add("--plan", action="store_true", help="investigate and propose, but change nothing")
    add("--image", type=Path, help="attach a picture")
    add("--inbox", type=Path, help="lines added to this file reach the agent while it works")
    return parser.parse_args(arguments)


def main(kind: type[Agent] = Agent, arguments: list[str] | None = None) -> None:
    # An SDK's import makes many objects and no garbage, so collecting during it or at exit is wasted time.
    gc.disable()
    try:
        with backends.without_async_transport():
            agent = kind(parse(arguments))
        gc.freeze()
        gc.enable()
        print(agent.run())
    except (AgentError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    gc.freeze()


if __name__ == "__main__":
    # AGENT_CHANGE names a file whose `Changed` is a subclass to run. It imports this module by its name.
    sys.modules["agent"] = sys.modules[__name__]
    change = os.environ.get("AGENT_CHANGE")
    main(runpy.run_path(change).get("Changed", Agent) if change else Agent)
