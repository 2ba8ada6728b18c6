"""The price of a call: the user's own rates where they have some, else the list price."""

from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from cacheeval.cache.names import plain_name
from cacheeval.cache.rules import RuleBook
from cacheeval.core.usage import HOUR, Cost, Rates, Usage

if TYPE_CHECKING:
    from cacheeval.pricing.catalogue import Card, Listing

_MILLION, _THOUSAND = 1_000_000, 1000
_REMEMBERED = 50_000
_FREE = Rates(0, 0, 0)
_LAST_MOMENT = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


class PriceBook:
    """With `on`, every call is priced at noon UTC of that day. Otherwise at its own time, or else today."""

    def __init__(self, own: Mapping[str, Rates] = {}, *, on: date | None = None) -> None:
        self._own = own
        self._one_date = on is not None
        self._noon = datetime.combine(on or datetime.now(UTC).date(), time(12), UTC).timestamp()
        self._sources: dict[tuple[str, str], Rates | Listing | None] = {}
        self._cards: dict[tuple[Listing, str, str, float], Card] = {}
        self._fees: dict[tuple[str, str, date], dict[str, float]] = {}

    def cost(self, model: str, usage: Usage, *, provider: str = "", at: float | None = None) -> Cost | None:
        """None when a rate that the usage needs is unknown, or when its counts are impossible."""
        return self.bill(model, usage, provider, at)[0]

    def bill(
        self, model: str, usage: Usage, provider: str, at: float | None
    ) -> tuple[Cost | None, Rates | None]:
        """The cost, and the rates of its tokens unless those are in several passes."""
        if usage.passes:
            cost, rates = self._cost_of_passes(usage.model or model, usage, provider, at), None
        elif usage.billed:
            rates = self._rates(model, usage, provider, at)
            cost = None if rates is None else price(usage, rates)
        else:
            cost, rates = Cost(), _FREE
        if cost is not None and usage.has_fees:
            usd, unknown = self.fees(model, usage, provider=provider, at=at)
            cost = None if unknown else replace(cost, fees=usd)
        return cost, rates

    def token_cost(
        self, model: str, usage: Usage, *, provider: str = "", at: float | None = None
    ) -> Cost | None:
        """The cost without its fees."""
        return self.bill(model, replace(usage, uses={}, fees_usd=0.0, tool_passes=()), provider, at)[0]

    def fees(
        self, model: str, usage: Usage, *, provider: str = "", at: float | None = None
    ) -> tuple[float, dict[str, int]]:
        """The dollars of the fees that have a rate, and the uses of those that have none."""
        usd, unknown = usage.fees_usd, {}
        for fee, times in usage.uses.items():
            if (rate := self._fee(fee, usage.model or model, provider, at)) is None or times < 0:
                unknown[fee] = times
            else:
                usd += times * rate / _THOUSAND
        for inner in usage.tool_passes:
            if cost := self.token_cost(inner.model, inner, provider=provider, at=at):
                usd += cost.usd
            elif inner.total or inner.output:
                unknown[inner.model] = 1
        return usd, unknown

    def missing(self, model: str, usage: Usage, *, provider: str = "", at: float | None = None) -> set[str]:
        """What a usage needs under `prices`: keys of the model's own, and the names of other models."""
        lacking = set(self.fees(model, usage, provider=provider, at=at)[1])
        for one in usage.passes or (usage,):
            name = one.model or usage.model or model
            rates = self._rates(name, _within(usage, one), provider, at)
            keys = {"input", "output"} if rates is None else missing_rates(one, rates)
            if keys and one.billed:
                lacking |= keys if plain_name(name) == plain_name(model) else {name}
        return lacking

    def rates(
        self,
        model: str,
        *,
        provider: str = "",
        total: int = 0,
        at: float | None = None,
        fees: Iterable[str] = (),
    ) -> Rates | None:
        """The standard rates for a prompt of `total` tokens, with those of the `fees` that are asked for."""
        rates = self._rates(model, Usage(total), provider, at)
        if rates is None or not fees:
            return rates
        return replace(rates, **{fee: self._fee(fee, model, provider, at) for fee in fees})

    def media_rates(self, model: str, provider: str, *, recording: bool) -> Rates | None:
        """Its dearest rates, if it draws or speaks or is given a `recording`, and they pass those of text."""
        key = model, provider
        source = self._sources[key] if key in self._sources else self._find(model, provider)
        if source is None or isinstance(source, Rates):
            return None
        return source.media_rates if recording or source.makes_media else None

    @staticmethod
    @lru_cache(maxsize=256)
    def context_window(model: str) -> int | None:
        if (listing := _listing(model, "")) and listing.context_window:
            return listing.context_window
        family = RuleBook().find(model)
        return family.context_window if family else None

    @staticmethod
    def models_of(provider: str) -> dict[str, int | None]:
        """Those that have a list price, with their context windows."""
        from cacheeval.pricing import catalogue

        return catalogue.models_of(provider)

    def _cost_of_passes(self, model: str, usage: Usage, provider: str, at: float | None) -> Cost | None:
        total = Cost(incomplete=usage.output is None)
        for inner in usage.passes:
            if (cost := self.token_cost(model, _within(usage, inner), provider=provider, at=at)) is None:
                return None
            total += cost
        return total

    def _rates(self, model: str, usage: Usage, provider: str, at: float | None) -> Rates | None:
        """Those at which one pass's tokens are billed, by its length, tier and region."""
        model = usage.model or model
        try:
            source = self._sources[model, provider]
        except KeyError:
            source = self._find(model, provider)
        if source is None or isinstance(source, Rates):
            return source
        at = self._moment(at)
        key = source, usage.tier, usage.region, at // source.steady_s
        card = self._cards.get(key)
        if card is None:
            if len(self._cards) >= _REMEMBERED:
                self._cards.clear()
            when = datetime.fromtimestamp(at, UTC)
            card = self._cards[key] = source.card(when, usage.tier, bool(usage.region))
        for start, rates in card:
            if usage.total > start:
                return rates
        return None

    def _fee(self, fee: str, model: str, provider: str, at: float | None) -> float | None:
        """Who states rates for tokens has not thereby said that tools are free, so the list fills in."""
        source = self._sources.get((model, provider)) or self._find(model, provider)
        if isinstance(source, Rates) and (own := getattr(source, fee)) is not None:
            return float(own)
        when = datetime.fromtimestamp(self._moment(at), UTC)
        if (key := (model, provider, when.date())) not in self._fees:
            from cacheeval.pricing import catalogue

            if len(self._fees) >= _REMEMBERED:
                self._fees.clear()
            listing = catalogue.find(model, provider)
            self._fees[key] = listing.fees(when) if listing else {}
        return self._fees[key].get(fee)

    def _moment(self, at: float | None) -> float:
        return self._noon if self._one_date or at is None or not 0 <= at < _LAST_MOMENT else at

    def _find(self, model: str, provider: str) -> "Rates | Listing | None":
        if len(self._sources) >= _REMEMBERED:
            self._sources.clear()
        names = model.lower(), plain_name(model)
        own = (
            rates
            for glob, rates in self._own.items()
            if glob.lower() in names or any(fnmatchcase(name, glob.lower()) for name in names)
        )
        source = self._sources[model, provider] = next(own, None) or _listing(model, provider)
        return source


def _listing(model: str, provider: str) -> "Listing | None":
    from cacheeval.pricing import catalogue

    return catalogue.find(model, provider)


def _within(usage: Usage, inner: Usage) -> Usage:
    return replace(inner, tier=inner.tier or usage.tier, region=inner.region or usage.region)


def missing_rates(usage: Usage, rates: Rates) -> set[str]:
    """The rates for want of which `price` has no answer."""
    long = rates.write is not None and any(tokens for ttl, tokens in usage.writes.items() if ttl >= HOUR)
    needed = {"read": usage.read, "write_long": long, "storage": usage.stored_token_hours}
    return {name for name, used in needed.items() if used and getattr(rates, name) is None}


def write_rate(rates: Rates, ttl: int) -> float | None:
    """Where a model has no rate for any write, writes bill as input."""
    rate = rates.write_long if ttl >= HOUR else rates.write
    return rates.input if rate is None and rates.write is None else rate


def cache_usd(rates: Rates, read: int, written: int, ttl: int) -> float | None:
    """What so many reads and writes cost. None when a rate that they need is unknown."""
    read_rate, rate = rates.read if read else 0.0, write_rate(rates, ttl) if written else 0.0
    return (
        None if read_rate is None or rate is None else read * read_rate / _MILLION + written * rate / _MILLION
    )


def price(usage: Usage, rates: Rates) -> Cost | None:
    """Each kind of token at its own rate. A missing rate is never taken for free, or for another one."""
    read, output = usage.read or 0, usage.output or 0
    plain, written = usage.total - read, 0.0
    for ttl, tokens in usage.writes.items():
        rate = write_rate(rates, ttl) if tokens else 0.0
        if rate is None or tokens < 0:
            return None
        plain -= tokens
        written += tokens * rate
    if plain < 0 or read < 0 or output < 0 or usage.disputed:
        return None
    if (read and rates.read is None) or (usage.stored_token_hours and rates.storage is None):
        return None
    return Cost(
        plain * rates.input / _MILLION,
        read * (rates.read or 0.0) / _MILLION,
        written / _MILLION,
        output * rates.output / _MILLION,
        usage.stored_token_hours * (rates.storage or 0.0) / _MILLION,
        usage.output is None or (usage.read is None and rates.read is not None),
    )
