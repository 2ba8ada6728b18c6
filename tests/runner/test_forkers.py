"""A process from a forker is confined as one that bubblewrap starts, and finds nothing of an earlier one."""

import asyncio
import marshal
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from cacheeval.core.transcript import Task
from cacheeval.processes import starting
from cacheeval.sandbox import open_sandbox
from cacheeval.sandbox.confinement import FLAGS, bubblewrap, confinement_works
from cacheeval.suite.model import SandboxSettings, Suite
from support.sandboxes import python, run, shell, start, version_in, write_files


def namespaces_nest():
    root = ["--cap-add", "CAP_SETFCAP"] if os.getuid() == 0 else []
    command = [bubblewrap(), *FLAGS, *root, "--bind", "/", "/", "unshare", "-rmpf", "--mount-proc", "true"]
    return confinement_works() and not subprocess.run(command, capture_output=True, check=False).returncode


needs_nesting = pytest.mark.skipif(not namespaces_nest(), reason="no namespace can be made in a sandbox here")
EITHER = pytest.mark.parametrize("confined", [pytest.param(True, marks=needs_nesting), False])

SURROUNDINGS = r"""
grep -E '^(Pid|PPid|[UG]id|Groups|Umask|Cap|NoNew|Seccomp)' /proc/1/status /proc/self/status
grep '^Sig[BI]' /proc/self/status
cat /proc/self/setgroups /proc/self/cgroup /proc/net/if_inet6
wc -l /proc/self/[ug]id_map; cat /proc/sys/kernel/hostname
ls /proc/1/fd /proc/self/fd; echo /proc/[0-9]*; pwd; env | sort
cut -d' ' -f5- /proc/self/mountinfo | sed 's/ master:[0-9]*//; s/,uid=.*//' |
    sed -E 's|^(/proc/sys ro).*|\1|; \|^/proc/sys/|d' | sort
find / /dev /dev/pts /tmp /var/tmp -xdev -printf '%p %M %U %l\n' | sort; ls {root}
"""

LEAVE_TRACES = """
import ctypes, os, socket
for folder in ("/tmp", "/var/tmp", "/dev", "/dev/shm", ".", os.environ["HOME"], os.environ["TMPDIR"]):
    print(sorted(os.listdir(folder)), os.stat(folder).st_mode)
    open(f"{folder}/trace", "x")
    os.chmod(folder, 0o700)
print(open("/proc/sysvipc/shm").read().count("\\n"), open("/proc/net/tcp").read().count("\\n"))
assert ctypes.CDLL(None).shmget(7, 4096, 0o3600) >= 0  # Only if there is none yet.
with socket.create_server(("127.0.0.1", 7000)) as server, socket.create_connection(("127.0.0.1", 7000)):
    server.accept()[0].close()
print(os.getpid(), os.ttyname(os.openpty()[1]), os.getpriority(os.PRIO_PROCESS, 0), os.umask(0))
os.setpriority(os.PRIO_PROCESS, 1, 19)
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    return write_files(tmp_path / "project", {"notes": "notes", ".env": "SECRET", ".aws/key": "SECRET"})


@pytest.fixture
def sandboxes(root):
    with ExitStack() as made:
        yield lambda confined=True, **settings: made.enter_context(
            open_sandbox(
                Suite("s", str(root), (), sandbox=SandboxSettings(**settings)),
                root / ".cacheeval",
                confined=confined,
            )
        )


@pytest.fixture
def pythons(monkeypatch):
    """Each Python that was started to fork or to supervise."""
    started = []

    class Popen(subprocess.Popen):
        def __init__(self, command, **options):
            super().__init__(command, **options)
            started.extend([self] if options.get("pass_fds") else [])

    monkeypatch.setattr(subprocess, "Popen", Popen)
    return started


def printed(sandbox, root, command):
    result = run(sandbox, version_in(root), command)
    assert result.failure is None, result.output
    return result.output.decode()


@EITHER
def test_one_python_serves_a_workers_processes_and_ends_with_it(root, confined, pythons):
    with open_sandbox(Suite("s", str(root), ()), root / ".cacheeval", confined=confined) as sandbox:
        for number in range(3):
            sandbox.reset(Task("t", "p"), number)
            assert printed(sandbox, root, "pwd") == sandbox.seen_workspace + "\n"
    assert [process.returncode for process in pythons] == [0]


@needs_nesting
@pytest.mark.parametrize("network", [False, True])
def test_it_sees_what_bubblewrap_alone_would_show(sandboxes, root, network, pythons, monkeypatch):
    sandbox, command = sandboxes(network=network, write=("notes",)), shell(SURROUNDINGS)
    sandbox.reset(Task("t", "p"), 7)

    def seen():
        return [line for line in printed(sandbox, root, command).splitlines() if "://127.0.0.1" not in line]

    forked = seen()
    assert len(pythons) == 1
    monkeypatch.setattr(sandbox, "_fork", lambda *_: None)
    assert forked == seen()


@needs_nesting
def test_every_namespace_is_its_own(sandboxes, root, pythons):
    its = printed(sandboxes(), root, shell("readlink /proc/self/ns/*")).split()
    (forker,) = psutil.Process(pythons[0].pid).children()
    forkers = {str(link.readlink()) for link in Path(f"/proc/{forker.pid}/ns").iterdir()}
    assert {name.partition(":")[0] for name in forkers.intersection(its)} <= {"time"}


@needs_nesting
def test_a_trial_leaves_nothing_for_the_next(sandboxes, root, pythons):
    sandbox = sandboxes()
    first = printed(sandbox, root, python(LEAVE_TRACES))
    sandbox.reset(Task("t", "p"))
    assert (printed(sandbox, root, python(LEAVE_TRACES)), len(pythons)) == (first, 1)


@needs_nesting
def test_a_file_that_is_saved_again_stays_hidden(sandboxes, root):
    sandbox, command = sandboxes(), shell("cat {root}/notes {root}/.env")
    assert printed(sandbox, root, command) == "notes"
    write_files(root, {"saved": "SECRET"}).joinpath("saved").replace(root / ".env")
    assert printed(sandbox, root, command) == "notes"


@needs_nesting
def test_a_folder_opened_in_place_of_a_fresh_one_is_shown_as_it_is(sandboxes, root, tmp_path):
    top = Path(*tmp_path.parts[:2])
    write_files(tmp_path, {"beside": "beside"})
    assert printed(sandboxes(read=(str(top),)), root, shell(f"cd {tmp_path}; cat beside")) == "beside"


@needs_nesting
def test_where_a_sandbox_may_make_no_namespace_bubblewrap_starts_each(sandboxes, root, pythons, monkeypatch):
    code = starting._code
    refusing = compile(
        "class Enclosure:\n  __init__ = is_stale = lambda *_: None\n  def enter(*_): raise PermissionError",
        "enclosure",
        "exec",
    )
    refused = marshal.dumps(refusing)
    monkeypatch.setattr(starting, "_code", lambda name: refused if name == "enclosure" else code(name))
    sandbox, command = sandboxes(), shell("cat - {root}/.env; echo $$")
    assert [printed(sandbox, root, command) for _ in range(2)] == ["the prompt2\n"] * 2
    assert len(pythons) == 3


@EITHER
def test_a_forker_that_was_killed_is_replaced(sandboxes, root, confined, pythons):
    sandbox = sandboxes(confined)
    printed(sandbox, root, "true")
    os.killpg(pythons[0].pid, 9)
    assert [printed(sandbox, root, "cat") for _ in range(2)] == ["the prompt"] * 2
    assert len(pythons) == 2


@EITHER
def test_cancelling_at_any_moment_leaves_no_descriptor_open(root, confined):
    async def cancel_after(steps):
        with open_sandbox(Suite("s", str(root), ()), root / ".cacheeval", confined=confined) as sandbox:
            await start(sandbox, version_in(root), "true")
            trial = asyncio.create_task(start(sandbox, version_in(root), "true"))
            for _ in range(steps):
                await asyncio.sleep(0.001)
            trial.cancel()
            await asyncio.gather(trial, return_exceptions=True)
            return (await start(sandbox, version_in(root), "cat")).output

    before = psutil.Process().num_fds()
    assert {asyncio.run(cancel_after(steps)) for steps in range(5)} == {b"the prompt"}
    assert psutil.Process().num_fds() == before
