"""cacheeval's own CPU and memory, its agents' apart, for each command on a small and a large input.

It takes about four minutes of CPU. Name jobs to run only those.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import harness
import runner

_OWN_COST = """
import atexit, re, time
def tell():
    peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
    print("\\n", time.process_time(), int(peak) >> 10)
atexit.register(tell)
"""
_STEPS = "steps: [{say: ok}]\n"
_COMMAND = "from cacheeval.cli import main; main()"


def show(label, folder, *arguments, env=None, code=_COMMAND):
    known = set(folder.glob(".cacheeval/runs/*/[0-9]*.json"))
    spent = harness.cost([sys.executable, "-c", _OWN_COST + code, *arguments], folder, env, (0, 1, 3))
    cpu_s, mib = map(float, spent.output.split()[-2:])
    trials = set(folder.glob(".cacheeval/runs/*/[0-9]*.json")) - known
    agents_s = sum(json.loads(file.read_text()).get("agent_cpu_s", 0) for file in trials)
    print(f"| {label} | {cpu_s:.2f} | {mib:.0f} | {f'{agents_s:.1f}' if trials else ''} |", flush=True)


def afterwards(size, folder):
    show(f"`report`, {size}", folder, "report")
    show(f"`resume` with nothing left, {size}", folder, "resume")
    show(f"`history`, {size}", folder, "history")
    show(f"`load_run()`, {size}", folder, code="import cacheeval; cacheeval.load_run()")


def tasks(folder, count):
    runner.write_suite(folder, count, 1, _STEPS)
    show(f"`run`, simulate, {count:,} tasks", folder, "run", "--seed", count)
    afterwards(f"{count:,} tasks", folder)


def calls(folder, count):
    port, pairs = harness.free_port(), count // 100
    runner.write_suite(folder, pairs, 50)
    with harness.started([sys.executable, Path(runner.__file__), "--mock", "{port}"], port):
        command = runner.run_command(f"http://127.0.0.1:{port}", pairs, 1)[len(harness.CACHEEVAL) :]
        show(f"`run`, live, {count:,} calls of 100 KB", folder, *command, "--seed", count)
    show(f"`report`, {count:,} calls", folder, "report")


def shipped(folder, _):
    show("`run ci-repair`", folder, "run", "ci-repair")


def dialect(folder, sdk):
    show(f"`run ci-repair`, one task, {sdk}", folder, "run", "--task", "last-page", env={"AGENT_SDK": sdk})


def others(folder, _):
    runner.write_suite(folder, 2, 1, _STEPS)
    show("`run()`, 2 tasks", folder, code="import cacheeval; cacheeval.run()")
    show("`baseline`, 2 tasks", folder, "baseline")
    show("`explain`", folder, "explain", "dynamic-value")


JOBS = {
    "tasks": (tasks, (2, 100, 1000)),
    "calls": (calls, (1000, 10_000)),
    "shipped": (shipped, (None,)),
    "dialects": (dialect, ("anthropic", "openai", "openai-chat", "gemini")),
    "others": (others, (None,)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    names = parser.parse_args().jobs or list(JOBS)
    if unknown := set(names) - set(JOBS):
        parser.error(f"there is no job named {unknown.pop()}")
    print("| Job | CPU s | MiB | The agents' CPU s |\n|---|--:|--:|--:|")
    for job, sizes in map(JOBS.get, names):
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                job(Path(folder), size)


if __name__ == "__main__":
    main()
