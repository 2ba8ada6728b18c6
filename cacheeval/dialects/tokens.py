"""Token estimates from counts of words and marks, fitted to recorded traffic."""

import math
import re
from functools import lru_cache

from msgspec import Struct
from xxhash import xxh3_128_digest


class Sizes(Struct, frozen=True):
    """How one vendor's models turn a request into tokens."""

    name: str
    text: float
    """Tokens for each unit of `weight` in messages."""
    definitions: float
    """The same in tool definitions, which each vendor renders in a form of its own."""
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


CLAUDE = Sizes("claude", 1.08, 1.1, 6, 25, 34, 470, 1200, 2000)
DENSE_CLAUDE = Sizes("dense-claude", 1.5, 1.5, 6, 25, 34, 400, 1500, 2500)
GEMINI = Sizes("gemini", 0.93, 0.8, 2, 0, 13, 0, 1090, 560)
GPT = Sizes("gpt", 1.0, 0.69, 6, 0, 8, 0, 800, 1000)
OTHER = Sizes("other", 1.0, 1.06, 5, 7, 22, 30, 800, 1000)

# Digits, `-` and `_` count as letters, so that random ids of one length weigh the same.
_CLASSES = re.sub(rb"[^a ]", b".", re.sub(rb"[\w-]", b"a", bytes(range(128)))) + b"u" * 128
_PIECE, _MOST_KNOWN = 8192, 8192
_Counts = tuple[int, int, int]
"""Words that follow a space, marks, and bytes outside ASCII."""
_known_pieces: dict[bytes, _Counts] = {}
_OLDER_CLAUDE = re.compile(r"claude-(instant|v?[23]|4(?![.-][7-9])|[a-z]+-[34](?![.-][7-9](?!\d)))")


@lru_cache(maxsize=256)
def sizes_for(model: str) -> Sizes:
    name = model.lower()
    if "claude" in name:
        return CLAUDE if _OLDER_CLAUDE.search(name) else DENSE_CLAUDE
    if "gemini" in name or "gemma" in name:
        return GEMINI
    return GPT if re.search(r"gpt|codex|(^|/)o\d", name) else OTHER


def weight(text: str) -> float:
    """Roughly the tokens of an ordinary tokenizer: one a word or mark, and a little for length."""
    data = text.encode(errors="replace")
    words, marks, foreign = _counts(data) if len(data) <= 2 * _PIECE else _counts_by_piece(data)
    # Text with no gaps in it still splits into tokens.
    return max(0.03 * len(data) + 0.9 * words + 0.85 * marks + 0.22 * foreign, len(data) / 6.5)


def _counts(data: bytes, start: int = 0) -> _Counts:
    """From `start`, which is 1 where the first byte belongs to the piece before."""
    classes = data.translate(_CLASSES)
    foreign = 0 if data.isascii() else classes.count(b"u", start)
    return classes.count(b" a"), classes.count(b".", start), foreign


def _counts_by_piece(data: bytes) -> _Counts:
    """A long text that is new mostly repeats the pieces of an earlier one."""
    if len(_known_pieces) > _MOST_KNOWN:
        _known_pieces.clear()
    words, marks, foreign = _counts(data[:1])
    for start in range(0, len(data), _PIECE):
        piece = data[start : start + _PIECE + 1]
        if (counts := _known_pieces.get(key := xxh3_128_digest(piece))) is None:
            counts = _known_pieces[key] = _counts(piece, 1)
        words, marks, foreign = words + counts[0], marks + counts[1], foreign + counts[2]
    return words, marks, foreign


def estimate_tokens(text: str, model: str) -> int:
    return math.ceil(weight(text) * sizes_for(model).text)
