"""What `simulate` measured of an old version, with no prompt text, to stand in for it in a later run."""

import gzip
import zlib
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from cacheeval.core.differences import Traits
from cacheeval.core.errors import InputError
from cacheeval.core.findings import Alternative, Break, Part
from cacheeval.core.trial import Trial
from cacheeval.measure.trials import Measured
from cacheeval.store.private import write_atomically

_T = TypeVar("_T")


class BaseTrial(Struct, frozen=True):
    trial: Trial
    traits: Traits
    cold: Measured
    warm: Measured


class StoredBase(Struct, frozen=True):
    made: datetime
    trials: dict[str, BaseTrial]
    """The probe and the first round, by tag."""
    outline: tuple[tuple[Part, str], ...]
    """Of its first request."""
    tools: str
    """A digest of its tools' names and arguments."""
    latent_clocks: tuple[Break, ...]
    alternatives: tuple[Alternative, ...]


def write_packed(kept: object, path: Path) -> None:
    write_atomically(path, gzip.compress(msgspec.json.encode(kept), compresslevel=3))


def read_packed(path: Path, kind: type[_T]) -> _T:
    """gzip's checksum shows any damage."""
    try:
        return msgspec.json.decode(gzip.decompress(path.read_bytes()), type=kind)
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise InputError(f"this stored base cannot be read: {error}", path) from None
