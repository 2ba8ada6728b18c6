"""What the benchmarks share: the peers and how to install them, and the cost of a whole process tree."""

import argparse
import json
import mmap
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).resolve().parents[1]
WORKLOADS = ROOT.parent / "shared/tools/workloads.py"
CACHEEVAL = (sys.executable, "-m", "cacheeval")
INSTALLED = {"BENCHMARK_PEERS_INSTALLED": "1"}
"""In the environment once all.py has installed what it can, so that nothing is tried twice."""
MODEL = "claude-sonnet-4-5-20250929"


class Peer(NamedTuple):
    folder: str
    packages: tuple[str, ...]
    program: str
    """A glob, within the folder."""
    python: str | None = sys.executable
    """None for a package from npm."""


PEERS = {
    "promptfoo": Peer(
        "promptfoo",
        ("--omit=optional", "promptfoo@0.126.0", "@libsql/linux-x64-gnu@0.5.29"),
        "node_modules/.bin/promptfoo",
        None,
    ),
    "Inspect": Peer("inspect", ("inspect-ai==0.3.299", "anthropic==2.25.0", "openai==3.77.0"), "bin/inspect"),
    "Replay Doctor": Peer(
        "replay-doctor", ("replay-doctor==0.9.0",), "lib/*/site-packages/replay_doctor/bin/replay"
    ),
    "mitmproxy": Peer("mitmproxy", ("mitmproxy==12.3.2",), "bin/mitmdump", "python3.13"),
    "prefixguard": Peer("prefixguard", ("prefixguard==0.2.1",), "bin/python"),
    "kvleak": Peer("kvleak", ("kvleak==0.12.0",), "bin/kvleak"),
    "ccusage": Peer("ccusage", ("ccusage@20.0.24",), "node_modules/@ccusage/*/bin/ccusage", None),
}


def parser(description):
    """With the options that every benchmark beside a peer takes."""
    found = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    found.add_argument("--json", action="store_true")
    found.add_argument("--rounds", type=int, default=3, help="the median of so many runs")
    found.add_argument(
        "--peers",
        type=lambda name: Path(name).resolve(),
        default=ROOT / ".tools/peers",
        metavar="FOLDER",
        help="where peers are installed",
    )
    return found


def note(text):
    print(text, file=sys.stderr, flush=True)


def program(name, peers):
    """The peer's program, installed now if it is not there. None, with a note, where that fails."""
    peer = PEERS[name]
    folder = peers / peer.folder
    if not (any(folder.glob(peer.program)) or INSTALLED.keys() <= os.environ.keys()):
        note(f"Installing {name} in {folder}")
        if peer.python is None:
            steps = [["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", *peer.packages]]
        else:
            steps = [[peer.python, "-m", "venv", folder], [folder / "bin/pip", "install", *peer.packages]]
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for step in steps:
                subprocess.run(step, check=True, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        except (OSError, subprocess.CalledProcessError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            note(f"{name} is skipped: {getattr(error, 'stderr', '')[-400:] or error}")
    return next(folder.glob(peer.program), None)


def workload(*arguments):
    """Writes a seeded input, and returns the truth about it. None where the generator is absent."""
    if not WORKLOADS.exists():
        note("Skipped: the workload generator is not in ../shared/tools.")
        return None
    return json.loads(subprocess.check_output([sys.executable, WORKLOADS, *map(str, arguments)]))


def environment(home):
    """Nothing of the caller's but its PATH, and no real key."""
    return {"PATH": os.environ["PATH"], "HOME": str(home), "DO_NOT_TRACK": "1", "ANTHROPIC_API_KEY": "dummy"}


class Cost(NamedTuple):
    cpu_s: float
    """User and system time, of the process and all that it started."""
    mib: float
    """The most that they had resident at once."""
    wall_s: float
    output: str
    agents_s: float = 0.0
    """The part of `cpu_s` that the agent under test took."""

    def figures(self):
        cpu = {"cpu_s": round(self.cpu_s, 3), "without_agents_s": round(self.cpu_s - self.agents_s, 3)}
        return cpu | {"mib": round(self.mib), "wall_s": round(self.wall_s, 2)}


def cost(command, cwd=None, env=None, statuses=(0,), *, memory=True):
    """Runs a command to its end, with an empty home. `output` is its standard output.

    Sampling the `memory` of many processes takes a core's time from them, so a wall time goes without.
    """
    with (
        tempfile.TemporaryDirectory() as home,
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as errors,
    ):
        began, peak = time.perf_counter(), 0
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=cwd or home,
            env=environment(home) | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
        )
        while not (ended := os.wait4(process.pid, os.WNOHANG if memory else 0))[0]:
            time.sleep(0.03)
            peak = max(peak, resident(process.pid))
        wall_s, usage = time.perf_counter() - began, ended[2]
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        output.seek(0)
        errors.seek(0)
        if process.returncode not in statuses:
            said = (output.read() + errors.read())[-2000:]
            raise RuntimeError(f"{command[0]} exited {process.returncode}:\n{said}")
        return Cost(usage.ru_utime + usage.ru_stime, peak / 2**20, wall_s, output.read())


def median(costs):
    return sorted(costs)[len(costs) // 2]


def family(process):
    return [process, *process.children(recursive=True)]


def resident(pid, parents_size=None):
    """Bytes, with its descendants. psutil would read every process on the machine for each sample."""
    total = 0
    with suppress(OSError):
        size, pages = Path(f"/proc/{pid}/statm").read_text().split()[:2]
        if size != parents_size:  # A child that has yet to start its program shows its parent's pages.
            total = int(pages) * mmap.PAGESIZE
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                total += sum(resident(child, size) for child in (thread / "children").read_text().split())
    return total


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@contextmanager
def started(command, port, files=None):
    """Runs a server in an empty home that holds `files`. `{home}` and `{port}` are filled in."""
    with tempfile.TemporaryDirectory() as home:
        for name, text in (files or {}).items():
            Path(home, name).write_text(text)
        words = [str(word).replace("{home}", home).replace("{port}", str(port)) for word in command]
        with Path(home, "log").open("wb") as log:
            process = subprocess.Popen(
                words, cwd=home, env=environment(home), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            for _ in range(1200):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                if process.poll() is not None:
                    sys.exit(f"{words[0]} did not start:\n{Path(home, 'log').read_text()}")
                time.sleep(0.1)
            yield psutil.Process(process.pid)
        finally:
            process.terminate()
            process.wait()
