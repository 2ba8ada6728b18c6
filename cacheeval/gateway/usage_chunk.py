"""Hides the usage chunk that the gateway asked Chat Completions for, from an agent that did not."""

import re
from collections.abc import Mapping

from cacheeval.dialects import drop_usage_chunk
from cacheeval.gateway.server import Answer

_WHOLE_EVENTS = re.compile(rb".*(?:\n\r?\n|\[DONE\]\s*)", re.DOTALL)


class WithoutUsageChunk:
    def __init__(self, answer: Answer) -> None:
        self._answer, self._rest, self._streamed = answer, b"", False
        self.whole, self.cut = answer.whole, answer.cut

    async def start(self, status: int, headers: Mapping[str, str]) -> None:
        self._streamed = "event-stream" in headers.get("content-type", "")
        await self._answer.start(status, headers)

    async def write(self, chunk: bytes) -> None:
        if self._streamed:
            pending = self._rest + chunk
            end = found.end() if (found := _WHOLE_EVENTS.match(pending)) else 0
            chunk, self._rest = drop_usage_chunk(pending[:end]), pending[end:]
        if chunk:
            await self._answer.write(chunk)
