"""The README's commands: the shipped suite and its agent, from a wheel and on each SDK."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.project import cacheeval

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("sdk", ["anthropic", "openai", "gemini"])
def test_the_harmless_version_passes_and_the_broken_ones_are_blocked(tmp_path, sdk):
    """Each broken version meets the baseline that the harmless one passed, which halves the processes."""
    env, task = {"AGENT_SDK": sdk}, ("--task", "lint-gate")
    harmless = cacheeval(tmp_path, "run", "ci-repair", *task, env=env)
    assert harmless.status == 0, harmless.output
    assert harmless.figures("new")["lost_reuse"] == 0
    assert harmless.figures("new", "warm")["token_hit_rate"] > 0.9

    assert (
        cacheeval(tmp_path, "baseline", "ci-repair", "--version", "v1", "--trials", 1, *task, env=env).status
        == 0
    )
    for version, cause in (("timestamp", "dynamic-value"), ("tool-order", "tool-order")):
        broken = cacheeval(
            tmp_path, "run", "ci-repair", "--old", "baseline", "--new", version, *task, env=env
        )
        assert (broken.status, broken.report["findings"][0]["cause"]) == (1, cause), broken.output


def test_the_whole_suite_passes_from_a_wheel_in_an_empty_folder(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    (tmp_path / "empty").mkdir()

    result = cacheeval(
        tmp_path / "empty", "run", "ci-repair", env={"PYTHONPATH": os.fspath(tmp_path / "installed")}
    )
    assert result.status == 0, result.output
    assert str(tmp_path / "installed") in next(tmp_path.glob("empty/.cacheeval/runs/*/run.json")).read_text()
    assert (result.figures("new")["success_rate"], result.report["scenarios_skipped"]) == (1, {})
    assert result.report["warnings"] == [], "the shipped baseline is current"
    assert (tmp_path / "installed/cacheeval/shipped/ci-repair/baselines/ci-repair.json").is_file()
    assert cacheeval(tmp_path / "empty", "explain", "tool-order").status == 0
