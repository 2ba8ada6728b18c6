"""List prices from genai-prices' bundled data. Importing it is slow, so this module is imported late."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import unquote

import genai_prices
from genai_prices.types import (
    ClauseEquals,
    ModelInfo,
    ModelPrice,
    Provider,
    TieredPrices,
    TimeOfDateConstraint,
)

from cacheeval.cache.names import plain_name
from cacheeval.core.prompt import MAX_MODEL_NAME
from cacheeval.core.usage import HOUR, IMAGE_TIER, Rates
from cacheeval.pricing import gaps

Card = tuple[tuple[int, Rates], ...]
"""Rates for prompts of more than so many tokens, longest first."""

_BEDROCK_ID = re.compile(r"(?:[a-z-]+\.)?[a-z]+\.[a-z]")
_PRICE_KEYS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")
_FEE_KEYS = {
    "web_search": "web_searches_kcount",
    "file_search": "storage_searches_kcount",
    "x_search": "social_searches_kcount",
    "code_run": "code_executions_kcount",
    "request": "requests_kcount",
}
_STANDARD_TIERS = ("", "standard", "default", "auto")
_MAKERS = {"text-embedding-": "openai", "embed-": "cohere", "rerank-v": "cohere"}
"""Of the names whose maker genai-prices does not find by itself."""
_NO_OUTPUT = re.compile(r"embed|rerank|voyage|bge-")
_OFF_PEAK_HOUR = 12


class Listing:
    """One model at one provider."""

    def __init__(self, name: str, provider: str, model: ModelInfo) -> None:
        self.context_window = model.context_window
        self._model, self._provider, self._free = model, provider, name.endswith(":free")
        self._gaps, self._gap_fees = gaps.entries_for(name), gaps.fees_for(name, provider)
        dated = model.prices if isinstance(model.prices, list) else []
        by_hour = any(isinstance(price.constraint, TimeOfDateConstraint) for price in dated)
        self.steady_s = HOUR // 2 if by_hour else 24 * HOUR
        """Its prices change only at multiples of this many seconds since the epoch."""
        prices = model.get_prices(datetime.now(UTC))
        text, dearest = (_dearest(prices, kinds) for kinds in (("",), ("", "_image", "_audio", "_video")))
        self.media_rates = None if dearest == text else dearest
        self.makes_media = dearest.output > text.output

    def card(self, when: datetime, tier: str, regional: bool) -> Card:
        """Empty when the price is unknown."""
        gap = gaps.in_force(self._gaps, when.date())
        if gap.weekends_off_peak and when.weekday() >= 5:
            when = when.replace(hour=_OFF_PEAK_HOUR)
        prices = self._model.get_prices(when)
        if tier == IMAGE_TIER:
            shown, drawn = (
                prices.input_image_mtok or prices.input_mtok,
                prices.output_image_mtok or prices.output_mtok,
            )
            return ((-1, Rates(_at(shown, 0), _at(drawn, 0))),) if shown and drawn else ()
        # Bedrock's regional profiles are models of their own, with the surcharge included.
        factor = (gap.regional or 1.0) if regional and self._provider != "aws" else 1.0
        if tier not in _STANDARD_TIERS:
            asked = self._model.get_prices(when, dict.fromkeys(("processing", "service_tier", "speed"), tier))
            if asked != prices:
                prices = asked
            elif tier in gap.tiers:
                factor *= gap.tiers[tier]
            else:
                return ()
        if prices.input_mtok is None or (
            prices.output_mtok is None and not _NO_OUTPUT.search(self._model.id)
        ):
            return ((-1, Rates(0, 0, 0)),) if self._free else ()
        tiered = [price for key in _PRICE_KEYS if isinstance(price := getattr(prices, key), TieredPrices)]
        starts = sorted({-1, *(step.start for price in tiered for step in price.tiers)}, reverse=True)
        return tuple((start, _rates(prices, start + 1, factor, gap)) for start in starts)

    def fees(self, when: datetime) -> dict[str, float]:
        """No tier or region changes them."""
        prices = self._model.get_prices(when)
        listed = {fee: getattr(prices, key, None) for fee, key in _FEE_KEYS.items()}
        return self._gap_fees | {fee: _at(rate, 0) for fee, rate in listed.items() if rate is not None}


def find(model: str, provider: str) -> Listing | None:
    if len(model) > MAX_MODEL_NAME:
        return None
    model = unquote(model).strip().lower()
    spellings = list(_spellings(model, provider))
    if twin := gaps.twin_of(model):
        spellings += _spellings(twin, provider)
    for name, provider_id in spellings:
        try:
            found = genai_prices.calc_price(genai_prices.Usage(), name, provider_id=provider_id)
        except LookupError:
            continue
        return Listing(name, found.provider.id, found.model)
    name = model.rpartition("/")[2]
    if (own := gaps.unlisted(name)) is None or provider not in ("", "litellm", own.provider):
        return None
    prices = ModelPrice(input_mtok=Decimal(str(own.input)), requests_kcount=Decimal(str(own.request)))
    return Listing(name, own.provider, ModelInfo(name, ClauseEquals(name), prices=prices))


def load() -> list[Provider]:
    return genai_prices.data_snapshot.get_snapshot().providers


def models_of(provider: str) -> dict[str, int | None]:
    return {m.id: m.context_window for p in load() if p.id == provider for m in p.models if not m.deprecated}


def _spellings(model: str, provider: str) -> Iterator[tuple[str, str | None]]:
    """A named provider's price is never taken from another. Without one, the model's maker stands in."""
    last = model.rpartition("/")[2]
    if provider and provider != "litellm":
        yield model, provider
        yield last, provider
    elif model.endswith(":free"):
        yield model, "openrouter"
    elif last.startswith("ft:gpt-"):
        yield last, "openai"
    else:
        if _BEDROCK_ID.match(last):
            yield last, "aws"
        yield last, None
        yield plain_name(model), None
        yield from ((last, maker) for start, maker in _MAKERS.items() if last.startswith(start))


def _rates(prices: ModelPrice, total: int, factor: float, gap: gaps.Gap) -> Rates:
    plain, output, read, write, write_long = (
        None if (price := getattr(prices, key)) is None else _at(price, total) * factor for key in _PRICE_KEYS
    )
    assert plain is not None
    if write is None and gap.write:
        write = plain * gap.write
    if write_long is None and gap.write_long:
        write_long = plain * gap.write_long
    return Rates(plain, output or 0.0, read, write, write_long, gap.storage)


def _dearest(prices: ModelPrice, kinds: tuple[str, ...]) -> Rates:
    def of(side: str) -> float:
        return max(_at(getattr(prices, f"{side}{kind}_mtok") or Decimal(0), 2**31) for kind in kinds)

    return Rates(of("input"), of("output"))


def _at(price: Decimal | TieredPrices, total: int) -> float:
    if isinstance(price, TieredPrices):
        return float(next((step.price for step in reversed(price.tiers) if total > step.start), price.base))
    return float(price)
