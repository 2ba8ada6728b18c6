"""`cacheeval run` in its default mode, through the real command line."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from support.project import AGENT, Project

SANDBOX = pytest.mark.parametrize("env", [{}, {"CACHEEVAL_SANDBOX": "off"}], ids=["default", "unconfined"])


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def causes(result, version="new"):
    return [finding["cause"] for finding in result.report["findings"] if finding["version"] == version]


@SANDBOX
def test_identical_versions_pass_with_the_contracts_keys(project, env):
    result = project.cacheeval("run", env=env)
    assert (result.status, result.report["verdict"], result.report["mode"]) == (0, "pass", "simulate"), (
        result.output
    )
    assert result.report["versions"]["old"] == result.report["versions"]["new"]
    cold, warm = result.figures("new", "cold"), result.figures("new", "warm")
    assert (warm["trials"], warm["calls"], warm["success_rate"], warm["lost_reuse"]) == (2, 8, 1, 0)
    assert 0 < cold["token_hit_rate"] < warm["token_hit_rate"] < 1
    assert (cold["request_hit_rate"], warm["request_hit_rate"]) == (0.75, 1)
    assert warm["ttft_ms"] == warm["task_time_s"] == {"p50": None, "p95": None, "n": 0}
    assert result.report["findings"] == []
    public = result.output + "".join(file.read_text() for file in (project.folder / "out").iterdir())
    assert "failing step's log" not in public


@pytest.mark.parametrize("fault", ["timestamp", "uptime"])
def test_a_ticking_clock_is_priced_as_in_production_though_replies_are_instant(project, fault):
    result = project.cacheeval("run", "--new", fault)
    assert (result.status, causes(result)[0]) == (1, "dynamic-value"), result.output
    assert result.figures("new")["read_tokens"] == 0
    assert result.check("cost_per_success_usd", "warm")["outcome"] == "regress"


@pytest.mark.parametrize("fault", ["start-time", "minutes"])
def test_a_clock_read_once_costs_each_conversation_its_warm_start(project, fault):
    result = project.cacheeval("run", "--new", fault, "--task", "task-0")
    assert (result.status, causes(result)[0]) == (1, "dynamic-value"), result.output
    assert result.figures("new", "warm")["read_tokens"] == result.figures("new", "cold")["read_tokens"] > 0


def test_results_are_the_same_on_every_run_with_or_without_a_sandbox(project):
    first, second = (
        project.cacheeval("run", "--new", "timestamp", "--jobs", jobs, env=env).report
        for jobs, env in ((1, {}), (3, {"CACHEEVAL_SANDBOX": "off"}))
    )
    assert [first[key] for key in ("versions", "checks", "findings")] == [
        second[key] for key in ("versions", "checks", "findings")
    ]


def test_a_wait_moves_the_caches_clock_without_sleeping(tmp_path):
    project = Project(tmp_path, tasks=1, steps=[{"run": "ls"}, {"wait": "2h"}, {"run": "echo 42 > answer"}])
    result = project.cacheeval("run")
    assert (result.status, causes(result, "both")) == (0, ["ttl-expired"]), result.output
    assert result.figures("new", "warm")["request_hit_rate"] == pytest.approx(2 / 3)


def test_what_happens_between_two_turns_is_not_skipped(tmp_path):
    between = [{"wait": "2h"}, {"change": {"path": "answer", "text": "42"}}]
    project = Project(
        tmp_path, tasks=1, steps=[{"say": "Hello."}, *between, {"user": "And now?"}, {"say": "Bye."}]
    )
    resumes = {
        "command": AGENT,
        "commands": {"resume": f"sh -c 'grep -q 42 answer && exec \"$@\"' - {AGENT}"},
    }
    project.configure({"good": resumes, "same": resumes})
    result = project.cacheeval("run")
    assert (result.status, result.figures("new", "warm")["request_hit_rate"]) == (0, 0.5), result.output


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("quits", "stopped before step 2"),
        ("blind", "gave a result at step 1 that lacks"),
        ("loop", "made more than 12 calls"),
    ],
)
def test_a_new_version_that_leaves_the_transcript_regresses_and_is_no_saving(project, fault, reason):
    project.configure(limits={"trial_calls": 12})
    result = project.cacheeval("run", "--new", fault, "--task", "task-0")
    assert (result.status, result.figures("new")["cost_per_success_usd"]) == (1, None), result.output
    assert reason in next(trial["failure"] for trial in result.report["trials"] if trial["side"] == "new")


def test_leaving_the_transcript_in_both_versions_is_invalid(project):
    project.add_task("task-1", [{"run": "echo 42 > answer", "expect": "never printed"}])
    result = project.cacheeval("run")
    assert (result.status, result.report["verdict"]) == (4, "invalid")
    assert "task-1" in result.report["reason"]


@pytest.mark.parametrize("side", ["--old", "--new"])
def test_an_agent_that_never_reaches_the_gateway_is_invalid(project, side):
    result = project.cacheeval("run", side, "sh -c true")
    assert (result.status, "never reached the gateway" in result.report["reason"]) == (4, True)
    assert result.figures("new")["token_hit_rate"] is None


def test_a_scenario_that_the_agent_cannot_do_is_listed_and_does_not_count(project):
    delegate = [{"delegate": "Look around.", "steps": [{"say": "Nothing."}]}]
    project.add_task("forks", delegate, type="scenario", scenarios=["fork"])
    project.add_task("resumes", [{"say": "Hi."}, {"user": "More."}], type="scenario", scenarios=["resume"])
    project.add_task("shares-a-label", [{"say": "Hi."}], scenarios=["resume"])
    result = project.cacheeval("run")
    assert (result.status, result.figures("new", "warm")["trials"]) == (0, 3), result.output
    assert set(result.report["scenarios_skipped"]) == {"fork", "resume"}
    assert "resume" not in result.report["scenarios"]
    assert (result.report["suite_file"], result.report["about"]["new"]["folder"]) == ("suite.yaml", "")


def test_an_unknown_model_gets_an_assumed_rule_but_no_assumed_price(project):
    versions = {name: {"command": AGENT, "env": {"MODEL": "homemade-1"}} for name in ("good", "same")}
    project.configure(versions)
    unpriced = project.cacheeval("run")
    assert (unpriced.status, unpriced.figures("new")["cost_usd"]) == (3, None), "an unknown price cannot pass"

    (project.folder / "prices.yaml").write_text("homemade-*: {input: 1, read: 0.1, write: 1.25, output: 5}")
    assert project.cacheeval("report", "--prices", "prices.yaml").status == 0


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--task", "task-9"], "task-9"),
        (["--new", "sane"], "same"),
        (["--old", ""], "--old is empty"),
        (["--pairs", "0"], "--pairs"),
        (["--pairs", "5", "--max-pairs", "2"], "--max-pairs"),
        (["--max-cost", "nan"], "--max-cost"),
        (["--mode", "replay", "--upstream", "localhost:80"], "origin"),
        (["--threshold", "hit_rate=5pt"], "token_hit_rate"),
        (["--mode", "rehearse"], "--mode"),
    ],
)
def test_a_bad_option_exits_2(project, arguments, said):
    result = project.cacheeval("run", *arguments)
    assert (result.status, said in result.output, "Traceback" in result.output) == (2, True, False), (
        result.output
    )


def test_a_bad_suite_exits_2_naming_file_line_and_cause(project):
    (project.folder / "suite.yaml").write_text("old: a\nnew: b\nthreshholds: {}\n")
    result = project.cacheeval("run")
    assert (result.status, "suite.yaml:3" in result.output, "thresholds" in result.output) == (2, True, True)


def running(word):
    commands = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            commands.append(file.read_bytes())
        except OSError:
            continue
    return sum(word.encode() in command for command in commands)


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="finds processes through /proc")
@SANDBOX
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process_behind(tmp_path, env, number):
    nap = f"600.{os.getpid()}{number}{len(env)}"
    project = Project(tmp_path, steps=[{"run": f"setsid sleep {nap} & sleep {nap}"}])
    process = project.start("run", env=env)
    while running(nap) < 2:
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.05)
    process.send_signal(number)
    output = process.communicate(timeout=60)[0]
    assert (process.returncode, running(nap), "cacheeval resume" in output) == (130, 0, True), output


def test_stored_runs_are_private_and_ignored_by_git(project):
    project.cacheeval("run", "--task", "task-0")
    private = project.folder / ".cacheeval"
    assert (private.stat().st_mode & 0o077, (private / ".gitignore").read_text()) == (0, "*\n")
    assert json.loads(next(private.glob("runs/*/run.json")).read_text())["format"] == 1
