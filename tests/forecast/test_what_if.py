"""Alternatives, and each kind of advice applied to the agent that it was given for."""

from dataclasses import replace as changed

import pytest
from msgspec.structs import replace

from cacheeval.core.findings import Alternative, Finding
from cacheeval.core.forecast import Forecast
from cacheeval.diagnose import Diagnoser
from cacheeval.forecast.advice import with_lifetime_priced
from cacheeval.forecast.changes import Survey, edited
from cacheeval.forecast.expected import ALWAYS_WARM
from cacheeval.forecast.what_if import WhatIf
from support.made_up_traffic import GEMINI, PRICES, RULES, Bot, forecast, played, traffic


def diagnosed(bot):
    """Each conversation, as it fares after another customer's."""
    for conversation in bot.conversations():
        diagnoser = Diagnoser(RULES, PRICES)
        calls = [*bot.calls("someone else"), *conversation.calls]
        reuses = [diagnoser.observe(replace(c, usage=None, at=5.0 * n)) for n, c in enumerate(calls)]
        yield replace(conversation, reuses=reuses[-len(conversation.calls) :])


def what_if(bot, at=None):
    conversations = list(diagnosed(bot))
    hit_rate, usd = forecast(conversations, at or ALWAYS_WARM)
    return WhatIf(lambda: conversations, Forecast(hit_rate, usd, 1000 * usd), at, RULES, PRICES)


def ways(bot, at=None):
    return {each.name: each.cost_usd for each in what_if(bot, at).alternatives()}


SLOW, BUSY = traffic(2, user=(900,)), traffic(600, 5000)
ADVISED = {
    "longer": (
        "lifetime",
        Bot(steps="tuutu", result_chars=9000),
        SLOW,
        {"head_ttl": 3600, "history_ttl": 3600},
    ),
    "longer head": ("lifetime", Bot(result_chars=9000), traffic(4), {"head_ttl": 3600}),
    "shorter": (
        "lifetime",
        Bot(head_ttl=3600, history_ttl=3600),
        BUSY,
        {"head_ttl": 300, "history_ttl": 300},
    ),
    "markers": ("markers", Bot(head_ttl=None), BUSY, {"head_ttl": 300}),
    "customer text": ("customer text", Bot(customer_text="front"), BUSY, {"customer_text": "behind"}),
    "unused tools": (
        "unused tools",
        Bot(tools=("look_up", "close_account" * 4)),
        BUSY,
        {"tools": ("look_up",)},
    ),
    "tool results": ("tool results", Bot(result_chars=20_000), BUSY, {"result_chars": 10_000}),
}


@pytest.mark.parametrize("name", ADVISED)
def test_following_the_advice_saves_what_it_promised(name):
    kind, bot, at, edit = ADVISED[name]
    advice = next(each for each in what_if(bot, at).advice({"look_up"}) if each.kind == kind)
    saved = played(bot, at, 300)[1] - played(changed(bot, **edit), at, 300)[1]
    assert advice.usd == pytest.approx(saved, rel=0.1)
    assert advice.usd_per_month == pytest.approx(1000 * advice.usd)


def test_nothing_is_advised_that_does_not_pay():
    assert what_if(Bot(result_chars=40), BUSY).advice({"look_up"}) == ()
    assert what_if(Bot(customer_text="front", result_chars=40), traffic(6000, 2)).advice({"look_up"}) == ()


def test_no_lifetime_is_advised_without_traffic():
    assert what_if(Bot(head_ttl=3600, history_ttl=3600, result_chars=40)).advice({"look_up"}) == ()


def test_a_correct_agent_has_nothing_to_gain():
    found = ways(Bot())
    assert list(found) == ["actual", "longer lifetime", "no cache"]
    plain = sum(call.prompt.tokens * 3 + 50 * 15 for call in Bot().calls("c")) / 1e6
    assert found["actual"] < found["longer lifetime"] < found["no cache"] == pytest.approx(plain)


def test_a_cache_without_markers_has_no_alternatives_about_them():
    assert list(ways(Bot(GEMINI))) == ["actual", "no cache"]


@pytest.mark.parametrize("at", [None, BUSY, traffic(10, 3), traffic(0.01)])
@pytest.mark.parametrize("broken", [Bot(customer_text="front"), Bot(head_ttl=None, history_ttl=None)])
def test_a_break_is_worth_what_the_mended_agent_saves(broken, at):
    found, mended = what_if(broken, at), changed(Bot(), customer_text=broken.customer_text and "behind")
    costs = {each.name: each.cost_usd for each in found.alternatives()}
    rise = costs["actual"] - ways(mended, at)["actual"]
    assert sum(found.worth.values()) == pytest.approx(rise, rel=0.05, abs=costs["actual"] / 100)
    assert costs["actual"] - costs.get("breaks fixed", costs["actual"]) == pytest.approx(
        sum(found.worth.values()), abs=1e-9
    )


@pytest.mark.parametrize(("longer", "fix"), [(0.9, "Ask for"), (1.2, "would cost 20.0% more")])
def test_an_expiry_advises_the_longer_lifetime_only_where_that_pays(longer, fix):
    finding = Finding("ttl-expired", None, "between calls", None, 1, 1.0, fix="Ask for the longer lifetime.")
    priced = [Alternative("actual", None, 1.0), Alternative("longer lifetime", None, longer)]
    assert fix in with_lifetime_priced(finding, priced).fix


@pytest.mark.parametrize(("place", "expected"), [("front", True), ("end", False)])
def test_a_cache_that_reads_into_a_block_gains_only_if_shared_text_follows(place, expected):
    conversations, survey = Bot(GEMINI, place).conversations(), Survey()
    for each in conversations:
        survey.add(each)
    [edit] = [each.edit for each in survey.changes(set()) if each.kind == "customer text"]
    assert (edited(conversations[0], edit, RULES).calls != conversations[0].calls) == expected
