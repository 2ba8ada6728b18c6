"""1,000 unstreamed calls of 100 KB, 8 at a time, through `cacheeval run`, promptfoo and Inspect.

All three call one mock on loopback and check each answer for `ok`. cacheeval does it in two shapes:
20 agent processes of 50 calls, and 1,000 processes of one call. promptfoo needs Node 22.22 on the PATH.

With --beside, it gives only cacheeval's own CPU for each further process, here and in another install.
"""

import itertools
import json
import os
import shutil
import statistics
import sys
import tempfile
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import harness
from asker import TEXT
from harness import CACHEEVAL, MODEL, cost, note

CALLS = 1000
OURS, ONE_EACH = "cacheeval run", "cacheeval run, a process for each call"
_QUIET = {"PROMPTFOO_DISABLE_TELEMETRY": "1", "PROMPTFOO_DISABLE_UPDATE": "1", "NO_PROXY": "127.0.0.1"}
_INSPECT_TASK = """
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes

@task
def questions():
    text = Path("text.txt").read_text()
    return Task([Sample(f"{text} question {i}", target="ok") for i in range(CALLS)], scorer=includes())
"""


def mock(port):
    from aiohttp import web

    usage = {"input_tokens": 9, "cache_read_input_tokens": 20_000, "cache_creation_input_tokens": 0}
    reply = {"type": "message", "role": "assistant", "model": MODEL, "stop_reason": "end_turn"}
    reply |= {"content": [{"type": "text", "text": "ok " * 50}], "usage": usage | {"output_tokens": 50}}
    calls = 0

    async def answer(request):
        nonlocal calls
        await request.read()
        calls += 1
        return web.json_response(reply | {"id": f"msg_{calls}"})

    async def count(_):
        return web.json_response(calls)

    app = web.Application()
    app.add_routes([web.post("/v1/messages", answer), web.get("/calls", count)])
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, print=None)


@contextmanager
def mocked():
    port = harness.free_port()
    with harness.started([sys.executable, Path(__file__).resolve(), "--mock", "{port}"], port):
        yield f"http://127.0.0.1:{port}"


def served(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/calls") as page:
        return json.load(page)


def write_suite(folder, tasks, calls_each, steps=""):
    shutil.copy(Path(__file__).with_name("asker.py"), folder)
    version = {"command": "{python} -S {root}/asker.py {prompt}"}
    suite = {"versions": {"v1": version, "v2": version}, "old": "v1", "new": "v2"}
    suite |= {"env": {"CALLS": str(calls_each), "MODEL": MODEL}, "limits": {"trial_calls": calls_each}}
    (folder / "suite.yaml").write_text(json.dumps(suite))
    for number in range(tasks):
        (folder / f"tasks/t{number}").mkdir(parents=True)
        (folder / f"tasks/t{number}/task.yaml").write_text(f"prompt: batch {number}\n{steps}")


def run_command(url, pairs, jobs, *, free_check=False):
    paid = ("--mode", "live", "--upstream", url, "--max-cost", 10_000, "--unconfined")
    paid += () if free_check else ("--measure-anyway",)
    return [*CACHEEVAL, "run", *paid, "--pairs", pairs, "--max-pairs", pairs, "--jobs", jobs, "--out", "out"]


def judged(command, folder, calls_each, *, memory=True):
    """Times on a busy loopback are noise, so any verdict will do, provided that every call was judged."""
    spent = cost(command, folder, statuses=(0, 1, 3), memory=memory)
    versions = [
        states["all"] for states in json.loads((folder / "out/report.json").read_text())["versions"].values()
    ]
    assert [(v["calls"], v["success_rate"]) for v in versions] == [(calls_each, 1)] * 2, spent.output
    return spent


def ours(folder, url, pairs=10, calls=CALLS):
    each = calls // (2 * pairs)
    write_suite(folder, pairs, each)
    spent = judged(run_command(url, pairs, 1 if each >= 8 else 8), folder, calls // 2)
    return spent._replace(agents_s=sum(agents_cpu_s(folder)))


def agents_cpu_s(folder):
    trials = folder.glob(".cacheeval/runs/*/[0-9]*.json")
    return [json.loads(file.read_text())["agent_cpu_s"] for file in trials]


def share_ms(python, url, pairs):
    """The difference between a run and a tiny one, so that what a run costs only once is left out."""

    def own_and_trials(pairs):
        with tempfile.TemporaryDirectory() as name:
            write_suite(folder := Path(name), pairs, 1)
            command = [python, *run_command(url, pairs, 8, free_check=not has_free_check)[1:]]
            spent, agents = judged(command, folder, pairs), agents_cpu_s(folder)
            return spent.cpu_s - sum(agents), len(agents)

    has_free_check = "--measure-anyway" in cost([python, *CACHEEVAL[1:], "run", "--help"]).output
    (few_s, few), (many_s, many) = own_and_trials(8), own_and_trials(8 + pairs)
    return 1000 * (many_s - few_s) / (many - few)


def beside(other, pairs, rounds):
    shares = {"here": [], "other": []}
    with mocked() as url:
        for _, (name, python) in itertools.product(
            range(rounds), [("here", sys.executable), ("other", other)]
        ):
            shares[name].append(share_ms(python, url, pairs))
    here, there = map(statistics.median, shares.values())
    return {"here_ms": round(here, 1), "other_ms": round(there, 1), "ratio": round(here / there, 2)}


def promptfoo(folder, url, program):
    provider = {"id": f"anthropic:messages:{MODEL}", "config": {"apiBaseUrl": url, "max_tokens": 64}}
    config = {"prompts": ["file://prompt.txt"], "providers": [provider], "tests": "file://tests.csv"}
    config["defaultTest"] = {"assert": [{"type": "contains", "value": "ok"}]}
    (folder / "pf.json").write_text(json.dumps(config))
    (folder / "prompt.txt").write_text(TEXT + " question {{i}}")
    (folder / "tests.csv").write_text("\n".join(["i", *map(str, range(CALLS))]))
    options = ("-j", 8, "--no-cache", "--no-table", "--no-progress-bar", "--no-write")
    return cost([program, "eval", "-c", "pf.json", *options], folder, offline(url))


def offline(url):
    """promptfoo reports that its telemetry is off, so that goes to the mock."""
    return _QUIET | {"HTTPS_PROXY": url, "HTTP_PROXY": url}


def inspect(folder, url, program):
    (folder / "text.txt").write_text(TEXT)
    (folder / "task.py").write_text(_INSPECT_TASK.replace("CALLS", str(CALLS)))
    model = ("--model", f"anthropic/{MODEL}", "--model-base-url", url, "--max-tokens", 64)
    return cost(
        [program, "eval", "task.py", *model, "--max-connections", 8, "--display", "none"],
        folder,
        offline(url),
    )


def measure(peers, rounds):
    """Inspect and the second shape are slow and far from the line, and run once."""
    programs = {name: found for name in ("promptfoo", "Inspect") if (found := harness.program(name, peers))}
    jobs = {"promptfoo": promptfoo, "Inspect": inspect}
    others = {name: (name, jobs[name], (program,)) for name, program in programs.items()}
    turns = [(OURS, ours, ()), others.get("promptfoo")] * rounds
    turns += [others.get("Inspect"), (ONE_EACH, ours, (CALLS // 2,))]
    costs, calls, helps = {}, {}, {}
    with mocked() as url:
        for name, job, arguments in filter(None, turns):
            note(f"Running {name}")
            before = served(url)
            with tempfile.TemporaryDirectory() as folder:
                try:
                    spent = job(Path(folder), url, *arguments)
                except RuntimeError as error:
                    if name not in programs:
                        raise
                    note(f"{name} is skipped: {error}")
                    del programs[name]
                    continue
            costs.setdefault(name, []).append(spent)
            calls[name] = served(url) - before
            assert calls[name] >= CALLS, f"{name} made only {calls[name]} calls"
        commands = {"cacheeval": CACHEEVAL} | {name: [program] for name, program in programs.items()}
        for _, (name, command) in itertools.product(range(rounds), commands.items()):
            helps.setdefault(name, []).append(cost([*command, "--help"], env=offline(url)))
    return {
        "run": {
            name: harness.median(each).figures() | {"calls": calls[name]} for name, each in costs.items()
        },
        "help": {name: harness.median(each).figures() for name, each in helps.items()},
    }


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--mock", type=int, metavar="PORT", help="only serve the mock")
    parser.add_argument(
        "--beside", type=os.path.abspath, metavar="PYTHON", help="of another cacheeval's venv"
    )
    parser.add_argument("--pairs", type=int, default=250, help="for --beside")
    options = parser.parse_args()
    if options.beside:
        return print(json.dumps(beside(options.beside, options.pairs, options.rounds)))
    if options.mock:
        return mock(options.mock)
    results = measure(options.peers, options.rounds)
    if options.json:
        return print(json.dumps(results, indent=1))
    for job, rows in results.items():
        for name, row in rows.items():
            print(f"{job:5}{name:40}{row['cpu_s']:8.2f} CPU s{row['mib']:6} MiB")
    return None


if __name__ == "__main__":
    main()
