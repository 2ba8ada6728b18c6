"""What a person asks of a run, and the suite as those wishes leave it."""

import math
import shlex
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.core.figures import Mode
from cacheeval.suite.load import load_prices, parse_thresholds, prices_over
from cacheeval.suite.model import Suite
from cacheeval.suite.origin import LOOPBACK, checked_origin

MOST_PAIRS = 100_000


class Options(Struct, frozen=True, kw_only=True):
    suite: str | None = None
    old: str | None = None
    new: str | None = None
    mode: Mode = "simulate"
    upstream: str | None = None
    host: str | None = None
    tasks: tuple[str, ...] = ()
    pairs: int | None = None
    max_pairs: int | None = None
    max_cost: float | None = None
    soft_cap: bool = False
    thresholds: tuple[str, ...] = ()
    prices: Path | None = None
    seed: int = 0
    unconfined: bool = False
    measure_anyway: bool = False
    """A paid run skips its free check."""
    fresh_base: bool = False
    """The run neither uses the old version's figures from earlier runs, nor keeps its own."""

    def __post_init__(self) -> None:
        for field in ("suite", "old", "new", "upstream"):
            # An unset variable in CI must not quietly select the default.
            if (given := getattr(self, field)) is not None and not given.strip():
                raise InputError(f"{'SUITE' if field == 'suite' else f'--{field}'} is empty")
        for name, pairs in (("--pairs", self.pairs), ("--max-pairs", self.max_pairs)):
            if pairs is not None and not 1 <= pairs <= MOST_PAIRS:
                raise InputError(f"{name} must be from 1 to {MOST_PAIRS:,}, not {pairs}")
        if self.pairs and self.max_pairs and self.pairs > self.max_pairs:
            raise InputError(f"--max-pairs ({self.max_pairs}) is less than --pairs ({self.pairs})")
        if self.max_cost is not None and not (math.isfinite(self.max_cost) and self.max_cost >= 0):
            raise InputError(f"--max-cost must be a number of dollars, not {self.max_cost}")

    def applied_to(self, suite: Suite) -> Suite:
        provider = replace(
            suite.provider,
            upstream=checked_origin(self.upstream) if self.upstream else suite.provider.upstream,
            host=self.host or suite.provider.host,
        )
        if (
            self.upstream and urlsplit(provider.upstream or "").hostname in LOOPBACK
        ):  # A stand-in for them all.
            routes = {
                name: replace(route, upstream=provider.upstream) for name, route in provider.routes.items()
            }
            provider = replace(provider, routes=routes)
        own_prices = load_prices(self.prices) if self.prices else {}
        limits = replace(suite.limits, soft_cap=suite.limits.soft_cap or self.soft_cap)
        return replace(
            suite,
            provider=provider,
            thresholds=parse_thresholds(self.thresholds, suite.thresholds),
            prices=prices_over(own_prices, suite.prices),
            limits=limits if self.max_cost is None else replace(limits, max_cost=self.max_cost),
            sandbox=replace(suite.sandbox, unconfined=suite.sandbox.unconfined or self.unconfined),
        )

    def as_command(self) -> str:
        words = ["cacheeval", "run", *filter(None, [self.suite])]
        default = Options()
        for field in self.__struct_fields__[1:]:
            value = getattr(self, field)
            flag = "--" + {"tasks": "task", "thresholds": "threshold"}.get(field, field).replace("_", "-")
            if value is True:
                words.append(flag)
            elif value != getattr(default, field):
                words += [
                    word
                    for each in (value if isinstance(value, tuple) else [value])
                    for word in (flag, str(each))
                ]
        return shlex.join(words)
