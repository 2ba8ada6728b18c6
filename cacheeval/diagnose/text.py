"""How one text differs from another: where, and whether by a value, an order or its wording."""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate, takewhile
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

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
MAY_BE_A_VALUE = r"(?=[A-Za-z_]*+\d|[A-Z][a-z]{2}|[a-fA-F]{8})"
"""Most words of a prompt fail this, which is four times as quick as trying each kind of value on them."""
VALUE = re.compile(
    rf"\b{MAY_BE_A_VALUE}"
    rf"(?:(?P<timestamp>(?:{_DATE}(?:T|,? (?:at )?))?{_TIME}|1[6-9]\d{{8}}(?:\d{{3}}|\.\d+)?\b)"
    rf"|(?P<date>{_DATE}|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b)"
    r"|(?P<id>[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|(?=[\d_]*[A-Za-z])(?=[A-Za-z_]*\d)\w+"
    r"|[0-9a-f]{8,}\b)"
    r"|(?P<number>\d+(?:[.,]\d+)*))"
)
_ITEM = re.compile(r"""(?:[^\s,;|"'`\[\](){}\\]|\\(?!n))+""")
_CONTEXT = 80
_LONGEST_EXCERPT = 240
_MOST_EDITS = 12
_LABEL = 16  # characters in front of a value that tell it from another
_LABELLED = re.compile(r".*[:=]|.*\s")
_INTRODUCED = re.compile(r"[:=\0]")  # by a label, or by another value
_WORD = re.compile(r'[^\s"]+')
_VALUE_WORDS, _VALUE_LENGTH = 3, 160  # the most that a name or a path takes
_LONGEST_FRAME = 40  # words from a line's first value to its last

Nature = Literal["value", "words", "order", "wording"]
"""A value is known by its spelling. A few words may be a value too, such as a name or a path."""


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


def label(shown: Excerpt) -> str:
    """The words that lead up to a value in its line, which stay the same while it changes."""
    lead = _LABELLED.match(VALUE.sub("", shown.before.rpartition("\n")[2]))
    return re.sub(r"[\d\W]+", " ", lead[0]).strip()[-_LABEL:] if lead else ""


def edits(old: str, new: str) -> list[Edit]:
    """In the order of the text: each value that changed, each reworded passage, and the first reordering."""
    opening, close = common_ends(old, new)
    start = old.rfind("\n", 0, opening) + 1
    after = new.find("\n", len(new) - close)
    kept = len(new) - after if after >= 0 else 0
    was, now = old[start : len(old) - kept], new[start : len(new) - kept]
    whole = _excerpt(old, new, opening, close)
    if _same_items(was, now):
        return [Edit("order", opening, whole)]
    found: list[Edit] = []
    for passage in _passages(was.split("\n"), now.split("\n"), new, start):
        found += _distinct(passage, reordered=any(edit.nature == "order" for edit in found))
        if len(found) >= _MOST_EDITS:
            break
    first, *rest = [_in_both(edit, old) for edit in found[:_MOST_EDITS]] or [Edit("wording", opening, whole)]
    if first.nature == "wording" and "\n" not in new[opening : first.at].lstrip():
        return [Edit("wording", opening, whole), *rest]
    if first.at > opening:
        return [Edit("wording", opening, whole), first, *rest]
    return [Edit("order", opening, first.excerpt) if first.nature == "order" else first, *rest]


def _in_both(edit: Edit, old: str) -> Edit:
    """The lines around an edit are shown as the old text's too, so they end where the next edit is."""
    *above, before = edit.excerpt.before.split("\n")
    after, *below = edit.excerpt.after.split("\n")
    above = list(takewhile(lambda line: f"{line}\n" in old, reversed(above)))[::-1]
    below = list(takewhile(lambda line: f"\n{line}" in old, below))
    shown = replace(edit.excerpt, before="\n".join([*above, before]), after="\n".join([after, *below]))
    return replace(edit, excerpt=shown)


def narrowed(edit: Edit) -> Edit:
    """From the words that differ to the characters."""
    shown = edit.excerpt
    opening, close = common_ends(shown.was, shown.now)
    start, text = len(shown.before), shown.before + shown.now + shown.after
    was = shown.was[opening : len(shown.was) - close]
    return Edit(
        edit.nature, edit.at + opening, around(text, start + opening, start + len(shown.now) - close, was)
    )


def _distinct(passage: list[Edit], *, reordered: bool) -> Iterator[Edit]:
    """Among reworded lines, a line that differs by a few words is more of the same."""
    reworded, seen = any(edit.nature == "wording" for edit in passage), {"order"} if reordered else set()
    for edit in passage:
        nature = "wording" if reworded and edit.nature == "words" else edit.nature
        if nature not in seen:
            yield Edit(nature, edit.at, edit.excerpt, edit.value)
        if reworded or nature == "order":
            seen.add(nature)


def _passages(was: list[str], now: list[str], new: str, start: int) -> Iterator[list[Edit]]:
    """The edits of each run of changed lines."""
    before, after = {line: at for at, line in enumerate(was)}, set(now)
    gone = [line for line in reversed(was) if line not in after]
    by_shape = {VALUE.sub("\0", line): line for line in gone}
    by_items = {_items(line): line for line in gone}
    stayed = (line for line in was if line in after)
    # A line that is repeated more or less often shifts its neighbours without any having moved.
    permuted = sorted(line for line in was if line in after) == sorted(line for line in now if line in before)
    passage: list[Edit] = []
    place = 0  # in `was`, of the line that stood where this one stands
    for at, line in zip(accumulate((len(line) + 1 for line in now), initial=start), now, strict=False):
        replaced = was[place] if place < len(was) and was[place] not in after else None
        place += 1
        if line in before:
            if permuted and (other := next(stayed)) != line:
                passage.append(_edit("order", other, line, new, at))
            elif line.strip():
                yield passage
                passage, place = [], before[line] + 1
        elif (earlier := by_items.get(_items(line))) is not None and _same_items(earlier, line):
            passage.append(_edit("order", earlier, line, new, at))
        elif (earlier := by_shape.get(VALUE.sub("\0", line))) is not None:
            passage.append(_value_edit(earlier, line, new, at))
        elif replaced is not None and _differs_by_words(replaced, line):
            passage.append(_words_edit(replaced, line, new, at))
        else:
            passage.append(_edit("wording", gone[-1] if gone else "", line, new, at))
    yield passage


def _differs_by_words(was: str, now: str) -> bool:
    """Whether both lines are one frame, with other words filled in."""
    was, now = VALUE.sub("\0", was), VALUE.sub("\0", now)
    start, was_end, now_end = _differing_words(was, now)
    old, new = _WORD.findall(was[start:was_end]), _WORD.findall(now[start:now_end])
    if max(len(old), len(new)) > _LONGEST_FRAME:
        return False
    filled = [
        max(old[i:next_i], new[j:next_j], key=len)
        for change, i, next_i, j, next_j in SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        if change != "equal"
    ]
    if any(len(words) > _VALUE_WORDS or len("".join(words)) > _VALUE_LENGTH for words in filled):
        return False
    changed, total = sum(map(len, filled)), max(len(_WORD.findall(line)) for line in (was, now))
    return total == 1 or total >= changed + _VALUE_WORDS or bool(_INTRODUCED.search(now[:now_end]))


def _differing_words(was: str, now: str) -> tuple[int, int, int]:
    """Where the words that differ start, and where they end in each line."""
    start, close = common_ends(was, now)
    while start and _WORD.match(now[start - 1]):
        start -= 1
    while close and _WORD.match(now[-close]):
        close -= 1
    return start, len(was) - close, len(now) - close


def _words_edit(was: str, now: str, new: str, line_at: int) -> Edit:
    """Words that change with a clock, such as the name of its zone, are part of the clock."""
    start, was_end, now_end = _differing_words(was, now)
    for earlier, later in zip(_clocks(was), _clocks(now), strict=False):
        if earlier[0] != later[0]:
            start = min(start, later.start())
            shown = around(new, line_at + start, line_at + now_end, was[start:was_end])
            return Edit("value", line_at + start, shown, later.lastgroup or "")
    return Edit("words", line_at + start, around(new, line_at + start, line_at + now_end, was[start:was_end]))


def _clocks(line: str) -> Iterator[re.Match[str]]:
    return (found for found in VALUE.finditer(line) if found.lastgroup in ("timestamp", "date"))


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
