"""A verdict that a token estimate's error could overturn."""

import pytest

from cacheeval.judging.estimates import factors_between
from cacheeval.judging.minimums import NearMinimum
from support.project import AGENT, Project


def near(tokens):
    return tokens and NearMinimum("model", tokens, 1000, 0.2)


@pytest.mark.parametrize(
    ("old", "new", "stored", "minimums"),
    [
        (None, 1100, False, [1150]),
        (None, 900, False, [850]),
        (1100, 1100, False, []),
        (1100, 1096, False, [1150]),
        (1100, 1096, True, []),
        (1150, 1050, True, [1100]),
    ],
)
def test_each_likely_case_but_the_simulated_one_is_tried(old, new, stored, minimums):
    found = factors_between(near(old), near(new), old_is_stored=stored)
    assert [round(1000 * factor) for factor in found] == minimums


def test_a_prompt_cut_to_near_the_minimum_neither_passes_nor_blocks_until_accepted(tmp_path):
    versions = {f"rules-{n}": {"command": AGENT, "env": {"RULES": str(n)}} for n in (38, 30)}
    project = Project(tmp_path, tasks=0, versions=versions)
    project.add_task("ask", [{"say": "Done."}], check="true")
    for name in versions:
        result = project.cacheeval("run", "--new", name)
        assert result.status == 3, result.output
        assert "near the 1,024" in result.report["reason"]
    assert project.cacheeval("accept", "--reason", "Shorter is better.").status == 0
    assert project.cacheeval("report").status == 0
