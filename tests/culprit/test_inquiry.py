"""Whole searches, on a real agent."""

import signal

import pytest

import cacheeval
from cacheeval.culprit import time_limit
from support import project
from support.changed_agent import CRASH, DEARER, DESK_ID, START, TURNING, changed, git, hurry_search, settings

ON = {"CACHEEVAL_SEARCH_SECONDS": "300"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    hurry_search(monkeypatch)
    return lambda **options: cacheeval.run(**{"pairs": 2, "search_seconds": 300} | options, cwd=tmp_path)


def places(run):
    return [lines.source for lines in run.report.culprit.reverted]


def test_a_cost_rise_is_proved_after_the_verdict_and_kept_with_the_run(tmp_path):
    changed(tmp_path, DEARER)
    before = git(tmp_path, "status", "--porcelain"), git(tmp_path, "diff")
    summary = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / ".home/summary")}
    result = project.cacheeval(tmp_path, "run", "--pairs", 2, "--max-pairs", 2, env=ON | summary)
    assert result.status == 1
    assert result.output.index("REGRESSION") < result.output.index("Reverting settings.py:3 saves $")
    assert (git(tmp_path, "status", "--porcelain"), git(tmp_path, "diff")) == before
    public = [file.read_text() for file in (*tmp_path.glob("out/report.*"), tmp_path / ".home/summary")]
    assert all("settings.py:3" in text and "MODEL =" not in text for text in public)

    git(tmp_path, "apply", "out/revert.patch")
    assert (tmp_path / "settings.py").read_text() == settings()
    again = cacheeval.load_run(cwd=tmp_path)
    assert (places(again), again.patch) == (["settings.py:3"], (tmp_path / "out/revert.patch").read_bytes())


def test_each_of_two_faults_has_its_own_line(tmp_path, run):
    changed(tmp_path, DESK_ID, TURNING)
    found = {each.cause: each.source for each in run().report.findings if each.proved}
    assert found == {"dynamic-value": "settings.py:5", "tool-order": "settings.py:13"}


def test_a_crash_is_traced(tmp_path, run):
    changed(tmp_path, CRASH)
    assert "Reverting `settings.py:13` makes the task succeed again" in run(pairs=1).report.reason


def test_a_fault_in_an_ignored_file_blames_no_line_of_the_diff(tmp_path, run):
    local = "import os", 'import os\nLOCAL = os.path.exists(os.path.dirname(__file__) + "/out")'
    changed(tmp_path, local, ('"claude-sonnet-4-6"', '"claude-opus-4-5" if LOCAL else "claude-sonnet-4-6"'))
    (tmp_path / "out").mkdir()
    assert run(pairs=1).report.culprit.why == "not_reproduced"


def test_a_search_that_fails_leaves_the_verdict(tmp_path, run, monkeypatch):
    monkeypatch.setattr("cacheeval.culprit.player.Player.play", None)
    changed(tmp_path, DEARER)
    failed = run(pairs=1)
    assert (failed.verdict, failed.report.culprit.why, failed.patch) == ("regress", "failed", b"")
    assert not any(tmp_path.glob(".cacheeval/candidates/*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_search_and_leaves_the_exit_status(tmp_path, number):
    hangs = 'case "$PWD" in */candidates/*) sleep 60;; esac'
    changed(tmp_path, DEARER, version={"command": START, "setup": hangs})
    with project.start(tmp_path, "run", "--pairs", 1, "--max-pairs", 1, env=ON) as process:
        assert any("Searching" in line for line in process.stdout)
        assert any(tmp_path.glob("reports/*/report.html"))
        process.send_signal(number)
        assert "the search was interrupted" in process.stdout.read()
    assert process.returncode == 1


def test_it_says_when_time_ran_out(tmp_path, run):
    changed(tmp_path, DEARER)
    assert "No line is proved: the search ran out of time" in run(pairs=1, search_seconds=1e-9).report.reason


@pytest.mark.parametrize("stated", ["soon", "-1", "nan", "inf"])
def test_a_time_limit_must_be_seconds(monkeypatch, stated):
    monkeypatch.setenv("CACHEEVAL_SEARCH_SECONDS", stated)
    with pytest.raises(cacheeval.InputError, match="CACHEEVAL_SEARCH_SECONDS must be a number of seconds"):
        time_limit(None)


def test_a_guess_stands_when_time_runs_out_before_it_is_tested(tmp_path, run, monkeypatch):
    def out_of_time(*_, **__):
        raise TimeoutError

    monkeypatch.setattr("cacheeval.culprit.inquiry.smallest_revert", out_of_time)
    changed(tmp_path, ('"Main desk. "', "f\"Main desk number {__import__('uuid').uuid4()}. \""))
    report = run().report
    assert report.culprit.why == "out_of_time" and report.culprit.trials
    assert [(found.source, found.proved) for found in report.findings] == [("settings.py:5", False)]
