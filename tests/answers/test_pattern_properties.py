"""A schema's `patternProperties` is timed like any pattern, and means what it did."""

import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cacheeval.answers import evaluate
from cacheeval.answers.evidence import Evidence
from cacheeval.core.assertions import Schema

PATTERNS = {"^a": {"type": "integer"}, "b$": {"minimum": 1}, "^a|z": {"maximum": 1}}
SCHEMAS = [
    {"patternProperties": PATTERNS, "additionalProperties": False},
    {"allOf": [{"patternProperties": PATTERNS}], "unevaluatedProperties": {"type": "object"}},
    {"patternProperties": PATTERNS, "additionalProperties": {"$ref": "#"}},
    {"patternProperties": PATTERNS, "properties": {"": {"$ref": "#/patternProperties/b$"}}},
]
NAMES = st.text("ab.|\n", max_size=2)


def failure(schema, data):
    return evaluate.first_failure([Schema(schema)], Evidence(json.dumps(data), ()))


@given(
    st.sampled_from(SCHEMAS),
    st.recursive(st.integers(0, 2), lambda of: st.dictionaries(NAMES, of, max_size=3)),
)
def test_it_decides_as_the_stock_validator_does(schema, data):
    assert (failure(schema, data) is None) == jsonschema.Draft202012Validator(schema).is_valid(data)


def test_a_name_that_takes_too_long_leaves_the_answer_ungraded(monkeypatch):
    monkeypatch.setattr(evaluate, "MATCH_SECONDS", 0.01)
    with pytest.raises(evaluate.UndecidedError):
        failure({"items": {"patternProperties": {"^(a|aa)+$": True}}}, [{"a" * 80 + "!": 1}])
