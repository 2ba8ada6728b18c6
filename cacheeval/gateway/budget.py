"""The run's cap. A call is charged its worst case before it is sent, and refunded once its bill is known."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from cacheeval.core.prompt import Prompt
from cacheeval.core.usage import Usage
from cacheeval.dialects.base import tier_of
from cacheeval.pricing import PriceBook

LONGEST_OUTPUT = 128_000
"""Assumed, and then imposed if it does not fit, for a request that states no limit."""
SHORTEST_IMPOSED_OUTPUT = 4096
_ESTIMATE_MARGIN = 1.5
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
        self._in_flight = 0
        self._settled = asyncio.Event()

    async def hold(self, prompt: Prompt, stored_hours: float = 0) -> Hold | None:
        """None when the call could pass the cap even after those in flight have settled."""
        output = prompt.max_output if prompt.max_output is not None else LONGEST_OUTPUT
        while not self.spent.plus(amount := self._worst(prompt, output, stored_hours)).within(self.cap):
            if self._in_flight:
                self._settled.clear()
                await self._settled.wait()
            elif prompt.max_output is None and output > SHORTEST_IMPOSED_OUTPUT:
                output //= 2
            else:
                return None
        self._charge(amount)
        self._in_flight += 1
        return Hold(
            prompt.model, amount, output if prompt.max_output is None and output < LONGEST_OUTPUT else None
        )

    def settle(self, hold: Hold, usage: Usage | None, *, billed: bool) -> None:
        """A billed call whose usage is unknown keeps its worst case."""
        self._in_flight -= 1
        self._settled.set()
        if usage is not None and usage.output is not None and usage.consistent:
            self._charge(bill(self._prices, hold.model, usage, self._provider).plus(hold.amount, -1))
        elif not billed:
            self._charge(Amount().plus(hold.amount, -1))

    def _worst(self, prompt: Prompt, output: int, stored_hours: float) -> Amount:
        total = int(prompt.tokens * _ESTIMATE_MARGIN)
        lifetimes = [block.marker for block in prompt.blocks if block.marker] + [prompt.auto_marker or 300]
        tier = next((tier for key in _TIER_SETTINGS if (tier := prompt.settings.get(key, "").strip('"'))), "")
        writes = {} if stored_hours else {max(lifetimes): total}
        worst = Usage(total, 0, writes, output, tier=tier_of(tier), stored_token_hours=total * stored_hours)
        return bill(self._prices, prompt.model, worst, self._provider)

    def _charge(self, amount: Amount) -> None:
        self._on_charge(amount)
        self.spent = self.spent.plus(amount)
