"""What a detector finds, and the words that several share."""

from msgspec import Struct

from cacheeval.core.findings import Excerpt


class Obstacle(Struct, frozen=True):
    """Something that stops a prefix from being read."""

    cause: str
    where: str
    detail: str
    index: int = 0
    """Nothing from this rendered block on can be read."""
    character: int = 0
    excerpt: Excerpt | None = None
    in_block: bool = False
    """It is in the block at `index`, not in a setting or in time."""


def expiry(ttl: int) -> Obstacle:
    detail = f"a pause outlasts the entry's lifetime of {duration(ttl)}"
    return Obstacle("ttl-expired", "between calls", detail)


def duration(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length or seconds == length:
            return count(round(seconds / length), unit)
    return count(round(seconds), "second")


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"
