"""The run's cap. A call is charged its worst case before it is sent, and refunded once its bill is known."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from cacheeval.core.usage import Usage
from cacheeval.dialects.base import tier_of
from cacheeval.gateway.billing import Billable
from cacheeval.pricing import PriceBook

LONGEST_OUTPUT = 128_000
"""Assumed, and then imposed if it does not fit, for a request that states no limit."""
SHORTEST_IMPOSED_OUTPUT = 4096
_ESTIMATE_MARGIN = 1.5
_LARGEST_WINDOW = 1_000_000
_TIER_SETTINGS = ("speed", "service_tier")


class Amount(NamedTuple):
    usd: float = 0.0
    unpriced_tokens: int = 0

    def plus(self, other: "Amount", times: float = 1) -> "Amount":
        tokens = self.unpriced_tokens + round(times * other.unpriced_tokens)
        return Amount(self.usd + times * other.usd, tokens)

    def within(self, cap: "Amount") -> bool:
        return self.usd <= cap.usd and self.unpriced_tokens <= cap.unpriced_tokens


def bill(prices: PriceBook, model: str, usage: Usage, provider: str) -> Amount:
    cost = prices.cost(model, usage, provider=provider)
    return Amount(cost.usd) if cost else Amount(0.0, usage.total + (usage.output or 0))


class Hold(NamedTuple):
    model: str
    provider: str
    amount: Amount
    max_output: int | None
    """A limit that the request must be given for `amount` to bound it."""


class Budget:
    def __init__(
        self,
        cap: Amount,
        prices: PriceBook,
        provider: str = "",
        *,
        spent: Amount = Amount(),  # noqa: B008
        on_charge: Callable[[Amount], None] = lambda _: None,
    ) -> None:
        """`on_charge` hears of each charge and refund first, so that a killed run forgets no spending."""
        self.cap, self.spent = cap, spent
        self._prices, self._provider, self._on_charge = prices, provider, on_charge
        self._answered_as: dict[str, str] = {}
        self._in_flight = 0
        self._settled = asyncio.Event()

    async def hold(self, asked: Billable, provider: str = "") -> Hold | None:
        """None when the call could pass the cap even after those in flight have settled."""
        prompt, provider = asked.prompt, provider or self._provider
        output = prompt.max_output if prompt.max_output is not None else LONGEST_OUTPUT
        while not self.spent.plus(amount := self._worst(asked, output, provider)).within(self.cap):
            if self._in_flight:
                self._settled.clear()
                await self._settled.wait()
            elif prompt.max_output is None and output > SHORTEST_IMPOSED_OUTPUT:
                output //= 2
            else:
                return None
        self._charge(amount)
        self._in_flight += 1
        imposed = output if prompt.max_output is None and output < LONGEST_OUTPUT else None
        return Hold(prompt.model, provider, amount, imposed)

    def settle(self, hold: Hold, usage: Usage | None, *, billed: bool, answered_as: str = "") -> None:
        """A billed call whose usage is unknown keeps its worst case."""
        self._in_flight -= 1
        self._settled.set()
        # Only a response says which model is behind a deployment, an alias or a router.
        if answered_as and self._prices.rates(hold.model, provider=hold.provider) is None:
            self._answered_as[hold.model] = answered_as
        if usage is not None and usage.output is not None and usage.consistent:
            self._charge(self._bill(hold.model, usage, hold.provider).plus(hold.amount, -1))
        elif not billed:
            self._charge(Amount().plus(hold.amount, -1))

    def _bill(self, model: str, usage: Usage, provider: str) -> Amount:
        return bill(self._prices, self._answered_as.get(model, model), usage, provider)

    def _worst(self, asked: Billable, output: int, provider: str) -> Amount:
        prompt, stored_hours = asked.prompt, asked.stored_hours
        total, output = int(prompt.tokens * _ESTIMATE_MARGIN), output * prompt.choices
        if prompt.partial:  # What the server holds could fill the window.
            total = max(total, self._prices.context_window(prompt.model) or _LARGEST_WINDOW)
        lifetimes = [block.marker for block in prompt.blocks if block.marker] + [prompt.auto_marker or 300]
        tier = next((tier for key in _TIER_SETTINGS if (tier := prompt.settings.get(key, "").strip('"'))), "")
        writes = {} if stored_hours else {max(lifetimes): total}
        region, stored = prompt.settings.get("inference_geo", ""), total * stored_hours
        worst = Usage(total, 0, writes, output, tier=tier_of(tier), region=region, stored_token_hours=stored)
        amount = self._bill(prompt.model, worst, provider)
        for more in prompt.further_passes:
            worst = Usage(total, 0, writes, more.max_output or output, tier=more.tier, region=region)
            amount = amount.plus(self._bill(more.model or prompt.model, worst, provider), more.times)
        return amount

    def _charge(self, amount: Amount) -> None:
        self._on_charge(amount)
        self.spent = self.spent.plus(amount)
