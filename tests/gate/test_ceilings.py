"""A best-effort cache's simulated figures, and the verdicts that they may not give."""

import pytest
from msgspec.structs import replace

from cacheeval.cache.accuracy import reads_to_count_on
from cacheeval.cache.rules import RuleBook
from cacheeval.core.exchange import Call
from cacheeval.core.figures import SIDES, STATES, TrialFigures
from cacheeval.core.thresholds import Thresholds
from cacheeval.core.usage import Rates, Usage
from cacheeval.gate import judge_simulated
from cacheeval.gate.accepted import accept, read_accepted_settings
from cacheeval.gate.ceilings import BestEffort, held_to_ceilings
from cacheeval.gate.doubts import Terms
from cacheeval.measure.trials import measure
from cacheeval.pricing import PriceBook
from cacheeval.report import html, junit, markdown
from support.prompts import prompt, said, system
from support.reports import on_terminal, passing

CLAUDE, GPT, GPT_NANO, GEMINI = "claude-sonnet-4-6", "gpt-5.4", "gpt-5-nano", "gemini-3-flash"
DEAR, CHEAP = Rates(3, 15, 0.3, 3.75), Rates(0.05, 0.4, 0.005)
PRICES = PriceBook({GPT_NANO: CHEAP, "*": DEAR})


def figures(side, model, **fields):
    def call(who, at):
        marker = 300 if model == CLAUDE else None
        rules = system("Be kind. " * 9000, 20_480, marker)
        request = prompt(rules, said(f"{who} asks", 10), model=model, **fields)
        return Call(request.dialect, model, prompt=request, usage=Usage(0, output=10), at=at)

    for state, priming in zip(STATES, ([], [call("Ann", 0), call("Bo", 5)]), strict=True):
        measured = measure([call("Cy", 10)], priming, RuleBook(), PRICES, simulated=True)
        yield TrialFigures(side, "ask", "task", state, 0, True, measured.by_model)


def judged(old, new, counted=None, forecast=False, accepted=(), **old_fields):
    trials = [*figures("old", old, **old_fields), *figures("new", new)]
    if forecast:
        busy = {t.side: {m: replace(x, object_read_tokens=0) for m, x in t.by_model.items()} for t in trials}
        trials = [replace(trial, forecast=busy[trial.side]) for trial in trials]
    families = {model: RuleBook().find(model) for model in (old, new)}
    counted = counted or {
        model: BestEffort(reads_to_count_on(f), maker=f.provider)
        for model, f in families.items()
        if f.best_effort
    }
    limits = Thresholds({"cost_per_success_usd": replace(COST, change=0.5)})
    plain = judge_simulated(trials, limits, last=True)
    return plain, held_to_ceilings(plain, trials, counted, Terms(limits, (), accepted), PRICES)


COST = next(check.limit for check in passing().checks if check.metric == "cost_per_success_usd")


def warm(judgement, metric):
    return next(c for c in judgement.checks if (c.metric, c.state, c.scope) == (metric, "warm", ""))


def test_a_move_that_passes_only_at_the_ceiling_is_left_to_replay():
    plain, held = judged(CLAUDE, GPT)
    assert (plain.verdict, held.verdict) == ("pass", "inconclusive")
    assert "`cacheeval run --mode replay`" in held.reason
    assert warm(held, "token_hit_rate").ceiling == ("new",)


def test_a_dropped_cache_object_is_no_saving():
    plain, held = judged(GEMINI, GEMINI, cache_object="cachedContents/rules", object_blocks=1)
    outcomes = [warm(each, "cost_per_success_usd").outcome for each in (plain, held)]
    assert outcomes == ["pass", "inconclusive"]


@pytest.mark.parametrize(
    ("old", "new", "ceiling"),
    [(CLAUDE, GPT_NANO, ("new",)), (GPT, GPT, SIDES), (GPT, CLAUDE, ("old",)), (CLAUDE, CLAUDE, ())],
)
def test_other_costs_pass_and_only_ceilings_are_marked(old, new, ceiling):
    cost = warm(judged(old, new)[1], "cost_per_success_usd")
    assert (cost.outcome, cost.ceiling) == ("pass", ceiling)


def test_a_cache_that_was_measured_to_miss_seldom_passes():
    assert judged(CLAUDE, GPT, {GPT: BestEffort(0.99, True)})[1].verdict == "pass"


@pytest.mark.parametrize("render", [on_terminal, markdown.render, html.render, junit.render])
def test_every_form_marks_the_row(render):
    text = render(replace(passing(), checks=judged(CLAUDE, GPT_NANO)[1].checks)).replace("\\", "")
    assert "(ceiling)" in text
    assert "≤100.0%" in text


@pytest.mark.parametrize(
    ("old", "new", "fields", "outcome", "ceiling"),
    [
        (CLAUDE, GPT, {}, "inconclusive", ("new",)),
        (GEMINI, GEMINI, {"cache_object": "rules", "object_blocks": 1}, "inconclusive", ("new",)),
        (CLAUDE, GPT, {"counted": {GPT: BestEffort(0.1, True)}}, "pass", ()),
    ],
)
def test_a_forecast_is_a_ceiling_unless_it_has_the_users_own_misses(old, new, fields, outcome, ceiling):
    cost = next(check for check in judged(old, new, forecast=True, **fields)[1].checks if check.at_traffic)
    assert (cost.outcome, cost.ceiling) == (outcome, ceiling)


def test_a_block_that_rests_on_the_old_versions_ceiling_is_left_open():
    def cost_verdict(counted):
        trials = [*figures("old", GPT), *figures("new", CLAUDE)]
        trials = [t for t in trials if t.state == "warm"]
        dearer = [
            replace(t, by_model={m: replace(x, cost=x.cost + x.cost) for m, x in t.by_model.items()})
            for t in trials[1:]
        ]
        trials, limits = [trials[0], *dearer], Thresholds()
        plain = judge_simulated(trials, limits, last=True)
        return plain.verdict, held_to_ceilings(plain, trials, counted, Terms(limits), PRICES)

    plain, held = cost_verdict({GPT: BestEffort(0.5)})
    assert (plain, held.verdict) == ("regress", "inconclusive")
    assert "old version's cache is best-effort" in held.reason
    assert cost_verdict({GPT: BestEffort(0.99, True)})[1].verdict == "regress"


def test_two_makers_caches_do_not_share_their_misses():
    assert judged(GPT, GEMINI)[1].verdict == "inconclusive"


def test_accept_settles_what_a_ceiling_left_open_for_that_move_alone(tmp_path):
    accept((), "It is the plan.", file := tmp_path / "a.json", settings=judged(CLAUDE, GPT)[1].doubts)
    held = judged(CLAUDE, GPT, accepted=read_accepted_settings(file))[1]
    assert (held.verdict, warm(held, "cost_per_success_usd").note) == ("pass", "It is the plan.")
    assert judged(CLAUDE, GEMINI, accepted=read_accepted_settings(file))[1].verdict == "inconclusive"
