"""cacheeval's own CPU and memory, its agents' apart, for each command on a small and a large input.

It takes about five minutes. Name jobs to run only those.
"""

import argparse
import json
import shutil
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import harness
import runner
import talker

from cacheeval.core.exchange import Reply, ToolCall
from cacheeval.core.usage import Usage
from cacheeval.dialects import Held, find_endpoint

_OWN_COST = """
import atexit, re, time
def tell():
    peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
    print("\\n", time.process_time(), int(peak) >> 10)
atexit.register(tell)
"""
_TURNS = 200
_ANY_VERDICT = (0, 1, 3)
"""Times on a busy loopback are noise."""
_STEPS = "steps: [{say: ok}]\n"
_COMMAND = "from cacheeval.cli import main; main()"


def show(label, folder, *arguments, env=None, code=_COMMAND, statuses=(0,)):
    known = set(folder.glob(".cacheeval/runs/*/[0-9]*.json"))
    spent = harness.cost([sys.executable, "-c", _OWN_COST + code, *arguments], folder, env, statuses)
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
        show(
            f"`run`, live, {count:,} calls of 100 KB",
            folder,
            *command,
            "--seed",
            count,
            statuses=_ANY_VERDICT,
        )
    show(f"`report`, {count:,} calls", folder, "report", statuses=_ANY_VERDICT)


def shipped(folder, _):
    show("`run ci-repair`", folder, "run", "ci-repair")


def write_conversations(file, api, count):
    """Exchange JSONL in which `count` conversations take turns."""
    dialect = find_endpoint("POST", api.path).dialect
    talks = {talker.requests(api, f"question {number}"): None for number in range(count)}
    with file.open("w", encoding="utf-8") as lines:
        for turn in range(_TURNS):
            for number, (talk, reply) in enumerate(talks.items()):
                body = talk.send(reply)
                prompt = dialect.read_prompt(api.path, {}, body, Held())
                name = f"{number:06d}{turn:06d}"
                said = Reply(name, calls=(ToolCall(name, "look", {"n": turn}),))
                talks[talk] = dialect.write_reply(prompt, said, Usage(prompt.tokens, output=20))[1]
                bodies = {"request_body": body.decode(), "response_body": talks[talk].decode()}
                print(json.dumps({"method": "POST", "url": api.path, "status": 200} | bodies), file=lines)


def dialect(folder, name):
    shutil.copy(talker.__file__, folder)
    version = f"{{python}} -S {{root}}/talker.py {name} {{prompt}}"
    suite = {"versions": {"v1": version, "v2": version}, "old": "v1", "new": "v2"}
    (folder / "suite.yaml").write_text(json.dumps(suite))
    steps = [{"call": {"name": "look", "arguments": {"n": n}}} for n in range(_TURNS - 1)]
    (folder / "tasks/long").mkdir(parents=True)
    (folder / "tasks/long/task.yaml").write_text(
        json.dumps({"prompt": "Go.", "steps": [*steps, {"say": "ok"}]})
    )
    show(f"`run`, simulate, {_TURNS} turns, {name}", folder, "run")
    for count in (1, 10):
        write_conversations(log := folder / "log.jsonl", talker.APIS[name], count)
        size = f"{count} of {_TURNS} turns ({log.stat().st_size / 1e6:.0f} MB)"
        show(f"`audit`, {size}, {name}", folder, "audit", log, "--json")
        if name == "anthropic":
            task = ("--suite", f"from{count}", "--task", "t", "--conversation", 1)
            show(f"`record --from`, {size}", folder, "record", "--from", log, *task)


def logs(folder, seeds):
    for seed in range(2, 2 + seeds):
        if harness.workload("claude-logs", folder / str(seed), "--seed", seed) is None:
            return
    harness.cost([*harness.CACHEEVAL, "audit", "."], folder)  # So that the files are read from memory.
    size = f"{200 * seeds:,} MB of logs"
    show(f"`audit --jobs 1`, {size}", folder, "audit", ".", "--jobs", 1)
    show(f"`audit(jobs=1)`, {size}", folder, code="import cacheeval; cacheeval.audit('.', jobs=1)")


class GitHub(BaseHTTPRequestHandler):
    """A pull request that has no comment yet."""

    def do_GET(self, body=b"[]"):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.do_GET(b'{"id": 1}')

    def log_message(self, *_):
        pass


def blocked(folder, count):
    runner.write_suite(folder, count, 1, _STEPS)
    dearer = "env MODEL=claude-opus-4-5 {python} -S {root}/asker.py {prompt}"
    harness.cost([*harness.CACHEEVAL, "run", "--new", dearer, "--out", "out"], folder, statuses=(1,))
    with HTTPServer(("127.0.0.1", 0), GitHub) as github:
        threading.Thread(target=github.serve_forever, daemon=True).start()
        env = {"GITHUB_API_URL": f"http://127.0.0.1:{github.server_port}", "GITHUB_REPOSITORY": "a/b"}
        posted = ("comment", "out/report.json", "--pr", 1, "--author", "bot")
        show(f"`comment`, {count:,} tasks", folder, *posted, env=env | {"GITHUB_TOKEN": "dummy"})
        github.shutdown()
    show(f"`accept`, {count:,} tasks", folder, "accept", "--reason", "It is meant to.")


def others(folder, _):
    runner.write_suite(folder, 2, 1, _STEPS)
    show("`run()`, 2 tasks", folder, code="import cacheeval; cacheeval.run()")
    show("`baseline`, 2 tasks", folder, "baseline")
    show("`explain`", folder, "explain", "dynamic-value")
    agent = ("--suite", "own", "--", "env", "CALLS=1", f"MODEL={harness.MODEL}", "{python}", "-S")
    agent += ("{root}/asker.py", "{prompt}")
    show("`init`", folder, "init", *agent)
    port = harness.free_port()
    with harness.started([sys.executable, Path(runner.__file__), "--mock", "{port}"], port):
        task = ("--task", "t", "--prompt", "Go.", "--upstream", f"http://127.0.0.1:{port}")
        show("`record`, one call", folder, "record", "--unconfined", *task, *agent)


JOBS = {
    "tasks": (tasks, (2, 100, 1000)),
    "calls": (calls, (1000, 10_000)),
    "shipped": (shipped, (None,)),
    "dialects": (dialect, talker.APIS),
    "logs": (logs, (1, 10)),
    "blocked": (blocked, (2, 1000)),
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
