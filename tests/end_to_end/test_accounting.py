"""A pass accounts for every difference, and says what it did not test."""

import pytest

from support.project import AGENT, UNTIMED, Project
from support.provider import Provider


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, thresholds=UNTIMED)


def edited(project, old, new):
    """Makes the version `edited`, whose source differs so."""
    source = (project.folder / "agent.py").read_text()
    assert old in source
    (project.folder / "edited.py").write_text(source.replace(old, new))
    project.configure({"edited": AGENT.replace("agent.py", "edited.py")}, thresholds=UNTIMED, new="edited")


def untested(result):
    return {each["what"]: each["why"] for each in result.report["not_tested"]}


def test_a_pass_ends_with_what_it_did_not_test_in_every_form(project):
    result = project.cacheeval("run", "--task", "task-0", "--verbose")
    assert {"success_rate", "ttft_p50", "sharing between customers", "task-1"} <= untested(result).keys()
    forms = [
        result.output,
        *((project.folder / "out" / name).read_text() for name in ("report.md", "report.html", "junit.xml")),
    ]
    assert all("Not tested" in form and "Success rate" not in form for form in forms)
    assert "1 of the 2 tasks" in " ".join(result.output.split())


def test_more_effort_is_inconclusive_until_it_is_accepted_against_a_baseline_too(project):
    project.cacheeval("baseline", "--version", "good")
    edited(project, '"max_tokens": 500,', '"max_tokens": 500, "output_config": {"effort": "max"},')
    for old in ("baseline", "good"):
        result = project.cacheeval("run", "--old", old)
        assert (result.status, "max" in result.report["reason"]) == (3, True), result.output
    assert project.cacheeval("accept", "--reason", "Hard tickets need it").status == 0
    result = project.cacheeval("report")
    assert (result.status, result.report["differences"][0]["accepted"]) == (0, "Hard tickets need it")


def test_a_longer_lifetime_is_left_open_and_not_blocked_for_its_price(project):
    edited(project, '{"type": "ephemeral"}', '{"type": "ephemeral", "ttl": "1h"}')
    result = project.cacheeval("run")
    assert (result.status, "`traffic`" in result.report["reason"]) == (3, True), result.output
    assert result.check("cost_per_success_usd", "cold")["change"] == pytest.approx(0, abs=0.01)


def test_a_paid_run_spends_nothing_on_a_break_that_the_free_check_finds(project):
    with Provider() as provider:
        paid = "run", "--mode", "replay", "--upstream", provider.url, "--pairs", 4, "--max-pairs", 4
        result = project.cacheeval(*paid, "--new", "minutes")
        assert (result.status, result.report["mode"], provider.requests) == (1, "simulate", []), result.output
        assert "--measure-anyway" in result.output
        assert project.cacheeval("accept", "--reason", "It must know the time").status == 0
        assert project.cacheeval("report").status == 3, "the check alone is no pass of a paid run"
        result = project.cacheeval(*paid)
        assert (result.status, result.report["mode"]) == (0, "replay"), result.output
        simulated = project.cacheeval("run", "--new", "minutes")
        assert "New, and within what was accepted" in simulated.report["reason"]


def test_a_baseline_serves_the_tasks_that_it_still_has_and_another_model_is_judged(project):
    project.cacheeval("baseline", "--version", "good")
    project.add_task("task-1", [{"run": "echo 42 > answer"}, {"say": "Changed."}])
    project.add_task("added", [{"run": "echo 42 > answer"}, {"say": "Added."}])
    project.configure({"dear": {"command": AGENT, "env": {"MODEL": "claude-opus-4-6"}}})
    result = project.cacheeval("run", "--old", "baseline", "--new", "dear")
    assert (result.status, result.report["differences"][0]["new"]) == (1, "claude-opus-4-6"), result.output
    assert (untested(result)["added"], untested(result)["task-1"]) == (
        "the baseline lacks the task",
        "the task has changed since the baseline",
    )


def test_a_tool_with_other_arguments_makes_its_task_stale_and_no_dearer(project):
    steps = [{"call": {"name": "bash", "arguments": {"command": "echo 42 > answer"}}}, {"say": "Done."}]
    project.add_task("task-1", steps, tools={"bash": ["command"]})
    edited(
        project, '{"command": {"type": "string"}}', '{"script": {"type": "string"}}, "required": ["script"]'
    )
    result = project.cacheeval("run", "--task", "task-1")
    assert (result.status, "is stale" in result.report["reason"]) == (3, True), result.output
    assert "cacheeval record --suite mine --all" in result.report["reason"]


def test_a_pass_in_which_nothing_was_cached_says_that_no_break_could_show(project):
    result = project.cacheeval("run", "--old", "no-markers", "--new", "no-markers", "--task", "task-0")
    assert (result.status, "cache breaks" in untested(result)) == (0, True), result.output
