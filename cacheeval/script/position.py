"""Where in its transcript a conversation stands, read from the conversation alone."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from cacheeval.core.prompt import Block
from cacheeval.core.transcript import Action, Delegate, Invoke, Parallel, Step
from cacheeval.script.marks import Marks, Place


class Position(NamedTuple):
    place: Place
    """The first step that the conversation does not yet hold."""
    after: int
    """Index of the newest block that showed this."""
    searched: bool = False
    """The tool search for that step has been made."""


def actions_of(step: Step) -> tuple[Action, ...]:
    if isinstance(step, Parallel):
        return step.actions
    return (step,) if isinstance(step, Action) else ()


def steps_of(steps: Sequence[Step], thread: Place) -> Sequence[Step]:
    """The transcript of the sub-agent at `thread`, or `steps` itself for (). Empty if there is none."""
    for index, call in zip(thread[::2], thread[1::2], strict=False):
        actions = actions_of(steps[index]) if index < len(steps) else ()
        action = actions[call] if call < len(actions) else None
        steps = action.steps if isinstance(action, Delegate | Invoke) else ()
    return steps


def locate(
    blocks: Sequence[Block], steps: Sequence[Step], marks: Marks, ended: Container[Place]
) -> Position | None:
    """The furthest mark of the innermost conversation that has not `ended`. None when there is no mark."""
    furthest: dict[Place, Position] = {}

    def note(place: Place, after: int, searched: bool = False) -> None:
        known, now = furthest.get(place[:-1]), (place, searched)
        was = known and (known.place, known.searched)
        if not was or now > was or (now == was and blocks[after].call_id):
            furthest[place[:-1]] = Position(place, after, searched)

    for index, block in enumerate(blocks):
        for mark in marks.calls_in(block):
            *thread, step = mark.place
            note((*thread, step + (mark.call is not None)), index, mark.call is None)
        if block.kind in ("text", "tool_result", "other") and block.section != "tools":
            for place in marks.in_text(block.text):
                # A tool can echo a prompt; only a sub-agent gets its task in a result or a special message.
                if block.kind == "text" or len(place) > 1:
                    note(place, index)

    live = [at for thread, at in furthest.items() if not thread or steps_of(steps, thread)]
    if not live:
        return None
    return max(live, key=lambda at: (at.place[:-1] not in ended, len(at.place), at.after))


def past_unmarked_calls(position: Position, blocks: Sequence[Block], steps: Sequence[Step]) -> Position:
    """For an agent that drops or replaces call ids, the calls since the last mark say how far it is."""
    unmarked = [at for at in range(position.after + 1, len(blocks)) if blocks[at].kind == "tool_call"]
    if not unmarked:
        return position
    *thread, index = position.place
    left = len(unmarked)
    while left > 0 and index < len(steps):
        left -= len(actions_of(steps[index]))
        index += 1
    return Position((*thread, index), unmarked[-1])
