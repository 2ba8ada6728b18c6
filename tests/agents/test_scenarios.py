"""A scenario counts as exercised only where the agent really met it."""

import pytest

from cacheeval.cache.rules import RuleBook
from cacheeval.core.exchange import Call
from cacheeval.measure.trials import measure
from cacheeval.pricing import PriceBook
from support.project import AGENT, Project
from support.prompts import SONNET, prompt, said


def test_an_agent_whose_steps_are_text_finishes_but_has_no_long_run(tmp_path):
    in_text = {"command": AGENT, "tools": {"run": {"arguments": "{{ command }}"}}}
    project = Project(tmp_path, tasks=0, versions={"good": in_text, "same": in_text})
    steps = [{"run": "a", "expect": "never seen"}, {"run": "b"}]
    project.add_task("long", steps, check="true", scenarios=["long-run"])
    result = project.cacheeval("run")
    assert (result.status, result.figures("new", "cold")["calls"]) == (0, 1)
    assert result.report["scenarios_skipped"] == {"long-run": "the agent takes a whole turn in one reply"}


@pytest.mark.parametrize(("later_tokens", "compacted"), [(50, True), (900, False)])
def test_a_history_that_shrinks_was_compacted_even_without_a_summary(later_tokens, compacted):
    calls = [
        Call("anthropic", SONNET, prompt=prompt(said(f"{tokens} tokens", tokens)), step=str(step))
        for step, tokens in enumerate((800, later_tokens))
    ]
    assert measure(calls, [], RuleBook(), PriceBook(), simulated=True).compacted is compacted
