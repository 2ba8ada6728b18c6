"""Every job beside its peers, as the Markdown table of docs/measurements.md.

It first installs the peers that are missing, with pip and npm. One that cannot be installed is left out:
promptfoo needs Node 22.22 on the PATH, and mitmproxy needs python3.13.
"""

import json
import os
import platform
import re
import subprocess
import sys
import time
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import NamedTuple

import audit
import harness
import proxy
import psutil
import runner
import service

_LOOPBACK_ONLY = ("bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent")


class Row(NamedTuple):
    job: str
    unit: str
    ours: float
    peers: dict[str, float]
    """The least of them is the one to beat."""
    target: float | None
    """The largest ratio that meets it."""
    limit: float | None = None
    """A target in the row's own unit."""


def runner_rows(found):
    def row(job, figure, unit, target, ours=runner.OURS, results=found["run"]):
        peers = {name: each[figure] for name, each in results.items() if name in harness.PEERS}
        return Row(job, unit, results[ours][figure], peers, target)

    yield row("`run`, 1,000 calls of 100 KB: CPU", "cpu_s", "s", 1 / 5)
    yield row("the same, less the agent's own CPU", "without_agents_s", "s", None)
    yield row("the same: memory", "mib", "MiB", 1 / 3)
    yield row("the same, a sandboxed process for each call: CPU", "cpu_s", "s", None, runner.ONE_EACH)
    yield row("the same, less the agent's own CPU", "without_agents_s", "s", None, runner.ONE_EACH)
    yield row("the same: memory", "mib", "MiB", None, runner.ONE_EACH)
    yield row("`--help`: CPU", "cpu_s", "s", 1 / 10, "cacheeval", found["help"])


def service_rows(found):
    for job, ours, figure, target in (
        ("`run`, 500 cases on two versions of a service: own CPU", service.OURS, "without_agents_s", 1 / 2),
        ("the same: wall time", service.OURS, "wall_s", 1 / 2),
        ("the same, with the free check first: own CPU", service.CHECKED, "without_agents_s", 1 / 2),
        ("the same: wall time", service.CHECKED, "wall_s", 1 / 2),
    ):
        peers = {name: each[figure] for name, each in found.items() if name in harness.PEERS}
        yield Row(job, "s", found[ours][figure], peers, target)
    if example := found.get(service.LANGGRAPH):
        job = "`run`, 50 cases on the LangGraph example, with the free check: wall time"
        yield Row(job, "s", example["wall_s"], {}, None, service.LANGGRAPH_LIMIT_S)


def workspace_rows(found):
    anew = {"a new copy": found["anew"]}
    yield Row("a workspace of 20,000 files, after a trial edited 20: CPU", "s", found["edit"], anew, None)
    yield Row("the same, after a trial read them all", "s", found["search"], anew, None)
    yield Row("the same, for a service, after a trial edited 20", "s", found["service"], anew, None)
    yield Row("the same, for a worker's first trial", "s", found["first"], anew, None)
    yield Row("the same, restoring its protected files before a check", "s", found["protect"], {}, None)


def proxy_rows(found):
    results = found["results"]
    ours, relay = results[proxy.OURS], results[proxy.RELAY]
    for size, ms in ours["cpu_ms"].items():
        peers = {name: results[name]["cpu_ms"][size] for name in proxy.PEERS if name in results}
        yield Row(
            f"`watch`, a streamed call of {size}: CPU", "ms", ms, *proxy.cpu_bar(peers, relay["cpu_ms"][size])
        )
    for command, name in (("watch", proxy.OURS), ("run", proxy.GATEWAY)):
        for label, ms in results[name]["ttft_added_ms"].items():
            share, streams = label.split(" x")
            job = f"`{command}`, TTFT added, {share}, {streams} at a time"
            yield Row(job, "ms", ms, {proxy.RELAY: relay["ttft_added_ms"][label]}, None, proxy.TTFT_LIMIT_MS)


def audit_rows(found):
    jobs = (
        ("diagnosis", "`audit`, 200 turns (55 MB), first run: CPU", "prefixguard"),
        ("logs", "`audit`, 200 MB of logs, first run: CPU", "kvleak"),
        ("logs", "the same, beside a tool that finds no breaks", "ccusage"),
        ("large diagnosis", "`audit`, 10 conversations of 200 turns (550 MB): CPU", "prefixguard"),
        ("large logs", "`audit`, 2 GB of logs: CPU", "kvleak"),
    )
    for key, job, peer in jobs:
        if results := found.get(key):
            peers = {peer: results[peer]["cpu_s"]} if peer in results else {}
            yield Row(job, "s", results[audit.OURS]["cpu_s"], peers, audit.TARGETS.get(key))


def storage_rows(found):
    if found:
        raw = {"its raw bytes": found["raw_bytes"] / 1e6}
        yield Row("200 turns on disk, byte-exact", "MB", found["stored_bytes"] / 1e6, raw, 1 / 20)


BENCHMARKS = {
    "service": service_rows,
    "runner": runner_rows,
    "workspace": workspace_rows,
    "proxy": proxy_rows,
    "audit": audit_rows,
    "storage": storage_rows,
}


def line(row):
    peers = sorted(row.peers.items(), key=lambda peer: peer[1])
    ratio = row.ours / peers[0][1] if peers and peers[0][1] > 0 else None
    outcome = "not measured" if ratio is None else "met" if ratio <= (row.target or 0) else "**missed**"
    target = (f"{row.target:.2g}", outcome) if row.target else ("", "")
    if row.limit:
        target = f"{row.limit} {row.unit}", "met" if row.ours < row.limit else "**missed**"
    cells = (
        row.job,
        f"{row.ours:.3g} {row.unit}",
        "; ".join(f"{name} {value:.3g} {row.unit}" for name, value in peers),
        "" if ratio is None else f"{ratio:.2g}",
        *target,
    )
    return f"| {' | '.join(cells)} |"


def isolation():
    """What keeps a benchmark and its peers on loopback, where that is to be had."""
    with suppress(OSError):
        if subprocess.run([*_LOOPBACK_ONLY, "true"], capture_output=True).returncode == 0:
            return _LOOPBACK_ONLY
    return ()


def hardware():
    name = platform.machine()
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as facts:
        name = next(fact for fact in facts if fact.startswith("model name")).partition(":")[2].strip()
    memory = f"{psutil.virtual_memory().total / 2**30:.0f} GiB"
    software = f"{platform.system()}, Python {platform.python_version()}"
    return f"{name}, {os.cpu_count()} cores, {memory}, {software}"


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--only", action="append", choices=BENCHMARKS, help="one benchmark; repeatable")
    parser.add_argument("--write", action="store_true", help="put the table in docs/measurements.md")
    options = parser.parse_args()
    for name in harness.PEERS:
        harness.program(name, options.peers)
    began, load, apart, results = time.monotonic(), os.getloadavg()[0], isolation(), {}
    for name in options.only or BENCHMARKS:
        harness.note(f"[{time.monotonic() - began:.0f} s] {name}.py")
        command = [sys.executable, Path(__file__).with_name(f"{name}.py"), "--json", "--peers", options.peers]
        command += ["--rounds", str(options.rounds)]
        done = subprocess.run([*apart, *command], stdout=subprocess.PIPE, env=os.environ | harness.INSTALLED)
        results[name] = None if done.returncode else json.loads(done.stdout)
    failed = [name for name, found in results.items() if found is None]
    lines = ["| Job | cacheeval | Beside | Ratio to the best | Target | |", "|---|--:|---|--:|--:|---|"]
    lines += [line(row) for name in results if name not in failed for row in BENCHMARKS[name](results[name])]
    network = "with only loopback for a network" if apart else "on loopback"
    table = "\n".join(lines) + (
        f"\n\n{date.today()}: {hardware()}; load {load:.1f} at first; `--rounds {options.rounds}`; "
        f"{time.monotonic() - began:.0f} s. "
        f"The programs took turns, each with an empty home and a dummy key, {network}."
    )
    print(json.dumps(results, indent=1) if options.json else table)
    if options.write and not failed:
        page = harness.ROOT / "docs/measurements.md"
        page.write_text(
            re.sub(r"(?s)(?<=<!-- table -->\n).*?(?=\n<!-- end -->)", lambda _: table, page.read_text())
        )
    sys.exit(f"These failed, and have no rows: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
