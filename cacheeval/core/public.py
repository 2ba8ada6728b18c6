"""What may be published of a request's settings and text."""

import hashlib
import re
from functools import lru_cache
from typing import Any

import msgspec

PUBLIC_WORDS = (
    *("none", "auto", "any", "tool", "required", "minimal", "low", "medium", "high", "xhigh", "max"),
    *("enabled", "disabled", "adaptive", "fast", "standard", "flex", "priority", "default", "us", "eu"),
    *("text", "audio", "image", "json_object", "json_schema", "all_turns", "current_turn", "tokens"),
    *("summarized", "omitted", "in_memory", "24h", "true", "false"),
)
_PUBLIC = re.compile("|".join((*PUBLIC_WORDS, r"-?\d{1,7}(\.\d{1,4})?")))


def shown_value(value: Any) -> str | None:
    """A value of any setting as text, if it cannot be private. A schema or a stop text can."""
    if isinstance(value, dict):
        parts = [None if isinstance(item, dict) else shown_value(item) for item in value.values()]
    elif isinstance(value, list):
        parts = [shown_value(item) for item in value]
    else:
        whole = int(value) if isinstance(value, float) and value.is_integer() else value
        text = whole.lower() if isinstance(whole, str) else msgspec.json.encode(whole).decode()
        return text if _PUBLIC.fullmatch(text) else None
    return ", ".join(filter(None, parts)) if 0 < len(parts) <= 4 and all(parts) else None


@lru_cache(maxsize=512)
def shape(text: str) -> str:
    """A hash of the text would confirm a guess at a short secret in it. One of its word lengths cannot."""
    return hashlib.sha256(re.sub(r"\S", "x", text).encode(errors="replace")).hexdigest()[:8]
