"""cacheeval's own CPU and memory for each feature, on a tiny input, a usual one and one ten times as large.

Its agents' CPU is left out. Name jobs to run only those.
"""

import argparse
import compileall
import json
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import growth_inputs as inputs
import harness
import runner
import talker

_OWN_COST = """
import atexit, re, time
def tell():
    peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
    print("\\n", time.process_time(), int(peak) >> 10)
atexit.register(tell)
"""
_ANY_VERDICT = (0, 1, 3)
"""Times on a busy loopback are noise."""
_STEPS = "steps: [{say: ok}]\n"
_FORMS = ("markdown", "json", "html", "junit", "sarif", "csv")
_TRAFFIC = {"conversations_per_hour": 40_000, "customers": 10_000, "pauses": {"tool": "5s", "user": "2m"}}
_FEW_PAIRS = {"CACHEEVAL_MIN_PAIRS": "1"}
"""So that the number of trials follows the input."""


def own_cost(folder, code, *arguments, env=None, statuses=(0,)):
    """CPU seconds and MiB."""
    command = [sys.executable, "-c", _OWN_COST + code, *arguments]
    spent = harness.cost(command, folder, _FEW_PAIRS | (env or {}), statuses)
    return tuple(map(float, spent.output.split()[-2:]))


def command(folder, *arguments, **options):
    return own_cost(folder, "from cacheeval.cli import main; main()", *arguments, **options)


def python(folder, code):
    return own_cost(folder, f"import cacheeval; {code}")


def stored_run(folder, what):
    forms = ("--format", "sarif", "--format", "csv")
    yield f"`report` in every form, {what}", command(folder, "report", *forms, statuses=_ANY_VERDICT)
    yield f"`load_run().write()`, {what}", python(folder, f"cacheeval.load_run().write('out', {_FORMS})")


def services(folder, cases):
    inputs.service_suite(folder, cases, traffic=_TRAFFIC)
    with runner.mocked() as url:
        yield (
            "`record --all`, a service's cases",
            command(folder, "record", "--all", "--unconfined", "--upstream", url),
        )
        live = runner.run_command(url, cases, 2)[len(harness.CACHEEVAL) :]
        yield "`run`, live, cases with assertions", command(folder, *live, statuses=_ANY_VERDICT)
    yield from stored_run(folder, "live cases")
    yield "`run`, simulate, cases with `traffic`", command(folder, "run", "--fresh-base")
    yield "`run()`, the same", python(folder, "assert cacheeval.run(fresh_base=True)")
    yield from stored_run(folder, "simulated cases")
    yield "`resume` with nothing left", command(folder, "resume")
    yield "`history`", command(folder, "history")
    yield "`baseline`", command(folder, "baseline")


def imports(folder, cases):
    for kind, writer in {
        "rows of CSV": inputs.table,
        "promptfoo tests": inputs.promptfoo,
        "chats": inputs.chats,
        "Langfuse sessions": inputs.langfuse,
        "traces of one Langfuse session": inputs.one_session,
        "LangSmith traces": inputs.langsmith,
        "OpenTelemetry traces": inputs.spans,
    }.items():
        name, text = writer(cases)
        inputs.write(own := folder / writer.__name__, {name: text})
        yield f"`import`, {kind}", command(own, "import", name)
        if writer in (inputs.langfuse, inputs.spans):
            yield f"`audit`, {kind}", command(own, "audit", name)
    yield "`import` again, nothing changed", command(own, "import", name)


def differences(folder, turns):
    """Every request is also checked for what its provider would refuse."""
    fields = {"service_tier": "priority", "reasoning_effort": "high", "verbosity": "high"}
    inputs.talker_suite(folder, "openai-chat", turns, fields)
    play = ("run", "--fresh-base", "--search-seconds", 0)
    yield "`run`, turns with changed settings", command(folder, *play, statuses=(1,))
    yield "`run()`, the same", python(folder, "cacheeval.run(fresh_base=True, search_seconds=0)")
    yield from stored_run(folder, "turns")


def dialects(folder, turns):
    for name, api in talker.APIS.items():
        (own := folder / name).mkdir()
        inputs.talker_suite(own, name, turns)
        yield f"`run`, turns, {name}", command(own, "run", "--fresh-base")
        inputs.exchanges(own / "log.jsonl", api, 1, turns)
        yield f"`audit`, turns, {name}", command(own, "audit", "log.jsonl")
    task = ("--suite", "own", "--task", "t", "--conversation", 1)
    yield "`record --from`, turns", command(own, "record", "--from", "log.jsonl", *task)


def checks(folder, calls):
    runner.write_suite(folder, 2, calls, 'check: test -s "$CACHEEVAL_TOOL_CALLS_FILE"\n')
    with runner.mocked() as url:
        live = runner.run_command(url, 2, 1)[len(harness.CACHEEVAL) :]
        yield "`run`, live, `check` after calls of 100 KB", command(folder, *live, statuses=_ANY_VERDICT)


def traffic(folder, conversations):
    name, text = inputs.sessions(conversations)
    inputs.write(folder, {name: text})
    yield "`audit --out`, conversations", command(folder, "audit", name, "--out", "page")
    yield "`audit()`, the same", python(folder, f"cacheeval.audit({name!r})")
    middle = json.loads(text.splitlines()[conversations * 5])["timestamp"]
    yield "`audit --split`", command(folder, "audit", name, "--split", middle, statuses=_ANY_VERDICT)
    yield "`compare_traffic()`", python(folder, f"cacheeval.compare_traffic({name!r}, split={middle!r})")
    inputs.talker_suite(folder, "anthropic", 20)
    suite = json.loads((folder / "suite.yaml").read_text()) | {"traffic": {"from": [name]}}
    inputs.write(folder, {"suite.yaml": suite})
    yield "`run`, `traffic` learned from them", command(folder, "run", "--fresh-base")
    yield "`run()`, the same", python(folder, "assert cacheeval.run(fresh_base=True)")
    yield from stored_run(folder, "learned traffic")


def culprit(folder, hunks):
    inputs.pull_request(folder, hunks)
    yield "`run` and its search, hunks", command(folder, "run", "--fresh-base", statuses=(1,))
    found = "assert cacheeval.run(fresh_base=True).report.culprit.reverted[0].path == 'agent.py'"
    yield "`run()`, the same", python(folder, found)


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


def blocked(folder, tasks):
    runner.write_suite(folder, tasks, 1, _STEPS)
    dearer = "env MODEL=claude-opus-4-5 {python} -S {root}/asker.py {prompt}"
    play = ("run", "--new", dearer, "--out", "out")
    yield "`run`, blocked, a process for each task", command(folder, *play, statuses=(1,))
    yield from stored_run(folder, "blocked tasks")
    with HTTPServer(("127.0.0.1", 0), GitHub) as github:
        threading.Thread(target=github.serve_forever, daemon=True).start()
        env = {"GITHUB_API_URL": f"http://127.0.0.1:{github.server_port}", "GITHUB_REPOSITORY": "a/b"}
        posted = ("comment", "out/report.json", "--pr", 1, "--author", "bot")
        try:
            yield "`comment`", command(folder, *posted, env=env | {"GITHUB_TOKEN": "dummy"})
        finally:
            github.shutdown()
    yield "`accept`", command(folder, "accept", "--reason", "It is meant to.")


JOBS = {
    services: (2, 50, 500),
    imports: (2, 200, 2000),
    differences: (2, 20, 200),
    dialects: (2, 20, 200),
    checks: (2, 20, 200),
    traffic: (4, 1000, 10_000),
    culprit: (2, 200, 2000),
    blocked: (2, 50, 500),
}
"""With the tiny, the usual and the large size."""


def main():
    jobs = {job.__name__: job for job in JOBS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(jobs))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the inputs here, to profile on")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(jobs):
        parser.error(f"there is no job named {unknown.pop()}")
    compileall.compile_dir(harness.ROOT / "cacheeval", quiet=2)  # As pip does when it installs a package.
    print("| Job | Sizes | Tiny, s | Usual, s | Large, s | Large, MiB |\n|---|---|--:|--:|--:|--:|")
    for job in map(jobs.get, options.jobs or jobs):
        by_size = []
        for size in JOBS[job]:
            with tempfile.TemporaryDirectory() as scratch:
                (folder := Path(options.keep or scratch, f"{job.__name__}-{size}").resolve()).mkdir(
                    parents=True
                )
                by_size.append(list(job(folder, size)))
        sizes = " / ".join(f"{size:,}" for size in JOBS[job])
        for row in zip(*by_size, strict=True):
            (label, (_, mib)), seconds = row[-1], " | ".join(f"{cpu_s:.2f}" for _, (cpu_s, _) in row)
            print(f"| {label} | {sizes} | {seconds} | {mib:.0f} |", flush=True)


if __name__ == "__main__":
    main()
