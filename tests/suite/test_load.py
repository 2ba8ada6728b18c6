import re
from datetime import date
from pathlib import Path

import pytest

from cacheeval.cache.rules import Rule
from cacheeval.core.thresholds import Limit
from cacheeval.core.usage import Rates
from cacheeval.suite.load import find_suite, load_prices, load_suite, parse_thresholds, resolve_version
from cacheeval.suite.model import Limits, Provider, SandboxSettings
from support.suites import load, refusal, write

ONE = {"tasks/one/task.yaml": "prompt: p"}


def test_with_no_name_the_nearest_suite_is_used(tmp_path):
    assert load_suite(None, tmp_path).name == "ci-repair"
    write(tmp_path / "suites/support", ONE)
    assert load_suite(None, tmp_path).name == "support"
    write(tmp_path / "suites/research", ONE)
    assert "research, support" in refusal(load_suite, None, tmp_path).cause
    write(tmp_path, ONE | {"suite.yaml": "name: here"})
    assert load_suite(None, tmp_path).name == "here"


def test_a_suite_is_found_by_name_folder_or_file(tmp_path):
    folder = write(tmp_path / "suites/ci-repair", ONE | {"suite.yml": ""})
    for name in ("ci-repair", "suites/ci-repair/", "suites/ci-repair/suite.yml", str(folder)):
        assert load_suite(name, tmp_path).folder == str(folder)
    assert "did you mean 'ci-repair'?" in refusal(load_suite, "ci_repair", tmp_path).cause
    assert "not a suite" in refusal(load_suite, "suites", tmp_path).cause


def test_a_task_is_never_left_out_silently(tmp_path):
    write(tmp_path / "a", ONE | {"tasks/two/repo/x": "", "suite.yaml": "tasks_per_month: 5"})
    assert "needs task.yaml" in refusal(load_suite, "a", tmp_path).cause
    assert load_suite("a", tmp_path, with_tasks=False).tasks_per_month == 5
    write(tmp_path / "b", ONE | {"tasks/two.yaml": "prompt: p"})
    assert "two/task.yaml" in refusal(load_suite, "b", tmp_path).cause
    write(tmp_path / "c", {"suite.yaml": "", "tasks/_draft/task.yaml": "prompt: p"})
    assert "no tasks" in refusal(load_suite, "c", tmp_path).cause


def test_borrowed_tasks_bring_their_variables_and_give_way_to_ones_own(tmp_path):
    theirs = {"suite.yaml": "env: {A: '{suite}/a', B: b}", "tasks/two/task.yaml": "prompt: q"}
    other = write(tmp_path / "other", ONE | theirs)
    suite = load(tmp_path, "tasks_from: other\nenv: {B: mine}")
    assert [(task.name, task.prompt) for task in suite.tasks] == [("one", "Fix it."), ("two", "q")]
    assert suite.env == {"A": f"{other}/a", "B": "mine"}
    write(other, {"suite.yaml": "tasks_from: mine"})
    assert "from each other" in refusal(load_suite, "mine", tmp_path).cause


def test_settings_are_read_with_their_units(tmp_path):
    suite = load(
        tmp_path,
        """
        prices: {"my-*": {input: $3, output: 15, read: .3}}
        cache_rules: [{match: 4.6, like: llama.cpp, minimum: 2_048, ttls: [5m, 3600], since: 2026-01-02}]
        sandbox: {network: yes, read: /data, pass_env: [A, B]}
        limits: {trial_seconds: 2m, trial_calls: 50, max_cost: $5, max_tokens: 1e6}
        provider: {cold: off, host: vllm}
        """,
    )
    assert suite.prices == {"my-*": Rates(3, 15, 0.3)}
    assert suite.cache_rules == (
        Rule("4.6", "llama.cpp", since=date(2026, 1, 2), minimum=2048, ttls=(300, 3600)),
    )
    assert suite.sandbox == SandboxSettings(network=True, read=("/data",), pass_env=("A", "B"))
    assert suite.limits == Limits(120, 50, 5, 1_000_000)
    assert suite.provider == Provider(host="vllm", cold="off")


@pytest.mark.parametrize("text", ["m: {input: 1, output: 2}", "prices:\n  m: {input: 1, output: 2}"])
def test_a_price_file_may_repeat_the_key(text, tmp_path):
    assert load_prices(write(tmp_path, {"p.yaml": text}) / "p.yaml") == {"m": Rates(1, 2)}
    assert "cannot be read" in refusal(load_prices, tmp_path / "absent.yaml").cause


@pytest.mark.parametrize(
    ("metric", "text", "limit"),
    [
        ("token_hit_rate", "7pt", Limit(0.07)),
        ("token_hit_rate", "7 %", Limit(0.07, relative=True)),
        ("token_hit_rate", "OFF", Limit()),
        ("token_hit_rate", "{min: 80%}", Limit(0.05, floor=0.8)),
        ("success_rate", "{change: off, min: 0.9}", Limit(floor=0.9)),
        ("lost_reuse", "0", Limit(0.0)),
        ("cost_per_success_usd", "{change: 5%, max: $0.05}", Limit(0.05, True, ceiling=0.05)),
        ("ttft_p95", "{max: 2s}", Limit(0.3, True, ceiling=2000)),
        ("ttft_p50", "{max: 800ms}", Limit(0.2, True, ceiling=800)),
        ("task_time_p50", "{max: 2m}", Limit(0.2, True, ceiling=120)),
    ],
)
def test_thresholds(metric, text, limit, tmp_path):
    assert load(tmp_path, f"thresholds:\n  {metric}: {text}").thresholds.overall == {metric: limit}


def test_a_type_or_model_inherits_the_change_and_not_the_bound(tmp_path):
    thresholds = load(
        tmp_path,
        """
        thresholds:
          success_rate: {change: 2pt, min: 90%}
          types: {task: {success_rate: {min: 50%}}}
          models: {"gpt-*": {success_rate: 9pt}}
        """,
    ).thresholds
    assert thresholds.types == {"task": {"success_rate": Limit(0.02, floor=0.5)}}
    assert thresholds.models == {"gpt-*": {"success_rate": Limit(0.09)}}


def test_options_are_laid_over_the_suites_thresholds(tmp_path):
    base = load(tmp_path, "thresholds: {token_hit_rate: {min: 80%}}").thresholds
    assert parse_thresholds(["token_hit_rate=3pt", "ttft_p95.max=2s", "ttft_p95=50%"], base).overall == {
        "token_hit_rate": Limit(0.03, floor=0.8),
        "ttft_p95": Limit(0.5, True, ceiling=2000),
    }
    assert str(refusal(parse_thresholds, ["3pt"])).startswith("--threshold 3pt: expected METRIC=VALUE")
    assert "did you mean 'token_hit_rate'?" in refusal(parse_thresholds, ["hit_rate=3pt"]).cause


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("thresholds:\n  token_hit_rate: 5", "points (5pt)"),
        ("thresholds:\n  token_hit_rate: -5pt", "points (5pt)"),
        ("thresholds:\n  cost_per_success_usd: 5pt", "(10%)"),
        ("thresholds:\n  token_hit_rate: {min: 80}", "0% to 100%"),
        ("thresholds:\n  token_hit_rate: {max: 80%}", "takes `min`"),
        ("thresholds:\n  ttft_p95: {max: 800}", "with its unit"),
        ("thresholds:\n  types:\n    tsak: {success_rate: 5pt}", "did you mean 'task'?"),
        ("prices:\n  m: {input: 1}", "needs `output`"),
        ("prices:\n  m:\n    output: 1\n    input: 1,50", "dollars"),
        ("prices:\n  m:\n    output: 1\n    input: 1e308", "over the limit"),
        ("limits:\n  max_cost: .inf", "dollars"),
        ("limits:\n  max_cost: 1e999", "dollars"),
        ("limits:\n  trial_calls: 0", "1 or more"),
        ("limits:\n  trial_seconds: 0", "more than 0"),
        ("sandbox:\n  netwrok: true", "did you mean 'network'?"),
        ("sandbox:\n  network: maybe", "true or false"),
        ("provider:\n  cold: nonse", "did you mean 'nonce'?"),
        ("cache_rules:\n- {match: a, like: b}\n- {name: b, like: no-such-model}", "not known"),
        ("cache_rules:\n- match: a\n  like: vllm\n  granularity: 0", ">= 1"),
        ("env:\n  A=b: c", "not a variable's name"),
        ("tasks_from: ci-repiar", "did you mean 'ci-repair'?"),
        ("name: ../up", "file names"),
    ],
)
def test_a_bad_setting_is_refused_at_its_line(text, cause, tmp_path):
    error = refusal(load, tmp_path, text)
    assert (error.file, error.line) == (str(tmp_path / "mine/suite.yaml"), text.count("\n") + 1)
    assert cause in error.cause


def test_the_manuals_examples_load(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/reference/suite.md").read_text(encoding="utf-8")
    suite, preset, thresholds, task = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    loaded = load(tmp_path, suite, task, **{"presets/robot.yaml": preset})
    assert {"one", "lint-gate"} <= {each.name for each in loaded.tasks}
    assert resolve_version("robot@2", loaded, tmp_path).tools["run"][0].tool == "terminal_send"
    assert load(tmp_path, thresholds + "tasks_from: ci-repair").thresholds.types["lint"]
    shipped = (find_suite("ci-repair", tmp_path) / "README.md").read_text(encoding="utf-8")
    assert [each.name for each in loaded.tasks if f"`{each.name}`" not in shipped] == ["one"]
