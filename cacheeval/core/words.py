"""Finds a user's words in a request, among whatever the agent has put around them."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

_TELLING = 12
"""Characters. A shorter piece of a text could turn up anywhere."""
_MOST_PIECES = 16
_PIECE = re.compile(r'[^\n"]+')


class Found(NamedTuple):
    text: int
    """Which of the texts."""
    offset: int


def find_words(words: str, texts: Sequence[str]) -> list[Found]:
    """Each text that holds them whole. Failing any, each with a line or JSON string of theirs."""
    if len(whole := words.strip()) < _TELLING:
        # A pattern that began by looking behind would be tried at every character of a long prompt.
        alone = re.compile(rf"{re.escape(whole)}(?<!\w{re.escape(whole)})(?!\w)")
        return [
            Found(n, hit.start()) for n, text in enumerate(texts) if whole and (hit := alone.search(text))
        ]
    for choices in _choices(whole):
        places = ([at for each in choices if (at := text.find(each)) >= 0] for text in texts)
        if found := [Found(n, min(own)) for n, own in enumerate(places) if own]:
            return found
    return []


@lru_cache(256)
def _choices(whole: str) -> tuple[set[str], set[str]]:
    """Its spellings, and its longest pieces."""
    pieces = [piece for found in _PIECE.findall(whole) if len(piece := found.strip()) >= _TELLING]
    spellings = {whole, json.dumps(whole)[1:-1], json.dumps(whole, ensure_ascii=False)[1:-1]}
    return spellings, set(sorted(pieces, key=len, reverse=True)[:_MOST_PIECES])


class FirstWords:
    """Where a conversation stops being like every other, at the same place in each of its requests."""

    def __init__(self, turns: Sequence[str]) -> None:
        """`turns` are all that the user says. An agent that keeps no history opens with a later one."""
        self._turns = turns
        self._chosen: dict[tuple[int, str], int] = {}
        self._quoted = False

    def find(self, said: Sequence[str]) -> Found | None:
        """`said` are the texts of a request's user messages."""
        for n, text in enumerate(said):
            if (n, text) in self._chosen:
                return Found(n, self._chosen[n, text])
        if places := next(filter(None, (find_words(turn, said) for turn in self._turns)), None):
            # Examples and shared context come before the question, and may quote it.
            found, self._quoted = places[-1], True
        elif said and self._turns and not self._quoted:
            # The agent rewords them. Only the end of its message is sure to be no shared text.
            found = Found(len(said) - 1, len(said[-1]))
        else:
            return None
        self._chosen[found.text, said[found.text]] = found.offset
        return found
