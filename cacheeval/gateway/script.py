"""One trial's transcript in play: the reply to each request, and whether the agent kept to it."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from cacheeval.core.exchange import Event, Reply, ToolCall
from cacheeval.core.prompt import Block, Prompt
from cacheeval.core.transcript import (
    Action,
    Change,
    Delegate,
    Fail,
    Fill,
    Interject,
    Invoke,
    Parallel,
    Say,
    Step,
    User,
    Wait,
    starts_process,
)
from cacheeval.gateway.binding import KINDS, Bound, Templates, bind, from_template, search_for
from cacheeval.gateway.marks import Marks, Place, label
from cacheeval.gateway.own_turns import in_own_turn
from cacheeval.gateway.position import Position, actions_of, asks_for_summary, locate, steps_of
from cacheeval.gateway.schemas import example
from cacheeval.suite.tasks import CLOSING

Direction = Wait | Change | Interject | Fill
"""A step that is neither the model's nor the user's turn."""

_REASONING = "The last result narrows the cause, so I will take the next step and check what it shows. " * 6


class Cue(Struct, frozen=True):
    """What to do about one request."""

    reply: Reply = Reply()
    step: str = ""
    """Empty for a side call."""
    event: Event = ""
    directions: tuple[Direction, ...] = ()
    error: int | None = None
    """Answer with this status instead of `reply`."""


class Script:
    def __init__(self, steps: Sequence[Step], marks: Marks, templates: Templates, *, reasons: bool) -> None:
        """`reasons` adds reasoning where a request asks for it, which no real provider would take back."""
        self._steps, self.marks, self._templates, self._reasons = steps, marks, templates, reasons
        self._answered: set[Place] = set()
        self._ended: set[Place] = set()
        self._directed: Counter[Place] = Counter()
        self._checked: set[Place] = set()
        self._results: dict[bytes, str] = {}
        self._unfetched: defaultdict[bytes, deque[str]] = defaultdict(deque)
        self._turn: Place = (0,)
        self._next: Place = (0,)
        self._replies = 0
        self._has_tools = False
        self.strayed = ""
        """How the agent first left the transcript, without quoting it."""

    def begin_turn(self, index: int, text: str) -> str:
        """The prompt for the user turn whose first reply is step `index`."""
        self._turn = self._next = (index,)
        return self.marks.prompt(text, self._turn)

    def shortfall(self) -> str:
        """Why the turns so far are not complete, or nothing if they are."""
        end = next(
            (i for i in range(self._turn[0], len(self._steps)) if starts_process(self._steps[i])), None
        )
        unanswered = next((p for p in _replies(self._steps[:end], ()) if p not in self._answered), None)
        if self.strayed or unanswered is None:
            return self.strayed
        hint = "" if self._has_tools else "; its requests offered no tools"
        return f"stopped before step {_number(unanswered)} of the transcript{hint}"

    def recorded_result(self, name: str, arguments: object) -> str | None:
        """Equal calls get their results in the transcript's order, and after that the last again."""
        key = _call_key(name, arguments)
        if waiting := self._unfetched.get(key):
            self._results[key] = waiting.popleft()
        return self._results.get(key)

    def cue(self, prompt: Prompt) -> Cue:
        self._replies += 1
        position = locate(prompt.blocks, self._steps, self.marks, self._ended) or self._unmarked(prompt)
        position = in_own_turn(prompt.blocks, self._steps, position, self._next[0]) or position
        if position is None or self._is_side_call(prompt, position):
            return self._side_call(prompt)
        self._has_tools |= bool(prompt.tools)
        *outer, index = position.place
        thread = tuple(outer)
        steps = steps_of(self._steps, thread)
        self._check_results(prompt.blocks, steps, position.place)

        directions: list[Direction] = []
        while index < len(steps) and isinstance(step := steps[index], Direction | Fail):
            place = (*thread, index)
            self._directed[place] += 1
            if isinstance(step, Fail):
                if self._directed[place] <= step.times:
                    return Cue(step=label(place), directions=tuple(directions), error=step.status)
            elif self._directed[place] == 1:
                directions.append(step)
            index += 1

        place = (*thread, index)
        forks = bool(thread) and not any(answered[:-1] == thread for answered in self._answered)
        reply = self._reply(prompt, steps, place, position.searched)
        return Cue(reply, label(place), "fork" if forks else "", tuple(directions))

    def _unmarked(self, prompt: Prompt) -> Position | None:
        """An agent may reword the prompt, or start a sub-agent with words of its own."""
        fresh = not any(block.role == "assistant" for block in prompt.blocks)
        if not self._answered and prompt.tools and fresh:
            return Position(self._turn, len(prompt.blocks) - 1)
        started = (p for p in _replies(self._steps, ()) if len(p) > 1 and p[:-2] in self._answered)
        waiting = next((place[:-1] for place in started if place not in self._answered), None)
        if fresh and waiting is not None and not any(place[:-1] == waiting for place in self._answered):
            return Position((*waiting, 0), len(prompt.blocks) - 1)
        return None

    def _is_side_call(self, prompt: Prompt, position: Position) -> bool:
        since = prompt.blocks[position.after + 1 :]
        if any(block.role == "assistant" and block.kind == "text" for block in since):
            return True  # The turn has had its last word.
        if since and self._answered and since[-1].kind == "text" and asks_for_summary(since[-1].text):
            return True
        if prompt.tools and prompt.tools_allowed:
            return False
        *thread, index = position.place
        upcoming = steps_of(self._steps, tuple(thread))[index:]
        step = next((step for step in upcoming if not isinstance(step, Direction | Fail)), None)
        if step is not None and (actions := actions_of(step)):
            return bind(actions[0], (), self._templates) is None
        # A plain answer is due. A title or routing call quotes the prompt too, but holds no tool call.
        in_main_loop = any(block.kind == "tool_call" for block in prompt.blocks)
        return self._has_tools and not thread and not in_main_loop

    def _side_call(self, prompt: Prompt) -> Cue:
        texts = [block.text for block in prompt.blocks if block.kind == "text"]
        if prompt.response_schema is not None:
            answer = msgspec.json.encode(example(prompt.response_schema, nullable=False)).decode()
            return Cue(Reply(self._reply_id(), answer))
        if self._answered and any(map(asks_for_summary, texts[:1] + texts[-1:])):
            # The summary replaces the history and its marks, so it carries the place onward.
            summary = self.marks.prompt("the work so far went as planned; go on from here.", self._next)
            return Cue(Reply(self._reply_id(), f"<summary>\n{summary}\n</summary>"), event="compaction")
        return Cue(Reply(self._reply_id(), "Repair the failing build"))

    def _reply(self, prompt: Prompt, steps: Sequence[Step], place: Place, searched: bool) -> Reply:
        thread, index = place[:-1], place[-1]
        seen = next((block.text for block in reversed(prompt.blocks) if block.kind == "tool_result"), "")
        loaded = [tool for tool in prompt.tools if searched or not tool.deferred]
        texts: list[str] = []
        calls: list[ToolCall] = []
        # Steps that are written as text need no result, so they run on into the next.
        while not calls:
            place = (*thread, index)
            step = steps[index] if index < len(steps) else CLOSING
            if isinstance(step, User):
                step = CLOSING
            if isinstance(step, Say):
                self._finish_step(place)
                self._ended.update([thread] if thread else [])
                texts.append(step.text)
                if ending := from_template(step, loaded, self._templates):
                    calls += self._calls(place, [ending], texts)
                break
            actions = [self._tagged(action, (*place, n)) for n, action in enumerate(actions_of(step))]
            bound = [bind(action, loaded, self._templates, seen) for action in actions]
            if None in bound:
                lacking = actions[bound.index(None)]
                search = None if searched else search_for(lacking, prompt.tools, self._templates)
                if search is None or search.tool is None:
                    what = (
                        f"`{lacking.name}`" if isinstance(lacking, Invoke) else f"to {KINDS[type(lacking)]}"
                    )
                    self._stray(f"offered no tool {what} at step {_number(place)} of the transcript")
                    return Reply(self._reply_id(), "I lack a tool for the next step, so I am stopping.")
                call_id = self.marks.call_id(place, None)
                calls.append(ToolCall(call_id, search.tool.name, search.arguments, search.tool.namespace))
                break
            repeated = place in self._answered
            self._finish_step(place)
            texts += [step.note] if isinstance(step, Action | Parallel) and step.note else []
            calls += self._calls(place, [each for each in bound if each], texts)
            for action, call in zip(actions, calls, strict=False):
                if action.result is not None and not repeated:
                    self._unfetched[_call_key(call.name, call.arguments)].append(action.result)
            index += 1
        thinking = _REASONING if self._reasons and prompt.thinking else ""
        return Reply(self._reply_id(), "\n\n".join(texts), tuple(calls), thinking)

    def _calls(self, place: Place, bound: Sequence[Bound], texts: list[str]) -> list[ToolCall]:
        texts += [str(each.arguments) for each in bound if each.tool is None and each.arguments]
        return [
            ToolCall(self.marks.call_id(place, n), each.tool.name, each.arguments, each.tool.namespace)
            for n, each in enumerate(bound)
            if each.tool is not None
        ]

    def _tagged(self, action: Action, thread: Place) -> Action:
        """A sub-agent's prompt carries a mark, as a user's does."""
        if isinstance(action, Delegate):
            return msgspec.structs.replace(action, prompt=self.marks.prompt(action.prompt, (*thread, 0)))
        if isinstance(action, Invoke) and action.steps and isinstance(action.arguments, dict):
            texts: dict[str, Any] = {k: v for k, v in action.arguments.items() if isinstance(v, str)}
            longest = max(texts, key=lambda name: len(texts[name]), default=None)
            if longest and " " in texts[longest]:  # A mark would spoil an id or a path.
                marked = {longest: self.marks.prompt(texts[longest], (*thread, 0))}
                return msgspec.structs.replace(action, arguments=action.arguments | marked)
        return action

    def _check_results(self, blocks: Sequence[Block], steps: Sequence[Step], upcoming: Place) -> None:
        place = (*upcoming[:-1], upcoming[-1] - 1)
        if place not in self._answered or place in self._checked or place[-1] >= len(steps):
            return
        self._checked.add(place)
        results = [block for block in blocks if block.kind == "tool_result"]
        if not any(block.kind == "tool_call" for block in blocks):
            return  # Compaction took the result before any step's request could show it.
        actions = actions_of(steps[place[-1]])
        for n, action in enumerate(actions):
            own = [block for block in results if self.marks.in_id(block.call_id) == (place, n)]
            text = "\n".join(block.text for block in own or results[-len(actions) :])
            if not all(_holds(text, expected) for expected in action.expect):
                self._stray(f"the result of step {_number(place)} lacks the text that the transcript expects")

    def _finish_step(self, place: Place) -> None:
        self._answered.add(place)
        if len(place) == 1:
            self._next = max(self._next, (place[0] + 1,))

    def _stray(self, how: str) -> None:
        self.strayed = self.strayed or how

    def _reply_id(self) -> str:
        return f"ce{self.marks.tag}r{self._replies:04d}"


def _replies(steps: Sequence[Step], thread: Place) -> list[Place]:
    """The place of every reply, sub-agents' included."""
    places: list[Place] = []
    for index, step in enumerate(steps):
        # An agent that answers through a tool, as with structured output, asks for no closing words.
        implied = step == CLOSING and index > 0 and isinstance(steps[index - 1], Invoke)
        if (isinstance(step, Say) and not implied) or actions_of(step):
            places.append((*thread, index))
        for n, action in enumerate(actions_of(step)):
            if isinstance(action, Delegate | Invoke):
                places += _replies(action.steps, (*thread, index, n))
    return places


def _holds(result: str, expected: str) -> bool:
    """Agents wrap results in JSON, sometimes twice."""
    once = msgspec.json.encode(expected).decode()[1:-1]
    ascii_once = json.dumps(expected)[1:-1]
    return any(form in result for form in (expected, once, ascii_once, json.dumps(ascii_once)[1:-1]))


def _call_key(name: str, arguments: object) -> bytes:
    return msgspec.json.encode([name, arguments], order="sorted")


def _number(place: Place) -> str:
    """As people count."""
    return label(tuple(index + 1 for index in place))
