"""An agent process commits each fault, and the real runner and gateway must name it first."""

import re
from pathlib import Path

import pytest

from cacheeval.diagnose import CAUSES
from support.faulty_agent_apis import APIS
from support.faulty_agent_cases import CASES, CLAUDE, EXPIRY, REFUSED, Case
from support.faulty_agent_runs import compare, hurry


@pytest.mark.parametrize("case", [case for case in CASES if not case.shipped], ids=lambda case: case.name)
def test_the_fault_is_found_first_and_the_sound_agent_has_no_finding(project, monkeypatch, case):
    """test_shipped_suite.py plays the others."""
    hurry(monkeypatch, clock=case.clock)
    outcome = compare(project, case)
    assert outcome.old_causes == set()
    assert [(found.cause, found.version, found.hidden) for found in outcome.report.findings] == [
        (case.cause, "new", False)
    ]


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case.name)
def test_a_request_that_is_refused_for_its_changed_prefix_is_diagnosed(project, monkeypatch, case):
    hurry(monkeypatch)
    report = compare(project, case).report
    assert [(found.cause, found.version) for found in report.findings] == [(case.cause, "new")]
    assert report.verdict == "regress"
    assert f"Cause: `{case.cause}`" in report.reason


def test_a_new_break_behind_an_existing_one_blocks(project, monkeypatch):
    hurry(monkeypatch)
    case = Case("list-order", "IdAndSkillOrder", CLAUDE, sound="RequestId")
    report = compare(project, case).report
    assert [(f.cause, f.hidden) for f in report.findings if f.version == "new"] == [(case.cause, True)]
    assert {check.metric for check in report.checks if check.outcome == "regress"} == {"lost_reuse"}
    assert "behind another" in report.reason


def test_every_cause_is_committed_and_every_api_has_several():
    assert {case.cause for case in (*CASES, EXPIRY)} == set(CAUSES)
    assert all(len({case.cause for case in CASES if case.api == api}) > 1 for api in APIS)


def test_the_docs_name_exactly_the_causes_that_only_a_provider_shows():
    page = (Path(__file__).parents[2] / "docs/reference/findings.md").read_text()
    named = page.partition("`simulate` never shows")[2].partition(".")[0]
    simulated = {case.cause for case in (*CASES, EXPIRY) if case.provider is None}
    assert set(re.findall(r"`([a-z-]+)`", named)) == set(CAUSES) - simulated
