"""Real recorded traffic, and generated traffic whose breaks are known."""

import subprocess
import sys
from collections import Counter

import pytest

from cacheeval.diagnose import CAUSES, Diagnoser
from cacheeval.importers import read_file
from support.conversations import PRICES, RULES


def diagnosed(path):
    diagnoser = Diagnoser(RULES, PRICES)
    return [(call, diagnoser.observe(call)) for call in read_file(path, [])]


def generate(shared, *arguments):
    subprocess.run(
        [sys.executable, shared / "tools/workloads.py", *arguments], check=True, capture_output=True
    )


@pytest.mark.parametrize(
    ("planted", "cause", "where"),
    [
        ("timestamp", "dynamic-value", "system[0], character 20006"),
        ("key-order", "key-order", "messages[1].content[1], character 2"),
    ],
)
def test_the_one_planted_break_in_200_calls_is_the_only_finding(shared, tmp_path, planted, cause, where):
    generate(shared, "conversation", tmp_path / "calls.jsonl", "--cause", planted)
    calls = enumerate(diagnosed(tmp_path / "calls.jsonl"), 1)
    assert [(turn, b.cause, b.where) for turn, (_, reuse) in calls for b in reuse.breaks] == [
        (120, cause, where)
    ]


def test_no_recorded_call_loses_more_than_it_sent_or_is_blamed_for_a_full_read(shared):
    found = Counter()
    for path in sorted((shared / "corpus/exchanges").rglob("*.jsonl")):
        for call, reuse in diagnosed(path):
            found.update(each.cause for each in reuse.breaks)
            if reuse.lost_tokens:
                assert reuse.breaks, path
                assert reuse.lost_tokens <= reuse.predicted.total - reuse.predicted.read, path
            if call.usage and call.usage.read and call.usage.total - call.usage.read < 32:
                assert {each.cause for each in reuse.breaks} <= {"marker-missing"}, path
    assert {"tool-set-changed", "marker-missing", "unknown"} <= set(found) <= set(CAUSES)
