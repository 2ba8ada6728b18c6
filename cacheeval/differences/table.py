"""The rows of `table.toml`, and which of them a field falls under."""

import math
import re
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct

from cacheeval.core.differences import DifferenceKind, SettledBy

# Settings that are no single field of a request.
LIFETIME, SIDE_CALL, DEFERRED, KEYS = "cache lifetime", "side call", "deferred tools", "API keys"
CACHE_KEY, MARKERS = "cache key", "markers before the messages"

_WRAPPERS = re.compile(
    r"^((text_)?generation_config\.|inference_config\.|additional_model_request_fields\.)+"
)
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


class Row(Struct, frozen=True, forbid_unknown_fields=True):
    fields: dict[str, list[str]]
    kind: DifferenceKind
    """The class of a change, in a mode that cannot measure it."""
    less: DifferenceKind | None = None
    """The class of a change that is known to go down, where that is another."""
    order: list[str] = []
    """Its values, cheapest first. Numbers need none, and -1 is no limit."""
    default: str = ""
    model_defaults: list[tuple[str, str]] = []
    """Patterns of models' names, each with a default that replaces `default`. The first match counts."""
    same_as_unset: list[str] = []
    one_setting: bool = False
    """The fields are spellings of one thing, so moving from one to another is no difference."""
    presence: bool = False
    """Only whether it is sent matters."""
    shown: bool = False
    """Its values are the provider's own words, which are safe to publish."""
    is_tier: bool = False
    """Its value names a price tier."""
    steers: bool = False
    """Hosts route by it."""
    in_prefix: bool = False
    """It decides what conversations have in common."""
    main_only: bool = False
    only_simulated: bool = False
    """The gateway hides it from the provider, so a paid run cannot price it."""
    settled_by: SettledBy = "live"
    detail: str = ""

    def default_for(self, model: str) -> str:
        return next((value for name, value in self.model_defaults if re.search(name, model)), self.default)

    def rank(self, value: str) -> float | None:
        """Higher may cost more. None for a value whose place is not known."""
        if value in self.order:
            return self.order.index(value)
        if self.presence:
            return bool(value)
        if not self.order and re.fullmatch(r"-1|\d+", value):
            return math.inf if value == "-1" else int(value)
        return None


UNKNOWN = Row({}, "unknown", detail="cacheeval does not know this setting")


@cache
def rows() -> list[Row]:
    table = Path(__file__).with_name("table.toml").read_bytes()
    return msgspec.toml.decode(table, type=dict[str, list[Row]])["row"]


@cache
def _rows_by_field(dialect: str) -> dict[str, Row]:
    return {field: row for scope in ("any", dialect) for row in rows() for field in row.fields.get(scope, ())}


@lru_cache(maxsize=4096)
def plain_field(name: str) -> str:
    """As the table spells it."""
    return name if " " in name else _WRAPPERS.sub("", _HUMP.sub("_", name).lower())


@lru_cache(maxsize=4096)
def row_of(dialect: str, name: str) -> Row:
    known, field = _rows_by_field(dialect), plain_field(name)
    if " " in field:
        patterns = (row for pattern, row in known.items() if "*" in pattern and fnmatchcase(field, pattern))
        return known.get(field) or next(patterns, UNKNOWN)
    while field and field not in known:
        field = field.rpartition(".")[0]
    return known.get(field, UNKNOWN)


@lru_cache(maxsize=4096)
def has_rows_below(dialect: str, name: str) -> bool:
    """Whether an object is read field by field. The keys of any other may be the user's own."""
    stem = plain_field(f"{name}.")
    return any(field.startswith(stem) for field in _rows_by_field(dialect))
