"""How one text differs from another: where, and whether by a value, an order or its wording."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Literal

from msgspec import Struct

from cacheeval.cache.automatic import common_length
from cacheeval.core.findings import Excerpt

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_DATE = (
    r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
    rf"(?:\d{{4}}[-/.]\d\d[-/.]\d\d|\d\d?[/.]\d\d?[/.]\d{{4}}"
    rf"|{_MONTH} {{1,2}}\d\d?(?:st|nd|rd|th)?(?:,? \d{{4}})?(?!\d)"
    rf"|\d\d?(?:st|nd|rd|th)? {_MONTH}(?:,? \d{{4}})?)"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b)?(?:Z|[+-]\d\d:?\d\d)?"
VALUE = re.compile(
    rf"\b(?:(?P<timestamp>(?:{_DATE}(?:T|,? (?:at )?))?{_TIME}|1[6-9]\d{{8}}(?:\d{{3}}|\.\d+)?\b)"
    rf"|(?P<date>{_DATE}|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b)"
    r"|(?P<id>[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|(?=[\d_]*[A-Za-z])(?=[A-Za-z_]*\d)\w+"
    r"|[0-9a-f]{8,}\b)"
    r"|(?P<number>\d+(?:[.,]\d+)*))"
)
_ITEM = re.compile(r"""(?:[^\s,;|"'`\[\](){}\\]|\\(?!n))+""")
_CONTEXT = 80
_LONGEST_EXCERPT = 240

Nature = Literal["value", "order", "wording"]


class Edit(Struct, frozen=True):
    nature: Nature
    at: int
    """The offset in the new text: where a value starts, else the first character that differs."""
    excerpt: Excerpt
    value: str = ""
    """What kind of value changed: timestamp, date, id or number."""


def common_ends(old: str, new: str) -> tuple[int, int]:
    """The lengths of the shared opening and of the shared close, which do not overlap."""
    opening = common_length(old, new)
    return opening, common_length(old[opening:][::-1], new[opening:][::-1])


def shared_length(old: str, new: str) -> int:
    """About how many characters of `new` are also in `old`."""
    opening, close = common_ends(old, new)
    was, now = old[opening : len(old) - close], new[opening : len(new) - close]
    if not was or not now:
        return opening + close
    # Any two texts share words, but only related ones share lines or sentences.
    known = set(_phrases(was))
    return opening + close + sum(len(phrase) + 1 for phrase in _phrases(now) if phrase in known)


def resembles(old: str, new: str) -> bool:
    return old == new or 2 * shared_length(old, new) >= max(min(len(old), len(new)), 1)


def same_json(old: str, new: str) -> bool:
    """Whether both spell one JSON object or array. Text in front, such as a tool's name, must be equal."""
    start = min((at for at in (old.find("{"), old.find("[")) if at >= 0), default=-1)
    if start < 0 or old[:start] != new[:start]:
        return False
    try:
        return _canonical(old[start:]) == _canonical(new[start:])
    except (ValueError, RecursionError):
        return False


def excerpt(old: str, new: str) -> Excerpt:
    return _excerpt(old, new, *common_ends(old, new))


def edits(old: str, new: str) -> list[Edit]:
    """The first edit of each nature, in the order of the text."""
    opening, close = common_ends(old, new)
    start = old.rfind("\n", 0, opening) + 1
    after = new.find("\n", len(new) - close)
    kept = len(new) - after if after >= 0 else 0
    was, now = old[start : len(old) - kept], new[start : len(new) - kept]
    whole = _excerpt(old, new, opening, close)
    if _same_items(was, now):
        return [Edit("order", opening, whole)]
    found: dict[Nature, Edit] = {}
    for edit in _line_edits(was.split("\n"), now.split("\n"), new, start):
        found.setdefault(edit.nature, edit)
    ordered = sorted(found.values(), key=lambda edit: edit.at)
    if ordered and ordered[0].nature == "value" and ordered[0].at <= opening:
        return ordered
    if ordered and ordered[0].nature == "order" and ordered[0].at <= opening:
        return [Edit("order", opening, ordered[0].excerpt), *ordered[1:]]
    return [Edit("wording", opening, whole), *(edit for edit in ordered if edit.nature != "wording")]


def _line_edits(was: list[str], now: list[str], new: str, start: int) -> Iterator[Edit]:
    before, after = set(was), set(now)
    gone = [line for line in reversed(was) if line not in after]
    by_shape = {VALUE.sub("\0", line): line for line in gone}
    by_items = {_items(line): line for line in gone}
    stayed = (line for line in was if line in after)
    # A line that is repeated more or less often shifts its neighbours without any having moved.
    permuted = sorted(line for line in was if line in after) == sorted(line for line in now if line in before)
    for at, line in zip(accumulate((len(line) + 1 for line in now), initial=start), now, strict=False):
        if line in before:
            if permuted and (other := next(stayed)) != line:
                yield _edit("order", other, line, new, at)
        elif (earlier := by_items.get(_items(line))) is not None and _same_items(earlier, line):
            yield _edit("order", earlier, line, new, at)
        elif (earlier := by_shape.get(VALUE.sub("\0", line))) is not None:
            yield _value_edit(earlier, line, new, at)
        else:
            yield _edit("wording", gone[-1] if gone else "", line, new, at)


def _edit(nature: Nature, was: str, now: str, new: str, line_at: int) -> Edit:
    opening, close = common_ends(was, now)
    at, end = line_at + opening, line_at + len(now) - close
    return Edit(nature, at, around(new, at, end, was[opening : len(was) - close]))


def _value_edit(was: str, now: str, new: str, line_at: int) -> Edit:
    for earlier, later in zip(VALUE.finditer(was), VALUE.finditer(now), strict=False):
        if earlier[0] != later[0]:
            at = line_at + later.start()
            return Edit("value", at, around(new, at, at + len(later[0]), earlier[0]), later.lastgroup or "")
    return _edit("wording", was, now, new, line_at)


def _excerpt(old: str, new: str, opening: int, close: int) -> Excerpt:
    return around(new, opening, len(new) - close, old[opening : len(old) - close])


def around(new: str, start: int, end: int, was: str) -> Excerpt:
    before, now = new[max(0, start - _CONTEXT) : start], new[start:end]
    return Excerpt(before, was[:_LONGEST_EXCERPT], now[:_LONGEST_EXCERPT], new[end : end + _CONTEXT])


def _phrases(text: str) -> list[str]:
    return text.replace("\\n", "\n").replace(". ", ".\n").replace('","', '"\n"').split("\n")


def _listed(text: str) -> list[str]:
    return [item.rstrip(".") for item in _ITEM.findall(text.replace("\\n", "\n"))]


def _items(text: str) -> tuple[str, ...]:
    return tuple(sorted(_listed(text)))


def _same_items(old: str, new: str) -> bool:
    return len(old) == len(new) and _listed(old) != _listed(new) and _items(old) == _items(new)


def _canonical(text: str) -> str:
    return json.dumps(_unpacked(json.loads(text)), sort_keys=True)


def _unpacked(value: object) -> object:
    """OpenAI's APIs hold a call's arguments as JSON inside a string."""
    if isinstance(value, dict) and isinstance(arguments := value.get("arguments"), str):
        return {**value, "arguments": json.loads(arguments)}
    return value
