"""Before and after, on traffic that is not paired."""

import json
from pathlib import Path

import jsonschema
import pytest

import cacheeval
from cacheeval.traffic.audit import sums as audit_sums
from support.audits import RULES, audit, sessions, turn
from support.logs import claude, save

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/report.schema.json").read_text())
WAYS = {
    "folders": ["--old", "logs/old", "--new", "logs/new"],
    "periods": ["logs", "--split", "2027-01-02T10:30"],
    "versions": ["logs", "--old-version", "1.0", "--new-version", "1.1"],
}


@pytest.fixture
def traffic(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(count=20, old=(), new=(), **fields):
        sessions(tmp_path / "logs/old", count, prefix="o", misses=old, version="1.0")
        sessions(tmp_path / "logs/new", count, prefix="n", misses=new, version="1.1", second=1900, **fields)

    return make


@pytest.mark.parametrize("way", WAYS)
def test_worse_traffic_regresses_with_the_reports_of_a_run(traffic, way):
    traffic(new=(2, 4))
    result = audit(*WAYS[way])
    assert result.status == 1 and "Unpaired production traffic" in result.text
    (folder,) = Path("reports").iterdir()
    assert {file.name for file in folder.iterdir()} == {
        "report.md",
        "report.json",
        "report.html",
        "junit.xml",
    }
    report = json.loads((folder / "report.json").read_text())
    jsonschema.validate(report, SCHEMA)
    assert [report["versions"][side]["all"]["calls"] for side in ("old", "new")] == [120, 120]
    assert [(found["cause"], found["version"]) for found in report["findings"]] == [("unknown", "new")]
    assert {check["n"] for check in report["checks"]} == {20}


def test_an_old_fault_at_the_same_rate_passes_though_there_is_more_traffic(traffic, tmp_path):
    traffic(old=(3,), new=(3,))
    sessions(tmp_path / "logs/new", 40, prefix="more", misses=(3,))
    result = audit(*WAYS["folders"], "--json")
    assert (result.status, result.json["verdict"], result.json["findings"][0]["version"]) == (
        0,
        "pass",
        "both",
    )


def test_one_conversation_a_side_decides_nothing(traffic):
    traffic(count=1, new=(2, 4))
    assert audit(*WAYS["folders"]).status == 3


def test_a_side_without_calls_is_invalid(traffic):
    traffic(count=2)
    result = audit("logs", "--old-version", "1.0", "--new-version", "2.0")
    assert result.status == 4 and "the logs have 1.0, 1.1" in result.text


def test_an_unpriced_model_leaves_the_cost_open(traffic):
    traffic(model="house-1")
    result = audit(*WAYS["folders"])
    assert result.status == 3 and "a price is missing for house-1" in result.text


def test_thresholds_come_from_options_or_a_suite_without_its_floors(traffic, tmp_path):
    traffic(new=(2,))
    assert audit(*WAYS["folders"]).status == 1
    loose = ["--threshold", "token_hit_rate=30pt", "--threshold", "cost_per_success_usd=off"]
    assert audit(*WAYS["folders"], *loose).status == 0
    stated = "thresholds: {token_hit_rate: {change: 30pt, min: 99%}, cost_per_success_usd: off}"
    assert audit(*WAYS["folders"], "--suite", save(tmp_path / "suite.yaml", stated)).status == 0


def test_pooled_conversations_give_the_same_verdict(traffic, monkeypatch):
    traffic(new=(2, 4))
    monkeypatch.setattr(audit_sums, "MAX_NAMES", 3)
    report = audit(*WAYS["folders"], "--json").json
    assert (report["verdict"], report["versions"]["new"]["all"]["calls"]) == ("regress", 120)
    assert any("pooled" in line for line in report["method"])


def test_a_new_break_in_requests_is_named_from_python(tmp_path):
    def talk(task, clock):
        for number in range(3):
            read = 0 if clock or not number else 8000
            system = f"It is 10:0{task}:0{number}. " * clock + RULES
            yield turn(number, system=system, task=f"Task {task}", read=read, written=8010 - read)

    for task in range(8):
        save(tmp_path / f"old/{task}.jsonl", *talk(task, False))
        save(tmp_path / f"new/{task}.jsonl", *talk(task, True))
    run = cacheeval.compare_traffic(old=tmp_path / "old", new=[tmp_path / "new"])
    (found,) = run.report.findings
    assert (run.verdict, found.cause, found.version, found.excerpt) == (
        "regress",
        "dynamic-value",
        "new",
        None,
    )
    with pytest.raises(cacheeval.InputError, match="say what to compare"):
        cacheeval.compare_traffic(tmp_path)


def test_a_change_of_prices_between_the_sets_is_no_regression(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for side, hour in (("old", 20), ("new", 2)):  # DeepSeek's nights cost half.
        when = {"timestamp": f"2027-01-05T{hour:02}:00:00Z", "model": "deepseek-v4-pro"}
        save(
            tmp_path / f"logs/{side}/a.jsonl",
            *(claude(f"{side}{n}", session=f"s{n}", **when) for n in range(20)),
        )
    apart = [audit(f"logs/{side}", "--json").json["totals"]["cost_usd"] for side in ("old", "new")]
    assert apart[1] > 1.2 * apart[0]
    result = audit(*WAYS["folders"], "--json")
    assert result.status == 0
    assert "the calls in a conversation" in [each["what"] for each in result.json["not_tested"]]
