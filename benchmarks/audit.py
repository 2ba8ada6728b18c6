"""`cacheeval audit` beside its peers, as whole processes with all their children.

diagnosis: 200 turns of one conversation (55 MB), beside prefixguard
logs:      200 Claude Code sessions (200 MB), beside kvleak and ccusage

These are each program's first run after installing, with the bytecode that pip leaves and no warm-up.
The targets are for ten times these sizes, where the figure is the median of `--rounds`.
"""

import compileall
import json
import re
import sys
import tempfile
from pathlib import Path

import harness
from harness import CACHEEVAL, cost

OURS, TIMES = "cacheeval", 10
TARGETS = {"large diagnosis": 0.5, "large logs": 0.5}
_PREFIXGUARD = """
import json, sys
from prefixguard import PrefixGuard

guard = PrefixGuard()
for name in sys.argv[1:]:
    for line in open(name, encoding="utf-8"):
        exchange = json.loads(line)
        body, _ = json.loads(exchange["request_body"]), json.loads(exchange["response_body"])
        guard.observe(body["messages"], system=body["system"], tools=body["tools"], session=name)
"""


def race(path, peers, breaks, rounds, env=None):
    """The programs take turns, so that a busy spell slows them alike."""
    ours = [*CACHEEVAL, "audit", path, "--json"]
    commands = {OURS: ours} | {name: command for name, command in peers.items() if command[0]}
    costs = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            costs[name].append(cost(command, env=env))
    found = sum(finding["calls"] for finding in json.loads(costs[OURS][-1].output)["findings"])
    if found != breaks:
        sys.exit(f"cacheeval found {found} breaks in {path.name}, which has {breaks}")
    return {name: harness.median(runs).figures() for name, runs in costs.items()}


def diagnosis(folder, peers, rounds):
    paths = [folder / f"conversation-{seed}.jsonl" for seed in range(1, TIMES + 1)]
    for seed, path in enumerate(paths, 1):
        if harness.workload("conversation", path, "--seed", seed) is None:
            return {}
    guard = [harness.program("prefixguard", peers), "-c", _PREFIXGUARD]
    return {
        "diagnosis": race(paths[0], {"prefixguard": [*guard, paths[0]]}, 1, 1),
        "large diagnosis": race(folder, {"prefixguard": [*guard, *paths]}, TIMES, rounds),
    }


def multiply(projects):
    """Adds copies of each session under ids of their own, which is quicker than writing new ones."""
    for file in list(projects.glob("*/*.jsonl")):
        text = file.read_bytes().replace(file.stem.encode(), b"\0" + file.stem.encode())
        pieces = re.sub(rb'"msg_|"req_|"toolu_|[uU]uid": ?"', b"\\g<0>\0", text).split(b"\0")
        for copy in range(1, TIMES):
            file.with_name(f"{copy}{file.name}").write_bytes((b"%d" % copy).join(pieces))


def logs(folder, peers, rounds):
    if (truth := harness.workload("claude-logs", folder)) is None:
        return {}
    projects, ccusage = folder / "projects", harness.program("ccusage", peers)
    if ccusage:
        ccusage.chmod(0o755)  # As its own launcher does.
    commands = {
        "kvleak": [harness.program("kvleak", peers), "audit", "--path", projects, "--json"],
        "ccusage": [ccusage, "claude", "daily", "--offline", "--json"],
    }
    breaks = truth["idle_breaks"] + truth["prefix_breaks"]
    usual = race(projects, commands, breaks, 1, {"CLAUDE_CONFIG_DIR": str(folder)})
    multiply(projects)
    large = race(projects, {"kvleak": commands["kvleak"]}, TIMES * breaks, rounds)
    return {"logs": usual, "large logs": large}


def show(results):
    print(f"{'job':16} {'program':21} {'CPU s':>6} {'MiB':>4} {'wall s':>6}  cacheeval's share of its CPU")
    for job, programs in results.items():
        for name, figures in programs.items():
            share = ""
            if name != OURS:
                share = f"{programs[OURS]['cpu_s'] / figures['cpu_s']:.2f}"
                share += f" (target {TARGETS[job]})" if job in TARGETS else ""
            cpu, mib, wall = (figures[key] for key in ("cpu_s", "mib", "wall_s"))
            print(f"{job:16} {name:21} {cpu:6.2f} {mib:4} {wall:6.2f}  {share}".rstrip())


def main():
    parser = harness.parser(__doc__)
    options = parser.parse_args()
    # As pip does when it installs a package, but not a checkout that is installed in place.
    compileall.compile_dir(harness.ROOT / "cacheeval", quiet=2)
    results = {}
    for job in (diagnosis, logs):
        with tempfile.TemporaryDirectory() as folder:
            results |= job(Path(folder), options.peers, options.rounds)
    if options.json:
        print(json.dumps(results, indent=2))
    else:
        show(results)


if __name__ == "__main__":
    main()
