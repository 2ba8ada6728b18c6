"""The gate's headline error rates, on seeded runs, and its boundaries against the published ones."""

import numpy as np
import pandas as pd
import pytest
from gate_error_rates import TERMS, measure
from populations import RealAgent
from scipy.special import ndtri

from cacheeval.gate import Round, round_sizes
from cacheeval.gate.sequential import ALPHA, DOUBT


def test_boundaries_are_the_published_ones():
    """Lan and DeMets's of Pocock's type, for five equal rounds and a one-sided 2.5%."""
    rounds = [Round(tuple(range(1, k + 1)), 5, k == 5) for k in range(1, 6)]
    bounds = [-ndtri(each.level(0.025)) for each in rounds]
    assert bounds == pytest.approx([2.438, 2.427, 2.410, 2.397, 2.386], abs=0.002)


@pytest.mark.parametrize("stop", [36, 89, 288])
@pytest.mark.parametrize(("chance", "documented"), [(ALPHA, 0.001), (DOUBT, 0.08)])
def test_all_rounds_together_err_as_often_as_documented_wherever_the_cap_ends_them(chance, documented, stop):
    sizes = np.array([*(size for size in round_sizes(36, 288) if size < stop), stop])
    bounds = [-ndtri(Round.at(size, 36, 288, last=size == stop).level(chance)) for size in sizes.tolist()]
    steps = np.random.default_rng(1).normal(size=(300_000, len(sizes))) * np.sqrt(np.diff(sizes, prepend=0))
    crossed = (steps.cumsum(1) / np.sqrt(sizes) > bounds).any(1)
    assert crossed.mean() == pytest.approx(documented, abs=3 * np.sqrt(documented / len(steps)))


@pytest.mark.parametrize(
    ("terms", "change", "blocked", "inconclusive", "passed"),
    [
        ("first", "unchanged", 0, 2, 18),
        ("first", "success -10 points", 3, 16, 1),
        ("first", "cost +20%", 12, 6, 2),
        ("kept", "unchanged", 0, 0, 20),
        ("kept", "success -10 points", 1, 18, 1),
        ("kept", "cost +20%", 13, 4, 3),
    ],
)
def test_whole_runs(terms, change, blocked, inconclusive, passed):
    """If this fails on purpose, measure the tables in docs/measurements.md again."""
    rng = np.random.default_rng(2027)
    rows = {
        "task": np.arange(180) // 5,
        "success": rng.random(180) < np.repeat(rng.beta(0.6, 0.2, 36), 5),
        "input_tokens": 40_000 * rng.lognormal(0, 0.3, 180),
        "output_tokens": 1000.0,
        "seconds": np.nan,
    }
    rates = measure(RealAgent(pd.DataFrame(rows)), change, TERMS[terms], 20, 2027)
    assert [round(20 * share) for share in rates[:3]] == [blocked, inconclusive, passed]
