"""The words that a reviewer who has never run cacheeval would have to look up."""

import re
from collections.abc import Iterable, Iterator

from cacheeval.report.document import Command, Item, Strong, Table, Text, joined, plain

MEANINGS = {
    "Token hit rate": "the share of input tokens read from the provider's cache",
    "Cold": "a task that starts with an empty cache",
    "Warm": "a task that follows another, as in production",
    "Lost reuse": "the share of all input, cold and warm, that the cache could have supplied, and did not",
    "TTFT": "time to first token",
    "pt": "percentage points",
}
TERM = re.compile(rf"\b({'|'.join(MEANINGS)})\b", re.IGNORECASE)


def meaning(term: str) -> str:
    return next(said for word, said in MEANINGS.items() if word.lower() == term.lower())


def explained(items: Iterable[Item], *, n: str = "") -> Text:
    """The terms that `items` use. `n` is what their column of that name counts."""
    used = {term.lower() for text in _texts(items) for term in TERM.findall(plain(text))}
    found = {word: said for word, said in MEANINGS.items() if word.lower() in used}
    if n and used:
        found["n"] = f"the {n} behind a row"
    return joined(((Strong(word), f": {said}.") for word, said in found.items()), " ")


def _texts(items: Iterable[Item]) -> Iterator[Text]:
    for item in items:
        if isinstance(item, Table):
            yield from (cell for row in item.rows for cell in row.cells)
        elif not isinstance(item, Command):
            yield item
