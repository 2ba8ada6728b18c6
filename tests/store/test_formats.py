"""What a release stored keeps opening. The samples are never made again: a new format adds a folder."""

import shutil
from pathlib import Path

import pytest

from support.audits import audited
from support.project import cacheeval

FORMAT_1 = Path(__file__).with_name("format-1")


@pytest.fixture
def stored(tmp_path):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    shutil.copy(FORMAT_1.parents[1] / "support/plain_agent.py", tmp_path / "agent.py")
    return tmp_path


def test_a_run_of_format_1_is_judged_again_with_and_without_its_accepted_regressions(stored):
    excused = cacheeval(stored, "report", "run")
    assert (excused.status, excused.check("lost_reuse")["note"]) == (0, "A sample."), excused.output
    (stored / "baselines/sample.accepted.json").unlink()
    blocked = cacheeval(stored, "report", "run")
    assert (blocked.status, blocked.figures("new")["calls"], blocked.figures("new")["read_tokens"]) == (
        1,
        8,
        0,
    )
    assert blocked.report["findings"][0]["cause"] == "dynamic-value"


def test_a_baseline_and_a_suite_of_format_1_still_match(stored):
    result = cacheeval(stored, "run", "--old", "baseline", "--new", "good")
    assert result.status == 0, result.output


@pytest.mark.parametrize("kept", ["calls", "exchanges"])
def test_what_watch_stored_in_format_1_is_audited_whole(kept):
    result = audited(FORMAT_1 / "watch" / kept)
    totals = [result["totals"][key] for key in ("calls", "input_tokens", "read_tokens", "write_tokens")]
    assert (totals, result["problems"]["count"]) == ([8, 54_916, 14_318, 40_556], 0)
    assert {row["name"]: row["calls"] for row in result["by_agent_version"]["rows"]} == {"1": 3, "2": 5}
    lost = {finding["cause"]: finding["lost_tokens"] for finding in result["findings"]}
    assert lost == {"dynamic-value": 2 * 7166, "write-never-read": 5964 + 5935}


def test_a_run_of_a_later_format_is_refused_by_name(stored):
    plan = stored / "run/run.json"
    plan.write_text(plan.read_text().replace('"format":1', '"format":2'))
    result = cacheeval(stored, "report", "run")
    assert (result.status, "format 2" in result.output) == (2, True)
