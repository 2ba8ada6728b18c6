"""The run's cap. A call is charged its worst case before it is sent, and refunded once its bill is known."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cacheeval.core.prompt import Prompt
from cacheeval.core.usage import Usage
from cacheeval.dialects.base import has_project_tier, tier_of
from cacheeval.dialects.fees import Sessions
from cacheeval.dialects.server_tools import LOOP_TURNS
from cacheeval.dialects.surcharges import Surcharge
from cacheeval.dialects.tokens import OTHER, sizes_for
from cacheeval.gateway.upstream.billing import Billable, Limits
from cacheeval.gateway.upstream.bounds import UNLISTED, at_most, has_recording, most_input
from cacheeval.pricing import PriceBook

LONGEST_OUTPUT = 128_000
"""Of Claude, GPT and Gemini. For a request that states no limit, less is imposed if this does not fit."""
SHORTEST_IMPOSED_OUTPUT = 4096
MOST_USES, FEWEST_IMPOSED_USES = 20, 2
"""A provider's tool that has no limit is always given one, since nothing else bounds its fees."""
_ASSUMED_FEE_USD, _ASSUMED_IMAGE_USD = 0.05, 0.5
"""What the cap is charged for a use whose rate is unknown. The first is above every known rate."""
_LARGEST_WINDOW = 1_000_000
_TIER_SETTINGS = ("speed", "service_tier")
_ROUTER = re.compile(r"router|\bauto\b")
"""A model's name under which each call may reach another model."""


class Amount(NamedTuple):
    usd: float = 0.0
    unpriced_tokens: int = 0

    def plus(self, other: "Amount", times: float = 1) -> "Amount":
        tokens = self.unpriced_tokens + round(times * other.unpriced_tokens)
        return Amount(self.usd + times * other.usd, tokens)

    def with_surcharge(self, more: Surcharge) -> "Amount":
        return self._replace(usd=self.usd * more.times + more.usd)

    def within(self, cap: "Amount") -> bool:
        return self.usd <= cap.usd and self.unpriced_tokens <= cap.unpriced_tokens


def bill(prices: PriceBook, model: str, usage: Usage, provider: str) -> Amount:
    """A call with any part unknown counts towards the cap on tokens, and its known parts in dollars too."""
    cost = prices.token_cost(model, usage, provider=provider)
    usd, unknown = prices.fees(model, usage, provider=provider)
    for fee, times in unknown.items():
        usd += times * (_ASSUMED_IMAGE_USD if "image" in fee else _ASSUMED_FEE_USD)
    unpriced = 0 if cost and not unknown else usage.total + (usage.output or 0)
    return Amount(usd + cost.usd if cost else usd, unpriced)


class _Terms(NamedTuple):
    """What decides a call's bill, besides its model and usage."""

    provider: str
    own_server: bool
    has_recording: bool
    surcharge: Surcharge


class Hold(NamedTuple):
    model: str
    terms: _Terms
    amount: Amount
    limits: Limits
    """Those that the request must be given for `amount` to bound it."""
    accounts_tier: bool
    """The account's settings choose the price tier, and the response tells which."""


class Budget:
    def __init__(
        self,
        cap: Amount,
        prices: PriceBook,
        provider: str = "",
        *,
        spent: Amount = Amount(),  # noqa: B008
        on_charge: Callable[[Amount], None] = lambda _: None,
        soft: bool = False,
    ) -> None:
        """`on_charge` hears of each charge and refund first, so that a killed run forgets no spending."""
        self.cap, self.spent = cap, spent
        self.soft = soft
        """Calls that nothing bounds may be sent, and a model with no price counts in tokens alone."""
        self.unlisted = ""
        """The latest model that was counted at `UNLISTED` rates."""
        self._tiers: dict[tuple[str, str], str] = {}
        self._prices, self._provider, self._on_charge = prices, provider, on_charge
        self._answered_as: dict[str, str] = {}
        self._sessions = Sessions()
        self._most_uses = MOST_USES
        """It never rises again: on Claude it is in a tool's definition, and so in the cached prefix."""
        self._in_flight = 0
        self._settled = asyncio.Event()

    async def hold(self, asked: Billable, provider: str = "") -> Hold | None:
        """None when the call could pass the cap even after those in flight have settled."""
        prompt, provider, tools = asked.prompt, provider or self._provider, asked.allowed.tools
        limits = Limits(
            self._longest_output(prompt) if prompt.max_output is None else None,
            self._most_uses if any(tool.uses is None for tool in tools) else None,
            LONGEST_OUTPUT if any(tool.advisor and tool.max_output is None for tool in tools) else None,
        )

        def worst(limits: Limits) -> Amount:
            return self._worst(asked, limits.output or prompt.max_output or 0, provider, limits)

        while not self.spent.plus(amount := worst(limits)).within(self.cap):
            if self._in_flight:
                self._settled.clear()
                await self._settled.wait()
            elif lower := list(_halved(limits)):
                limits = min(lower, key=worst)
            else:
                return None
        self._charge(amount)
        self._in_flight += 1
        self._most_uses = min(self._most_uses, limits.uses or MOST_USES)
        imposed = Limits(*(None if (limit or 0) >= LONGEST_OUTPUT else limit for limit in limits))
        return Hold(prompt.model, _terms(asked, provider), amount, imposed, _leaves_tier(prompt))

    def settle(self, hold: Hold, usage: Usage | None, *, billed: bool, answered_as: str = "") -> None:
        """A billed call whose usage is unknown keeps its worst case."""
        self._in_flight -= 1
        self._settled.set()
        # Only a response says which model is behind a deployment, an alias or a router.
        model, provider = hold.model, hold.terms.provider
        if answered_as and self._prices.rates(model, provider=provider) is None:
            model = answered_as
            if not _ROUTER.search(hold.model):
                self._answered_as[hold.model] = answered_as
        if usage is not None and hold.accounts_tier and self._tiers.get((hold.model, provider), "") == "":
            # A busy provider serves some calls at a cheaper tier, so only a dearer one is remembered.
            self._tiers[hold.model, provider] = "" if usage.tier == "flex" else usage.tier
        if usage is not None and usage.output is not None and usage.consistent:
            usage = self._sessions.without_paid(usage, time.time())
            due = self._bill(model, usage, hold.terms).with_surcharge(hold.terms.surcharge)
            self._charge(due.plus(hold.amount, -1))
        elif not billed:
            self._charge(Amount().plus(hold.amount, -1))

    def _bill(self, model: str, usage: Usage, terms: _Terms) -> Amount:
        """Where a rate is unknown, a high one stands in, and the tokens count as unpriced too."""
        prices, provider, model = self._prices, terms.provider, self._answered_as.get(model, model)
        amount = bill(prices, model, usage, provider)
        rates = prices.media_rates(model, provider, recording=terms.has_recording)
        if self.soft or not (rates or amount.unpriced_tokens):
            return amount
        cost = prices.token_cost(model, usage, provider=provider)
        if not (rates or cost or terms.own_server):
            rates = None if usage.tier else prices.rates(model, provider=provider, total=usage.total)
            if rates is None:
                rates, self.unlisted = UNLISTED, model
        if rates is None:
            return amount
        more = max(0.0, at_most(usage, rates) - (cost.usd if cost else 0.0))
        return Amount(amount.usd + more, usage.total + (usage.output or 0))

    def _longest_output(self, prompt: Prompt) -> int:
        """Other makers' models may write until the window is full."""
        window = self._prices.context_window(prompt.model) if sizes_for(prompt.model) is OTHER else None
        return max(LONGEST_OUTPUT, window or 0)

    def _tier(self, prompt: Prompt, provider: str) -> str:
        if not _leaves_tier(prompt):
            stated = (prompt.settings.get(key, "").strip('"') for key in _TIER_SETTINGS)
            return tier_of(next(filter(None, stated), ""))
        if (known := self._tiers.get((prompt.model, provider))) is not None:
            return known
        offered = self._prices.token_cost(prompt.model, Usage(1, tier="priority"), provider=provider)
        return "priority" if offered else ""

    def _worst(self, asked: Billable, output: int, provider: str, limits: Limits | None = None) -> Amount:
        prompt, stored_hours = asked.prompt, asked.stored_hours
        total, output = most_input(prompt, self._window(prompt.model)), output * prompt.choices
        lifetimes = [block.marker for block in prompt.blocks if block.marker] + [prompt.auto_marker or 300]
        tier, terms = self._tier(prompt, provider), _terms(asked, provider)
        writes = {} if stored_hours else {max(lifetimes): total}
        region, stored = "any", total * stored_hours  # An address or an account can choose one too.
        worst = Usage(total, 0, writes, output, tier=tier, region=region, stored_token_hours=stored)
        amount = self._bill(prompt.model, worst, terms)
        for more in prompt.further_passes:
            worst = Usage(total, 0, writes, more.max_output or output, tier=more.tier, region=region)
            amount = amount.plus(self._bill(more.model or prompt.model, worst, terms))
        if asked.allowed.tools or asked.allowed.once:
            first = Usage(total, 0, writes, tier=tier, region=region)
            for model, usage, times in self._tool_turns(asked, first, limits or Limits()):
                amount = amount.plus(self._bill(model, usage, terms), times * prompt.choices)
        return amount.with_surcharge(asked.surcharge)

    def _tool_turns(
        self, asked: Billable, first: Usage, limits: Limits
    ) -> Iterator[tuple[str, Usage, float]]:
        """The fees, and the passes over a prompt that grows with each result: model, usage and times."""
        model, (tools, once, shared, _) = asked.prompt.model, asked.allowed
        uses = [(limits.uses or self._most_uses) if tool.uses is None else tool.uses for tool in tools]
        fees = Counter[str]()
        for fee, times in (*once, *zip((tool.fee for tool in tools), uses, strict=True)):
            if fee and times:
                fees[fee] += times
        yield model, Usage(0, uses=dict(fees)), 1

        results = [tool.result_tokens * times for tool, times in zip(tools, uses, strict=True)]
        turns, found = (max(uses), max(results)) if shared else (min(sum(uses), LOOP_TURNS), sum(results))
        room, steps = max(0, self._window(model) - first.total), min(turns, LOOP_TURNS)
        lifetime = max(first.writes, default=300)
        for step in range(1, steps + 1):  # A long loop is taken in steps, each at its largest.
            total = first.total + min(room, found * step // steps)
            writes = {lifetime: min(total, found // turns)}
            yield model, Usage(total, 0, writes, tier=first.tier, region=first.region), turns / steps
        for tool, times in zip(tools, uses, strict=True):
            if tool.advisor:
                total, output = (
                    first.total + min(room, found),
                    tool.max_output or limits.advice or LONGEST_OUTPUT,
                )
                yield tool.advisor, Usage(total, 0, {lifetime: total}, output, region=first.region), times

    def _window(self, model: str) -> int:
        return self._prices.context_window(model) or _LARGEST_WINDOW

    def _charge(self, amount: Amount) -> None:
        self._on_charge(amount)
        self.spent = self.spent.plus(amount)


def _terms(asked: Billable, provider: str) -> _Terms:
    return _Terms(provider, asked.own_server, has_recording(asked.prompt), asked.surcharge)


def _leaves_tier(prompt: Prompt) -> bool:
    return has_project_tier(prompt) and not any(map(prompt.settings.get, _TIER_SETTINGS))


def _halved(limits: Limits) -> Iterator[Limits]:
    """With each limit in turn halved, where it can still be."""
    least = Limits(SHORTEST_IMPOSED_OUTPUT, FEWEST_IMPOSED_USES, SHORTEST_IMPOSED_OUTPUT)
    for name, limit, floor in zip(Limits._fields, limits, least, strict=True):
        if limit and floor and limit > floor:
            yield limits._replace(**{name: min(limit, LONGEST_OUTPUT) // 2})
