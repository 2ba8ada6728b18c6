"""500 cases on two versions of one HTTP service, through `cacheeval run` and promptfoo's HTTP provider.

Both ask 8 at a time and check each answer for `ok`. cacheeval starts the services itself, in sandboxes,
and that is in its figures. promptfoo finds them running. Neither is charged the services' own CPU.

Then 50 cases on the LangGraph example, `live` against a stand-in on loopback, as a first run with the
default settings. It needs `tools/install_examples .tools/examples`.
"""

import json
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import harness
import runner
import service_examples as examples
from harness import CACHEEVAL, cost, free_port, note, started

from cacheeval.store.exchanges import SUFFIX, read_exchanges

CASES, JOBS, VERSIONS = 500, 8, ("v1", "v2")
OURS, CHECKED = "cacheeval run", "cacheeval run, with the free check"
LANGGRAPH, LANGGRAPH_LIMIT_S = "LangGraph, 50 cases", 20
INSTALLS = harness.ROOT / ".tools/examples"
SERVICE = Path(__file__).resolve().with_name("answerer.py")


def write_suite(folder, cases):
    shutil.copy(SERVICE, folder)
    request = {"path": "/chat", "body": {"message": "{prompt}"}, "answer": "$.reply"}
    serve = "{python} -S {root}/answerer.py {port} "
    versions = {name: {"serve": serve + name, "request": request} for name in VERSIONS}
    (folder / "suite.yaml").write_text(json.dumps({"versions": versions, "old": "v1", "new": "v2"}))
    for number in range(cases):
        (task := folder / f"tasks/t{number}").mkdir(parents=True)
        (task / "task.yaml").write_text(f"prompt: question {number}\nassert: [{{contains: ok}}]\n")


def ours(folder, url, cases, free_check):
    write_suite(folder, cases)
    spent = runner.judged(
        runner.run_command(url, cases, JOBS, free_check=free_check), folder, cases, memory=False
    )
    return spent._replace(agents_s=services_cpu_s(folder))


def services_cpu_s(folder):
    """By what each instance said of itself in its last recorded call."""
    used = {}
    for file in folder.glob(f".cacheeval/runs/*/*{SUFFIX}"):
        for exchange in read_exchanges(file):
            _, name, seconds = exchange.request_headers["user-agent"].split()
            used[name] = max(used.get(name, 0), float(seconds))
    return sum(used.values())


def langgraph(folder):
    example = examples.LangGraph(folder, INSTALLS)
    examples.commit_fifty_cases(example)
    example.reword()
    untimed = [f"--threshold={name}=off" for name in examples.UNTIMED]  # Noise would ask for more pairs.
    with examples.shop_provider() as provider:
        live = ("--mode", "live", "--upstream", provider.url, *untimed)
        keys = dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY"), examples.KEY)
        return cost([*CACHEEVAL, "run", "--old", "git:HEAD", *live], example.folder, keys, memory=False)


def promptfoo(folder, url, cases, program):
    with ExitStack() as services:
        providers = []
        for name in VERSIONS:
            port = free_port()
            services.enter_context(started([sys.executable, "-S", SERVICE, port, name, url], port))
            request = {"url": f"http://127.0.0.1:{port}/chat", "method": "POST"}
            request |= {"headers": {"content-type": "application/json"}, "body": {"message": "{{prompt}}"}}
            request["transformResponse"] = "json.reply"
            providers.append({"id": "http", "label": name, "config": request})
        config = {"prompts": ["question {{i}}"], "providers": providers, "tests": "file://tests.csv"}
        config["defaultTest"] = {"assert": [{"type": "contains", "value": "ok"}]}
        (folder / "pf.json").write_text(json.dumps(config))
        (folder / "tests.csv").write_text("\n".join(["i", *map(str, range(cases))]))
        options = ("-j", JOBS, "--no-cache", "--no-table", "--no-progress-bar")
        return cost([program, "eval", "-c", "pf.json", *options], folder, runner.offline(url), memory=False)


def measure(peers, rounds, cases):
    jobs, costs = {OURS: (ours, False), CHECKED: (ours, True)}, {}
    if program := harness.program("promptfoo", peers):
        jobs["promptfoo"] = promptfoo, program
    with runner.mocked() as url:
        for name, (job, *more) in list(jobs.items()) * rounds:
            note(f"Running {name}")
            before = runner.served(url)
            with tempfile.TemporaryDirectory() as folder:
                costs.setdefault(name, []).append(job(Path(folder), url, cases, *more))
            assert runner.served(url) - before >= 2 * cases, f"{name} left cases out"
    if (INSTALLS / "langgraph").exists():
        for _ in range(rounds):
            note(f"Running {LANGGRAPH}")
            with tempfile.TemporaryDirectory() as folder:
                costs.setdefault(LANGGRAPH, []).append(langgraph(folder))
    else:
        note(f"{LANGGRAPH} is skipped: run `tools/install_examples .tools/examples`.")
    return {name: harness.median(each).figures() for name, each in costs.items()}


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--cases", type=int, default=CASES)
    options = parser.parse_args()
    print(json.dumps(measure(options.peers, options.rounds, options.cases), indent=1))


if __name__ == "__main__":
    main()
