"""Recorded vectors and scores. They are found by their text, so batches and order may change."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from xxhash import xxh3_64_intdigest

from cacheeval.core.exchange import Reply
from cacheeval.core.prompt import Prompt
from cacheeval.core.side_calls import Input, Retrieval
from cacheeval.script.likeness import excerpt, likeness, words_of

T = TypeVar("T")

_REWORDED = 0.5
"""The least likeness of an input to the recorded one that stands in for it."""


def as_recorded(prompt: Prompt, reply: Reply) -> Retrieval:
    assert prompt.purpose
    vectors = tuple(struct.pack(f"<{len(vector)}f", *vector) for vector in reply.vectors)
    return Retrieval(prompt.purpose, _inputs(prompt), vectors, reply.scores)


class Retrievals:
    def __init__(self, recorded: Sequence[Retrieval], others: "Retrievals | None" = None) -> None:
        """`others` has the whole suite's: a service builds its index in whichever task comes first."""
        self._others: dict[Input, bytes] = others._vectors if others else {}
        self._vectors: dict[Input, bytes] = {
            text: vector for call in recorded for text, vector in zip(call.inputs, call.vectors, strict=False)
        }
        self._scores: dict[Input, dict[Input, float | None]] = {}
        for call in recorded:
            if call.purpose == "rerank" and call.inputs:
                documents = zip(call.inputs[1:], call.scores, strict=False)
                self._scores.setdefault(call.inputs[0], {}).update(documents)

    def reply(self, reply_id: str, prompt: Prompt) -> Reply:
        """What was never recorded is left empty, for the dialect's stock value."""
        inputs = _inputs(prompt)
        if prompt.purpose == "embed":
            return Reply(reply_id, vectors=tuple(_unpacked(self._vector(each)) for each in inputs))
        scores = _nearest(inputs[0], self._scores) if inputs else None
        found = tuple(_nearest(each, scores or {}) for each in inputs[1:])
        return Reply(reply_id, scores=found if any(score is not None for score in found) else ())

    def _vector(self, text: Input) -> bytes:
        own, others = self._vectors, self._others
        exact = own.get(text) or others.get(text)
        return exact or (own and (_nearest(text, own) or _nearest(text, others))) or b""


def _inputs(prompt: Prompt) -> tuple[Input, ...]:
    texts: Iterable[str] = (block.text for block in prompt.blocks)
    return tuple(Input(xxh3_64_intdigest(text.encode(errors="replace")), excerpt(text)) for text in texts)


def _nearest(wanted: Input, recorded: Mapping[Input, T]) -> T | None:
    if wanted in recorded or not (words := words_of(wanted.excerpt)):
        return recorded.get(wanted)
    best = max(recorded, key=lambda each: likeness(words, words_of(each.excerpt)), default=None)
    return recorded[best] if best and likeness(words, words_of(best.excerpt)) >= _REWORDED else None


def _unpacked(vector: bytes) -> tuple[float, ...]:
    return struct.unpack_from(f"<{len(vector) // 4}f", vector)
