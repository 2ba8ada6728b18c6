"""The ledgers of `cacheeval watch`: calls without their prompts, each with its diagnosis."""

from collections.abc import Iterator

from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.core.exchange import Call
from cacheeval.core.findings import Reuse
from cacheeval.core.usage import LAST_SECOND
from cacheeval.importers.formats import Reader
from cacheeval.importers.source import Source
from cacheeval.store.watched import FORMAT, Entry


class Watched(Reader):
    def calls(self, source: Source) -> Iterator[Call]:
        # A line of hindsight joins the call before it, so each call is held back until the next.
        held: Call | None = None
        for number, entry in source.records(Entry):
            if entry.cacheeval_watch != FORMAT:
                raise InputError("another release of cacheeval wrote this, in another format", line=number)
            if not _is_possible(entry):
                source.problem(number, "it holds no call, or a time, count or cost that is out of range")
                continue
            if entry.call is not None:
                if held is not None:
                    yield held
                held = source.checked(entry.call, number)
            if held is not None and entry.hindsight:
                reuse = held.reuse or Reuse(None, None)
                held.reuse = replace(reuse, breaks=reuse.breaks + entry.hindsight)
        if held is not None:
            yield held


def _is_possible(entry: Entry) -> bool:
    call, breaks = entry.call, entry.hindsight
    numbers: list[float | None] = []
    if call is not None:
        numbers += (call.at, call.first_event_s, call.ttft_s, call.duration_s)
        if call.usage:  # One that is negative is named as impossible usage, and kept.
            numbers += (abs(call.usage.total), abs(call.usage.output or 0))
        if call.reuse:
            predicted = call.reuse.predicted
            numbers += (call.reuse.lost_tokens, abs(predicted.total) if predicted else None)
            breaks += call.reuse.breaks
    for found in breaks:
        numbers += (abs(found.lost_tokens), abs(found.lost_usd or 0))
    return bool(numbers) and all(0 <= number < LAST_SECOND for number in numbers if number)
