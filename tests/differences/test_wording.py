"""Changes to a system text that is partly each conversation's own."""

import random

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cacheeval.core.differences import Traits
from cacheeval.differences import differences
from support.differences import sent, traits

RULES = [f"Rule {number} is {'very ' * number}important." for number in range(30)]


def version(rules, seed=0, *, own_at=30, between=" "):
    draw = random.Random(seed)

    def system():
        own = f"This is {'x' * draw.randint(2, 12)} {'y' * draw.randint(2, 12)}."
        return between.join([*rules[:own_at], own, *rules[own_at:]])

    return traits(*([sent("anthropic", system=system())] for _ in range(21)))


def changed(old, new):
    return [each.name for each in differences(old, new, "simulate")]


@pytest.mark.parametrize("between", [" ", "\n"])
@pytest.mark.parametrize(
    ("rules", "own_at"),
    [([*RULES[:9], "Be brief.", *RULES[10:]], 30), (RULES[1:], 30), (RULES[::-1], 30), (RULES, 0)],
    ids=["reworded", "cut", "reordered", "own text first"],
)
def test_a_change_to_the_standing_text_is_named(rules, own_at, between):
    stored = msgspec.json.decode(msgspec.json.encode(version(RULES, between=between)), type=Traits)
    assert changed(stored, version(rules, 1, own_at=own_at, between=between)) == ["system text"]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(), st.integers(), st.integers(0, len(RULES)))
def test_other_conversations_are_no_change(one, other, own_at):
    assert changed(version(RULES, one, own_at=own_at), version(RULES, other, own_at=own_at)) == []
