"""The cap holds where a request does not show what it will cost."""

import asyncio
from contextlib import suppress

import pytest

from cacheeval.core.errors import UnreadableError
from cacheeval.core.usage import Rates, Usage
from cacheeval.dialects import CallReader, Held, find_endpoint
from cacheeval.gateway.upstream.billing import billable
from cacheeval.gateway.upstream.bounds import most_input
from cacheeval.gateway.upstream.budget import Amount, Budget
from cacheeval.pricing import PriceBook
from support.dialects import encoded, recorded, request
from support.gateway import gateway, post
from support.provider import KEY, Provider

PRICES, RESPONSES = PriceBook(), "openai-responses"
SONNET, GPT = "claude-sonnet-4-6", "gpt-5.5"
PDF = {"type": "document", "source": {"type": "file", "file_id": "file_1"}}
MCP = {"type": "mcp", "server_label": "docs", "connector_id": "connector_gmail"}


class Biller(Provider):
    """Reports the same tokens for every call."""

    tokens = 0

    def answer(self, method, path, headers, body):
        self.requests.append(body)
        usage = {"input_tokens": self.tokens, "output_tokens": 0}
        message = {"type": "message", "role": "assistant", "content": [], "usage": usage}
        return 200, "application/json", [encoded(message)], 0


def until_stopped(tokens, content, *, model=SONNET, usd=5, more=None, **settings):
    """How many calls the provider got, and what stopped them."""
    with Biller() as provider, gateway(None, provider.url, cap=Amount(usd, 10**8), **settings) as opened:
        provider.tokens, messages = tokens, [{"role": "user", "content": content}]
        with suppress(ConnectionError):
            for _ in range(12):
                post(opened.url, "/v1/messages", model=model, max_tokens=9, messages=messages, **more or {})
    return len(provider.requests), opened.trial.seen.error


def asked(name, provider="", **fields):
    url, body = request(name, **fields)
    return billable(find_endpoint("POST", url), url, {}, encoded(body), Held(), provider)


def charged(call, usage, budget=None, answered_as=""):
    """What was held for the call, and what the budget has spent once it is settled."""
    budget = budget or Budget(Amount(1000, 10**9), PRICES)
    hold = asyncio.run(budget.hold(call))
    budget.settle(hold, usage, billed=True, answered_as=answered_as)
    return hold.amount.usd, budget.spent.usd


@pytest.mark.parametrize(
    ("content", "tokens", "usd"),
    [([PDF], 900_000, 5), ("7" * 100_000, 100_000, 1), ("語" * 30_000, 90_000, 1)],
    ids=["file", "digits", "kanji"],
)
def test_input_far_above_its_estimate_does_not_pass_the_cap(content, tokens, usd):
    calls, halt = until_stopped(tokens, content, usd=usd)
    assert 0 < calls * PRICES.cost(SONNET, Usage(tokens)).usd <= usd
    assert halt.kind == "budget"


def test_no_recorded_prompt_without_a_search_passed_its_bound(shared):
    checked = 0
    for path in (shared / "corpus" / "exchanges").glob("*/*.jsonl"):
        reader = CallReader()
        for sent in recorded(path):
            with suppress(UnreadableError):
                searches = any(
                    word in sent.request_body for word in (b"search", b"mcp", b"fetch", b"url_con")
                )
                if (call := reader.read(sent)) and call.usage and call.prompt and not searches:
                    loops = call.usage.passes or b"code_" in sent.request_body
                    assert loops or call.usage.total <= most_input(call.prompt, 200_000), path.name
                    checked += 1
    assert checked > 2000


def test_a_model_with_no_price_counts_towards_the_dollars_unless_that_is_waived():
    paid = {"model": "house-model", "host": "litellm", "keys": {"LITELLM_API_KEY": KEY}}
    calls, halt = until_stopped(90_000, "7" * 90_000, usd=10, **paid)
    assert 0 < calls * 90_000 * 15e-6 <= 10
    assert "house-model has no known price" in halt.reason and "--soft-cap" in halt.reason
    assert until_stopped(90_000, "Hi", usd=0, soft=True, **paid) == (12, None)


def test_only_a_named_engine_is_taken_to_be_free_since_loopback_may_be_a_proxy():
    assert until_stopped(90_000, "Hi", usd=0, model="house-model", host="vllm") == (12, None)
    calls, halt = until_stopped(90_000, "Hi", usd=0, model="house-model")
    assert (calls, "--host" in halt.reason) == (0, True)


@pytest.mark.parametrize(
    ("dialect", "plain", "dearer", "more"),
    [
        ("bedrock-converse", {}, {"performanceConfig": {"latency": "optimized"}}, lambda usd: 1.25 * usd),
        (
            "anthropic",
            {"model": SONNET},
            {"tools": [{"type": "code_execution_20250825", "name": "code_execution"}]},
            lambda usd: usd + 0.05 * 5 / 60,
        ),
    ],
    ids=["optimized latency", "code execution"],
)
def test_a_surcharge_that_no_usage_shows_counts_towards_the_cap(dialect, plain, dearer, more):
    usage = Usage(1000, output=10)
    _, usual = charged(asked(dialect, **plain), usage)
    held, spent = charged(asked(dialect, **plain, **dearer), usage)
    assert 0 < more(usual) <= spent <= held


def test_own_prices_that_lack_a_rate_still_count_in_dollars():
    budget = Budget(Amount(10, 10**9), PriceBook({"mine": Rates(1, 2)}))
    _, spent = charged(asked("openai-chat", model="mine"), Usage(10**6, 500_000), budget)
    assert spent == pytest.approx(1)


@pytest.mark.parametrize("tier", ["", "priority"])
def test_an_accounts_own_tier_is_held_until_a_response_tells_it(tier):
    call, budget = asked(RESPONSES, model=GPT, max_output_tokens=50_000), Budget(Amount(100), PRICES)
    usage = Usage(9, output=50_000, tier=tier, region="eu")
    (first, bill), (second, _) = charged(call, usage, budget), charged(call, usage, budget)
    assert first >= PRICES.cost(GPT, Usage(9, output=50_000, tier="priority", region="eu")).usd
    assert bill <= second < 1.1 * bill


def test_a_routers_cheap_answer_does_not_lower_its_next_hold():
    call, budget = asked("openai-chat", model="openrouter/auto"), Budget(Amount(100, 10**9), PRICES)
    first, spent = charged(call, Usage(1000), budget, "gpt-5-nano")
    assert spent == pytest.approx(PRICES.cost("gpt-5-nano", Usage(1000)).usd)
    assert charged(call, Usage(1000), budget, "gpt-5-nano")[0] == first


def test_pictures_and_sound_count_at_their_own_rates():
    drawn = charged(asked("openai-chat", model="gemini-2.5-flash-image"), Usage(0, output=100_000))
    assert min(drawn) >= 0.1 * 30
    sound = [{"role": "user", "content": [{"type": "input_audio", "input_audio": {"data": "AA=="}}]}]
    heard, read = (
        charged(asked("openai-chat", model="gemini-3-flash-preview", **fields), Usage(10**6))[1]
        for fields in ({"messages": sound}, {})
    )
    assert (heard, read) == pytest.approx((1, 0.5))


@pytest.mark.parametrize(
    ("name", "provider", "fields", "tool"),
    [
        ("gemini", "", {"tools": [{"googleSearch": {}}]}, "google_search"),
        ("gemini", "", {"tools": [{"urlContext": {}}]}, "url_context"),
        (RESPONSES, "x-ai", {"tools": [{"type": "x_search"}]}, "x_search"),
        (RESPONSES, "", {"tools": [MCP], "max_tool_calls": 2}, "mcp"),
        ("anthropic", "", {"mcp_servers": [{"type": "url", "name": "docs"}]}, "mcp_servers"),
        ("anthropic", "", {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}, "web_fetch"),
        ("openai-chat", "", {"model": "groq/compound"}, "built-in search"),
        ("openai-chat", "", {"model": f"{GPT}:online"}, "web search"),
        (
            "bedrock-converse",
            "",
            {"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}},
            "nova_grounding",
        ),
        ("anthropic", "", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, ""),
        ("anthropic", "", {"tools": [{"name": "web_fetch", "input_schema": {}}], "mcp_servers": []}, ""),
        (RESPONSES, "openai", {"tools": [{"type": "web_search"}, {"type": "tool_search"}]}, ""),
    ],
)
def test_the_tools_that_no_limit_can_bound(name, provider, fields, tool):
    assert asked(name, provider, **fields).allowed.unbounded == tool


def test_a_call_with_such_a_tool_is_sent_only_under_a_soft_cap():
    servers = {"mcp_servers": [{"type": "url", "name": "docs"}]}
    calls, halt = until_stopped(10**7, "Hi", more=servers)
    assert (calls, "mcp_servers" in halt.reason, "--soft-cap" in halt.reason) == (0, True, True)
    assert until_stopped(10**7, "Hi", more=servers, soft=True)[0] == 1


def test_a_model_that_can_fill_its_window_is_held_for_that_or_given_a_limit():
    model = "deepseek-v4-pro"
    call = asked("openai-chat", model=model, max_tokens=None, max_completion_tokens=None)
    long = PRICES.cost(model, Usage(9, output=384_000)).usd
    roomy, tight = (asyncio.run(Budget(Amount(usd), PRICES).hold(call)) for usd in (25, 0.9 * long))
    assert (roomy.amount.usd >= long, roomy.limits.output, tight.limits.output) == (True, None, 64_000)
