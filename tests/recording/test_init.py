"""`cacheeval init`: what it writes, and what it says when the agent does not arrive."""

import os
import pty
import shutil
import subprocess

import pytest
import yaml

from cacheeval.core.trial import Trial
from cacheeval.recording.advice import advise
from cacheeval.suite.load import load_suite
from cacheeval.suite.model import Suite, Version
from support import plain_agent
from support.project import cacheeval, start
from support.recording import BOT, bot_repository

CODER = ("python", "-S", "coder.py", "{prompt}")
# Every request here goes to the gateway, and nowhere else.
ASK_GATEWAY = """
import http.client, os, sys
connection = http.client.HTTPConnection(os.environ["CACHEEVAL_GATEWAY"].removeprefix("http://"))
connection.request(*sys.argv[1:3])
sys.exit(connection.getresponse().status > 200)
"""


@pytest.fixture
def repo(tmp_path):
    shutil.copy(plain_agent.__file__, tmp_path / "coder.py")
    (tmp_path / "ask.py").write_text(ASK_GATEWAY)
    return bot_repository(tmp_path)


def test_a_coding_agent_gets_the_shipped_tasks_and_nothing_is_overwritten(repo):
    first = cacheeval(repo, "init", "--", *CODER)

    assert first.status == 0 and "Next: cacheeval run --old git:HEAD\n" in first.output, first.output
    assert "last-page" in [task.name for task in load_suite(None, repo).tasks]
    files = [repo / "suites/agent/suite.yaml", repo / ".github/workflows/cacheeval.yml"]
    assert "suites/agent" in files[1].read_text() and "OWNER" not in files[1].read_text()
    assert (repo / ".gitignore").read_text() == "/reports/\n"
    if actionlint := shutil.which("actionlint"):
        subprocess.run([actionlint, files[1]], check=True)

    before = [file.read_bytes() for file in files]
    again = cacheeval(repo, "init", "--", *BOT)
    assert again.output.count("is left as it is") == 2 and [file.read_bytes() for file in files] == before


def test_on_a_terminal_it_asks_and_an_agent_with_no_shell_is_pointed_to_record(repo):
    ours, theirs = pty.openpty()
    process = start(repo, "init", "--no-workflow", stdin=theirs)
    os.write(ours, b"python -S bot.py {prompt}\n")
    output = process.communicate(timeout=120)[0]
    os.close(ours), os.close(theirs)

    assert process.returncode == 0, output
    assert "None of its tools (lookup_order, send_mail," in output and "Next: cacheeval record" in output
    assert "tasks_from" not in yaml.safe_load((repo / "suites/agent/suite.yaml").read_text())
    assert not (repo / ".github").exists()


@pytest.mark.parametrize(("options", "cause"), [((), "say which agent"), (("--preset", "codx"), "codex")])
def test_without_a_terminal_or_an_agent_it_says_what_to_give(repo, options, cause):
    result = cacheeval(repo, "init", *options)
    assert result.status == 2 and cause in result.output and not (repo / "suites").exists()


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (("no-such-program", "{prompt}"), ["could not start no-such-program: no such", "on PATH"]),
        (
            ("sh", "-c", "echo DATABASE is unset; exit 3"),
            ["exited 3 before", "| DATABASE is unset", "pass_env"],
        ),
        (("sh", "-c", "true"), ["ignores the base URL", "OPENAI_BASE_URL"]),
        (("python", "-S", "ask.py", "GET", "/v1/files?key=x"), ["GET /v1/files, which it does not serve"]),
        (
            ("python", "-S", "ask.py", "CONNECT", "db.invalid:443"),
            ["dialled db.invalid:443", "network: true"],
        ),
    ],
)
def test_it_says_why_the_agent_did_not_arrive_and_what_to_do(repo, command, said):
    result = cacheeval(repo, "init", "--", *command)
    assert result.status == 4 and all(words in result.output for words in said), result.output


def test_an_agent_that_ends_on_a_404_has_not_arrived(repo):
    script = 'python -S "$0" Hi; python -S "$1" GET /v1/files'
    result = cacheeval(repo, "init", "--", "sh", "-c", script, "coder.py", "ask.py")
    assert result.status == 4 and "arrived" not in result.output, result.output
    assert "GET /v1/files, which it does not serve" in result.output and not (repo / ".github").exists()


def test_a_task_with_no_transcript_is_pointed_to_record_all(repo):
    (repo / "suites/agent/tasks/one").mkdir(parents=True)
    (repo / "suites/agent/tasks/one/task.yaml").write_text("prompt: Refund it.")
    assert "Next: cacheeval record --all" in cacheeval(repo, "init", "--", *BOT).output


def test_an_agent_that_cannot_use_the_stock_reply_has_still_arrived(repo):
    source = (repo / "bot.py").read_text()
    (repo / "bot.py").write_text(source.replace("print(converse(history))", "json.loads(converse(history))"))

    result = cacheeval(repo, "init", "--", *BOT)
    assert result.status == 0 and "Next: cacheeval record" in result.output, result.output


def test_a_preset_that_installs_its_agent_is_pointed_to_a_baseline(repo):
    (repo / "suites/agent/presets").mkdir(parents=True)
    preset = {"setup": f"cp {repo}/coder.py .", "command": "python -S {root}/coder.py {prompt}"}
    (repo / "suites/agent/presets/robot.yaml").write_text(yaml.safe_dump(preset))

    result = cacheeval(repo, "init", "--preset", "robot", "--resume", "robot --go-on {prompt}")
    assert result.status == 0 and "Next: cacheeval baseline" in result.output, result.output
    assert load_suite(None, repo).versions["agent"].command == preset["command"]
    assert "baseline" not in (repo / ".github/workflows/cacheeval.yml").read_text()


def test_the_fix_for_an_agent_that_opens_files_by_relative_paths_works(repo):
    source = (repo / "bot.py").read_text()
    (repo / "bot.py").write_text(source.replace("QUEUE = ", 'open("ask.py").close()\nQUEUE = '))

    failed = cacheeval(repo, "init", "--", *BOT)
    assert "workspace, which lacks ask.py" in failed.output
    wrapper = failed.output.partition("own folder: ")[2].partition(" COMMAND...")[0]
    assert cacheeval(repo, "init", "--", f"{wrapper} python -S bot.py").status == 0


def test_an_agent_that_dials_its_provider_is_said_to_ignore_the_base_url(tmp_path):
    trial = Trial(
        "1", "new", "t", failure="never reached the gateway; it exited 1", dialled=("api.openai.com:443",)
    )
    assert advise(trial, "", Suite("s", str(tmp_path), ()), Version("a", "a", ""), tmp_path).what.startswith(
        "ignores the base URL: it dialled api.openai"
    )


def test_an_agent_that_reads_another_spelling_of_the_base_url_is_given_it(repo):
    script = (
        'test "$OPENAI_API_BASE" = "$OPENAI_BASE_URL" && exec python -S "$0" Hi; '
        'python -S "$1" CONNECT api.openai.com:443'
    )
    result = cacheeval(repo, "init", "--no-workflow", "--", "sh", "-c", script, "bot.py", "ask.py")
    assert result.status == 0, result.output
    version = load_suite(None, repo, with_tasks=False).versions["agent"]
    assert version.env == {"OPENAI_API_BASE": "{gateway}/v1"}
