"""The ledgers of `cacheeval watch`: calls without their prompts, each with its diagnosis."""

from collections.abc import Iterator

from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.core.exchange import Call
from cacheeval.core.findings import Reuse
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
            if entry.call is not None:
                if held is not None:
                    yield held
                held = source.checked(entry.call, number)
            if held is not None and entry.hindsight:
                reuse = held.reuse or Reuse(None, None)
                held.reuse = replace(reuse, breaks=reuse.breaks + entry.hindsight)
        if held is not None:
            yield held
