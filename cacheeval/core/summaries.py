"""Whether a text asks the model to summarise its own conversation."""

import re
from functools import lru_cache

_SUMMARY = re.compile(
    r"\b(?:summari[sz]\w+|summary|compact\w*|condens\w+|checkpoint|state.snapshot)\b", re.IGNORECASE
)
_ITSELF = re.compile(
    r"\b(?:(?:conversation|transcript|session)s?|context|history|so far|above)\b", re.IGNORECASE
)
_ORDER = re.compile(
    r"\bsummari[sz]e\b|\b(?:compact|condense) (?:the|this|our)\b"
    r"|\b(?:create|write|provide|generate|produce|give|make|output|reply|respond)\b"
    r"[^.\n]{0,60}\b(?:summary|snapshot|checkpoint)\b",
    re.IGNORECASE,
)
_NEAR = 400  # characters; any long text holds both kinds of word somewhere


def names_summary(text: str) -> bool:
    return bool(_SUMMARY.search(text))


@lru_cache(16)  # Every conversation of a run opens with the same system text.
def asks_for_summary(text: str) -> bool:
    """It speaks of a summary of the conversation. That is enough for a call known to be outside the task."""
    return _is_about_itself(_SUMMARY, text)


def orders_summary(text: str) -> bool:
    """It tells the model to write one. Within a conversation, a mere mention is not enough."""
    return asks_for_summary(text) and _is_about_itself(_ORDER, text)


def _is_about_itself(words: re.Pattern[str], text: str) -> bool:
    return any(
        _ITSELF.search(text, max(0, found.start() - _NEAR), found.end() + _NEAR)
        for found in words.finditer(text)
    )
