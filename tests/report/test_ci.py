"""The action, the example pipelines and the documented commands, with the real `cacheeval` on real clones."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.github import ROOT, TOKEN, Action, fake_github, git
from support.guides import blocks, program
from support.project import Project

BIN = Path(sys.executable).parent
GOOD_LINE, BAD_LINE = '"text": heading + RULES', '"text": f"Request {os.urandom(8).hex()}. " + RULES'
WORKFLOWS = sorted((ROOT / "examples/github").glob("*.yml"))
BISECT = next(block.text for block in blocks(ROOT / "docs/guides/ci.md") if "git bisect" in block.text)
STEPS = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]


def documented(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def shell(script, folder, **env):
    env = {
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "HOME": str(folder.parent),
        "TMPDIR": str(folder.parent),
    } | env
    return subprocess.run(["sh", "-ec", script], cwd=folder, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """Tags `first`, `base`, `culprit` and `last`, in that order; `merged` is `last` merged into `base`."""
    folder = tmp_path_factory.mktemp("origin")
    Project(folder, tasks=1)
    git(folder, "init", "-b", "main")
    agent = folder / "agent.py"
    for tag in ("first", "base", "culprit", "last"):
        source = agent.read_text() + f"# {tag}\n"
        agent.write_text(source.replace(GOOD_LINE, BAD_LINE) if tag == "culprit" else source)
        git(folder, "add", ".")
        git(folder, "commit", "-m", tag)
        git(folder, "tag", tag)
    merge = git(folder, "commit-tree", "last^{tree}", "-p", "base", "-p", "last", "-m", "merge")
    git(folder, "tag", "merged", merge)
    return folder


@pytest.fixture
def clone(origin, tmp_path):
    git(tmp_path, "clone", origin.as_uri(), "clone")
    return tmp_path / "clone"


@pytest.fixture
def api():
    with fake_github() as server:
        yield server


@pytest.fixture
def action(origin, api, tmp_path):
    """A pull request's job: a shallow clone of the merge, and an event whose base has since moved."""
    git(tmp_path, "clone", "--depth=1", "--no-tags", "--branch=merged", origin.as_uri(), "work")
    # In place of the install step's download, which it skips once it finds this.
    program(tmp_path / "temp/cacheeval-venv/bin/cacheeval", f'exec "{sys.executable}" -m cacheeval "$@"')
    environ = api.environ(tmp_path) | {
        "PATH": f"{tmp_path}/bin:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "RUNNER_TEMP": str(tmp_path / "temp"),
        "GITHUB_SERVER_URL": f"http://127.0.0.1:{api.server_port}",
        "GITHUB_SHA": git(origin, "rev-parse", "merged"),
        "GITHUB_WORKSPACE": str(tmp_path / "work"),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
    }
    stale = git(origin, "rev-parse", "first")
    context = {"github.event_name": "pull_request", "github.event.pull_request.base.sha": stale}
    return Action(tmp_path / "work", environ, context)


def stand_in_for_run(action, script):
    real = f'exec "{sys.executable}" -m cacheeval "$@"'
    path = Path(action.environ["RUNNER_TEMP"], "cacheeval-venv/bin/cacheeval")
    program(path, f'[ "$1" = run ] || {real}\n{script}')


def test_a_pull_request_that_breaks_the_cache_is_blocked_at_its_line(action, api, origin, tmp_path):
    for _ in range(150):
        api.add("reviewer", "Looks fine.")
    earlier = api.add(api.login, "<!-- cacheeval report: cacheeval -->\nPass")
    assert action.run() == 1, action.log
    assert (action.output("verdict"), action.output("exit-status")) == ("regress", "1")
    uploaded, left_out = action.used["upload"]["path"].splitlines()
    assert left_out == f"!{uploaded}/revert.patch"
    uploaded = Path(uploaded)
    (uploaded / "revert.patch").unlink()
    assert {path.name for path in uploaded.iterdir()} == {
        "report.md",
        "report.json",
        "report.html",
        "junit.xml",
    }
    about = json.loads((uploaded / "report.json").read_text())["about"]
    assert about["old"]["commit"] == git(origin, "rev-parse", "base")
    assert len(api.comments) == 151
    assert (uploaded / "report.md").read_text() in earlier["body"]
    assert "cacheeval: Regression" in (tmp_path / "summary").read_text()
    line = (origin / "agent.py").read_text().partition(BAD_LINE)[0].count("\n") + 1
    assert f"::error file=agent.py,line={line}," in action.log
    public = action.log + "".join(path.read_text() for path in uploaded.iterdir())
    assert TOKEN not in public
    assert "Read the failing step" not in public


def test_a_fork_passes_with_no_key_and_no_comment(action, api):
    api.read_only = True
    assert action.run(old="git:culprit") == 0, action.log
    assert action.output("verdict") == "pass"
    assert "::notice::No comment" in action.log


@pytest.mark.parametrize("event", ["pull_request", "pull_request_target", "workflow_run", "push"])
def test_a_stored_base_is_carried_only_within_one_pull_request_and_from_pushes(action, event):
    bases = action.workspace / ".cacheeval/bases"
    bases.mkdir(parents=True)
    (bases / "committed").touch()
    stand_in_for_run(action, "mkdir -p .cacheeval/bases; touch .cacheeval/bases/made; exit 1")
    action.context |= {"github.event_name": event, "github.event.pull_request.number": "7"}
    assert action.run(comment="false") == 1, action.log
    assert [file.name for file in bases.iterdir()] == ["made"]
    restore, save = action.used.get("restore-bases"), action.used.get("save-bases")
    if owner := {"pull_request": "7", "push": "pushed"}.get(event):
        own, pushed = restore.pop("restore-keys").split()
        assert (own, pushed) == (f"cacheeval-bases/{owner}/cacheeval/", "cacheeval-bases/pushed/cacheeval/")
        assert restore == save
        assert save["key"].startswith(own)
        assert save["path"] == str(bases)
    else:
        assert restore is save is None


def test_a_run_that_cannot_start_replaces_the_earlier_verdict(action, api):
    earlier = api.add(api.login, "<!-- cacheeval report: cacheeval -->\nPass")
    assert action.run(suite="no-such-suite") == 2
    assert "No verdict" in earlier["body"]


@pytest.mark.parametrize("status", [0, 3])
def test_an_outage_at_github_does_not_change_the_status(action, api, status):
    api.outage = True
    stand_in_for_run(action, f"exit {status}")
    assert action.run() == status
    assert "::warning::The comment could not be posted" in action.log


def test_inputs_arrive_as_arguments_and_the_token_does_not(action, tmp_path):
    stand_in_for_run(action, 'printf "%s\\0" "$@" >~/arguments; env >~/env')
    text = "a b'\"; $(touch pwned) `touch pwned` *\nversion=x"
    inputs = {"old": text, "new": text, "suite": "-" + text, "args": " --task=x y\r\n\n--seed=$HOME\n"}
    assert action.run(comment="false", **inputs) == 0, action.log
    out = f"--out={action.output('reports')}"
    expected = ["run", "--mode=simulate", f"--old={text}", f"--new={text}", "--task=x y", "--seed=$HOME", out]
    assert (tmp_path / "arguments").read_text().split("\0") == [*expected, "--", "-" + text, ""]
    assert TOKEN not in (tmp_path / "env").read_text()
    assert not [step["id"] for step in STEPS if "${{" in step.get("run", "")]


@pytest.mark.parametrize("before", ["base", None])
def test_a_push_is_compared_with_the_commit_before_it_if_there_is_one(action, origin, before):
    commit = git(origin, "rev-parse", before) if before else "0" * 40
    action.environ["GITHUB_EVENT_NAME"] = "push"
    action.context |= {"github.event.pull_request.base.sha": "", "github.event.before": commit}
    assert action.run(only=["old"]) == 0, action.log
    assert action.context["steps.old.outputs.version"] == (f"git:{commit}" if before else "")


def test_a_ref_that_origin_lacks_is_bad_input(action):
    assert action.run(old="git:nowhere") == 2
    assert "::error::Could not fetch" in action.log


def test_a_private_origin_is_offered_the_token_which_stays_off_the_disk_and_the_log(action, api):
    git(action.workspace, "remote", "set-url", "origin", action.environ["GITHUB_SERVER_URL"] + "/acme/agent")
    action.run(only=["old"])
    encoded = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
    assert (api.credentials[0], api.credentials[-1]) == (None, f"Basic {encoded}")
    assert encoded not in action.log + (action.workspace / ".git/config").read_text()


def test_only_a_hosted_runner_is_changed_for_the_sandbox(action, tmp_path):
    program(tmp_path / "bin/sudo", 'echo "$@" >>~/sudo')
    program(tmp_path / "bin/bwrap", "grep -qs userns=0 ~/sudo")
    assert action.run(only=["sandbox"]) == 0
    assert not (tmp_path / "sudo").exists()
    action.context["runner.environment"] = "github-hosted"
    assert action.run(only=["sandbox"]) == 0
    assert "install -qqy bubblewrap" in (tmp_path / "sudo").read_text()
    assert action.log == ""


def test_actionlint_accepts_the_workflows_and_their_use_of_the_action(tmp_path):
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not on PATH")
    git(tmp_path, "init")
    shutil.copy(ROOT / "action.yml", tmp_path)
    folder = tmp_path / ".github/workflows"
    folder.mkdir(parents=True)
    for path in WORKFLOWS:
        shutil.copy(path, folder)
    # As a local action, the inputs that `init` gives it are checked too.
    step = {"uses": "./", "with": {"suite": "suites/agent", "working-directory": "bot"}}
    job = {"runs-on": "ubuntu-latest", "steps": [step]}
    (folder / "action.yml").write_text(yaml.safe_dump({"on": "pull_request", "jobs": {"simulate": job}}))
    assert len(list(folder.iterdir())) == 3
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_gitlab_job_blocks_and_the_documented_commands_read_its_run(clone):
    job = yaml.safe_load((ROOT / "examples/gitlab/gitlab-ci.yml").read_text())["cacheeval"]
    done = shell(
        "\n".join(job["script"]), clone, CI_MERGE_REQUEST_DIFF_BASE_SHA=git(clone, "rev-parse", "base")
    )
    assert done.returncode == 1, done.stderr
    assert "<failure" in (clone / job["artifacts"]["reports"]["junit"]).read_text()
    again, history = (shell(script, clone) for script in documented("reference/reports.md", "sh"))
    assert (again.returncode, history.returncode) == (1, 0), again.stderr + history.stderr
    assert (clone / "reports/latest/calls.csv").is_file()
    assert "1 run" in history.stdout


def test_the_bisect_recipe_finds_the_commit_that_broke_the_cache(clone):
    done = shell(BISECT, clone, GOOD="first")
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{git(clone, 'rev-parse', 'culprit')} is the first bad commit" in done.stdout
    assert git(clone, "status", "--porcelain") == ""


@pytest.mark.parametrize("status", [2, 3, 4])
def test_the_bisect_recipe_blames_no_commit_without_a_verdict(clone, tmp_path, status):
    program(tmp_path / "bin/cacheeval", f"exit {status}")
    done = shell(BISECT, clone, GOOD="first", PATH=f"{tmp_path}/bin:{os.environ['PATH']}")
    assert "is the first bad commit" not in done.stdout
    assert ("skip" in done.stdout) == (status != 2)
    assert done.returncode != 0
