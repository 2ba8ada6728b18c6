import asyncio
import io
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import pytest
import uvloop

from cacheeval.core.errors import InputError
from cacheeval.core.transcript import Task
from cacheeval.sandbox import open_sandbox
from cacheeval.sandbox.confinement import confinement_works
from cacheeval.suite.model import Provider, SandboxSettings, Suite
from cacheeval.versions.checkout import prepare
from support.sandboxes import commit, python, run, shell, start, version_in, write_files

needs_bubblewrap = pytest.mark.skipif(not confinement_works(), reason="bubblewrap does not work here")
DIAL = "import os, socket; print(socket.create_connection(('127.0.0.1', int(%s)), 5).recv(99).decode())"
DIAL_GATEWAY = DIAL % "os.environ['CACHEEVAL_GATEWAY'].rpartition(':')[2]"


@pytest.fixture(
    params=[pytest.param(True, marks=needs_bubblewrap, id="confined"), pytest.param(False, id="open")]
)
def confined(request):
    return request.param


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = write_files(tmp_path / "home", {".ssh/id_rsa": "SECRET", ".aws/credentials": "SECRET"})
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    return folder


@pytest.fixture
def root(home):
    return write_files(home / "project", {"notes.txt": "notes", ".cacheeval/run": "SECRET"})


@pytest.fixture
def version(root):
    return version_in(root)


@pytest.fixture
def sandboxes(root):
    with ExitStack() as made:
        yield lambda confined, **fields: made.enter_context(
            open_sandbox(Suite("s", str(root), (), **fields), root / ".cacheeval", confined=confined)
        )


@pytest.fixture
def sandbox(sandboxes, confined):
    return sandboxes(confined)


def printed(result):
    assert result.failure is None, result.output
    return result.output.decode().strip()


def variables(sandbox, version, **options):
    lines = printed(run(sandbox, version, "env", **options)).splitlines()
    return dict(line.split("=", 1) for line in lines)


@pytest.fixture
def nap():
    """A sleep of a length that no other process on the machine has."""
    return f"sleep 120.{secrets.randbelow(10**9)}"


def running(command):
    table = subprocess.run(["ps", "-A", "-o", "args="], capture_output=True, text=True, check=True).stdout
    return [line.strip() for line in table.splitlines()].count(command)


def wait_until(condition):
    for _ in range(1000):
        if condition():
            return
        time.sleep(0.02)
    raise AssertionError("it never happened")


def test_the_prompt_is_one_argument_and_is_never_expanded(sandbox, version):
    prompt = "a 'b' $(touch x) `id` {key} {root} \\1 é\n*"
    command = python("import json, sys; print(json.dumps([*sys.argv[1:], sys.stdin.read()]))")
    result = run(sandbox, version, command + " {prompt} -p={prompt} {other} ${key} ';'", prompt=prompt)
    assert json.loads(printed(result)) == [prompt, f"-p={prompt}", "{other}", "${key}", ";", ""]


def test_without_the_placeholder_a_prompt_of_any_size_comes_on_stdin(sandbox, version):
    assert printed(run(sandbox, version, "wc -c", prompt="x" * 3_000_000)) == "3000000"
    assert run(sandbox, version, "true", prompt="x" * 3_000_000).failure is None


@pytest.mark.parametrize(
    ("command", "prompt", "failure"),
    [
        ("echo {prompt}", "x" * 3_000_000, "too long for an argument"),
        ("echo {prompt}", "a\0b", "NUL"),
        ("no-such-agent", "", "could not start no-such-agent: no such file"),
        (shell("echo SECRET; exit 3"), "", "exited 3"),
        (shell("echo SECRET; kill -SEGV $$"), "", "signal 11"),
        ("yes SECRET", "", "flooded its output"),
    ],
    ids=["long", "nul", "missing", "status", "crash", "flood"],
)
def test_a_failure_is_named_in_our_own_words(sandbox, version, command, prompt, failure):
    result = run(sandbox, version, command, prompt=prompt)
    assert failure in result.failure.text
    assert "SECRET" not in result.failure.text
    assert len(result.output) <= 64 << 10


def test_a_command_that_cannot_be_split_is_bad_input(sandboxes, version):
    with pytest.raises(InputError, match="no closing quotation"):
        run(sandboxes(False), version, "agent 'open")


def test_the_environment_holds_only_what_the_suite_names(sandboxes, confined, root, monkeypatch):
    real = {"ANTHROPIC_API_KEY": "sk-SECRET-0123456789", "MINE": "SECRET", "DATABASE_URL": "SECRET"}
    for name, value in (real | {"COPY": "Bearer sk-SECRET-0123456789", "REGION": "{key}"}).items():
        monkeypatch.setenv(name, value)
    sandbox = SandboxSettings(pass_env=("REGION", "ANTHROPIC_API_KEY", "COPY", "MINE", "UNSET"))
    sandbox = sandboxes(confined, sandbox=sandbox, provider=Provider(key_env="MINE"))
    version = version_in(root, env={"URL": "{gateway}/x", "HTTP_PROXY": ""})
    env = variables(sandbox, version, env={"TZ": "Etc/GMT-14"})
    gateway = env["CACHEEVAL_GATEWAY"]
    assert "SECRET" not in str(env.values())
    assert (env["REGION"], env["TZ"], env["URL"]) == ("{key}", "Etc/GMT-14", f"{gateway}/x")
    assert env["ANTHROPIC_BASE_URL"] == env["GOOGLE_GEMINI_BASE_URL"] == env["HTTPS_PROXY"] == gateway
    assert env["OPENAI_BASE_URL"] == f"{gateway}/v1"
    assert env["ANTHROPIC_API_KEY"] == env["OPENAI_API_KEY"] == env["GEMINI_API_KEY"] == "dummy"
    assert env["HTTP_PROXY"] == env.get("http_proxy", "") == ""


@pytest.mark.parametrize("runner", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_the_agent_reaches_the_gateway(sandbox, version, runner):
    result = runner(start(sandbox, version, python(DIAL_GATEWAY)))
    assert printed(result) == "gateway here"
    assert result.cpu_s > 0


def test_home_lasts_through_a_trial_and_no_longer(sandbox, root):
    version = version_in(root, files={".agent/config": "{key} {workspace}\n"})
    grow = shell("cat ~/.agent/config {inbox}; ls $TMPDIR; echo more >> ~/.agent/config; touch $TMPDIR/t")
    first = f"dummy {sandbox.seen_workspace}"
    assert printed(run(sandbox, version, grow)) == first
    sandbox.inbox.write_text("mail\n")
    assert printed(run(sandbox, version, grow)) == f"{first}\nmore\nmail\nt"
    sandbox.reset(Task("t", "p"))
    assert printed(run(sandbox, version, grow)) == first


def test_a_cell_removes_its_folders(root, version, confined):
    with open_sandbox(Suite("s", str(root), ()), root / ".cacheeval", confined=confined) as sandbox:
        printed(run(sandbox, version, shell("mkdir -p a/b; touch a/b/c; chmod 0 a/b a")))
        assert printed(run(sandbox, version, "pwd")) == sandbox.seen_workspace
    assert not sandbox.workspace.parent.exists()


def test_each_number_gives_the_workspace_another_name_of_the_same_length(sandbox, version):
    seen = []
    for number in (0, 1230, 0):
        sandbox.reset(Task("t", "p"), number)
        seen.append(printed(run(sandbox, version, shell("ls -A; touch left {workspace}/behind; pwd -P"))))
    assert seen[0] == seen[2] == sandbox.seen_workspace != seen[1]
    assert len(seen[0]) == len(seen[1])
    assert list(sandbox.workspace.parent.glob("workspace*")) == [sandbox.workspace]


def test_open_cells_differ_only_by_their_alias(sandboxes):
    one, other = sandboxes(False), sandboxes(False)
    assert one.seen_workspace != other.seen_workspace
    assert one.seen_workspace.replace(*one.alias) == other.seen_workspace.replace(*other.alias)
    assert len(one.alias[0]) == len(one.alias[1])


def with_children(nap, then):
    script = f"""
import os, subprocess, time
subprocess.Popen({nap.split()})
if not os.fork():
    os.setsid()
    subprocess.Popen({nap.split()}, env={{}})
    os._exit(0)
os.wait()
open("ready", "w")
{then}"""
    return python(script)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to a supervisor")
class TestNothingIsLeftRunning:
    def test_after_an_exit(self, sandbox, version, nap):
        assert run(sandbox, version, with_children(nap, "")).failure is None
        assert not running(nap)

    def test_after_a_timeout(self, sandbox, version, nap):
        result = run(sandbox, version, shell(f"trap '' TERM; setsid {nap} & {nap}"), timeout=0.3)
        assert (result.status, result.failure.text) == (None, "timed out after 0.3 s")
        assert not running(nap)

    @pytest.mark.parametrize("how", ["stop", "cancel"])
    def test_after_an_interruption(self, sandbox, version, nap, how):
        async def interrupt():
            stop = asyncio.Event()
            trial = asyncio.create_task(
                start(sandbox, version, with_children(nap, "time.sleep(99)"), stop=stop)
            )
            await asyncio.to_thread(wait_until, lambda: running(nap) == 2)
            stop.set() if how == "stop" else trial.cancel()
            return (await asyncio.gather(trial, return_exceptions=True))[0]

        result = asyncio.run(interrupt())
        assert (
            result.failure.text == "was stopped"
            if how == "stop"
            else isinstance(result, asyncio.CancelledError)
        )
        assert not running(nap)

    def test_after_the_gateway_fails_to_start(self, sandbox, version, nap):
        @asynccontextmanager
        async def broken(_):
            raise LookupError
            yield

        with pytest.raises(LookupError):
            run(sandbox, version, nap, serve=broken)
        assert not running(nap)

    def test_after_cacheeval_is_killed(self, root, confined, nap, tmp_path):
        script = f"""
from pathlib import Path
from cacheeval.sandbox import open_sandbox
from cacheeval.suite.model import Suite
from support.sandboxes import run, version_in
sandbox = open_sandbox(Suite("s", ".", ()), Path(".cacheeval"), confined={confined})
run(sandbox, version_in("."), {with_children(nap, "time.sleep(99)")!r})"""
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "TMPDIR": str(tmp_path)}
        with subprocess.Popen([sys.executable, "-c", script], cwd=root, env=env) as parent:
            try:
                wait_until(lambda: running(nap) == 2)
            finally:
                parent.kill()
        wait_until(lambda: not running(nap))


def make_venv(folder, modules):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    write_files(next(folder.glob("lib/python*/site-packages")), modules)
    return folder / "bin/python"


def test_a_linked_tool_runs_from_a_venv_with_an_editable_install(sandbox, version, home, monkeypatch):
    source = write_files(home / "code/src", {"mine.py": "WORD = 'found'"})
    interpreter = make_venv(home / ".local/share/pipx/tool", {"mine.pth": f"{source}\n"})
    write_files(interpreter.parent, {"tool": f"#!{interpreter}\nimport mine; print(mine.WORD)"})
    (home / ".local/bin").mkdir()
    (home / ".local/bin/tool").symlink_to(interpreter.parent / "tool")
    monkeypatch.setenv("PATH", f"{home}/.local/bin:/usr/bin:/bin")
    assert printed(run(sandbox, version, shell("tool"))) == "found"
    assert not (source / "__pycache__").exists()


def test_a_user_site_install_is_found(sandbox, version, home):
    site = home / ".local/lib/python{}.{}/site-packages".format(*sys.version_info)
    write_files(site, {"mine.py": "print('found')"})
    assert printed(run(sandbox, version, f"{os.path.realpath(sys.executable)} -m mine")) == "found"


def test_a_version_manager_selects_as_it_does_in_the_project(sandbox, version, home, root, monkeypatch):
    files = {
        "bin/asdf": '#!/bin/sh\necho "$HOME/.asdf/installs/$(cat .tool-versions)/bin/$2"',
        "shims/node": '#!/bin/sh\nexec "$(asdf which node)"',
        "installs/22/bin/node": "#!/bin/sh\necho node 22",
    }
    write_files(home / ".asdf", files)
    write_files(root, {".tool-versions": "22"})
    monkeypatch.setenv("PATH", f"{home}/.asdf/shims:{home}/.asdf/bin:/usr/bin:/bin")
    assert printed(run(sandbox, version, "node")) == "node 22"


def test_files_that_the_command_and_variables_name_can_be_read(sandbox, root, tmp_path):
    files = {"my agent/run.sh": '. "${0%/*}/lib.sh"; cat "${1#*=}" "$RULES"', "my agent/lib.sh": "echo lib"}
    write_files(tmp_path, files | {"a/config": "config\n", "b/rules": "rules"})
    version = version_in(root, env={"RULES": str(tmp_path / "b/rules")})
    command = f"sh '{tmp_path}/my agent/run.sh' --config={tmp_path}/a/config"
    assert printed(run(sandbox, version, command)) == "lib\nconfig\nrules"


@pytest.mark.parametrize("compiled", [True, False])
def test_an_edit_within_the_second_is_never_hidden_by_bytecode(sandbox, version, root, compiled):
    make_venv(root / ".venv", {"sdk/__init__.py": ""} | ({"sdk/__pycache__/x": ""} if compiled else {}))
    before = set(root.rglob("*"))
    edit = (
        "echo 'print({0})' > m.py; touch -t 202601010000 m.py; {{root}}/.venv/bin/python -c 'import sdk, m'"
    )
    assert printed(run(sandbox, version, shell(f"{edit.format(1)}; {edit.format(2)}"))) == "1\n2"
    assert all(".cacheeval" in path.parts for path in set(root.rglob("*")) - before)
    assert bool(list(root.glob(".cacheeval/**/sdk/__init__.*.pyc"))) != compiled


def test_every_path_into_the_tree_leads_to_a_refs_own_setup(sandbox, root):
    make_venv(root / ".venv", {})
    commit(root, {"a": "old ", "b": "old "})
    write_files(root, {"a": "new ", "b": "new "})
    setup = "{python} -m venv --without-pip .venv; cd .venv/lib/*/site-packages; touch own.py"
    old = prepare(version_in(root, ref="main", setup=setup), root / ".cacheeval")
    script = f"cat {root}/a {root}/b; {root}/.venv/bin/python -c 'import own, sys; print(sys.prefix)'"
    assert printed(run(sandbox, old, shell(script))) in (f"old old {top}/.venv" for top in (old.root, root))


def test_a_git_ref_whose_code_would_not_run_is_refused(sandboxes, root):
    commit(root, {"agent.py": ""})
    with pytest.raises(InputError, match="names nothing in the checkout of main"):
        run(sandboxes(False), prepare(version_in(root, ref="main"), root / ".cacheeval"), "echo hello")


@needs_bubblewrap
class TestConfinement:
    def test_all_cells_and_versions_see_the_same_paths(self, sandboxes, root):
        commit(root, {"sub/agent": ""})
        old = prepare(version_in(root / "sub", ref="main"), root / ".cacheeval")
        command = shell("echo $$ $PWD $HOME $TMPDIR {gateway} {root} {inbox}; ls {root}")
        new = version_in(root / "sub")
        assert printed(run(sandboxes(True), old, command)) == printed(run(sandboxes(True), new, command))

    @pytest.mark.parametrize("ref", [None, "main"])
    def test_credentials_cannot_be_read(self, sandboxes, root, home, ref, monkeypatch):
        monkeypatch.setenv("OPENAI_API_KEY", "SECRET")
        commit(root, {".env": "SECRET", "app/.env.local": "SECRET", ".npmrc": "SECRET", "code.py": "PUBLIC"})
        write_files(root, {".git/credentials": "SECRET"})
        write_files(home, {".local/bin/x": "", ".local/share/app/auth.json": "SECRET", "diary": "SECRET"})
        monkeypatch.setenv("PATH", f"{home}/.local/bin:/usr/bin:/bin")
        version = prepare(version_in(root, ref=ref), root / ".cacheeval")
        search = f"grep -rsh -e SECRE[T] -e PUBLI[C] {{root}} {home} /proc/*/environ; ls /run; true"
        seen = printed(run(sandboxes(True), version, shell(search)))
        assert "PUBLIC" in seen
        assert "SECRET" not in seen

    def test_starting_in_the_home_folder_shows_the_agent_and_no_more(self, sandboxes, home):
        write_files(home, {"agent.sh": "ls -A ${0%/*}", "diary": "SECRET"})
        assert printed(run(sandboxes(True), version_in(home), "sh {root}/agent.sh")) == "agent.sh"

    def test_the_agent_writes_only_inside_its_trial(self, sandboxes, version, root):
        places = f"{{root}} {root} {root}/.cacheeval / /cacheeval . $HOME $TMPDIR"
        script = f"for p in {places}; do touch $p/made 2>/dev/null && echo $p; done"
        assert printed(run(sandboxes(True), version, shell(script))) == ".\n/cacheeval/home\n/cacheeval/tmp"

    def test_other_servers_are_out_of_reach_until_the_suite_opens_the_network(self, sandboxes, version):
        with socket.create_server(("127.0.0.1", 0)) as ours:
            dial = python(f"import socket; socket.create_connection({ours.getsockname()})")
            assert b"ConnectionRefusedError" in run(sandboxes(True), version, dial).output
            opened = sandboxes(True, sandbox=SandboxSettings(network=True))
            assert run(opened, version, dial).failure is None
        assert printed(run(opened, version, python(DIAL_GATEWAY))) == "gateway here"
        assert "HTTPS_PROXY" not in variables(opened, version)

    def test_a_socket_in_the_checkout_is_hidden(self, sandboxes, version, root, monkeypatch):
        monkeypatch.chdir(root)
        with socket.create_server("ours.sock", family=socket.AF_UNIX):
            assert run(sandboxes(True), version, "test -S {root}/ours.sock").failure.text == "exited 1"

    def test_a_suite_opens_folders(self, sandboxes, version, root, home):
        write_files(home, {"data/a": "data\n", "project/out/b": "", "project/.env": "wanted"})
        sandbox = sandboxes(True, sandbox=SandboxSettings(read=("~/data", ".env"), write=("out",)))
        script = f"cat {home}/data/a {{root}}/.env; touch {{root}}/out/c; ! touch {home}/data/d 2>/dev/null"
        assert printed(run(sandbox, version, shell(script))) == "data\nwanted"
        assert (root / "out/c").exists()


def test_confinement_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("CACHEEVAL_SANDBOX", "off")
    assert not confinement_works()


def test_a_pipe_is_closed_only_once(sandboxes, version, monkeypatch):
    """A second close can hit whatever another thread has opened under that number since."""
    still_open = []

    class Watched(io.FileIO):
        def close(self):
            if not self.closed:
                still_open.append(Path(f"/dev/fd/{self.fileno()}").exists())
                super().close()

    monkeypatch.setattr("cacheeval.processes.process.FileIO", Watched)
    result = uvloop.run(start(sandboxes(False), version, "wc -c", prompt="x" * 1_000_000))
    assert (result.output.strip(), still_open) == (b"1000000", [True] * 3)


def test_cancelling_while_a_process_ends_still_waits_for_it(sandbox, version, nap):
    async def cancelled_as_it_ends():
        stop = asyncio.Event()
        trial = asyncio.create_task(start(sandbox, version, nap, stop=stop))
        await asyncio.to_thread(wait_until, lambda: running(nap))
        stop.set()
        while not trial.done():
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            trial.cancel()
        return running(nap)

    assert asyncio.run(cancelled_as_it_ends()) == 0
