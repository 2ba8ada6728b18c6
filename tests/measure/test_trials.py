"""Whether a trial read what an earlier one had cached."""

import pytest

from cacheeval.cache.rules import RuleBook
from cacheeval.core.exchange import Call
from cacheeval.core.usage import Usage
from cacheeval.measure.trials import measure
from cacheeval.pricing import PriceBook


def call(total, read, model="claude-sonnet-4-6"):
    return Call("anthropic", model, usage=total and Usage(total, read, output=5))


@pytest.mark.parametrize(
    ("calls", "observed"),
    [
        ([call(9000, 8000)], "warm"),
        ([call(9000, 0), call(9500, 9000)], "cold"),
        ([call(300, 0), call(9000, 8000)], "warm"),
        ([call(9000, 0, "claude-haiku-4-5"), call(9000, 8000)], "warm"),
        ([call(None, None), call(9500, 9000)], None),
    ],
    ids=["first call", "its own entry", "after a side call", "after another model", "after unknown usage"],
)
def test_a_trial_is_warm_when_it_reads_more_than_it_could_have_written(calls, observed):
    assert measure(calls, (), RuleBook(), PriceBook(), simulated=False).observed == observed
