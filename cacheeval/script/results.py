"""Tool results: whether they are what the transcript expects, and recorded ones that stand in for them."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

import msgspec

from cacheeval.core.prompt import Block, newest_user_texts
from cacheeval.core.transcript import Action, Delegate
from cacheeval.script.marks import CallMark, Marks, Place


class Expectations:
    def __init__(self, marks: Marks) -> None:
        self._marks = marks
        self._due: dict[Place, Sequence[Action]] = {}
        self._reports: dict[Place, list[str]] = {}

    def expect(self, place: Place, actions: Sequence[Action]) -> None:
        self._due[place] = actions

    def forget(self, thread: Place) -> None:
        """Compaction may take a result before any step's request has shown it."""
        self._due = {place: actions for place, actions in self._due.items() if place[:-1] != thread}

    def unmet(self, blocks: Sequence[Block], upcoming: Place) -> Place | None:
        """Checks the results that this request is the first to hold, and gives the step of a wrong one."""
        thread = upcoming[:-1]
        arrived = [place for place in self._due if place[:-1] == thread and place < upcoming]
        wrong = [place for place in arrived if not self._check(blocks, place, self._due.pop(place))]
        for place, awaited in self._reports.items():
            if awaited and place[:-1] == thread:
                heard = [b.text for b in blocks if b.role != "assistant" or b.kind == "other"]
                awaited[:] = [text for text in awaited if not any(_holds(each, text) for each in heard)]
        return next(iter(wrong), None)

    def unreported(self) -> Place | None:
        """A step whose sub-agent's report never reached its parent."""
        return next((place for place, awaited in self._reports.items() if awaited), None)

    def _check(self, blocks: Sequence[Block], place: Place, actions: Sequence[Action]) -> bool:
        if not any(action.expect for action in actions):
            return True
        results = [(self._marks.in_id(b.call_id), b.text) for b in blocks if b.kind == "tool_result"]
        unmarked = [text for mark, text in results if mark is None][-len(actions) :]
        unmarked = unmarked if results else newest_user_texts(blocks)  # Results that are retold as words.
        for n, action in enumerate(actions):
            text = "\n".join([text for mark, text in results if mark == CallMark(place, n)] or unmarked)
            lacking = [expected for expected in action.expect if not _holds(text, expected)]
            if isinstance(action, Delegate):  # One in the background reports in a later message.
                self._reports.setdefault(place, []).extend(lacking)
            elif lacking:
                return False
        return True


class RecordedResults:
    """Equal calls get their results in the transcript's order, and after that the last again."""

    def __init__(self) -> None:
        self._last: dict[bytes, str] = {}
        self._unfetched: defaultdict[bytes, deque[str]] = defaultdict(deque)

    def add(self, name: str, arguments: object, result: str) -> None:
        self._unfetched[_call_key(name, arguments)].append(result)

    def fetch(self, name: str, arguments: object) -> str | None:
        key = _call_key(name, arguments)
        if waiting := self._unfetched.get(key):
            self._last[key] = waiting.popleft()
        return self._last.get(key)


def _holds(result: str, expected: str) -> bool:
    return any(form in result for form in _spellings(expected))


def _spellings(text: str) -> Iterable[str]:
    """Agents wrap results in JSON, sometimes twice, and Jinja's JSON escapes what HTML would."""
    escaped = json.dumps(text)[1:-1]
    for_html = escaped.translate({ord(sign): f"\\u{ord(sign):04x}" for sign in "<>&'"})
    return text, msgspec.json.encode(text).decode()[1:-1], escaped, for_html, json.dumps(escaped)[1:-1]


def _call_key(name: str, arguments: object) -> bytes:
    return msgspec.json.encode([name, arguments], order="sorted")
