"""Compares each preset with itself, and prints their table for docs/measurements.md.

    python benchmarks/agents.py FOLDER [AGENT...]

Each agent runs the whole of ci-repair once and two of its tasks four more times. Installs and runs are kept
in FOLDER, and a run that is already there is only judged again. Exits 1 unless every comparison passes.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import yaml

from cacheeval.suite.versions import find_presets

SUITE = Path(__file__).resolve().parents[1] / "examples/agents"
REPEATS = (
    ("invoice-rounding", "port-clash"),
    ("last-page", "stale-lock"),
    ("lint-gate", "merge-leftovers"),
    ("circular-import", "renamed-field"),
)
HEAD = ("agent", "release", "model", "cold", "warm", "core tasks", "passes", "scenarios", "findings")


def compare(agent: str, tasks: tuple[str, ...], folder: Path, jobs: int) -> dict:
    out = folder / "reports" / agent / ("+".join(tasks) or "all")
    file = out / "report.json"
    if file.exists():
        arguments = ["report", json.loads(file.read_text())["run_id"]]
    else:
        arguments = ["run", SUITE, "--old", agent, "--new", agent, "--jobs", str(jobs)]
        arguments += [f"--task={task}" for task in tasks]
    command = [sys.executable, "-m", "cacheeval", *arguments, "--out", out]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode == 2 or not file.exists():
        sys.exit(f"{agent}: {done.stderr or done.stdout}")
    return json.loads(file.read_text())


def hit_rate(trials: list[dict], state: str) -> str:
    calls = [call for trial in trials if trial["state"] == state for call in trial["calls"]]
    read, total = (sum(call[key] or 0 for call in calls) for key in ("read_tokens", "input_tokens"))
    return f"{read / total:.1%}" if total else "unknown"


def row(agent: str, preset: Path, reports: list[dict]) -> tuple[str, ...]:
    whole, stated = reports[0], yaml.load(preset.read_text(), yaml.BaseLoader)
    # Every agent runs the core tasks, so only rates over those compare like with like.
    core = [trial for trial in whole["trials"] if trial["task_type"] != "scenario"]
    assert not any(trial.get("calls_omitted") for trial in core)
    tasks = {trial["task"] for trial in core}
    failed = {trial["task"] for trial in core if not trial["success"]}
    new = [trial for trial in core if trial["side"] == "new"]
    causes = dict.fromkeys(f"`{finding['cause']}`" for finding in whole["findings"])
    return (
        f"`{agent}`",
        stated["release"],
        stated["model"].replace(":", "/").rpartition("/")[2],
        hit_rate(new, "cold"),
        hit_rate(new, "warm"),
        f"{len(tasks - failed)}/{len(tasks)}",
        f"{sum(report['verdict'] == 'pass' for report in reports)}/{len(reports)}",
        str(len(whole["scenarios"])),
        ", ".join(causes) or "none",
    )


def main() -> int:
    presets = find_presets(SUITE)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("agents", nargs="*", default=list(presets))
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=len(REPEATS), choices=range(len(REPEATS) + 1))
    options = parser.parse_args()
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)

    print(f"| {' | '.join(HEAD)} |\n{'|---' * len(HEAD)}|")
    verdicts, skipped = set(), []
    for agent in options.agents:
        reports = [compare(agent, tasks, folder, options.jobs) for tasks in ((), *REPEATS[: options.repeats])]
        verdicts |= {report["verdict"] for report in reports}
        skipped += [f"{agent}, {name}: {why}" for name, why in reports[0]["scenarios_skipped"].items()]
        print(f"| {' | '.join(row(agent, presets[agent], reports))} |", flush=True)
    print("\nNot exercised:", *skipped, sep="\n  ")
    return int(verdicts != {"pass"})


if __name__ == "__main__":
    sys.exit(main())
