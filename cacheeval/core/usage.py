"""Tokens and dollars, in one form for every API. Unknown is None, never 0."""

from msgspec import Struct

MINUTE, HOUR = 60, 3600
LAST_SECOND = 2.0**37
"""In the year 6325. No true time, count or cost is as large."""
IMAGE_TIER = "image"
"""The tier of an image model's image tokens, whose rates are not those of its text."""


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    total: int
    """The whole input: read + written + plain."""
    read: int | None = 0
    """None when the server does not report cache use."""
    writes: dict[int, int] = {}
    """Tokens written, by the entry's lifetime in seconds."""
    output: int | None = 0
    """Includes reasoning. None when the stream ended before saying."""
    reasoning: int = 0
    model: str = ""
    """Set when these tokens bill at another model than the call's."""
    tier: str = ""
    """The price tier that the response names: batch, flex, priority, fast and so on."""
    region: str = ""
    """Set when regional processing carries a surcharge."""
    billed: bool = True
    passes: tuple["Usage", ...] = ()
    """Inner passes that are priced one by one. The counts above are their sums."""
    stored_token_hours: float = 0.0
    """Storage that an explicit cache object commits to."""
    uses: dict[str, int] = {}
    """Billable uses of the provider's own tools, by their fee's name in `FEES`. They are in no pass."""
    fees_usd: float = 0.0
    """Fees that the response states in dollars, in place of `uses`."""
    tool_passes: tuple["Usage", ...] = ()
    """The tokens of a model that a tool ran. They are priced as fees, and are in no count above."""
    containers: dict[str, int] = {}
    """The gigabytes of each container in `uses`, by its id, until it is known which were already paid for."""
    disputed: bool = False
    """Its source gives two different figures for one of the cache's counts."""

    @property
    def written(self) -> int:
        return sum(self.writes.values())

    def written_for(self) -> tuple[int, int]:
        """The tokens written, and the shortest lifetime of any of them. Both are 0 where there are none."""
        written = shortest = 0
        for ttl, tokens in self.writes.items():
            written += tokens
            if tokens and not 0 < shortest < ttl:
                shortest = ttl
        return written, shortest

    @property
    def plain(self) -> int:
        return self.total - (self.read or 0) - sum(self.writes.values())

    @property
    def consistent(self) -> bool:
        counts = *self.writes.values(), *self.uses.values()
        return not self.disputed and min(self.plain, self.read or 0, self.output or 0, *counts) >= 0

    @property
    def has_fees(self) -> bool:
        return bool(self.uses or self.fees_usd or self.tool_passes)


class Cost(Struct, frozen=True, omit_defaults=True, gc=False):
    """Dollars, by kind."""

    plain: float = 0.0
    read: float = 0.0
    write: float = 0.0
    output: float = 0.0
    storage: float = 0.0
    incomplete: bool = False
    """Some usage went unreported: unknown reads are billed as plain input, and unknown output is left out."""
    fees: float = 0.0
    """For the provider's own tools, such as web search."""

    @property
    def usd(self) -> float:
        return self.plain + self.read + self.write + self.output + self.storage + self.fees

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.plain + other.plain,
            self.read + other.read,
            self.write + other.write,
            self.output + other.output,
            self.storage + other.storage,
            self.incomplete or other.incomplete,
            self.fees + other.fees,
        )


class Rates(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A model's prices in dollars per million tokens, as a user states them."""

    input: float
    output: float
    read: float | None = None
    write: float | None = None
    """For the short lifetime (5 or 30 minutes). Where absent, writes bill as input."""
    write_long: float | None = None
    """For the long lifetime (1 or 12 hours)."""
    storage: float | None = None
    """Per hour."""
    web_search: float | None = None
    """This and those below are fees, in dollars per 1,000 uses."""
    web_search_preview: float | None = None
    file_search: float | None = None
    maps_search: float | None = None
    x_search: float | None = None
    code_run: float | None = None
    container: float | None = None
    """A use is one gigabyte for one session."""
    image: float | None = None
    request: float | None = None
    other_tool: float | None = None


FEES = Rates.__struct_fields__[Rates.__struct_fields__.index("web_search") :]
