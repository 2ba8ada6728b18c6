"""Marks that the gateway leaves in the model's replies, by which it later finds its place.

Agents retry, fork, resume and compact, so counting requests would lose the place. A `Place` is a step's
index, preceded for a sub-agent by the step and call that started it: (3, 0, 1) is step 1 of the
sub-agent that call 0 of step 3 started.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from cacheeval.core.prompt import Block
from cacheeval.core.tag import OPENING, opening

Place = tuple[int, ...]

_REMEMBERED_IDS = 10_000
"""Every request holds the ids of all those before it."""
_IN_ID, _IN_TEXT = re.compile(r"((?:\d+x)+)(\d+|s)"), re.compile(r"((?:\.\d+)+):")
"""What follows the tag. A pattern that held the tag would be compiled for every trial."""


def label(place: Place) -> str:
    return ".".join(map(str, place))


class CallMark(NamedTuple):
    place: Place
    call: int | None
    """None for the tool search that goes before the step."""


class Marks:
    def __init__(self, tag: str) -> None:
        self.tag = tag
        self.in_id = lru_cache(_REMEMBERED_IDS)(self._find_in_id)

    def prompt(self, text: str, before: Place) -> str:
        """A summary or a sub-agent's task, whose first reply is the step at `before`."""
        return opening(f"{self.tag}.{label(before)}") + text

    def call_id(self, place: Place, call: int | None) -> str:
        return f"ce{self.tag}x{'x'.join(map(str, place))}x{'s' if call is None else call}"

    def _find_in_id(self, call_id: str) -> CallMark | None:
        return next(self._ids_in(call_id), None)

    def _ids_in(self, text: str) -> Iterator[CallMark]:
        for found in _following(f"ce{self.tag}x", _IN_ID, text):
            place = tuple(map(int, found[1].split("x")[:-1]))
            yield CallMark(place, None if found[2] == "s" else int(found[2]))

    def calls_in(self, block: Block) -> Iterable[CallMark]:
        """Some agents, such as smolagents, retell the model's calls as its words, ids included."""
        if block.call_id:
            return filter(None, [self.in_id(block.call_id)])
        return self._ids_in(block.text) if (block.role, block.kind) == ("assistant", "text") else ()

    def in_text(self, text: str) -> list[Place]:
        marks = _following(OPENING + self.tag, _IN_TEXT, text)
        return [tuple(map(int, found[1].split(".")[1:])) for found in marks]


def _following(start: str, rest: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    return filter(None, map(rest.match, text.split(start)[1:]))
