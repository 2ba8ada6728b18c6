"""What `init` finds in a repository, and the workflow that it writes for it. No agent is started."""

import json
import shutil
import subprocess

import pytest
import yaml

from cacheeval.core.errors import InputError
from cacheeval.core.trial import Trial
from cacheeval.recording.advice import advise, end_of
from cacheeval.recording.openapi import requests_in
from cacheeval.recording.own_source import Source, source_of
from cacheeval.recording.own_suite import as_typed, typed_service
from cacheeval.recording.record import task_so_far
from cacheeval.recording.try_agent import answer_lines, answer_place
from cacheeval.recording.workflow import workflow_text
from cacheeval.recording.write import write_task
from cacheeval.runner.service.replies import answer_in, events_of
from cacheeval.suite.load import load_suite, resolve_version
from cacheeval.suite.model import Request, Suite, Version
from support.recording import git

ACTION = Source(action="acme/cacheeval@abc")
BUILT = {"scripts": {"build": "tsc", "start": "node dist/main.js"}}
MONOREPO = {
    "package.json": {"packageManager": "pnpm@10.0.0"},
    "pnpm-lock.yaml": "",
    "pnpm-workspace.yaml": "packages: [apps/*]",
    "apps/bot/package.json": {"name": "bot", "dependencies": {"core": "workspace:*"}},
    "apps/bot/main.js": "",
    "apps/core/package.json": {"name": "core"} | BUILT,
    "apps/site/package.json": {"name": "site"} | BUILT,
}


def repository(folder, files):
    for name, text in ({".gitignore": "dist/\n"} | files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text if isinstance(text, str) else json.dumps(text))
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")
    return folder


def initialised(top, command, source=ACTION, cwd="."):
    cwd = top / cwd
    suite = Suite("agent", str(cwd / "suites/agent"), ())
    version = as_typed([command], None, cwd).with_its_build(suite, cwd).version(suite, cwd)
    text = workflow_text(suite, version, cwd, top, source)
    if shutil.which("actionlint"):
        subprocess.run(["actionlint", "-"], input=text, text=True, check=True)
    return version, yaml.safe_load(text)["jobs"]["simulate"]["steps"]


def test_a_python_package_of_a_monorepo_is_installed_in_its_own_folder(tmp_path):
    files = {"package.json": {}, "bots/help/requirements.txt": "openai", "bots/help/bot.py": ""}
    _, (_, python, install, _) = initialised(repository(tmp_path, files), "python bots/help/bot.py {prompt}")
    assert python["uses"].startswith("actions/setup-python") and install["working-directory"] == "bots/help"
    assert install["run"].startswith("python -m venv .venv && .venv/bin/pip install -r requirements.txt\n")


def test_uv_is_installed_and_told_where_the_project_is(tmp_path):
    files = {"pyproject.toml": "", "uv.lock": "", "bot.py": ""}
    version, steps = initialised(repository(tmp_path, files), "uv run bot.py {prompt}")
    assert version.command == "uv --project={root} run {root}/bot.py {prompt}"
    assert [step["run"].splitlines()[0] for step in steps[2:4]] == ["pipx install uv", "uv sync --frozen"]


@pytest.mark.parametrize(
    ("command", "setup"),
    [
        ("npm start", "npm ci && npm run build"),
        ("node dist/main.js", "npm ci && npm run build"),
        ("node a.js", None),
    ],
)
def test_a_build_is_the_setup_of_an_agent_that_runs_its_output(tmp_path, command, setup):
    files = {"package.json": BUILT, "package-lock.json": {}, "a.js": ""}
    version, steps = initialised(repository(tmp_path, files), command)
    assert version.setup == setup and "{root}" in version.command
    assert [step["run"] for step in steps if "run" in step] == ([] if setup else ["npm ci"])


@pytest.mark.parametrize(
    ("serve", "builds"),
    [
        ("npm start", True),
        ("npx framework start", True),
        ("npm run prod", True),
        ("node dist/main", True),
        ("npm run dev", False),
        ("npm run source", False),
        ("npx tsx src/main.ts", False),
    ],
)
def test_a_service_that_names_no_source_is_built_first(tmp_path, serve, builds):
    scripts = {"build": "framework build", "start": "framework start", "dev": "framework dev"}
    scripts |= {"prod": "npm start", "source": "npm run watch", "watch": "tsx watch 'src/main.ts'"}
    repository(tmp_path, {"package.json": {"scripts": scripts}, "src/main.ts": ""})
    suite = Suite("agent", str(tmp_path / "suites/agent"), ())
    typed = typed_service({"serve": serve}, (), suite, tmp_path).with_its_build(suite, tmp_path)
    assert typed.setup == ("npm install && npm run build" if builds else None)


def test_a_workspace_builds_only_the_packages_that_the_agent_needs(tmp_path):
    version, steps = initialised(repository(tmp_path, MONOREPO), "node main.js", cwd="apps/bot")
    assert version.setup == "(cd ../.. && pnpm install --frozen-lockfile && (cd apps/core && pnpm run build))"
    assert "corepack enable" in steps[2]["run"]
    assert steps[-1]["with"] == {"suite": "suites/agent", "working-directory": "apps/bot"}


def test_a_preset_gets_node_and_a_copy_that_ci_cannot_reach_comes_from_a_secret(tmp_path):
    _, steps = initialised(repository(tmp_path, {}), "codex", Source(why_not="here"))
    assert steps[1]["uses"].startswith("actions/setup-node")
    assert steps[2]["env"] == {"SOURCE": "${{ secrets.CACHEEVAL_SOURCE }}"}


@pytest.mark.parametrize(
    ("url", "action", "requirement"),
    [
        ("https://token@github.com/acme/cacheeval.git", "acme/cacheeval@abc", ""),
        ("ssh://git@github.com/acme/cacheeval", "acme/cacheeval@abc", ""),
        ("https://git.example.com/cacheeval", "", "git+https://git.example.com/cacheeval@abc"),
        ("https://me:token@git.example.com/cacheeval", "", ""),
        ("https://git.example.com/cacheeval?token=1", "", ""),
        ("https://localhost/cacheeval", "", ""),
        ("file:///home/me/cacheeval", "", ""),
    ],
)
def test_neither_a_credential_nor_a_local_place_is_a_source(tmp_path, url, action, requirement):
    source = source_of({"url": url, "vcs_info": {"commit_id": "abc"}}, tmp_path)
    assert source[:2] == (action, requirement) and bool(source.why_not) != bool(action or requirement)


def test_a_local_clone_stands_for_its_origin_and_a_vendored_copy_for_itself(tmp_path):
    origin = repository(tmp_path / "origin", {"tools/cacheeval/action.yml": ""})
    git(tmp_path, "clone", origin, "clone")
    git(tmp_path / "clone", "remote", "set-url", "origin", "git@github.com:acme/cacheeval.git")
    git(tmp_path / "clone", "commit", "--allow-empty", "-m", "Not pushed")
    pushed = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=origin, text=True).strip()
    assert source_of({"url": (tmp_path / "clone").as_uri()}, origin).action == f"acme/cacheeval@{pushed}"
    assert source_of({"url": (origin / "tools/cacheeval").as_uri()}, origin).action == "./tools/cacheeval"


def test_a_published_agent_at_a_ref_is_as_that_refs_suite_and_presets_state_it(tmp_path):
    repository(tmp_path, {})
    preset = "{setup: 'install {release}', command: robot --old}"
    suite = {"suites/a/suite.yaml": "versions: {agent: robot@1}", "suites/a/presets/robot.yaml": preset}
    repository(tmp_path, suite)
    for name, text in suite.items():
        (tmp_path / name).write_text(text.replace("@1", "@2").replace("--old", "--new"))
    today = load_suite("a", tmp_path, with_tasks=False)

    old, before_the_suite = (resolve_version(ref, today, tmp_path) for ref in ("git:HEAD", "git:HEAD~1"))
    assert (old.setup, old.command, before_the_suite.setup) == ("install 1", "robot --old", "install 2")
    with pytest.raises(InputError, match="git knows no commit 'nowhere'"):
        resolve_version("git:nowhere", today, tmp_path)


def test_repo_from_names_a_borrowed_task_and_survives_a_recording(tmp_path):
    files = {
        "suite.yaml": "tasks_from: ci-repair",
        "tasks/mine/task.yaml": "{prompt: Go., repo_from: last-page}",
    }
    suite = load_suite(None, repository(tmp_path, files))
    repos = {task.name: task.repo for task in suite.tasks}
    assert repos["mine"] == repos["last-page"]
    written = write_task(task_so_far(suite, "mine", None), tmp_path / "tasks/mine")
    assert "repo_from: last-page" in written.read_text()


@pytest.mark.parametrize(
    ("output", "fix"),
    [
        ("sh: 1: no-such-tool: not found", "It starts no-such-tool, which is not on PATH"),
        ("Error: spawn no-such-tool ENOENT", "It starts no-such-tool, which is not on PATH"),
        ("ModuleNotFoundError: No module named 'openai'", "pip install -r requirements.txt"),
        ("KeyError: 'SHOP_URL'", "It needs SHOP_URL. A trial does not get your .env"),
        ("shop_url\n  Field required", "read: [../../.env]"),
        ("KeyError: 'SHOP_REGION'", "pass_env: [SHOP_REGION]"),
        ("No such file or directory: '/cacheeval/home/.shoprc'", "fresh HOME, which lacks your ~/.shoprc"),
    ],
)
def test_each_lack_has_its_own_advice(tmp_path, monkeypatch, output, fix):
    repository(tmp_path, {".env": "SHOP_URL=hunter2", "requirements.txt": "openai", ".shoprc": ""})
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SHOP_REGION", "hunter2")
    trial = Trial("1", "new", "t", failure="exited 1", failure_kind="exited", ending="exited 1")
    suite, version = Suite("s", str(tmp_path / "suites/s"), ()), Version("a", "./bot", str(tmp_path))
    said = advise(trial, output, suite, version, tmp_path).fix
    assert fix in said and "hunter2" not in said and ("HOME" in said) == ("HOME" in fix)


def test_a_ci_log_gets_none_of_the_agents_output(monkeypatch):
    monkeypatch.setenv("CI", "true")
    assert not list(end_of("The system prompt"))


def test_the_request_is_read_from_an_openapi_page():
    def post(name):
        content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{name}"}}}
        return {"post": {"requestBody": {"content": content}}}

    text, optional = {"type": "string"}, {"anyOf": [{"type": "string"}, {"type": "null"}]}
    fields = {"question": text, "user_id": text, "threadId": optional, "locale": optional}
    schemas = {
        "Ask": {"properties": fields, "required": ["question", "user_id"]},
        "Order": {"properties": {"order_id": text}, "required": ["order_id"]},
    }
    paths = {"/orders": post("Order"), "/chat/stream": post("Ask"), "/chat": post("Ask"), "/up": {"get": {}}}
    body = {"question": "{prompt}", "user_id": "{vars.customer}", "threadId": "{session}"}
    found = requests_in({"paths": paths, "components": {"schemas": schemas}})
    assert found == [Request("/chat", body), Request("/chat/stream", body)]


HELLO = "Hello from cacheeval."


@pytest.mark.parametrize(
    ("kind", "events", "place"),
    [
        ("json", [{"turns": [{"text": "Hello."}, {"text": HELLO}]}], ("answer", "$.turns[-1].text")),
        ("json", [{"text": f"{HELLO} Bye."}], None),
        # Taken for the whole, the last piece of a real model's answer would be all that is graded.
        ("event-stream", [{"token": HELLO}], ("deltas", "$.token")),
        ("event-stream", [{"run": 1}, {"token": HELLO}, {"token": ""}], ("deltas", "$.token")),
        ("event-stream", [{"content": HELLO}, {"content": HELLO}], ("answer", "$.content")),
        ("event-stream", [{"token": HELLO}, {"final": {"text": HELLO}}], ("answer", "$.final.text")),
        ("event-stream", [{"text": "Thinking"}, {"text": HELLO}], None),
    ],
)
def test_the_answer_is_found_whole_or_in_pieces(kind, events, place):
    body = "".join(("{}" if kind == "json" else "data: {}\n\n").format(json.dumps(each)) for each in events)
    heard = events_of({"content-type": f"text/{kind}"}, body.encode(), wants_json=False)
    assert answer_place(answer_in(heard, Request()).text) == place


def test_a_service_that_cannot_connect_as_it_starts_is_not_said_to_ignore_the_base_url(tmp_path):
    trial = Trial("1", "new", "t", failure="exited 1", failure_kind="exited", ending="exited 1")
    version = Version("a", "", str(tmp_path), serve="./bot")
    said = advise(
        trial, "Unable to open connection to database", Suite("s", str(tmp_path), ()), version, tmp_path
    )
    assert said.what == "exited 1 before its first call"


def test_a_suite_that_is_left_as_it_is_gets_the_line_to_add():
    assert "`answer: $.text`" in answer_lines('{"text": "Hello from cacheeval.", "usage": {}}')[0]
