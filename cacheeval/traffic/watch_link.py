"""What the proxy and its analyst, a process of its own, say to each other."""

from msgspec import Struct

from cacheeval.cache.rules import Rule
from cacheeval.core.exchange import Exchange
from cacheeval.core.usage import Rates


class Settings(Struct, frozen=True):
    out: str
    disk_bytes: int
    keep_exchanges: bool = False
    host: str | None = None
    prices: dict[str, Rates] = {}
    cache_rules: tuple[Rule, ...] = ()


class Parcel(Struct, array_like=True):
    """An exchange without its bodies, which follow it in the shared file."""

    exchange: Exchange
    secrets: list[str]


class Traffic(Struct):
    """The proxy's own counts."""

    requests: int = 0
    upstream_failures: int = 0
    in_flight: int = 0
    dropped: int = 0
    restarts: int = 0


class Batch(Struct):
    offset: int
    sizes: list[tuple[int, int, int]]
    """For each call in the shared file, the bytes of its parcel, its request and its response."""
    settled_until: float
    """Every call that began before this time has been handed over."""
    traffic: Traffic
    wants_page: bool


class Receipt(Struct):
    disk_error: str = ""
    page: bytes | None = None
    """The analyst's metrics, where they were asked for."""


def framed(message: bytes) -> bytes:
    return len(message).to_bytes(4) + message
