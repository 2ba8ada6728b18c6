"""What a request's own text shows about it, where no gateway has said."""

import re

from cacheeval.core.prompt import Block
from cacheeval.diagnose.memory import Request

SUMMARY = re.compile(r"\b(?:summar(?:y|i[sz]e)|compact|condense)", re.IGNORECASE)
_ABOUT_ITSELF = ("conversation", "transcript", "session", "so far", "history", "above")
_DELEGATES = re.compile(r"task|agent|delegate|fork", re.IGNORECASE)
QUOTE = 40  # characters that must reappear for a block to count as quoted


def early_words(block: Block) -> str:
    """Early words of a block that no way of quoting would escape or cut."""
    runs = re.findall(r"[A-Za-z0-9 _.,:=-]{12,}", block.text[:400])
    # Output in short lines has none, and can still be found where it is quoted as it stands.
    return max(runs, key=len, default=block.text).strip()[:QUOTE]


def _newest_text(request: Request, turn: range) -> str:
    last = request.blocks[-1] if request.length > max(turn.stop, request.head) else None
    return last.text if last and last.kind == "text" else ""


def asks_for_summary(request: Request, turn: range) -> bool:
    text = _newest_text(request, turn)
    if not text:
        return False
    system = (block.text for block in request.blocks[: request.head] if block.section == "system")
    places = [text[:400], text[-400:], *([] if turn else (text[:400] for text in system))]
    return any(
        any(map(place.lower().__contains__, _ABOUT_ITSELF)) and SUMMARY.search(place) for place in places
    )


def is_delegated(request: Request, turn: range) -> bool:
    """Whether its newest text is the task that the last reply handed to a sub-agent."""
    task = request.blocks[-1] if _newest_text(request, turn) else None
    quote = early_words(task) if task else ""
    calls = (block for block in request.blocks[turn.start : turn.stop] if _DELEGATES.search(block.name))
    return bool(quote) and any(quote in block.text for block in calls)
