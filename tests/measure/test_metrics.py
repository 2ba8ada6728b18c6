import pytest
from hypothesis import given
from hypothesis import strategies as st

from cacheeval.core.exchange import Call
from cacheeval.core.figures import Tally, TrialFigures
from cacheeval.core.usage import Cost, Usage
from cacheeval.measure.metrics import add_tallies, count_call, percentiles, tally_metrics, trial_metrics


def call(total, read, *, usd=0.01, **more):
    return Call("anthropic", "m", usage=Usage(total, read), cost=usd and Cost(plain=usd), **more)


def tally_of(*calls):
    tally = Tally()
    for each in calls:
        count_call(tally, each)
    return tally


def test_the_hit_rate_is_a_ratio_of_sums_and_not_a_mean_of_ratios():
    assert tally_metrics(tally_of(call(1_000, 0), call(99_000, 90_000))).token_hit_rate == 0.9


def test_every_request_can_hit_while_almost_no_token_does():
    metrics = tally_metrics(tally_of(*[call(100_000, 1_000)] * 10))
    assert (metrics.request_hit_rate, metrics.token_hit_rate) == (1, 0.01)


def test_missing_usage_is_counted_and_never_taken_for_zero():
    silent = Call("openai-chat", "m")
    alone = tally_metrics(tally_of(silent))
    assert (alone.calls_missing_usage, alone.input_tokens, alone.token_hit_rate, alone.cost_usd) == (
        1,
        *[None] * 3,
    )
    mixed = tally_metrics(tally_of(silent, call(100, 50)))
    assert (mixed.calls, mixed.calls_missing_usage, mixed.token_hit_rate, mixed.request_hit_rate) == (
        2,
        1,
        0.5,
        1,
    )


def test_a_refused_request_is_a_call_with_nothing_missing():
    metrics = tally_metrics(tally_of(Call("anthropic", "m", status=429), call(100, 50)))
    assert (metrics.calls, metrics.calls_missing_usage, metrics.cost_usd) == (2, 0, 0.01)


def test_a_server_that_reports_no_cache_counts_has_no_hit_rate():
    metrics = tally_metrics(tally_of(call(100, None)))
    assert (metrics.input_tokens, metrics.read_tokens, metrics.token_hit_rate) == (100, None, None)


def test_one_unknown_price_makes_the_cost_unknown():
    assert tally_metrics(tally_of(call(100, 0), call(100, 0, usd=None))).cost_usd is None


def test_cost_per_success_pays_for_the_failures_too():
    def trial(success):
        return TrialFigures("new", "t", "lint", "warm", 0, success, {"m": tally_of(call(100, 0, usd=1))})

    assert trial_metrics([trial(True), trial(False), trial(False)]).cost_per_success_usd == 3
    assert trial_metrics([trial(False)]).cost_per_success_usd is None


def test_percentiles_interpolate_between_samples():
    found = percentiles(range(1, 11))
    assert (found.p50, found.p95, found.n) == (5.5, pytest.approx(9.55), 10)


@given(st.lists(st.tuples(st.integers(1, 10**6), st.floats(0, 1))), st.integers(0, 20))
def test_adding_tallies_equals_counting_together(sizes, cut):
    calls = [call(total, int(total * share), usd=0.5, ttft_s=share) for total, share in sizes]
    assert add_tallies([tally_of(*calls[:cut]), tally_of(*calls[cut:])]) == tally_of(*calls)
