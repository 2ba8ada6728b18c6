"""The CPU that it takes to give a trial its workspace of 20,000 files, beside a whole new copy."""

import asyncio
import json
import statistics
import tempfile
import time
from pathlib import Path

import harness

from cacheeval.core.transcript import Task
from cacheeval.sandbox import open_sandbox
from cacheeval.sandbox.protect import restore_protected
from cacheeval.suite.model import Suite

FOLDERS, FILES_EACH = 400, 50


def cpu_s(job, *arguments):
    began = time.process_time()
    job(*arguments)
    return time.process_time() - began


def edit(workspace):
    for file in workspace.glob("package?/module*0/0.py"):
        file.write_text("changed")


def search(workspace):
    for file in workspace.rglob("*.py"):
        file.read_bytes()


def measure(top, rounds):
    task = Task("t", "p", repo=str(repo := top / "repo"), check="pytest")
    for folder in (repo / f"package{n // 20}/module{n}" for n in range(FOLDERS)):
        folder.mkdir(parents=True)
        for number in range(FILES_EACH):
            (folder / f"{number}.py").write_text("pass\n" * 200)

    with open_sandbox(Suite("s", str(top), ()), top / ".cacheeval", confined=False) as sandbox:

        def after(trial, job):
            def once():
                trial(sandbox.workspace)
                return cpu_s(job, task)

            return statistics.median(once() for _ in range(rounds))

        return {
            "first": cpu_s(sandbox.reset, task),
            "edit": after(edit, sandbox.reset),
            "search": after(search, sandbox.reset),
            "service": after(edit, lambda task: asyncio.run(sandbox.refill(task))),
            "protect": after(edit, lambda task: restore_protected(task, sandbox.workspace)),
            # With nothing to reuse: the last copy is removed, and a whole new one made.
            "anew": after(edit, lambda task: [sandbox.reset(each) for each in (Task("t", "p"), task)]),
        }


def main():
    options = harness.parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(Path(folder), options.rounds)))


if __name__ == "__main__":
    main()
