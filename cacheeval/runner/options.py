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
    thresholds: tuple[str, ...] = ()
    prices: Path | None = None
    seed: int = 0
    unconfined: bool = False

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
        upstream = self.upstream or suite.provider.upstream
        provider = replace(
            suite.provider,
            upstream=upstream and checked_origin(upstream),
            host=self.host or suite.provider.host,
        )
        own_prices = load_prices(self.prices) if self.prices else {}
        return replace(
            suite,
            provider=provider,
            thresholds=parse_thresholds(self.thresholds, suite.thresholds),
            prices=prices_over(own_prices, suite.prices),
            limits=suite.limits if self.max_cost is None else replace(suite.limits, max_cost=self.max_cost),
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


def checked_origin(upstream: str) -> str:
    try:
        parts = urlsplit(upstream)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError("the upstream must be an origin such as http://127.0.0.1:8080")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise InputError(
            "the upstream may hold no user, password or query: the key comes from the environment"
        )
    # The agent's own path begins with the API's version.
    return upstream.rstrip("/").removesuffix("/v1")
