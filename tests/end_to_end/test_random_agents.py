"""`simulate` with an agent that misbehaves only at chosen starts. Its probe is start 1."""

import json

import pytest

from support.project import AGENT, Project

ALWAYS = range(1, 99)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, tasks=4)


def run(project, *arguments, unlucky=(), quits=(), **env):
    counters = project.folder / "counters"
    counters.mkdir(exist_ok=True)
    env |= {"COUNTER": str(counters / "starts")}
    env |= {"UNLUCKY_AT": " ".join(map(str, unlucky)), "QUITS_AT": " ".join(map(str, quits))}
    project.configure({"same": {"command": AGENT, "env": env}}, sandbox={"write": [str(counters)]})
    return project.cacheeval("run", "--jobs", 1, *arguments)


def allowed_for_noise(result):
    return any("differ from run to run" in warning for warning in result.report["warnings"])


def stored_run(project):
    return max(project.folder.glob(".cacheeval/runs/*"))


def test_a_difference_that_repeats_is_blocked_outright_but_not_before_it_has(project):
    result = run(project, unlucky=ALWAYS)
    assert (result.status, allowed_for_noise(result)) == (1, False), result.output
    assert result.figures("new", "warm")["trials"] == 4

    for file in stored_run(project).glob("*.json"):
        if file.name == "end.json" or json.loads(file.read_text()).get("role") == "repeat":
            file.unlink()
    assert project.cacheeval("report").status == 3


@pytest.mark.parametrize("start", [1, 4], ids=["in the probe that primes every trial", "in one trial"])
def test_a_difference_that_does_not_repeat_is_not_blocked(project, start):
    result = run(project, "--max-pairs", 8, unlucky=[start])
    assert (result.status in (0, 3), allowed_for_noise(result)) == (True, True), result.output
    again = project.cacheeval("report").report
    assert [again[key] for key in ("versions", "checks")] == [
        result.report[key] for key in ("versions", "checks")
    ]


def test_one_unlucky_trial_is_not_blocked_against_a_baseline(project):
    project.cacheeval("baseline", "--version", "good")
    result = run(project, "--old", "baseline", "--max-pairs", 8, unlucky=[4])
    assert (result.status in (0, 3), allowed_for_noise(result)) == (True, True), result.output


def test_a_random_agent_is_still_held_to_its_baseline(project):
    project.cacheeval("baseline", "--version", "good")
    stored = project.folder / "agent.py"
    stored.write_text(stored.read_text().replace('"RULES", 200', '"RULES", 400'))
    result = run(project, "--max-pairs", 16, unlucky=[4])
    blocked = {check["against"] for check in result.report["checks"] if check["outcome"] == "regress"}
    assert (result.status, blocked, allowed_for_noise(result)) == (1, {"baseline"}, True), result.output


def test_a_resumed_run_finishes_the_look_that_it_had_begun(project):
    """The stored run is made to look killed halfway through its second look."""
    run(project, "--pairs", 4, "--max-pairs", 4)
    plan = stored_run(project) / "run.json"
    plan.write_text(json.dumps(json.loads(plan.read_text()) | {"first_pairs": 2}))
    for file in stored_run(project).glob("*.json"):
        if file.name == "end.json" or json.loads(file.read_text()).get("pair") == 3:
            file.unlink()
    assert project.cacheeval("resume").figures("new", "warm")["trials"] == 4


def test_a_probe_that_stops_short_is_run_again_so_that_a_clock_is_still_caught(project):
    result = run(project, quits=[1], FAULT="uptime")
    assert (result.status, result.figures("new")["read_tokens"]) == (1, 0), result.output


def test_a_version_that_fails_only_its_probes_cannot_pass(project):
    result = run(project, quits=[1, 2])
    assert (result.status, "probe" in result.report["reason"]) == (3, True), result.output
