"""The forecast against the formula, and against the cache model played call by call."""

import math

import pytest
from msgspec.structs import replace

from cacheeval.forecast.conversation import in_billed_tokens
from support.made_up_traffic import GEMINI, GPT, RULES, Bot, forecast, played, traffic


@pytest.mark.parametrize("customers", [1, 10, 200, 10_000])
@pytest.mark.parametrize("rate", [0.5, 60, 3000, 1e6 / 24])
@pytest.mark.parametrize("ttl", [300, 3600])
def test_one_call_conversations_follow_the_formula(customers, rate, ttl):
    bot = Bot(customer_text="front", steps="", head_ttl=ttl, history_ttl=None)
    hit_rate, _ = forecast(bot.conversations(), traffic(rate, customers))
    assert hit_rate == pytest.approx(1 - math.exp(-rate / 3600 * ttl / customers), abs=0.001)


PAUSES = {"tool": (5, 5, 20, 400), "user": (30, 200, 900, 5000)}
CASES = {
    "shared": (Bot(), traffic(8, **PAUSES)),
    "by customer": (Bot(customer_text="front"), traffic(60, 10, **PAUSES)),
    "unequal customers": (Bot(customer_text="front"), traffic(60, ((2, 0.7), (40, 0.3)), **PAUSES)),
    "two lifetimes": (Bot(head_ttl=3600, customer_text="behind"), traffic(1, 10, **PAUSES)),
    "history alone is marked": (Bot(head_ttl=None), traffic(60, **PAUSES)),
    "message ends": (Bot(GPT), traffic(2, **PAUSES)),
    "inside a block": (Bot(GEMINI, "end"), traffic(10, 12, **PAUSES)),
    "among many expired neighbours": (Bot(GEMINI, "end"), traffic(10, 50, **PAUSES)),
}


@pytest.mark.parametrize("name", CASES)
def test_it_is_the_mean_of_playing_every_call_through_one_cache(name):
    bot, at = CASES[name]
    (hit_rate, usd), (played_rate, played_usd) = forecast(bot.conversations(), at), played(bot, at, 800)
    assert hit_rate == pytest.approx(played_rate, abs=0.02)
    assert usd == pytest.approx(played_usd, rel=0.05)


def test_equal_requests_cost_exactly_the_same_and_a_small_edit_changes_little():
    at = traffic(7, 30, **PAUSES)
    first, again = (forecast(Bot().conversations(), at) for _ in range(2))
    assert first == again
    assert first[1] < forecast(Bot(result_chars=2020).conversations(), at)[1] < first[1] * 1.002


def test_a_customer_seen_once_is_like_the_one_who_came_back():
    bot, at = Bot(customer_text="front"), traffic(600, 20)
    probe = replace(bot.conversations(1, 1)[0], weight=0.0)
    assert forecast([probe, *bot.conversations(9, 1)], at) == pytest.approx(
        forecast(bot.conversations(9), at)
    )


def test_a_prefix_that_never_comes_back_is_never_read_however_busy():
    bot = Bot(customer_text="front", steps="")
    unique = [replace(each, customer="same") for each in bot.conversations(6, 1)]
    assert forecast(unique, traffic(1e6))[0] == 0


def test_a_rare_tasks_own_prefix_is_warm_less_often():
    def rare_hit_rate(weight):
        common = [replace(each, weight=0.0) for each in Bot(steps="").conversations(1)]
        rare = [replace(each, weight=weight) for each in Bot(tools=("other",), steps="").conversations(1)]
        usual = [replace(each, calls=(), weight=1 - weight) for each in common]
        return forecast([*common, *usual, *rare], traffic(60))[0]

    assert rare_hit_rate(0.1) == pytest.approx(1 - math.exp(-0.5), abs=0.002)


def test_the_providers_misses_take_their_share_of_the_reads():
    sound, missing = (forecast(Bot().conversations(), traffic(60, misses=m)) for m in ({}, {"*": 0.25}))
    assert missing[0] == pytest.approx(0.75 * sound[0], abs=0.001)


def test_a_paid_trial_is_forecast_in_the_providers_own_tokens():
    calls = [
        replace(c, usage=replace(c.usage, total=c.usage.total + 900 + n))
        for n, c in enumerate(Bot().calls("c"))
    ]
    sized = list(in_billed_tokens(calls, RULES))
    assert [call.prompt.tokens for call in sized] == [call.usage.total for call in calls]
    assert len({call.prompt.blocks[1].tokens for call in sized}) == 1
