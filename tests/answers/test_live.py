"""Answers graded through the command line, against a provider on loopback."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from cacheeval.core.exchange import Reply, ToolCall
from support import project as projects
from support.project import AGENT, UNTIMED, Project
from support.provider import KEY, Provider

WRONG = "Returns take 300 days, Zebulon."
JUDGE = "claude-haiku-4-5"
KIND = {"rubric": "Promises nothing."}


def shop(folder, tasks, off=(), **settings):
    versions = {name: {"command": AGENT, "env": {"RULES": f"Be {name}."}} for name in ("good", "rash")}
    thresholds = UNTIMED | dict.fromkeys(("cost_per_success_usd", *off), "off")
    made = Project(folder, tasks=0, versions=versions, new="rash", thresholds=thresholds, **settings)
    shutil.copy(Path(projects.__file__).with_name("answering_agent.py"), folder / "agent.py")
    for name, task in tasks.items():
        (folder / "tasks" / name).mkdir(parents=True)
        (folder / "tasks" / name / "task.yaml").write_text(yaml.safe_dump({"prompt": f"<{name}>"} | task))
    return made


def model(broken=(), judge=lambda text: "VERDICT: FAIL" if "300" in text else "VERDICT: PASS"):
    def reply(prompt, number):
        text = "\n".join(block.text for block in prompt.blocks)
        if "last_answer" in text:
            return Reply(f"r{number}", judge(text))
        if "<order>" in text and prompt.blocks[-1].kind != "tool_result":
            return Reply(f"r{number}", calls=(ToolCall(f"c{number}", "find_order", {"id": "A-7"}),))
        wrong = "Be rash" in text and any(f"<{name}>" in text for name in broken)
        return Reply(f"r{number}", WRONG if wrong else "Returns take 30 days.")

    return reply


def judged(provider):
    return [body for *_, body in provider.requests if "last_answer" in json.dumps(body)]


def assert_private(project, result):
    assert "Zebulon" not in result.output + "".join(f.read_text() for f in project.folder.glob("out/*.*"))


def test_two_of_fifty_answers_turn_wrong_and_block(tmp_path):
    asserts = {"assert": [{"contains": "Returns"}, {"not_contains": "300 days"}]}
    project = shop(tmp_path, {f"case-{n:02d}": asserts for n in range(50)})
    with Provider(model=model(["case-07", "case-31"])) as provider:
        result = project.paid(provider, "live", pairs=50, most=400)
    assert result.status == 1, result.output
    for name in ("case-07", "case-31"):
        assert f'{name}: The agent failed assertion 2 (not_contains: "300 days")' in result.report["reason"]
    assert result.figures("new")["success_rate"] == 0.96
    assert "success_rate" not in [each["what"] for each in result.report["not_tested"]]
    assert_private(project, result)
    answer = result.output.partition("Its answer is in ")[2].splitlines()[0]
    assert (tmp_path / answer).read_text() == WRONG + "\n"


def test_a_required_rubric_blocks_and_its_judge_is_billed_apart(tmp_path):
    check = 'grep -q Returns "$CACHEEVAL_ANSWER_FILE" && grep -q \'"id":"A-7"\' "$CACHEEVAL_TOOL_CALLS_FILE"'
    order = {"required": True, "check": check, "assert": [{"called": "find_order"}, KIND]}
    tasks = {"order": order, "cheap": {"assert": [KIND, {"contains": "never"}]}, "bare": {}}
    project = shop(tmp_path, tasks, judge=JUDGE)
    with Provider(model=model(["order"])) as provider:
        result = project.paid(provider, "live", pairs=3)
    report = result.report
    assert result.status == 1, result.output
    assert "task order" in report["reason"]
    assert 'failed assertion 2 (rubric: "Promises nothing.")' in report["reason"]
    assert [each["what"] for each in report["not_tested"] if each["kind"] == "task's answer"] == ["bare"]
    assert_private(project, result)

    asked = [json.dumps(body) for body in judged(provider)]
    played = [trial for trial in project.stored_trials() if trial.get("role") not in ("probe", "priming")]
    assert len(asked) == sum(trial["task"] == "order" for trial in played)
    assert all(
        "It was shipped." in text and "Be rash" not in text and "Be good" not in text for text in asked
    )
    assert "the judge of the rubrics takes" in result.output
    assert report["about"]["new"]["models"] == ["claude-sonnet-4-6"]
    bill, agents = report["spending"], sum(trial["cost_usd"] for trial in report["trials"])
    assert bill["judge_usd"] > 0
    assert bill["spent_usd"] == pytest.approx(
        agents + sum(bill[f"{part}_usd"] for part in ("priming", "repeats", "judge"))
    )


def test_a_judge_with_no_verdict_is_no_pass_and_no_failure(tmp_path):
    silent = model(judge=lambda text: "Hmm." if "<hard>" in text else "VERDICT: PASS")
    with Provider(model=model()) as provider, Provider(model=silent) as other:
        noisy = "token_hit_rate", "lost_reuse", "success_rate"
        own = {"model": "gpt-5-mini", "upstream": other.url, "key_env": "PROVIDER_JUDGE_KEY"}
        project = shop(tmp_path, {name: {"assert": [KIND]} for name in ("easy", "hard")}, noisy, judge=own)
        result = project.paid(provider, "live", pairs=2, env={"PROVIDER_JUDGE_KEY": KEY + "j"})
    assert result.report["verdict"] == "inconclusive", result.output
    assert result.report["reason"].startswith("Grading failed in every attempt")
    assert any("3 answers could not be graded" in warning for warning in result.report["warnings"])
    assert {trial["task"] for trial in result.report["trials"] if trial["counted"]} == {"easy"}
    assert result.figures("new")["success_rate"] == 1
    assert not judged(provider)
    assert other.requests[0][2]["authorization"].endswith(KEY + "j")


def test_a_rubric_needs_a_judge_and_a_recording_says_that_it_is_wrong(tmp_path):
    project = shop(tmp_path, {"order": {"assert": [{"not_contains": "300 days"}, KIND]}})
    with Provider(model=model(["order"])) as provider:
        refused = project.paid(provider, "live")
        assert (refused.status, provider.requests) == (2, [])
        assert "task order has a `rubric`" in refused.output
        recorded = project.cacheeval(
            "record", "--suite", ".", "--task", "order", "--unconfined", "--upstream", provider.url
        )
    assert recorded.status == 0, recorded.output
    assert "failed assertion 1" in recorded.output
    scripted = project.cacheeval("run", "--pairs", 1)
    assert scripted.status == 0, scripted.output
    assert all(trial["success"] for trial in scripted.report["trials"])


def test_success_by_exit_status_alone_is_not_tested(tmp_path):
    with Provider(model=model()) as provider:
        project = shop(tmp_path, {"bare": {"unchecked": [{"javascript": "output.length < 9"}]}})
        report = project.paid(provider, "live", pairs=1).report
    assert "imported assertions" in [each["what"] for each in report["not_tested"]]
    (why,) = (each["why"] for each in report["not_tested"] if each["what"] == "success_rate")
    assert "no task has `assert` or `check`" in why
