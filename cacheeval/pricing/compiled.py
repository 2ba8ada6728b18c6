"""A model's list prices, kept beside the bytecode and on its terms.

Importing genai-prices takes as long as reading 100 MB of logs, so what it said of a model is not asked again
until it or this package changes.
"""

import os
import sys
from contextlib import suppress
from datetime import date, datetime
from functools import cache
from importlib.util import cache_from_source, find_spec, source_hash
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from cacheeval.core.usage import HOUR, Rates

if TYPE_CHECKING:
    from cacheeval.pricing.catalogue import Listing

FOLDER = Path(cache_from_source(__file__)).parent
_MOST_WRITTEN = 32
"""By one process, however many models its input names."""
_written = count()


class Schedule(Struct, frozen=True):
    """Stands in for a listing whose standard prices change only on certain days."""

    model: str
    provider: str
    context_window: int | None
    cards: tuple[tuple[date, tuple[tuple[int, Rates], ...]], ...]
    """From each day on, the latest first."""
    steady_s: int = 24 * HOUR

    def card(self, when: datetime, tier: str, regional: bool) -> tuple[tuple[int, Rates], ...]:
        if not (tier or regional):
            return next(card for start, card in self.cards if start <= when.date())
        listing = _look_up(self.model, self.provider)
        return listing.card(when, tier, regional) if listing else ()


class _Saved(Struct, frozen=True):
    sources: list[tuple[int, int]]
    name: tuple[str, str]
    schedule: Schedule | None
    """None for a model with no list price."""


def find(model: str, provider: str) -> "Listing | Schedule | None":
    path = FOLDER / f"price-{source_hash(ascii((model, provider)).encode()).hex()}.json"
    # Once it is imported there is nothing to gain, and its user may have given it other prices.
    if "genai_prices" not in sys.modules:
        with suppress(OSError, msgspec.DecodeError):
            saved = msgspec.json.decode(path.read_bytes(), type=_Saved)
            if (saved.sources, saved.name) == (_sources(), (model, provider)):
                return saved.schedule
    listing = _look_up(model, provider)
    if not sys.dont_write_bytecode and next(_written) < _MOST_WRITTEN:
        with suppress(OSError, UnicodeError):
            _save(path, model, provider, listing)
    return listing


def _look_up(model: str, provider: str) -> "Listing | None":
    from cacheeval.pricing import catalogue

    return catalogue.find(model, provider)


def _save(path: Path, model: str, provider: str, listing: "Listing | None") -> None:
    from cacheeval.pricing.catalogue import is_bundled

    cards = listing.cards_by_day() if listing else ()
    if cards is None or not is_bundled():
        return
    schedule = Schedule(model, provider, listing.context_window, cards) if listing else None
    data = msgspec.json.encode(_Saved(_sources(), (model, provider), schedule))
    # One that is read half-written is no JSON, and is made again. A model's name can hold an account's id.
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)


@cache
def _sources() -> list[tuple[int, int]]:
    """The time and size of each file that a price depends on."""
    here, spec = Path(__file__).parent, find_spec("genai_prices")
    assert spec and spec.origin
    files = [*Path(spec.origin).parent.glob("*.py"), *here.glob("*.*"), here.parent / "cache/names.py"]
    return [(status.st_mtime_ns, status.st_size) for status in map(Path.stat, sorted(files))]
