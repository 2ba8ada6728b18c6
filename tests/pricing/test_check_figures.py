"""Worked examples, most of them the providers' own."""

from datetime import date

import pytest
from msgspec.structs import replace

from cacheeval.core.usage import Rates, Usage
from cacheeval.pricing import PriceBook
from support.prompts import GEMINI, GPT, SONNET, new_cache, prompt, said, system

TODAY = PriceBook(on=date(2027, 1, 2))
MIXED = Usage(13_050, 10_000, {300: 1000, 3600: 2000}, 400)
TWELVE_HOURS = Usage(12_000, 4000, {1800: 3000, 43_200: 4000})
FLASH = Usage(10_500, 8000, output=500)


def exactly(usd):
    return pytest.approx(usd, abs=1e-10)


@pytest.mark.parametrize(
    ("model", "usage", "usd"),
    [
        (SONNET, MIXED, 0.0156),
        (SONNET, replace(MIXED, tier="batch"), 0.0078),
        (SONNET, replace(MIXED, region="us"), 0.01716),
        (SONNET, Usage(23_000, output=1000), 0.056),
        (
            SONNET,
            Usage(203_000, output=4500, passes=(Usage(180_000, output=3500), Usage(23_000, output=1000))),
            0.451,
        ),
        ("claude-haiku-5-5", Usage(100_000, 90_000, output=1000), 0.0024),
        ("claude-haiku-5-5", Usage(100_001, 90_000, output=1000), 0.0120005),
        (GPT, replace(TWELVE_HOURS, output=500), 0.0349),
        ("gpt-5.5", Usage(5000, 3968, output=300), 0.016144),
        (GPT, Usage(300_000, 280_000, {1800: 20_000}, 1000), 0.171),
        (GEMINI, FLASH, 0.0087),
        ("gemini-4-neon", Usage(10_000, 7950, output=500), 0.0148425),
    ],
)
def test_cost_of_one_call(model, usage, usd):
    assert TODAY.cost(model, usage).usd == exactly(usd)


def test_the_buckets_of_the_examples():
    assert (MIXED.plain, TWELVE_HOURS.plain) == (50, 1000)
    assert MIXED.read / MIXED.total == pytest.approx(0.766284, abs=1e-6)


def test_two_lifetimes_at_the_user_s_own_rates():
    book = PriceBook({"m": Rates(input=1, output=0, read=0.1, write=1.25, write_long=2.5)})
    assert book.cost("m", TWELVE_HOURS).usd == exactly(0.01515)


def test_flash_cost_half_until_the_new_year():
    assert PriceBook(on=date(2026, 12, 31)).cost(GEMINI, FLASH).usd == exactly(0.00435)


@pytest.mark.parametrize(("tokens", "seconds", "usd"), [(100_000, 1800, 0.05), (200_000, 86_400, 4.80)])
def test_storage_of_an_explicit_cache(tokens, seconds, usd):
    usage = new_cache().hold("c/1", prompt(system("manual", tokens), model=GEMINI), 0, seconds)
    assert TODAY.cost(GEMINI, usage).storage == exactly(usd)


def run_cost(model, calls, *, marker, new=0, output=0, clock=False):
    cache, total = new_cache(), 0
    for n in range(calls):
        rules = system(f"{n if clock else ''} rules", 20_000, marker)
        usage = cache.serve(prompt(rules, said(f"q{n}", new), model=model), 10 * n)
        total += TODAY.cost(model, replace(usage, output=output)).usd
    return total


@pytest.mark.parametrize(
    ("marker", "clock", "usd"), [(None, False, 1.470), (300, False, 0.459), (300, True, 1.770)]
)
def test_twenty_calls_on_sonnet_uncached_cached_and_rewritten(marker, clock, usd):
    assert run_cost("claude-sonnet-4-6", 20, marker=marker, new=2000, output=500, clock=clock) == exactly(usd)


@pytest.mark.parametrize(("marker", "usd"), [(None, 3.000), (300, 0.415)])
def test_thirty_calls_on_opus(marker, usd):
    assert run_cost("claude-opus-5", 30, marker=marker) == exactly(usd)


@pytest.mark.parametrize(("model", "multiple"), [("claude-opus-5", 2.15), (SONNET, 1.70)])
def test_one_write_and_nine_reads_against_one_plain_call(model, multiple):
    assert run_cost(model, 10, marker=300) / run_cost(model, 1, marker=None) == pytest.approx(multiple)
