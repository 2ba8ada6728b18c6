"""Whether a prompt's standing text has changed, where part of it differs between conversations.

A digest of the whole is then new each time. So each sentence sets a bit, as does each pair of neighbours, and
the bits that all conversations set are the standing text's. As with `shape`, only word lengths count.
"""

import re
import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from itertools import pairwise
from operator import and_, or_

from cacheeval.core.differences import CallTraits, Sentences
from cacheeval.core.prompt import Prompt
from cacheeval.differences.chance import ENOUGH_TO_BE_CONSTANT

SYSTEM, TOOLS = "system text", "tool definitions"
_BYTES = 1024
_BREAK = re.compile(r"\n|[.!?] ")


def sentences_of(prompt: Prompt) -> dict[str, Sentences]:
    tools = sorted(block.text for block in prompt.blocks if block.section == "tools")
    system = [block.text for block in prompt.blocks if block.section == "system"]
    named = {TOOLS: tuple(tools), SYSTEM: tuple(system)}
    return {name: Sentences(bits := _bits(texts), bits) for name, texts in named.items() if texts}


def merged_sentences(groups: Sequence[CallTraits]) -> dict[str, Sentences]:
    groups = [group for group in groups if group.seen.calls]
    merged = {}
    for name in sorted({name for group in groups for name in group.sentences}):
        each = {group.sentences.get(name, Sentences()) for group in groups}
        always = reduce(and_, _numbers(one.always for one in each))
        ever = reduce(or_, _numbers(one.ever for one in each))
        merged[name] = Sentences(always.to_bytes(_BYTES), ever.to_bytes(_BYTES))
    return merged


def reworded(name: str, old: CallTraits, new: CallTraits) -> bool:
    """Whether one version always sends a sentence that the other never does."""
    was, now = old.sentences.get(name), new.sentences.get(name)
    if not (was and now) or min(old.seen.trials, new.seen.trials) < ENOUGH_TO_BE_CONSTANT:
        return False
    pairs = _numbers((was.always, now.ever)), _numbers((now.always, was.ever))
    return any(always & ~ever for always, ever in pairs)


def _numbers(masks: Iterable[bytes]) -> list[int]:
    return [int.from_bytes(mask) for mask in masks]


@lru_cache(maxsize=64)
def _bits(texts: tuple[str, ...]) -> bytes:
    codes = [_code(sentence) for text in texts for sentence in _BREAK.split(text)]
    bits = bytearray(_BYTES)
    for code in (*codes, *(3 * first + second >> 8 for first, second in pairwise([0, *codes]))):
        bits[code // 8 % _BYTES] |= 1 << code % 8
    return bytes(bits)


@lru_cache(maxsize=4096)
def _code(sentence: str) -> int:
    return zlib.crc32(repr([*map(len, sentence.split())]).encode())
