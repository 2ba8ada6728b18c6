"""Token estimates from length alone, fitted to recorded traffic (see docs/providers.md)."""

import re
from functools import lru_cache

from msgspec import Struct


class Sizes(Struct, frozen=True):
    """How one vendor's models turn a request into tokens."""

    name: str
    text_chars: float
    """Characters per token of prose."""
    json_chars: float
    """Characters per token of tool definitions, calls and results."""
    block: int
    """Framing around each block of text."""
    tool: int
    """Framing around each tool definition."""
    call: int
    """Framing around each tool call and each result."""
    preamble: int
    """The hidden instructions that come with the first tool."""
    image: int
    document: int


CLAUDE = Sizes("claude", 4.0, 3.5, 4, 15, 25, 490, 1200, 2000)
DENSE_CLAUDE = Sizes("dense-claude", 2.9, 2.7, 5, 15, 25, 300, 1500, 2500)
GEMINI = Sizes("gemini", 4.3, 4.0, 1, 0, 8, 0, 1090, 560)
GPT = Sizes("gpt", 4.5, 4.5, 5, 0, 8, 15, 800, 1000)
OTHER = Sizes("other", 4.2, 3.8, 5, 10, 12, 100, 800, 1000)

_OLDER_CLAUDE = re.compile(r"claude-(instant|v?[23]|4(?![.-][7-9])|[a-z]+-[34](?![.-][7-9](?!\d)))")


@lru_cache(maxsize=256)
def sizes_for(model: str) -> Sizes:
    name = model.lower()
    if "claude" in name:
        return CLAUDE if _OLDER_CLAUDE.search(name) else DENSE_CLAUDE
    if "gemini" in name or "gemma" in name:
        return GEMINI
    return GPT if re.search(r"gpt|codex|(^|/)o\d", name) else OTHER


def weight(text: str) -> int:
    """Length in characters of English. Other scripts take more tokens a character, roughly as in UTF-8."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def estimate_tokens(text: str, model: str) -> int:
    return -int(-weight(text) // sizes_for(model).text_chars)
