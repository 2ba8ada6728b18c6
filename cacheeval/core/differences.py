"""What a version's requests are like, and how two versions' requests differ."""

from typing import Literal

from msgspec import Struct

DifferenceKind = Literal["priced", "may_cost", "answers", "harmless", "unknown"]
SettledBy = Literal["replay", "live", "traffic", "customers", ""]

CHANGED = "changed"
"""As a new value, where the values are not shown."""
KEY_HEADER = "x-cacheeval-key"
"""Stored with a request whose key is the trial's dummy with something added: a fingerprint of that."""
OTHER_HEADERS = "x-cacheeval-other-headers"
"""Stored with a trial's request: the names of the headers whose values are not kept."""


class Seen(Struct, frozen=True, array_like=True):
    """How often a setting had one value."""

    trials: int = 0
    calls: int = 0

    def __add__(self, other: "Seen") -> "Seen":
        return Seen(self.trials + other.trials, self.calls + other.calls)


class Sentences(Struct, frozen=True, array_like=True):
    """Bits that stand for a text's sentences: those of every trial, and those of any."""

    always: bytes = b""
    ever: bytes = b""


class CallTraits(Struct, frozen=True, omit_defaults=True):
    """Of one sort of call: those of the main loop, or side calls."""

    seen: Seen = Seen()
    settings: dict[str, dict[str, Seen]] = {}
    """By name, then by value. The empty value is for calls without it. What follows a `#` is never shown."""
    tool_tokens: int = 0
    """This and those below are sums over the calls."""
    carried_tokens: int = 0
    """What a call repeats of the one before it."""
    added_tokens: int = 0
    sentences: dict[str, Sentences] = {}
    """Of each trial's first call, by the setting that they are part of."""


class Traits(Struct, frozen=True, omit_defaults=True):
    """One version's requests, with no prompt text and no secret, so that a baseline can hold them."""

    trials: int = 0
    """0 where nothing is known, as in an older baseline."""
    main: CallTraits = CallTraits()
    side: CallTraits = CallTraits()


class Difference(Struct, frozen=True):
    name: str
    """The setting: `reasoning.effort`, `header x-session-affinity`, `tool web_search`, `cache lifetime`."""
    kind: DifferenceKind
    old: str
    new: str
    detail: str = ""
    """One clause on why it matters."""
    settled_by: SettledBy = ""
    """The cheapest way to tell what it does. Empty where this run has told, or where nothing can."""
    accepted: str = ""
    """The reason given for shipping it unmeasured."""
