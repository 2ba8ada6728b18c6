"""Put a scripted trial on production's clock.

Scripted replies are instant, so a time in the prompt may not move during a trial, or may move by chance.
Calls are spaced at a fixed pace instead, and clocks in their prompts are rewritten to match. That makes the
result the same on every run, and prices a clock as production would.
"""

import re
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from msgspec.structs import replace

from cacheeval.core.exchange import Call
from cacheeval.core.prompt import Block, with_text
from cacheeval.core.transcript import Step, Task, starts_process
from cacheeval.core.usage import HOUR, MINUTE
from cacheeval.diagnose.clocks import DAY, TIME_OF_DAY, Reading, readings, stamps, unsure_minutes
from cacheeval.dialects.tokens import estimate_tokens

PACE_S = 5.0
FIRST_EVENT_S = 1.0
BETWEEN_TRIALS_S = 61.0
"""Short of any cache's lifetime, and long enough to move a clock that shows only minutes."""
BEFORE_RESUME_S = 120.0
"""How long a user takes to answer, unless the transcript waits longer."""

_START = 1_920_618_000
"""Monday 2030-11-11, 09:00 UTC. Its numbers read the same in any order, and padded or not."""
_SERVICE_STARTED = -HOUR
_DIGITS = re.compile(r"(\d\d*)")  # A pattern that opens with one character is sought much faster.
_BARE_SECONDS = re.compile(r"\d\d?:\d\d:\d\d")
_CALENDAR_PART = re.compile(r"\d+(?:st|nd|rd|th)?|[A-Z][a-z]{2,}| +")
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_NEARBY = 40
_READ_WITHIN_S = 15.0
"""From reading the clock to the first request."""
_MOST_FOLLOWED = 32
"""Changing numbers in one block. The first already ends the prefix, and each costs a search of the text."""


Spot = tuple[str, str]
"""Of a stamp: its block's path, and the words in front of it."""


class Clocks(NamedTuple):
    """How a version reads its clock. A reading that nothing here speaks of is taken to be kept."""

    ticking: dict[str, list[re.Pattern[str]]] = {}  # noqa: RUF012
    """By block path: the numbers that changed after every pause."""
    fixed: frozenset[str] = frozenset()
    """Times that two trials, started seconds apart, both showed: examples, not clocks."""
    reread: frozenset[str] = frozenset()
    """The paths of blocks whose clock is read again for each resumed turn."""
    minutes: frozenset[Spot] = frozenset()
    """Where a bare time of day moved with the real minute."""
    at_start: frozenset[Spot] = frozenset()
    """Where a service shows the time at which its instance started."""


class Served(NamedTuple):
    """One conversation with a service."""

    calls: Sequence[Call]
    began: float
    service_start: tuple[float, float]


def fixed_at_start(conversations: Iterable[Served]) -> frozenset[Spot]:
    """Where each shows a time from its instance's start, and one of them began too late to have read it."""
    values, stale, moved = defaultdict[Spot, set[str]](set), set[Spot](), set[Spot]()
    for calls, began, service_start in conversations:
        until = max((call.at or began for call in calls), default=began)
        for block in {b.digest: b for b in _heads(calls) if _by_the_agent(b)}.values():
            early = {each.stamp.start() for each in _times(block, *service_start)}
            for each in _times(block, service_start[0], until):
                if each.stamp.start() not in early:
                    moved.add(_spot(block, each.stamp))
            present = {each.stamp.start() for each in _times(block, began, until)}
            for stamp in (stamp for stamp in stamps(block.text) if stamp.start() in early):
                values[spot := _spot(block, stamp)].add(stamp[0])
                stale |= set() if stamp.start() in present else {spot}
    # Fixed text, such as a line from a log, can match a start by chance if it has no date.
    bare = {spot for spot, seen in values.items() if len(seen) == 1 and _BARE_SECONDS.match(min(seen))}
    return frozenset(stale - moved - bare)


def start_times(block: Block, clocks: Clocks, service_start: tuple[float, float] | None) -> list[Reading]:
    """What the block shows of its instance's start."""
    found = _times(block, *service_start) if service_start and clocks.at_start else ()
    return [each for each in found if _spot(block, each.stamp) in clocks.at_start]


def _times(block: Block, since: float, until: float) -> Iterator[Reading]:
    return (each for each in readings(block.text, since, until) if each.period < DAY and not each.doubtful)


def first_to_resume(tasks: Iterable[Task]) -> str | None:
    """The task on which a version shows whether a resumed turn reads the minute again."""
    seconds = ((task, next(filter(starts_process, task.steps), None)) for task in tasks)
    return next((task.name for task, turn in seconds if turn and turn.via == "resume"), None)


def shows_the_minute(call: Call, began: float) -> bool:
    blocks = filter(_by_the_agent, call.prompt.blocks if call.prompt else ())
    found = (each for block in blocks for each in readings(block.text, began, call.at or began))
    return any(each.period == MINUTE and not each.doubtful for each in found)


def dates_shown(calls: Sequence[Call], began: float) -> set[str]:
    """Those with no time that were today somewhere."""
    blocks = (block for call in calls if call.prompt for block in call.prompt.blocks)
    texts = {block.text for block in filter(_by_the_agent, blocks)}
    found = (each for text in texts for each in readings(text, began, began))
    return {each.stamp[0] for each in found if each.period == DAY}


def maybe_minutes(calls: Sequence[Call]) -> dict[Spot, str]:
    """In a trial's opening. Only a trial in another minute tells a clock from fixed text, such as hours."""
    opening = next(([call] for call in calls if call.step), [])
    at = opening[0].at or 0.0 if opening else 0.0
    return {
        _spot(block, each.stamp): each.stamp[0]
        for block in filter(_by_the_agent, _heads(opening))
        for each in unsure_minutes(block.text, at - _READ_WITHIN_S, at)
    }


def _spot(block: Block, stamp: re.Match[str]) -> Spot:
    return block.path, _DIGITS.sub("", block.text[max(0, stamp.start() - 10) : stamp.start()])


def learn_clocks(probe: Sequence[Call], later: Sequence[Call], resumed: Sequence[Call] = ()) -> Clocks:
    """`probe` is a trial whose first replies were slow, and `later` one that began after it.

    In `resumed`, the real minute turned before the second turn.
    """
    prompts = [call.prompt.blocks for call in probe if call.prompt and call.step][:3]
    changes = [dict.fromkeys(_changed_numbers(before, after)) for before, after in pairwise(prompts)]
    ticking: dict[str, list[re.Pattern[str]]] = {}
    for path, pattern in changes[0] if changes else ():
        if (path, pattern) in changes[-1] and len(ticking.setdefault(path, [])) < _MOST_FOLLOWED:
            ticking[path].append(re.compile(pattern))
    # The later trial can start within the probe's last second, so a ticking block counts as it first was.
    opening = {block.text for blocks in prompts[:1] for block in blocks}
    settled = (block for block in _heads(probe) if block.path not in ticking or block.text in opening)
    fixed = frozenset(_times_shown(settled) & _times_shown(_heads(later)))
    then, now = maybe_minutes(probe), maybe_minutes(later)
    minutes = frozenset(
        spot for spot in then.keys() & now.keys() if fixed.isdisjoint((then[spot], now[spot]))
    )
    return Clocks(ticking, fixed, _reread(resumed), minutes)


def _heads(calls: Sequence[Call]) -> Iterator[Block]:
    """What comes before the model first speaks, and so could be shared between trials."""
    for call in calls:
        yield from takewhile(
            lambda block: block.role != "assistant", call.prompt.blocks if call.prompt else ()
        )


def _times_shown(blocks: Iterator[Block]) -> set[str]:
    return {found[0] for text in {block.text for block in blocks} for found in stamps(text)}


def _reread(calls: Sequence[Call]) -> frozenset[str]:
    """The blocks in which a stamp changed at the first resume, behind the same words."""

    def shown(call: Call) -> dict[Spot, list[str]]:
        found: dict[Spot, list[str]] = {}
        for block in filter(_by_the_agent, call.prompt.blocks if call.prompt else ()):
            for stamp in stamps(block.text):
                found.setdefault(_spot(block, stamp), []).append(stamp[0])
        return found

    for before, after in pairwise(call for call in calls if call.step.isdigit()):
        if after.event == "resume":
            was = shown(before)
            return frozenset(key[0] for key, now in shown(after).items() if was.get(key, now) != now)
    return frozenset()


def _changed_numbers(before: Sequence[Block], after: Sequence[Block]) -> Iterator[tuple[str, str]]:
    """For each number that alone differs: its block's path, and a pattern that finds it by its context."""
    earlier = {block.path: block for block in before}
    for block in after:
        was = earlier.get(block.path)
        if was is None or was.digest == block.digest:
            continue
        old_pieces, new_pieces = _DIGITS.split(was.text), _DIGITS.split(block.text)
        if (between := new_pieces[::2]) != old_pieces[::2]:
            continue
        for n, (old, new) in enumerate(zip(old_pieces[1::2], new_pieces[1::2], strict=True)):
            if old != new:
                lead = "0".join(between[max(0, n - _NEARBY) : n + 1])[-_NEARBY:]
                lead_pattern = r"\d+".join(map(re.escape, lead.split("0")))
                yield block.path, rf"({lead_pattern})(?<!\d)\d+(?={re.escape(between[n + 1][:8])})"


def on_virtual_clock(
    calls: Sequence[Call],
    waits: Sequence[float],
    clocks: Clocks,
    *,
    began: float,
    start: float,
    steps: Sequence[Step] = (),
    service_start: tuple[float, float] | None = None,
    instance: int = 0,
) -> list[Call]:
    """Move a trial that really `began` then to `start`. `waits` gives each call's earlier pauses.

    A warm service has had conversations on each instance. So trials show the start of one, the `instance`.
    """
    timed = sorted(zip(calls, waits, strict=True), key=_turn_order(calls))
    turns = {index: step for index, step in enumerate(steps) if starts_process(step)}
    retimer, paced = _Retimer(clocks, began, service_start, instance), list[Call]()
    at, turn_at, day = start, start, 0
    previous, had_waited, had_turn = None, 0.0, 0
    for (call, waited), turn in zip(timed, _turns([call for call, _ in timed], list(turns)), strict=True):
        at += 0 if previous is None or _overlap(previous, call) else PACE_S
        at += max(waited - had_waited, BEFORE_RESUME_S) if turn > had_turn else waited - had_waited
        if turn > had_turn:
            nights = sum(step.next_day for step in list(turns.values())[:turn])
            # A warm trial comes back on another day than its primer, which cannot have warmed that day.
            turn_at, day = at, nights * (2 if start else 1)
        previous, had_waited, had_turn = call, waited, max(turn, had_turn)
        if (prompt := call.prompt) is not None:
            moment = _Moment(call.at or began, at + day * DAY, turn_at + day * DAY)
            blocks = tuple(retimer.retimed(block, moment, prompt.model) for block in prompt.blocks)
            prompt = replace(prompt, blocks=blocks)
        paced.append(
            replace(call, prompt=prompt, at=at, first_event_s=FIRST_EVENT_S, ttft_s=None, duration_s=None)
        )
    return paced


def _turns(calls: Sequence[Call], resumes: Sequence[int]) -> list[int]:
    """How many of the steps at `resumes` lie before each call. A side call goes with the next step."""
    turns = [bisect_left(resumes, int(call.step.split(".")[0])) if call.step else -1 for call in calls]
    turn = max([0, *turns])
    for index in reversed(range(len(turns))):
        turn = turns[index] = turn if turns[index] < 0 else turns[index]
    return turns


def _turn_order(calls: Sequence[Call]) -> Callable[[tuple[Call, float]], tuple[int, ...]]:
    """Sub-agents that run side by side arrive in any order, so they are put in the transcript's."""
    keys: dict[int, tuple[int, ...]] = {}
    main = 0
    for call in calls:
        place = [int(part) for part in call.step.split(".") if part]
        main += len(place) <= 1
        keys[id(call)] = (main, *place[-1:], *place) if len(place) > 1 else (main,)
    return lambda timed: keys[id(timed[0])]


def _overlap(a: Call, b: Call) -> bool:
    if not (a.event == b.event == "fork") or a.at is None or b.at is None:
        return False
    return max(a.at, b.at) < min(a.at + (a.duration_s or 0), b.at + (b.duration_s or 0))


def _by_the_agent(block: Block) -> bool:
    """What the model said and what a tool printed is history, which no clock moves."""
    return block.role != "assistant" and block.kind in ("text", "tool")


class _Moment(NamedTuple):
    real: float
    call: float
    """On the agent's virtual clock, as is `turn`: when its user turn began."""
    turn: float


class _Retimer:
    """Rewrites the clocks of one trial, whose calls it is shown in order."""

    def __init__(
        self, clocks: Clocks, began: float, service_start: tuple[float, float] | None, instance: int
    ) -> None:
        self._clocks, self._began = clocks, began
        self._service_start, self._started = service_start, _SERVICE_STARTED - instance * MINUTE
        self._start_times: set[Reading] = set()
        self._found: dict[int, list[Reading]] = {}
        """By digest. Text is judged when it first appears, or the present could catch up with it."""
        self._first_shown: dict[str, float] = {}
        self._rewritten: dict[tuple[int, tuple[float, ...]], tuple[str, int]] = {}

    def retimed(self, block: Block, moment: _Moment, model: str) -> Block:
        ticking = self._clocks.ticking.get(block.path, ())
        if ticking and not any(each.period == 1 for each in self._readings(block, moment)):
            text = block.text
            for number in ticking:
                text = number.sub(rf"\g<1>{int(moment.call):06d}", text)
            block = with_text(block, text)
        found = self._readings(block, moment) if ticking or _by_the_agent(block) else []
        if not found:
            return block
        key = block.digest, tuple(self._shown(each, block.path, moment) for each in found)
        if key not in self._rewritten:
            text = _respelt(block.text, found, key[1])
            # A Wednesday must not cost more than a Monday.
            self._rewritten[key] = text, estimate_tokens(text, model) - estimate_tokens(block.text, model)
        text, more_tokens = self._rewritten[key]
        if own := block.own:  # A stamp in front of the user's words may have changed its length.
            ahead = [each for each in found if each.end <= own.offset]
            offset = len(_respelt(block.text[: own.offset], ahead, key[1][: len(ahead)]))
            block = replace(block, own=own._replace(offset=offset))
        return replace(with_text(block, text), tokens=block.tokens + more_tokens)

    def _readings(self, block: Block, moment: _Moment) -> list[Reading]:
        if block.digest not in self._found:
            self._found[block.digest] = [
                each
                for each in readings(block.text, self._began, moment.real)
                # To rewrite a date that is no clock does no harm, since it stays the same between trials.
                if each.period == DAY
                or not (each.doubtful or (each.period == 1 and each.stamp[0] in self._clocks.fixed))
            ]
            if spots := self._clocks.minutes:
                unsure = unsure_minutes(block.text, self._began, moment.real)
                self._found[block.digest] += (each for each in unsure if _spot(block, each.stamp) in spots)
            self._start_times.update(early := start_times(block, self._clocks, self._service_start))
            by_end = {each.end: each for each in (*self._found[block.digest], *early)}
            self._found[block.digest] = [by_end[end] for end in sorted(by_end)]
        return self._found[block.digest]

    def _shown(self, reading: Reading, path: str, moment: _Moment) -> float:
        if reading in self._start_times:
            return self._started
        if reading.period == 1 and path in self._clocks.ticking:
            return moment.call
        # A short pause cannot show whether a minute ticks within a turn, so it is priced as if it did not.
        if reading.period == MINUTE and path in self._clocks.reread:
            return moment.turn
        return self._first_shown.setdefault(
            reading.stamp[0], moment.call if reading.period == 1 else moment.turn
        )


def _respelt(text: str, found: Sequence[Reading], shown: Sequence[float]) -> str:
    for (stamp, end, *_), virtual in zip(reversed(found), reversed(shown), strict=True):
        zone = " UTC" if end > stamp.end() else ""
        text = text[: stamp.start()] + _spelt_like(stamp, _START + int(virtual)) + zone + text[end:]
    return text


def _spelt_like(stamp: re.Match[str], seconds: int) -> str:
    text, when, clock = stamp[0], time.gmtime(seconds), TIME_OF_DAY.search(stamp[0])
    if not clock:
        if stamp.lastgroup == "date":
            return _calendar_like(text, when)
        return f"{seconds}.000" if "." in text else str(seconds).ljust(len(text), "0")
    rest = re.sub(r"[.,]\d+", ".000", text[clock.end() :])
    rest = re.sub(r"\d", "0", rest).translate(str.maketrans("Pp-", "Aa+"))
    hour = time.strftime("%H:%M:%S" if clock[3] else "%H:%M", when)
    return _calendar_like(text[: clock.start()], when) + hour + rest


def _calendar_like(text: str, when: time.struct_time) -> str:
    """Names are shortened, since "May" does not say which form the agent uses."""
    small = [part.start() for part in _DIGITS.finditer(text) if len(part[0]) < 4]

    def spelt(part: re.Match[str]) -> str:
        if part[0].isspace():
            return " "
        if part[0].isalpha():
            return _WEEKDAYS[when.tm_wday] if part[0].startswith(_WEEKDAYS) else "Nov"
        if part.start() not in small:
            return str(when.tm_year)
        return str(when.tm_mday if part.start() == small[-1] else when.tm_mon)

    return _CALENDAR_PART.sub(spelt, text)
