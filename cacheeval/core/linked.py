"""Things that belong together, directly or through others."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def linked(items: Sequence[T], keys: Iterable[Iterable[Hashable]]) -> list[list[T]]:
    """`keys` has each item's. Items that share one are in one group, and all keep their order."""
    leaders = list(range(len(items)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    owners: dict[Hashable, int] = {}
    for index, own in enumerate(keys):
        for key in own:
            leaders[leader(index)] = leader(owners.setdefault(key, index))
    grouped: dict[int, list[T]] = {}
    for index, item in enumerate(items):
        grouped.setdefault(leader(index), []).append(item)
    return list(grouped.values())
