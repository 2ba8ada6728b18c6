"""`cacheeval.run` and `cacheeval.load_run`."""

import asyncio
import os
import signal
import subprocess
import sys
import threading

import pytest

import cacheeval
from cacheeval.runner.signals import run_until_signalled
from support.project import Project
from support.recording import examples, git


def test_the_documented_script_runs_inside_an_event_loop_and_agrees_with_the_command_line(
    tmp_path, monkeypatch
):
    project = Project(tmp_path, tasks=1)
    git(tmp_path, "init", "-q")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-qm", "Begin")
    monkeypatch.chdir(tmp_path)
    names = {}

    async def notebook():
        exec(examples("reference/reports.md", "python")[1], names)

    asyncio.run(notebook())

    run, calls = names["run"], names["calls"]
    assert run and run.verdict == "pass" and "pass" in repr(run)
    assert not names["stricter"] and names["stricter"].verdict == "regress"
    printed = project.cacheeval("report")
    warm = calls[(calls.side == "new") & (calls.state == "warm")]
    assert printed.figures("new", "warm")["read_tokens"] == warm.read_tokens.sum() > 0
    assert cacheeval.load_run("out").report.versions == run.report.versions
    assert cacheeval.load_run("reports/strict/report.json").verdict == "regress"
    assert list(run.frame("checks").outcome) == [check["outcome"] for check in printed.report["checks"]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"mode": "Live"}, "mode must be"), ({"tasks": "absent"}, "no task .absent"), ({"jobs": 0}, "jobs")],
)
def test_bad_input_raises(tmp_path, options, cause):
    Project(tmp_path, tasks=1)
    with pytest.raises(cacheeval.InputError, match=cause):
        cacheeval.run(cwd=tmp_path, **options)


def test_interrupting_a_caller_inside_an_event_loop_stops_the_work():
    unwound = threading.Event()

    async def work():
        try:
            await asyncio.sleep(0.05)
            os.kill(os.getpid(), signal.SIGINT)
            await asyncio.sleep(600)
        finally:
            unwound.set()

    async def notebook():
        with pytest.raises(KeyboardInterrupt):
            run_until_signalled(work())

    loop = asyncio.new_event_loop()
    loop.run_until_complete(notebook())
    loop.close()
    assert unwound.is_set()


def test_the_package_and_its_plugin_import_nothing_else():
    program = "import pytest, sys; was = set(sys.modules)\n"
    program += "import cacheeval.pytest_plugin; print(*set(sys.modules) - was)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert sorted(loaded.split()) == ["cacheeval", "cacheeval.pytest_plugin"]
