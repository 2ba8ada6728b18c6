"""An agent process commits each fault, and the real runner and gateway must name it first."""

import re
from pathlib import Path

import pytest

from cacheeval.diagnose import CAUSES
from support.faulty_agent_cases import CANNOT, CASES, EVERY, GEMINI, Case, around
from support.faulty_agent_runs import compare, hurry


@pytest.mark.parametrize(
    ("case", "api"),
    [pytest.param(case, api, id=f"{case.cause}-{case.fault}-{api}") for case in CASES for api in case.apis],
)
def test_the_fault_is_found_first_and_the_sound_agent_has_no_finding(project, monkeypatch, case, api):
    hurry(monkeypatch, clock=case.clock)
    outcome = compare(project, case, api)
    assert outcome.old_causes == set()
    assert [(found.cause, found.version, found.hidden) for found in outcome.report.findings] == [
        (case.cause, "new", False)
    ]


@pytest.mark.parametrize("api", GEMINI)
def test_an_expiry_that_no_version_can_avoid_is_shown_and_does_not_block(project, monkeypatch, api):
    hurry(monkeypatch)
    report = compare(project, Case("ttl-expired", "Agent", steps=around({"wait": "6m"})), api).report
    assert [(found.cause, found.version) for found in report.findings] == [("ttl-expired", "both")]
    assert report.verdict == "pass"


def test_every_cause_is_committed_in_every_api_or_has_a_reason_not_to_be():
    assert len(set(CAUSES) - {"unknown"}) == 31
    assert {case.cause for case in CASES} == set(CAUSES) >= set(CANNOT)
    for cause in CAUSES:
        committed = {api for case in CASES if case.cause == cause for api in case.apis}
        assert set(EVERY) - committed == set(CANNOT.get(cause, ())), cause


def test_the_docs_name_exactly_the_causes_that_only_a_provider_shows():
    page = (Path(__file__).parents[2] / "docs/findings.md").read_text()
    rows = page.partition("## What a gateway cannot see")[2].partition("\n## ")[0].splitlines()
    named = " ".join(row.split("|")[1] for row in rows if "`simulate` never shows" in row)
    simulated = {case.cause for case in CASES if case.provider is None}
    assert set(re.findall(r"`([a-z-]+)`", named)) == set(CAUSES) - simulated
