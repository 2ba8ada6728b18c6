"""A newcomer's usual mistakes are named, with what to do, and before any money is spent."""

import pytest

from support.project import Project
from support.provider import Provider


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, tasks=1, steps=[{"run": "echo 42 > answer"}])


@pytest.mark.parametrize("sandbox", ["", "off"])
def test_a_script_named_by_a_relative_path_is_pointed_at_root(project, sandbox):
    result = project.cacheeval("run", "--new", "{python} agent.py", env={"CACHEEVAL_SANDBOX": sandbox})
    assert (result.status, "{root}/agent.py" in result.output) == (4, True), result.output


@pytest.mark.parametrize(
    ("key", "advice"),
    [("", "ANTHROPIC_API_KEY is not set"), ("sk-wrong-0123456789", "check ANTHROPIC_API_KEY")],
)
def test_a_refusal_names_the_variable_and_tells_a_missing_key_from_a_wrong_one(project, key, advice):
    with Provider() as provider:
        result = project.paid(provider, "replay", env={"ANTHROPIC_API_KEY": key})
    assert (result.status, advice in result.report["reason"]) == (4, True), result.output


def test_a_sandbox_that_was_turned_off_is_not_said_to_be_missing(project):
    result = project.cacheeval("run", "--mode", "live", env={"CACHEEVAL_SANDBOX": "off"})
    assert result.status == 2
    assert "CACHEEVAL_SANDBOX" in result.output
    assert "Install" not in result.output


@pytest.mark.parametrize("out", ["agent.py", "agent.py/reports"])
def test_a_place_where_no_report_can_go_is_refused_before_any_trial(project, out):
    process = project.start("run", "--out", out)
    output = process.communicate()[0]
    assert (process.returncode, "cannot write" in output, project.stored_trials()) == (2, True, [])


def test_a_run_is_found_by_the_folder_that_its_reports_were_said_to_be_in(project):
    folder = project.start("run").communicate()[0].partition("Reports are in ")[2].split()[0]
    again = project.cacheeval("report", folder)
    assert (again.status, f"reports/{again.report['run_id']}") == (0, folder)
