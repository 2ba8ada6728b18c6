import runpy
from pathlib import Path

import pytest

from cacheeval.cache.accuracy import accuracy_note, measured
from cacheeval.cache.rules import RuleBook

ROOT = Path(__file__).resolve().parents[2]
BENCHMARK = runpy.run_path(str(ROOT / "benchmarks" / "cache_accuracy.py"))


@pytest.fixture(scope="module")
def results(shared):
    return BENCHMARK["measure"](shared / "corpus" / "exchanges")


@pytest.mark.parametrize(("provider", "calls"), [("Anthropic", 100), ("Bedrock Claude", 5)])
def test_claude_s_recorded_reads_are_predicted(results, provider, calls):
    found = results[provider]
    assert found.calls >= calls
    assert found.right / found.calls >= 0.98
    assert found.median_points <= 1
    assert found.p90_points <= 3


def test_reports_quote_what_the_benchmark_measures(results):
    assert measured() == results, "run benchmarks/cache_accuracy.py with --write"


def test_the_note_gives_n_and_calls_a_best_effort_figure_a_ceiling():
    claude, gpt = (accuracy_note(RuleBook().find(model)) for model in ("claude-opus-5", "gpt-6.2-sol"))
    assert f"{measured()['Anthropic'].calls} recorded Anthropic calls" in claude
    assert ("ceiling" in claude, "ceiling" in gpt) == (False, True)


def test_the_note_says_when_nothing_was_measured():
    assert "not been checked" in accuracy_note(RuleBook(host="sglang").find("m"))
