"""Usage to dollars."""

from cacheeval.pricing.book import PriceBook

__all__ = ["PriceBook"]
