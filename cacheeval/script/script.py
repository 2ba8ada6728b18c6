"""One trial's transcript in play: the reply to each request, and whether the agent kept to it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from cacheeval.core.exchange import Event, Reply
from cacheeval.core.prompt import Prompt
from cacheeval.core.side_calls import SideCall
from cacheeval.core.transcript import (
    Change,
    Delegate,
    Fail,
    Fill,
    Interject,
    Invoke,
    Say,
    Step,
    Task,
    User,
    Wait,
    starts_process,
)
from cacheeval.core.trial import Failure
from cacheeval.dialects.openai.reasoning import needs_reasoning_back
from cacheeval.script.demands import Form, form_of, json_object, required_tools
from cacheeval.script.marks import Marks, Place, label
from cacheeval.script.own_turns import in_own_turn
from cacheeval.script.position import Position, actions_of, locate, past_unmarked_calls, steps_of
from cacheeval.script.recorded_calls import Progress, RecordedCalls, reply_of
from cacheeval.script.renames import Renames, Signatures
from cacheeval.script.replies import Composer, Draft, answer_by_schema
from cacheeval.script.results import Expectations, RecordedResults
from cacheeval.script.retrieval import Retrievals
from cacheeval.script.schemas import required_of
from cacheeval.script.side_calls import is_compaction, marked_summary, orders_summary, stock_reply
from cacheeval.script.tools import KINDS, Templates, bind
from cacheeval.script.turn import Turn
from cacheeval.suite.tasks import CLOSING

Direction = Wait | Change | Interject | Fill
"""A step that is neither the model's nor the user's turn."""

_REASONING = "Next."
"""Enough for an agent to send back or drop. How much a model would think is not ours to invent."""
_MOST_REPEATS = 12
"""Above what SDKs and agents retry."""
_MOST_UNSCRIPTED = 4
"""Calls after its first answer, before a task with no transcript is ended."""
_NO_TASK = Task("", "")


class Cue(Struct, frozen=True):
    """What to do about one request."""

    reply: Reply = Reply()
    step: str = ""
    """Empty for a side call."""
    event: Event = ""
    directions: tuple[Direction, ...] = ()
    error: int | None = None
    """Answer with this status instead of `reply`."""
    awaits: tuple[Place, ...] = ()
    """Sub-agents that still run in the background. The transcript goes on only once they have ended."""
    hopeless: bool = False
    """The agent cannot finish the transcript, so the trial may end here."""


class Script:
    def __init__(
        self,
        steps: Sequence[Step],
        marks: Marks,
        templates: Templates,
        *,
        reasons: bool,
        task: Task = _NO_TASK,
        versions: Callable[[], Iterable[Signatures]] = tuple,
        others: Retrievals | None = None,
    ) -> None:
        """`reasons` adds reasoning wherever a request asks for it, though few providers take that back.

        `task` has what was recorded beside the steps, and `versions` gives the tools that each one offers.
        """
        self._task, self._side_calls = task, RecordedCalls(task.side_calls, task.said)
        self._retrievals = Retrievals(task.retrievals, others)
        self._renames = Renames(steps, lambda: (task.tools, *versions()))
        self._unscripted = 0
        self._steps, self.marks, self._templates, self._reasons = steps, marks, templates, reasons
        self._answered: set[Place] = set()
        self._asked: Counter[Place] = Counter()
        self._directed: Counter[Place] = Counter()
        self._summarised: set[Place] = set()
        self._answered_in_text: dict[Place, str] = {}
        """For an agent without tools: the message that each turn's reply answered."""
        self._expectations, self._recorded = Expectations(marks), RecordedResults()
        self._turn = Turn(0, "")
        self._next: Place = (0,)
        self._replies = 0
        self._has_tools = False
        self._main_tools: set[str] = set()
        """All that were offered with a step, but for a sub-agent's."""
        self.ended: set[Place] = set()
        """The sub-agents that have had their last reply."""
        self.strayed: Failure | None = None
        """How the agent first left the transcript, without quoting it."""

    def begin_turn(self, index: int, text: str) -> str:
        """The user says `text`, which is returned as it is. Its first reply is step `index`."""
        self._turn, self._next = Turn(index, text), (index,)
        return text

    def changes_before(self, index: int) -> list[Change]:
        """What a new process must find on starting the turn whose first reply is step `index`."""
        between = range(_since_last_reply(self._steps, index), index)
        changes = {at: step for at in between if isinstance(step := self._steps[at], Change)}
        self._directed.update((at,) for at in changes)
        return list(changes.values())

    def shortfall(self) -> Failure | None:
        """Why the turns so far are not complete, or None if they are."""
        if self.strayed:
            return self.strayed
        end = next(
            (i for i in range(self._turn.place[0], len(self._steps)) if starts_process(self._steps[i])), None
        )
        if unanswered := next((p for p in _replies(self._steps[:end], ()) if p not in self._answered), None):
            hint = "" if self._has_tools or self._answered_in_text else "; its requests offered no tools"
            return Failure(
                "stopped_short", f"stopped before step {_number(unanswered)} of the transcript{hint}"
            )
        unreported = self._expectations.unreported()
        return _wrong_result(unreported) if unreported else None

    def ends_with(self, cue: Cue) -> bool:
        """Whether that cue, the latest, has the task's last reply."""
        if self._task is _NO_TASK or cue.reply.calls or not cue.step.isdigit():
            return False
        later_turns = any(map(starts_process, self._steps[self._turn.place[0] :]))
        return not later_turns and self._next >= (len(self._steps),)

    def recorded_result(self, name: str, arguments: object) -> str | None:
        return self._recorded.fetch(name, arguments)

    def cue(self, prompt: Prompt) -> Cue:
        self._replies += 1
        if prompt.purpose:
            return Cue(self._retrievals.reply(self._reply_id(), prompt))
        if self._task is not _NO_TASK and not self._steps and self._answered:
            self._unscripted += 1  # An agent may insist on a tool call, which it will never get.
            if self._unscripted > _MOST_UNSCRIPTED:
                return Cue(stock_reply(prompt, self._reply_id()), hopeless=True)
        position = self._position(prompt)
        if position is None or self._is_side_call(prompt, position):
            return self._side_call(prompt, position)
        if not self._takes_step(prompt, position) and (
            recorded := self._recorded_call(prompt, may_be_step=True)
        ):
            return Cue(reply_of(recorded, prompt, self._reply_id()))
        self._has_tools |= bool(prompt.tools)
        if wrong := self._expectations.unmet(prompt.blocks, position.place):
            self._stray(_wrong_result(wrong))

        thread, first = position.place[:-1], position.place[-1]
        if not thread:
            self._main_tools.update(tool.name for tool in prompt.tools)
        if position.place == self._turn.place == self._next:
            self._turn.opened(prompt.blocks, position)
        steps = steps_of(self._steps, thread)
        start = _next_reply(steps, first)
        composer = Composer(prompt, steps, thread, self.marks, self._templates, self._renames)
        draft = composer.compose(start, searched=position.searched)

        directions: list[Direction] = []
        for index in range(_since_last_reply(steps, first), draft.covers[-1][-1] if draft.covers else start):
            place, step = (*thread, index), steps[index]
            self._directed[place] += 1
            if isinstance(step, Fail) and self._directed[place] <= step.times:
                return Cue(step=label(place), directions=tuple(directions), error=step.status)
            if isinstance(step, Direction) and self._directed[place] == 1:
                directions.append(step)

        place = (*thread, start)
        forks = bool(thread) and not any(answered[:-1] == thread for answered in self._answered)
        if why := self._dead_end(place, draft):
            self._stray(why)
            return Cue(Reply(self._reply_id(), "I cannot take the next step."), label(place), hopeless=True)
        if not prompt.tools:
            self._answered_in_text.setdefault(position.place, prompt.blocks[position.after].text)
        self._give(draft, thread)
        if any(isinstance(direction, Fill) for direction in directions):
            self._expectations.forget(thread)  # An agent may make room by blanking results, this one too.
        thinking = _REASONING if (self._reasons and prompt.thinking) or needs_reasoning_back(prompt) else ""
        reply = Reply(self._reply_id(), "\n\n".join(draft.texts), tuple(draft.calls), thinking)
        running = () if self.strayed else self._running(steps, position.place)
        return Cue(reply, label(place), "fork" if forks else "", tuple(directions), awaits=running)

    def _position(self, prompt: Prompt) -> Position | None:
        blocks = prompt.blocks
        position = locate(blocks, self._steps, self.marks, self.ended)
        if position is None or (len(position.place) == 1 and position.place <= self._turn.place):
            position = self._unmarked(prompt, position)
        if position is not None:
            position = past_unmarked_calls(position, blocks, steps_of(self._steps, position.place[:-1]))
            if len(position.place) == 1 and position.place > self._next:  # Those calls were never made here.
                position = position._replace(place=self._next)
            elif self._has_moved_on(prompt, position):
                position = Position(self._next, len(blocks) - 1)
        return in_own_turn(blocks, self._steps, position, self._next[0]) or position

    def _has_moved_on(self, prompt: Prompt, position: Position) -> bool:
        """It began afresh with other tools, as after a router whose call the transcript has as a step."""
        if len(position.place) > 1 or position.place not in self._answered or position.searched:
            return False
        names = {tool.name for tool in prompt.tools}
        return bool(names) and bool(self._main_tools) and names.isdisjoint(self._main_tools)

    def _unmarked(self, prompt: Prompt, earlier: Position | None) -> Position | None:
        """For a request with no mark of this turn's replies. `earlier` is its last mark from before them."""
        blocks, turn = prompt.blocks, self._turn
        worded = turn.find(blocks, earlier)
        fresh = not any(block.role == "assistant" for block in blocks)
        other_tools = bool(prompt.tools) and not self._main_tools.issuperset(t.name for t in prompt.tools)
        if fresh and (waiting := self._unstarted()) and (other_tools or not worded):
            return Position((*waiting, 0), len(blocks) - 1)  # A sub-agent, started in the agent's own words.
        if worded or (earlier and earlier.place == turn.place):
            return worded or earlier
        # An agent may reword the turn. A call without tools that went before it may have been a side call.
        unanswered = self._next == turn.place or (turn.reworded and prompt.tools and not self._has_tools)
        # A later turn shows the agent's history or its tools, which a call at start-up does not.
        stranger = fresh and self._has_tools and {tool.name for tool in prompt.tools} != self._main_tools
        if blocks and unanswered and not stranger and not (self._answered and is_compaction(prompt)):
            return Position(turn.place, len(blocks) - 1)
        return earlier

    def _unstarted(self) -> Place | None:
        """The sub-agent whose call has been made, and that has not yet asked anything."""
        started = (p for p in _replies(self._steps, ()) if len(p) > 1 and p[:-2] in self._answered)
        waiting = next((place[:-1] for place in started if place not in self._answered), None)
        return None if any(place[:-1] == waiting for place in self._answered) else waiting

    def _due(self, position: Position) -> tuple[int, Step]:
        steps = steps_of(self._steps, position.place[:-1])
        index = _next_reply(steps, position.place[-1])
        return index, steps[index] if index < len(steps) else CLOSING

    def _takes_step(self, prompt: Prompt, position: Position) -> bool:
        """It offers the agent's own tools, or one for the step that is due."""
        names, actions = {tool.name for tool in prompt.tools}, actions_of(self._due(position)[1])
        own = not form_of(prompt) and not names.isdisjoint(self._main_tools or self._task.tools)
        return own or any(
            (bound := bind(each, prompt.tools, self._templates)) and bound.tool for each in actions
        )

    def _recorded_call(self, prompt: Prompt, *, may_be_step: bool) -> SideCall | None:
        # A request without tools is seldom a step of an agent that was recorded with some.
        seldom = bool(self._task.tools) and not prompt.tools
        at = Progress(self._turn.place[0], self._next[0])
        return self._side_calls.take(prompt, at, "no" if not may_be_step else "hardly" if seldom else "yes")

    def _fits_form(self, prompt: Prompt, form: Form, step: Step) -> bool:
        """Whether the step can be the structured output that the request demands."""
        if isinstance(step, Say):
            output, fields = json_object(step.text), required_of(form.schema)
            if output is not None:
                return set(fields) <= output.keys()
            return form.tool is not None and form.tool.name in self._main_tools
        if form.tool is None:
            return bool(answer_by_schema(step, prompt))
        tools = [form.tool]
        return form.tool.name in self._main_tools or any(
            bind(each, tools, self._templates)
            or (isinstance(each, Invoke) and self._renames.name_for(each, prompt.tools) == form.tool.name)
            for each in actions_of(step)
        )

    def _is_side_call(self, prompt: Prompt, position: Position) -> bool:
        thread, (index, step) = position.place[:-1], self._due(position)
        actions, since = actions_of(step), prompt.blocks[position.after + 1 :]
        if form := form_of(prompt):
            if not self._fits_form(prompt, form, step):
                return True
            if actions and form.tool is None:
                return False
        if self._answered and position.place not in self._summarised and orders_summary(since):
            return True
        offers_tools = bool(prompt.tools) and prompt.tools_allowed
        if actions and not offers_tools:
            if self._has_tools or bind(actions[0], (), self._templates) is None:
                return True
            # Its steps are text. It may come back for them, with the files that they name, but a commit
            # message only quotes the turn.
            now = prompt.blocks[position.after].text
            was = self._answered_in_text.get(position.place, now)
            return not (now.startswith(was) or was.startswith(now))
        spoken = any(block.role == "assistant" and block.kind == "text" for block in since)
        if spoken and (*thread, index) in self._answered:
            return True  # The turn has had its last word.
        if offers_tools:
            return False
        # A plain answer is due. A title or routing call quotes the prompt too, but holds no tool call.
        in_main_loop = any(block.kind == "tool_call" for block in prompt.blocks)
        return prompt.compacts or (self._has_tools and not thread and not in_main_loop)

    def _side_call(self, prompt: Prompt, position: Position | None) -> Cue:
        recorded, reply_id = self._recorded_call(prompt, may_be_step=False), self._reply_id()
        structured = prompt.response_schema is not None or required_tools(prompt)
        if structured or not (self._answered and is_compaction(prompt)):
            return Cue(reply_of(recorded, prompt, reply_id) if recorded else stock_reply(prompt, reply_id))
        # The summary replaces the history and its marks, so it carries the place onward.
        in_sub_agent = (
            position is not None and len(position.place) > 1 and position.place[:-1] not in self.ended
        )
        place = position.place if position and in_sub_agent else self._next
        self._summarised.add(place)
        self._expectations.forget(place[:-1])
        return Cue(Reply(reply_id, marked_summary(recorded, self.marks, place)), event="compaction")

    def _dead_end(self, place: Place, draft: Draft) -> Failure | None:
        if draft.lacking:
            place, action = draft.lacking
            what = f"`{action.name}`" if isinstance(action, Invoke) else f"to {KINDS[type(action)]}"
            if draft.stale:
                how = f"has changed its tools, and cannot take the call to {what} at step {_number(place)}"
                return Failure("stale", f"{how} of the transcript")
            return Failure("lacks_tool", f"offered no tool {what} at step {_number(place)} of the transcript")
        self._asked[place] += 1
        if self._asked[place] > _MOST_REPEATS:
            how = f"asked for step {_number(place)} of the transcript more than {_MOST_REPEATS} times"
            return Failure("looped", how)
        return None

    def _give(self, draft: Draft, thread: Place) -> None:
        if draft.made and draft.covers[-1] not in self._answered:
            self._expectations.expect(draft.covers[-1], [action for action, _ in draft.made])
            for action, call in draft.made:
                if action.result is not None:
                    self._recorded.add(call.name, call.arguments, action.result)
        self._answered.update(draft.covers)
        if thread and draft.ends:
            self.ended.add(thread)
        elif not thread and draft.covers:
            self._next = max(self._next, (draft.covers[-1][0] + 1,))

    def _running(self, steps: Sequence[Step], upcoming: Place) -> tuple[Place, ...]:
        index = upcoming[-1] - 1
        actions = actions_of(steps[index]) if 0 <= index < len(steps) else ()
        started = ((*upcoming[:-1], index, n) for n, each in enumerate(actions) if isinstance(each, Delegate))
        return tuple(thread for thread in started if thread not in self.ended)

    def _stray(self, how: Failure) -> None:
        self.strayed = self.strayed or how

    def _reply_id(self) -> str:
        return f"ce{self.marks.tag}r{self._replies:04d}"


def _next_reply(steps: Sequence[Step], index: int) -> int:
    while index < len(steps) and isinstance(steps[index], Direction | Fail):
        index += 1
    return index


def _since_last_reply(steps: Sequence[Step], index: int) -> int:
    """Back over a user's turn, and over what happens between it and the turn before."""
    while 0 < index <= len(steps) and isinstance(steps[index - 1], User | Direction | Fail):
        index -= 1
    return index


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


def _wrong_result(place: Place) -> Failure:
    text = f"gave a result at step {_number(place)} that lacks the text that the transcript expects"
    return Failure("wrong_result", text)


def _number(place: Place) -> str:
    """As people count."""
    return label(tuple(index + 1 for index in place))
