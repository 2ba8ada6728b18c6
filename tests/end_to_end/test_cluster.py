"""Runs and audits on a Dask cluster of separate processes, against the same on one machine."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

import cacheeval
from cacheeval.core.exchange import Reply, ToolCall
from support.project import UNTIMED, Project
from support.provider import KEY, Provider

distributed = pytest.importorskip("distributed", reason="the dask extra is not installed")

TOTALS = ("trials", "calls", "input_tokens", "read_tokens", "write_tokens", "output_tokens", "success_rate")
NO_KEY = {"ANTHROPIC_API_KEY": ""}
STEPS = [{"run": "echo 42 > answer"}, {"say": "Done."}]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Only its workers have the key."""
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            local_directory=tmp_path_factory.mktemp("dask"),
            env={"ANTHROPIC_API_KEY": KEY},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on(cluster):
    cluster.wait_for_workers(2)
    return "--cluster", cluster.scheduler.address


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, steps=STEPS, thresholds=UNTIMED)


def outcome(result):
    versions = result.report["versions"]
    figures = {(v, s): [f[key] for key in TOTALS] for v in versions for s, f in versions[v].items()}
    return result.status, figures, [finding["cause"] for finding in result.report["findings"]]


def billed(provider):
    return sum(u.read * 0.3 + u.written * 3.75 + u.plain * 3 + u.output * 15 for u in provider.usages) / 1e6


def is_measured(trial):
    return trial.get("role", "measured") == "measured"


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def agents(worker):
    return psutil.Process(worker).children(recursive=True)


def test_simulate_gives_one_machines_verdict_and_totals(project, on):
    here, there = (project.cacheeval("run", "--new", "timestamp", *where) for where in ((), on))
    assert (there.status, outcome(there)) == (1, outcome(here)), there.output
    assert there.report["versions"] == here.report["versions"]
    assert outcome(project.cacheeval("report")) == outcome(here)


def test_a_run_from_python_is_played_by_the_workers(project, on, monkeypatch):
    here = cacheeval.run(new="timestamp", cwd=project.folder)
    monkeypatch.delattr("cacheeval.runner.loop.Workers")  # This process can no longer play a trial.
    there = cacheeval.run(new="timestamp", cwd=project.folder, cluster=on[1])
    assert (there.verdict, there.report.versions) == ("regress", here.report.versions)
    assert cacheeval.load_run(cwd=project.folder).report.run_id == there.report.run_id


def test_an_empty_cluster_address_from_python_is_refused_before_a_run_is_stored(project):
    with pytest.raises(cacheeval.InputError, match="address"):
        cacheeval.run(cwd=project.folder, cluster="")
    assert not (project.folder / ".cacheeval/runs").exists()


def test_replay_gives_one_machines_verdict_and_totals_with_the_workers_key(project, on):
    with Provider() as provider:
        here = project.paid(provider, "replay", pairs=8)
    with Provider() as provider:
        there = project.paid(provider, "replay", *on, pairs=8, env=NO_KEY)
    assert (there.status, outcome(there)) == (0, outcome(here)), there.output
    assert there.report["spending"]["spent_usd"] == pytest.approx(billed(provider))


def test_the_cap_holds_across_workers(project, on):
    project.configure(limits={"trial_calls": 100_000})

    def never_done(_, number):
        return Reply(f"r{number}", calls=(ToolCall(f"c{number}", "bash", {"command": "seq 900"}),))

    with Provider(model=never_done) as provider:
        result = project.paid(provider, "live", "--unconfined", "--max-cost", "0.5", *on, pairs=2)
    assert (result.status, "spending cap" in result.report["reason"]) == (3, True), result.output
    assert 0.1 < billed(provider) <= result.report["spending"]["spent_usd"] + 1e-9 <= 0.5


def test_a_killed_worker_costs_only_its_own_block(project, cluster, on):
    workers = cluster.run(os.getpid).values()

    def is_paying(worker):
        """One that has yet to call the provider has no allowance to lose."""
        ends = (line.raddr for line in psutil.Process(worker).net_connections() if line.raddr)
        return any(provider.url.endswith(f":{end.port}") for end in ends)

    def kill_once(number, _):
        if number == 8:
            os.kill(min(filter(is_paying, workers)), signal.SIGKILL)

    with Provider(fault=kill_once) as provider:
        result = project.paid(provider, "replay", *on, pairs=8)
    assert (result.status, result.output.count("is run again")) == (0, 1), result.output
    trials = project.stored_trials()
    measured = sorted((t.get("pair", 0), t["side"]) for t in trials if is_measured(t))
    assert measured == [(pair, side) for pair in range(8) for side in ("new", "old")]
    kept = sum(trial["calls"] for trial in trials if trial.get("role") != "probe")
    assert 0 <= len(provider.requests) - kept <= 9
    assert result.report["spending"]["spent_usd"] > billed(provider), "its allowance stays spent"


def test_ctrl_c_stops_the_workers_trials_and_keeps_those_finished(project, cluster, on):
    workers, stuck, freed = cluster.run(os.getpid).values(), threading.Event(), threading.Event()

    def hang(number, _):
        if number == 12:
            stuck.set()
            freed.wait(120)

    with Provider(fault=hang) as provider:
        counts = ("--pairs", 8, "--max-pairs", 8, "--measure-anyway")
        process = project.start("run", "--mode", "replay", "--upstream", provider.url, *counts, *on)
        assert stuck.wait(120)
        until(lambda: all(map(agents, workers)))
        process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=120)[0]
        assert (process.returncode, "Traceback" in output) == (130, False), output
        assert not any(map(agents, workers))
        finished = {trial["tag"] for trial in project.stored_trials() if is_measured(trial)}
        freed.set()
        resumed = project.cacheeval("resume", *on)
    measured = [trial["tag"] for trial in project.stored_trials() if is_measured(trial)]
    assert (resumed.status, len(measured)) == (0, 16), resumed.output
    assert set() < finished < set(measured)


def test_a_baseline_is_made_and_an_audit_gives_one_machines_figures(project, on):
    with Provider() as provider:
        made = project.cacheeval(
            "baseline", "--mode", "replay", "--upstream", provider.url, "--trials", 2, *on
        )
    assert (made.status, (project.folder / "baselines").is_dir()) == (0, True), made.output
    here, there = (project.cacheeval("audit", ".cacheeval/runs", "--json", *where) for where in ((), on))
    assert json.loads(there.output)["totals"] == json.loads(here.output)["totals"]
    assert json.loads(there.output)["totals"]["calls"] > 0


def test_a_bad_address_and_a_missing_extra_are_bad_usage(project):
    result = project.cacheeval("run", "--cluster", "nonsense://127.0.0.1:1")
    assert (result.status, "cannot reach a Dask scheduler" in result.output) == (2, True), result.output
    without = "import sys; sys.modules['distributed'] = None; from cacheeval.cli import main; main()"
    command = [sys.executable, "-c", without, "run", "--cluster", "nonsense://127.0.0.1:1"]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert (done.returncode, "cacheeval[dask]" in done.stderr) == (2, True), done.stderr
    assert not (project.folder / ".cacheeval").exists()
