"""Dates and times in a prompt that tell the present, known by their value."""

import math
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple

from cacheeval.cache.layout import lay_out
from cacheeval.cache.markers import breakpoints
from cacheeval.cache.rules import RuleBook
from cacheeval.core.exchange import Call
from cacheeval.core.findings import Break
from cacheeval.core.prompt import Block, Prompt
from cacheeval.core.usage import HOUR, MINUTE, Usage
from cacheeval.diagnose.lineage import SUBSTANTIAL
from cacheeval.diagnose.loss import reread_saving
from cacheeval.diagnose.places import place_of
from cacheeval.diagnose.text import VALUE, around
from cacheeval.pricing import PriceBook

DAY = 24 * HOUR
INSTANCES = 3
"""How many a service is taken to have in production."""
_ZONE_STEP = 15 * MINUTE
"""The agent's time zone is not known, but every zone is a whole number of these from UTC."""
_USUAL_ZONE_STEP = 30 * MINUTE
_ZONES = (-12, 0, 14)
"""Hours from UTC. Between them they have every date that is today somewhere."""
_DRIFT = 3 * MINUTE
"""From the start of a trial to its first request, at most."""
_NEARBY = 40
TIME_OF_DAY = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?")
_ZONE = re.compile(r"(?: (?:UTC|[A-Z]{1,3}T)\b)?(?: ?[+-]\d\d(?::?\d\d)?\b(?: \([\w :+-]{3,40}\))?)?")
_SAYS_NOW = re.compile(
    r"(?:\b(?:today|now|current\w*|it is|it's|time is)\b[^.\n]{0,30}"
    r"|(?:^|[\n<\"-])\W*(?:date|time|date_?time)\W{1,4}"
    r"|\btime:\W{0,3})$",
    re.IGNORECASE,
)


class Reading(NamedTuple):
    """A date or a time that the agent seems to have read from its clock."""

    stamp: re.Match[str]
    end: int
    """Of the stamp and the name of its zone."""
    period: int
    """The seconds for which it stays the same."""
    doubtful: bool = False
    """Fixed text, such as opening hours or a deadline, could well match the present as closely."""


@lru_cache(64)
def stamps(text: str) -> tuple[re.Match[str], ...]:
    """All that is spelt like a date or a time."""
    return tuple(found for found in VALUE.finditer(text) if found.lastgroup in ("timestamp", "date"))


def readings(text: str, since: float, until: float) -> Iterator[Reading]:
    """The stamps that show a moment between those two, in any time zone."""
    for stamp in stamps(text):
        if found := _as_reading(stamp, since, until):
            zone = _ZONE.match(text, stamp.end()) if ":" in stamp[0] else None
            yield Reading(stamp, zone.end() if zone else stamp.end(), *found)


def unsure_minutes(text: str, since: float, until: float) -> Iterator[Reading]:
    """Times with no seconds that show the present in some zone, with nothing to say that they mean it."""
    earliest = since // MINUTE * MINUTE
    for stamp in stamps(text):
        if (clock := TIME_OF_DAY.match(stamp[0])) and not clock[3]:
            ahead = int(clock[1]) * HOUR + int(clock[2]) * MINUTE - earliest
            known = _as_reading(stamp, since, until)
            if ahead % _USUAL_ZONE_STEP <= until - earliest and (known is None or known[1]):
                yield Reading(stamp, stamp.end(), MINUTE)


def _as_reading(stamp: re.Match[str], since: float, until: float) -> tuple[int, bool] | None:
    text, clock = stamp.string, TIME_OF_DAY.search(stamp[0])
    if stamp.lastgroup == "timestamp" and not clock:
        return (1, False) if int(since) <= int(stamp[0][:10]) <= until else None
    days = {datetime.fromtimestamp(at + zone * HOUR, UTC).date() for at in (since, until) for zone in _ZONES}
    calendar = stamp[0][: clock.start()] if clock else stamp[0]
    if calendar and not any(_spells(calendar, day) for day in days):
        return None
    labelled = bool(_SAYS_NOW.search(text[max(0, stamp.start() - 60) : stamp.start()]))
    if not clock:
        return DAY, not labelled
    period = 1 if clock[3] else MINUTE
    earliest = since // period * period
    ahead = int(clock[1]) * HOUR + int(clock[2]) * MINUTE + int(clock[3] or 0) - earliest
    if ahead % _ZONE_STEP > until - earliest:
        return None
    beside = f"{text[max(0, stamp.start() - _NEARBY) : stamp.start()]} {text[stamp.end() :][:_NEARBY]}"
    if clock[3] or calendar or any({day.year, day.day} <= set(_numbers(beside)) for day in days):
        return period, False
    zones = (0, time.localtime(until).tm_gmtoff)
    nearby = any((ahead - zone) % (12 * HOUR) <= until - earliest for zone in zones)
    return (period, not nearby) if labelled else None


def _spells(text: str, day: date) -> bool:
    numbers = sorted(_numbers(text))
    if day.strftime("%b") in text:
        return numbers in ([day.day], [day.day, day.year])
    return numbers == sorted((day.day, day.month, day.year))


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


def latent_clocks(
    prompt: Prompt,
    now: float,
    rules: RuleBook | None = None,
    prices: PriceBook | None = None,
    *,
    every_s: float = MINUTE,
    start_times: Callable[[Block], Sequence[Reading]] = lambda _: (),
) -> list[Break]:
    """At most one break, for a conversation that starts `every_s` after the last. `now` is the real time.

    The loss is an average: the shared prefix is written again whenever the clock has moved in between.
    With `start_times`, which a service read as it started, it is written again whenever an instance was idle.
    """
    family = (rules or RuleBook()).of(prompt)
    if family is None or family.style == "none" or prompt.cache_object:
        return []
    layout = lay_out(prompt, family)
    head = sum(block.section != "messages" for block in layout.blocks[: len(layout.prefixes)])
    if layout.sizes[head] < family.minimum:
        return []
    points, found = breakpoints(layout) if family.uses_markers else (), []
    for index, block in enumerate(layout.blocks[:head]):
        early = {each.end: each for each in start_times(block)}
        present = {each.end: each for each in readings(block.text, now, now + _DRIFT)}
        for match, end, period, doubtful in (present | early).values():
            # Seconds change by themselves, and are found then.
            if end not in early and (period < MINUTE or (period == DAY and doubtful)):
                continue
            if family.uses_markers:
                safe = layout.sizes[max((length for length, _ in points if length <= index), default=0)]
            else:
                safe = layout.sizes[index] + block.tokens * match.start() // len(block.text)
            behind = layout.sizes[head] - (safe if safe >= family.minimum else 0)
            if behind < SUBSTANTIAL:
                continue  # It follows the shared part, where it belongs.
            usage = Usage(behind, 0, {points[0][1]: behind} if points else {})
            call = Call(prompt.dialect, prompt.model)
            usd = reread_saving(prices, call, usage, behind) if prices else None
            if end in early:
                lifetime = points[0][1] if points else family.ttls[0]
                share = math.exp(-lifetime / (INSTANCES * every_s)) - math.exp(-lifetime / every_s)
                what = (
                    "a timestamp is fixed when the service starts, so each instance has a prefix of its own "
                    f"to keep warm, until it restarts. The loss is a forecast, for {INSTANCES} instances and"
                )
            else:
                share = min(1.0, every_s / period)
                what = "today's date changes every day" if period == DAY else "a clock changes every minute"
                what += ", and the shared prefix is then written again. The loss is a forecast, for"
            found.append(
                Break(
                    "dynamic-value",
                    f"{block.path}, character {match.start()}",
                    f"{what} conversations that start {every_s:g} s apart",
                    math.ceil(behind * share),
                    None if usd is None else usd * share,
                    prompt.blocks.index(block),
                    around(block.text, match.start(), match.end(), match[0]),
                )
            )
    return sorted(found, key=lambda each: -each.lost_tokens)[:1]


def unseen(latent: Iterable[Break], happened: Iterable[Break]) -> list[Break]:
    """The latent clocks that were not seen to move. Another value in the same block is another fault."""
    moved = {(found.block, place_of(found)) for found in happened if found.cause == "dynamic-value"}
    return [clock for clock in latent if (clock.block, place_of(clock)) not in moved]
