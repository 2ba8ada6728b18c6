"""The smallest part of a diff whose revert removes a loss, found by asking an oracle. It is pure.

A candidate that does not run may cost more questions, but an answer rests only on those that are fine.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate, chain
from typing import Generic, Literal, NamedTuple, TypeVar

from cacheeval.core.culprit import NoLine

Line = TypeVar("Line", bound=Hashable)
Answer = Literal["worse", "fine", "broken"]
Hunk = tuple[Line, ...]
Oracle = Callable[[frozenset[Line]], Answer]
"""How the new version does with those lines reverted. Each call is a new experiment."""

MOST_HUNKS = 8
_ATTEMPTS, _OTHER_CUTS, _TRIED_ALONE = 3, 2, 6
_MISSED_IN_SEARCH, _MISSED_IN_PROOF = 0.15, 0.005


class NoLineError(Exception):
    def __init__(self, why: NoLine) -> None:
        super().__init__(why)
        self.why = why


class Patience(NamedTuple):
    """How many `fine` in a row it takes to believe one."""

    search: int = 1
    proof: int = 2

    @classmethod
    def after(cls, shown: int, plays: int) -> "Patience":
        """For a loss that showed in so many plays. The next is counted as a miss, so none is ever certain."""
        miss = math.log(1 - shown / (plays + 1))
        search, proof = (math.ceil(math.log(risk) / miss) for risk in (_MISSED_IN_SEARCH, _MISSED_IN_PROOF))
        return cls(search, max(2, proof))


def lines_in(hunks: Iterable[Hunk[Line]]) -> frozenset[Line]:
    return frozenset(chain.from_iterable(hunks))


def steady(oracle: Oracle[Line], reverted: frozenset[Line], plays: int) -> Answer:
    """`fine` only if it is so every time."""
    answers = (oracle(reverted) for _ in range(plays))
    return next((answer for answer in answers if answer != "fine"), "fine")


def smallest_revert(
    groups: Sequence[Sequence[Hunk[Line]]],
    oracle: Oracle[Line],
    patience: Patience,
    *,
    guesses: Sequence[Hunk[Line]] = (),
    as_good_as: Callable[[frozenset[Line]], Oracle[Line]] | None = None,
    divisible: Callable[[Hunk[Line]], bool] = lambda _: True,
) -> list[Hunk[Line]]:
    """Hunks, cut down to their lines, whose revert is fine and of which none can be spared.

    The caller has seen that reverting nothing is not fine. The hunks of a group are likely to need each
    other. A hunk is cut down under the oracle that `as_good_as` gives for the revert of whole hunks.
    """
    for attempt in range(_ATTEMPTS):
        plays = patience.search * 3**attempt
        # Chance may have misled any step of the search, so a proof rests on new plays only.
        proof = patience.proof * (attempt + 1)
        if not (found := _hunks(groups, guesses, _Memory(oracle, plays), _Memory(oracle, proof))):
            continue
        closer = _Memory(as_good_as(lines_in(found)) if as_good_as else oracle, plays)
        for hunk in list(filter(divisible, found)):
            place = found.index(hunk)
            found[place : place + 1] = _narrowed(hunk, lines_in(found) - set(hunk), closer)
        afresh = _Memory(oracle, proof)
        if afresh(lines_in(found)) == "fine":
            return _without_spare(found, afresh)
    raise NoLineError("random")


class _Memory(Generic[Line]):
    def __init__(self, oracle: Oracle[Line], plays: int) -> None:
        self._oracle, self._plays = oracle, plays
        self._known: dict[frozenset[Line], Answer] = {}

    def __call__(self, reverted: frozenset[Line]) -> Answer:
        if reverted not in self._known:
            self._known[reverted] = steady(self._oracle, reverted, self._plays)
        return self._known[reverted]


def _hunks(
    groups: Sequence[Sequence[Hunk[Line]]],
    guesses: Sequence[Hunk[Line]],
    ask: Oracle[Line],
    afresh: Oracle[Line],
) -> list[Hunk[Line]]:
    """Finds the shortest run of hunks that is fine, keeps its last, and goes on with those in front.

    Empty where chance has misled it.
    """
    if guesses and ask(lines_in(guesses)) == "fine":
        return _without_spare(list(guesses), ask)
    if guesses and ask(lines_in(guesses)) == "broken":  # As a definition is, without its uses.
        around = [hunk for group in groups if not set(group).isdisjoint(guesses) for hunk in group]
        whole = list(dict.fromkeys([*guesses, *around]))
        if len(whole) <= MOST_HUNKS and ask(lines_in(whole)) == "fine":
            return _without_spare(whole, ask)
    # Last first: a use is then reverted before the definition above it.
    rest = [hunk for group in groups for hunk in reversed(group)]
    cuts, found = set(accumulate(map(len, groups))), list[Hunk[Line]]()
    while rest:
        length = _shortest(len(rest), lambda n: ask(lines_in([*found, *rest[:n]])), cuts)  # noqa: B023
        if (answer := ask(lines_in([*found, *rest[:length]]))) != "fine":
            raise NoLineError("elsewhere" if answer == "worse" else "does_not_run")
        found.append(rest[length - 1])
        rest = rest[: length - 1]
        if ask(lines_in(found)) == "fine":
            found = _without_spare(found, ask)
            if len(found) <= MOST_HUNKS:
                return found
        if len(found) > 2 * MOST_HUNKS:
            break
        if afresh(lines_in([*found, *rest])) != "fine":
            return []
    raise NoLineError("spread" if found else "no_diff")


def _shortest(count: int, ask: Callable[[int], Answer], cuts: Iterable[int] = ()) -> int:
    """The least length that is fine, taking it that `count` is and 0 is not. `cuts` are tried first."""
    low, high = 0, count
    while high - low > 1:
        middle = (low + high) / 2
        places = [cut for cut in cuts if low < cut < high] or range(low + 1, high)
        near = sorted(places, key=lambda cut: abs(cut - middle))
        # The neighbours of a cut that does not run seldom do, so the other tries are further out.
        tries = list(dict.fromkeys(near[len(near) * n // (_OTHER_CUTS + 1)] for n in range(_OTHER_CUTS + 1)))
        cut = next((cut for cut in tries if ask(cut) != "broken"), tries[0])
        low, high = (low, cut) if ask(cut) == "fine" else (cut, high)
    return high


def _without_spare(found: list[Hunk[Line]], ask: Oracle[Line]) -> list[Hunk[Line]]:
    """Once one has gone, another that it needed may go too."""
    for hunk in found if len(found) > 1 else ():
        if ask(lines_in(rest := [other for other in found if other != hunk])) == "fine":
            return _without_spare(rest, ask)
    return found


def _narrowed(hunk: Hunk[Line], others: frozenset[Line], ask: Oracle[Line]) -> list[Hunk[Line]]:
    """One line if that will do, two faults that the hunk holds apart, or else the shortest run of lines."""

    def answer(lines: Hunk[Line]) -> Answer:
        return ask(others.union(lines))

    if len(hunk) == 1:
        return [hunk]
    tail = hunk[-_shortest(len(hunk), lambda n: answer(hunk[-n:])) :]
    if len(tail) == 1 or answer(tail[:1]) == "fine":
        return [tail[:1]]
    run = tail[: _shortest(len(tail), lambda n: answer(tail[:n]))]
    # A block that cannot be cut through may still do without one of its statements.
    alone = ((line,) for line in reversed(run) if len(run) <= _TRIED_ALONE)
    if line := next((lines for lines in alone if answer(lines) == "fine"), None):
        return [line]
    apart = answer(run[:1]) == "worse" and answer(run[:1] + run[-1:]) == "fine"
    return [run[:1], run[-1:]] if apart else [run]
