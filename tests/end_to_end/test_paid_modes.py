"""`replay` and `live` against a provider on loopback that has one cache for both versions."""

import json
import random
import resource
import time

import pytest
import zstandard

from cacheeval.core.errors import InputError
from cacheeval.core.exchange import Reply, ToolCall
from cacheeval.gateway.upstream.budget import Amount
from cacheeval.judging.trials import MeasuredRun
from cacheeval.runner import Options, estimate
from cacheeval.runner.plan import new_plan, store_plan
from support.project import AGENT, UNTIMED, Project
from support.provider import KEY, Provider

TOTALS = ("trials", "calls", "input_tokens", "read_tokens", "write_tokens", "output_tokens", "success_rate")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, thresholds=UNTIMED)


def totals(result, side, state="all"):
    return {key: result.figures(side, state)[key] for key in TOTALS}


def test_identical_versions_get_equal_figures_and_the_key_stays_off_the_disk(project):
    with Provider() as provider:
        result = project.paid(provider, "replay", pairs=8)
    assert result.status == 0, result.output
    for state in ("cold", "warm"):
        assert totals(result, "old", state) == totals(result, "new", state)
    cold, warm = result.figures("new", "cold"), result.figures("new", "warm")
    assert (cold["trials"], cold["request_hit_rate"], warm["trials"], warm["request_hit_rate"]) == (
        4,
        0.75,
        4,
        1,
    )
    assert (warm["ttft_ms"]["n"], warm["task_time_s"]["n"]) == (16, 4)
    assert "Plan: 8 pairs" in result.output
    assert 0 < result.report["spending"]["priming_usd"] < result.report["spending"]["spent_usd"]
    assert result.report["model_accuracy"]["hit_or_miss_right"] == 1
    assert {body["max_tokens"] for *_, body in provider.requests} == {16}
    for file in filter(lambda path: path.is_file(), project.folder.rglob("*")):
        data = file.read_bytes()
        text = zstandard.ZstdDecompressor().stream_reader(data).read() if file.suffix == ".zst" else data
        assert KEY.encode() not in text


def test_only_cold_trials_have_their_prefix_touched(project):
    with Provider() as provider:
        project.paid(provider, "replay")
    for trial in project.stored_trials():
        sent = [body for *_, body in provider.requests if f"CI run {trial['tag']}" in json.dumps(body)]
        descriptions = {body["tools"][0]["description"] for body in sent}
        assert len(descriptions) == (trial.get("role") != "probe")
        assert (descriptions <= {"Runs a shell command."}) == (trial.get("state") != "cold")


def test_a_version_that_never_reads_is_blocked(project):
    with Provider() as provider:
        result = project.paid(provider, "replay", "--new", "no-markers", pairs=12)
    assert (result.status, result.figures("new")["read_tokens"]) == (1, 0), result.output
    assert result.figures("new", "warm")["trials"] == 6, "a warm trial that reads nothing is still warm"


def test_a_version_that_reads_only_because_old_wrote_is_blocked(project):
    with Provider() as provider:
        result = project.paid(provider, "replay", "--new", "unmarked-system", pairs=8)
    assert result.figures("new", "warm")["token_hit_rate"] == result.figures("old", "warm")["token_hit_rate"]
    assert (result.status, result.check("lost_reuse")["outcome"]) == (1, "regress"), result.output


def test_live_judges_the_models_own_work(project):
    with Provider() as provider:
        solved = project.paid(provider, "live", "--unconfined", pairs=8)
    assert (solved.status, solved.figures("new")["success_rate"]) == (0, 1), solved.output
    assert solved.figures("new")["ttft_ms"]["n"] == 0, "an unstreamed call has no first token"

    with Provider(model=lambda _, number: Reply(f"r{number}", "I cannot.")) as provider:
        failed = project.paid(provider, "live", "--unconfined")
    figures = failed.figures("new")
    assert (failed.status, figures["success_rate"], figures["cost_per_success_usd"]) == (4, 0, None)
    assert figures["cost_usd"] > 0


def test_live_does_not_run_a_models_commands_unconfined_unless_told_to(project):
    with Provider() as provider:
        result = project.paid(provider, "live", env={"CACHEEVAL_SANDBOX": "off"})
    assert (result.status, "--unconfined" in result.output, provider.requests) == (2, True, [])


def test_a_first_look_over_the_cap_is_refused_before_any_spending(project):
    with Provider() as provider:
        refused = project.paid(provider, "replay", "--max-cost", "0.05")
        assert (refused.status, provider.requests) == (2, []), refused.output
        enough = refused.output.split("Give --max-cost ")[1].split(",")[0]
        assert (
            project.paid(provider, "replay", "--max-cost", enough)
            .report["reason"]
            .startswith("Nothing is worse")
        )


def test_a_hosted_model_with_no_price_is_refused_if_its_assumed_price_passes_the_cap(project, monkeypatch):
    monkeypatch.setattr(estimate.Estimator, "__init__", lambda *_: None)
    monkeypatch.setattr(estimate.Estimator, "of", lambda *_: Amount(0, 2_000_000))
    monkeypatch.setattr(estimate.Estimator, "of_judge", lambda *_: Amount())

    def announced(**options):
        plan, _ = new_plan(Options(mode="replay", **options), project.folder, lambda _: None)
        said = []
        estimate.announce(MeasuredRun(store_plan(plan, None, project.folder)), [], lambda _: 0, said.append)
        return said

    with pytest.raises(InputError, match=r"at about \$30.00, over the cap of \$25.00"):
        announced()
    assert announced(soft_cap=True)[0].startswith("Plan:")
    with pytest.raises(InputError, match="--host"):
        announced(upstream="http://127.0.0.1:1")
    assert announced(upstream="http://127.0.0.1:1", host="vllm")[0].startswith("Plan:")


def test_a_looping_agent_cannot_outspend_the_cap(project):
    """The model asks for a tool for ever, which no rehearsal of the transcript could have shown."""
    project.configure(limits={"trial_calls": 100_000})

    def never_done(_, number):
        return Reply(f"r{number}", calls=(ToolCall(f"c{number}", "bash", {"command": "seq 900"}),))

    with Provider(model=never_done) as provider:
        result = project.paid(provider, "live", "--unconfined", "--max-cost", "0.5", pairs=2)
    assert (result.status, "spending cap" in result.report["reason"]) == (3, True), result.output
    billed = sum(u.read * 0.3 + u.written * 3.75 + u.plain * 3 + u.output * 15 for u in provider.usages) / 1e6
    assert 0.1 < billed <= 0.5


def test_a_missing_key_is_bad_usage_and_a_refused_one_stops_at_once(project):
    missing = project.cacheeval("run", "--mode", "replay", env={"ANTHROPIC_API_KEY": ""})
    assert (missing.status, "set ANTHROPIC_API_KEY" in missing.output) == (2, True)
    with Provider() as provider:
        refused = project.paid(provider, "replay", env={"ANTHROPIC_API_KEY": "sk-wrong-0123456789"})
    assert (refused.status, len(provider.requests)) == (4, 1)
    assert "refused the key" in refused.report["reason"]
    assert "sk-wrong" not in refused.output


def test_a_request_that_the_new_version_made_invalid_is_a_regression(project):
    with Provider(fault=lambda _, body: 400 if b"unheard_of" in body else None) as provider:
        result = project.paid(provider, "replay", "--new", "invalid")
    assert result.status == 1, result.output
    assert "HTTP 400" in next(trial["failure"] for trial in result.report["trials"] if trial["side"] == "new")


def test_rate_limits_and_overload_are_retried_and_counted(project):
    with Provider(fault=lambda number, _: {5: 429, 14: 529, 15: 529}.get(number % 24)) as provider:
        result = project.paid(provider, "replay", pairs=8)
    assert result.status == 0, result.output
    assert result.figures("old")["calls"] + result.figures("new")["calls"] > 64
    assert result.figures("old")["input_tokens"] == result.figures("new")["input_tokens"]


def test_an_outage_is_not_the_agents_fault(project):
    with Provider(fault=lambda number, _: 529 if number > 24 else None) as provider:
        result = project.paid(provider, "replay", pairs=12)
        assert (result.status, result.figures("new")["success_rate"]) == (3, 1), result.output
        provider.fault = None
        assert project.cacheeval("resume").figures("new")["trials"] == 12


def test_a_stalled_call_costs_its_pair_a_second_run_and_the_agent_nothing(project):
    project.configure(thresholds=UNTIMED, limits={"trial_seconds": 2})
    with Provider(fault=lambda number, _: "stall" if number == 13 else None) as provider:
        result = project.paid(provider, "replay")
    assert [result.figures(side)["success_rate"] for side in ("old", "new")] == [1, 1], result.output
    assert "stall" in [trial.get("trouble") for trial in project.stored_trials()]
    assert result.figures("new")["trials"] == 4


def test_a_task_that_provider_faults_took_out_altogether_cannot_pass(tmp_path):
    project = Project(tmp_path, tasks=11, steps=[{"run": "echo 42 > answer"}], thresholds=UNTIMED)
    project.add_task("task-9", [{"run": "echo 42 > answer"}], prompt="The awkward one.")
    project.configure({"same": {"command": AGENT, "env": {"LABEL": "newer"}}}, thresholds=UNTIMED)
    with Provider(fault=lambda _, body: 500 if b"newer" in body and b"awkward" in body else None) as provider:
        result = project.paid(provider, "replay", pairs=11)
    assert (result.status, "task-9" in result.report["reason"]) == (3, True), result.output


def test_a_resume_that_is_refused_leaves_the_verdict_as_it_was(project):
    with Provider() as provider:
        assert project.paid(provider, "replay").status == 0
    assert project.cacheeval("resume", "--max-cost", "0").status == 2
    assert project.cacheeval("report").status == 0


def test_a_cut_stream_drops_its_whole_pair_which_is_run_again(project):
    with Provider(fault=lambda number, _: "cut" if number == 4 else None) as provider:
        result = project.paid(provider, "live", "--unconfined", pairs=8)
    assert (result.status, result.figures("old")["trials"], result.figures("new")["trials"]) == (0, 8, 8)
    assert result.figures("old")["success_rate"] == result.figures("new")["success_rate"] == 1
    assert any(trial.get("trouble") == "cut" for trial in project.stored_trials())


def test_streams_without_usage_are_counted_as_missing_and_cannot_pass(project):
    with Provider(fault=lambda number, _: "no usage" if number % 2 else None) as provider:
        result = project.paid(provider, "replay")
    assert (result.status, result.figures("new")["calls_missing_usage"]) == (3, 8), result.output


def test_a_run_killed_at_random_points_resumes_to_the_same_totals(project):
    rng = random.Random(7)
    with Provider() as provider:
        whole = project.paid(provider, "replay", pairs=8)
    before = len(project.stored_trials())
    with Provider(latency=lambda _: 0.005) as provider:
        arguments = ("run", "--mode", "replay", "--upstream", provider.url, "--pairs", 8, "--max-pairs", 8)
        arguments += ("--measure-anyway",)
        for _ in range(3):
            process, goal = project.start(*arguments), len(provider.requests) + rng.randrange(9, 22)
            while len(provider.requests) < goal:
                assert process.poll() is None, process.stdout.read()
                time.sleep(0.002)
            process.kill()
            process.communicate()
            arguments = ("resume",)
        assert project.cacheeval("report").status == 3, "a run that was cut short cannot pass"
        resumed = project.cacheeval("resume")
    assert resumed.status == 0, resumed.output
    for side in ("old", "new"):
        assert totals(resumed, side) == totals(whole, side)
    assert sum("role" not in trial for trial in project.stored_trials()[before:]) == 16, "none ran twice"


def test_a_full_disk_is_no_verdict_and_the_run_resumes(project):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    project.add_task(
        "task-1", [{"run": "head -c 60000 /dev/urandom | base64; echo 42 > answer"}, {"run": "ls"}]
    )
    project.add_task("task-0", [{"run": "echo 42 > answer"}])
    with Provider() as provider:
        options = ("--mode", "replay", "--upstream", provider.url, "--pairs", 4, "--max-pairs", 4)
        assert project.cacheeval("run", "--task", "task-0").status == 0  # Fills the bytecode cache.
        process = project.start("run", *options, preexec_fn=small_disk)
        output = process.communicate(timeout=120)[0]
        assert (process.returncode, "cacheeval resume" in output, "Traceback" in output) == (
            4,
            True,
            False,
        ), output
        assert project.cacheeval("resume").figures("new")["trials"] == 4


def test_a_stored_run_is_judged_again_without_running_anything(project):
    project.configure({"same": {"command": AGENT, "env": {"RULES": "215"}}}, thresholds=UNTIMED)
    with Provider() as provider:
        assert project.paid(provider, "replay", pairs=12).status == 0
    assert project.cacheeval("report", "--threshold", "cost_per_success_usd=1%").status == 1
    project.configure(thresholds=UNTIMED | {"cost_per_success_usd": "2%"})
    assert project.cacheeval("report").status == 1
