"""A loopback stand-in for GitHub's comment API, and a runner for the composite action's shell steps."""

import json
import os
import re
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import yaml

ROOT = Path(__file__).resolve().parents[2]
TOKEN = "ghs_dummy_token"
BOT = "github-actions[bot]"


class FakeGitHub(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.comments, self.pulls, self.requests, self.credentials = [], [], [], []
        self.login, self.read_only, self.outage = BOT, False, False

    def add(self, login, body, pull=7):
        comment = {"id": 1000 + len(self.comments), "user": login and {"login": login}, "body": body}
        self.comments.append(comment | {"pull": pull})
        return self.comments[-1]

    def environ(self, folder, event=None, name="pull_request"):
        (folder / "event.json").write_text(json.dumps(event or {"pull_request": {"number": 7}}))
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": f"http://127.0.0.1:{self.server_port}",
            "GITHUB_REPOSITORY": "acme/agent",
            "GITHUB_EVENT_NAME": name,
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "no_proxy": "127.0.0.1",
        }

    def answer(self, method, path, query, sent):
        def page(entries):
            size = min(int(query.get("per_page", 30)), 100)
            start = (int(query.get("page", 1)) - 1) * size
            return 200, entries[start : start + size]

        forbidden = 403, {"message": "Resource not accessible by integration"}
        if self.outage:
            return 502, {}
        if path == "/user":
            return forbidden if self.login.endswith("[bot]") else (200, {"login": self.login})
        if method != "GET" and self.read_only:
            return forbidden
        if len(sent.get("body", "")) > 65_536:
            return 422, {"message": "Body is too long"}
        if path == "/repos/acme/agent/pulls":
            return page([pull for pull in self.pulls if pull["head"]["label"] == query["head"]])
        if found := re.fullmatch(r"/repos/acme/agent/issues/(\d+)/comments", path):
            if method == "POST":
                return 201, self.add(self.login, sent["body"], int(found[1]))
            return page([comment for comment in self.comments if comment["pull"] == int(found[1])])
        if method == "PATCH" and (found := re.fullmatch(r"/repos/acme/agent/issues/comments/(\d+)", path)):
            self.comments[int(found[1]) - 1000].update(sent)
            return 200, self.comments[int(found[1]) - 1000]
        return 404, {}


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        url = urlsplit(self.path)
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.server.requests.append((self.command, url.path))
        self.server.credentials.append(self.headers["Authorization"])
        status, body = 401, {}
        if self.headers["Authorization"] == f"Bearer {TOKEN}":
            status, body = self.server.answer(self.command, url.path, dict(parse_qsl(url.query)), sent)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = do_PATCH = _serve

    def log_message(self, *_):
        pass


@contextmanager
def fake_github():
    with FakeGitHub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


class Action:
    """Runs action.yml's `run` steps as a runner does. Steps that use other actions are only recorded."""

    def __init__(self, workspace, environ, context):
        self.definition = yaml.safe_load((ROOT / "action.yml").read_text())
        self.workspace, self.environ, self.log, self.used = workspace, environ, "", {}
        self.context = {"github.token": TOKEN, "runner.os": "Linux", **context}

    def run(self, only=None, **inputs):
        """Returns the exit status of the step that ended it."""
        for name, spec in self.definition["inputs"].items():
            self.context[f"inputs.{name}"] = inputs.get(name, self._filled(spec["default"]))
        for step in self.definition["runs"]["steps"]:
            if (only and step["id"] not in only) or not self._holds(step.get("if", "")):
                continue
            if "uses" in step:
                self.used[step["id"]] = {key: self._filled(str(text)) for key, text in step["with"].items()}
            elif status := self._shell(step):
                return status
        return 0

    def output(self, name):
        return self._filled(self.definition["outputs"][name]["value"])

    def _filled(self, text):
        def first_set(match):
            return next(filter(None, (self.context.get(key.strip()) for key in match[1].split("||"))), "")

        return re.sub(r"\$\{\{(.*?)\}\}", first_set, text)

    def _holds(self, condition):
        terms = [re.fullmatch(r"(\S+) ([=!])= '(.*)'", term) for term in condition.split(" && ") if term]
        return all((self.context.get(term[1], "") == term[3]) == (term[2] == "=") for term in terms)

    def _shell(self, step):
        outputs = Path(self.environ["RUNNER_TEMP"], "outputs")
        outputs.write_text("")
        env = {name: self._filled(text) for name, text in step.get("env", {}).items()}
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", self._filled(step["run"])],
            cwd=self.workspace / self._filled(step.get("working-directory", ".")),
            env=self.environ | env | {"GITHUB_OUTPUT": str(outputs), "GITHUB_ACTION_PATH": str(ROOT)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.log += done.stdout
        for found in re.finditer(
            r"^(\w+)(?:=([^\n]*)|<<(\S+)\n(.*?)\n\3)$", outputs.read_text(), re.M | re.S
        ):
            self.context[f"steps.{step['id']}.outputs.{found[1]}"] = found[2] or found[4] or ""
        return done.returncode
