"""Keeps one comment on a GitHub pull request up to date."""

import re
from collections.abc import Iterator, Mapping
from http.client import HTTPException
from pathlib import Path
from typing import TypeVar
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import msgspec
from msgspec import Struct

from cacheeval.core.errors import InputError
from cacheeval.report.markdown import fitted

T = TypeVar("T")

_PAGE, _MAX_PAGES, _TIMEOUT_S = 100, 100, 30
_ACTIONS_LOGIN = "github-actions[bot]"


class ForbiddenError(Exception):
    """The token may not do this, as is usual on a pull request from a fork."""


class _User(Struct):
    login: str


class _Comment(Struct):
    id: int
    body: str | None = None
    user: _User | None = None


class _Head(Struct):
    sha: str = ""


class _Pull(Struct):
    number: int
    head: _Head | None = None


class _Repository(Struct):
    owner: _User


class _WorkflowRun(Struct):
    head_sha: str
    head_branch: str | None = None
    head_repository: _Repository | None = None


class _Event(Struct):
    pull_request: _Pull | None = None
    workflow_run: _WorkflowRun | None = None


class GitHub:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._api = _setting(environ, "GITHUB_API_URL", r"https?://[!-~]+", "the API's address").rstrip("/")
        self._repo = "/repos/" + _setting(environ, "GITHUB_REPOSITORY", r"[\w.-]+/[\w.-]+", "OWNER/NAME")
        self._token = _setting(environ, "GITHUB_TOKEN", r"[!-~]+", "a token with `pull-requests: write`")
        self._event_path = environ.get("GITHUB_EVENT_PATH")

    def pull_request(self) -> int | None:
        """The pull request that this job is about. None once a newer commit has overtaken a workflow run."""
        event = self._event()
        if event.pull_request:
            return event.pull_request.number
        if not (run := event.workflow_run):
            raise InputError("this job is not about a pull request; name one with --pr")
        if not run.head_repository:
            return None
        # The event lists no pull request for a fork, and a number in the fork's artifact could be anyone's.
        head = f"{run.head_repository.owner.login}:{run.head_branch}"
        pulls = self._pages(f"{self._repo}/pulls", list[_Pull], head=head, state="open")
        return next((pull.number for pull in pulls if pull.head and pull.head.sha == run.head_sha), None)

    def keep_comment(self, pull: int, text: str, *, name: str, author: str | None = None) -> str:
        """Returns what it did: created, updated or kept."""
        marker = f"<!-- cacheeval report: {name} -->"
        body = f"{marker}\n{fitted(text)}"
        login = (author or self._login()).lower()
        path = f"{self._repo}/issues/{pull}/comments"
        for comment in self._pages(path, list[_Comment]):
            # Anyone can paste the marker, so the author must match too.
            if (
                comment.user
                and comment.user.login.lower() == login
                and (comment.body or "").startswith(marker)
            ):
                if comment.body == body:
                    return "kept"
                self._call("PATCH", f"{self._repo}/issues/comments/{comment.id}", _Comment, body)
                return "updated"
        self._call("POST", path, _Comment, body)
        return "created"

    def _event(self) -> _Event:
        if not self._event_path:
            return _Event()
        try:
            return msgspec.json.decode(Path(self._event_path).read_bytes(), type=_Event)
        except (OSError, msgspec.MsgspecError) as error:
            raise InputError(f"cannot read the workflow's event: {error}", self._event_path) from None

    def _login(self) -> str:
        try:
            return self._call("GET", "/user", _User).login
        except ForbiddenError:  # A workflow's own token is no user.
            return _ACTIONS_LOGIN

    def _pages(self, path: str, shape: type[list[T]], **query: str) -> Iterator[T]:
        for page in range(1, _MAX_PAGES + 1):
            entries = self._call(
                "GET", f"{path}?{urlencode({**query, 'per_page': _PAGE, 'page': page})}", shape
            )
            yield from entries
            if len(entries) < _PAGE:
                return
        raise InputError(f"GitHub lists more than {_PAGE * _MAX_PAGES:,} entries at {path}")

    def _call(self, method: str, path: str, shape: type[T], body: str | None = None) -> T:
        headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
        data = None if body is None else msgspec.json.encode({"body": body})
        request = Request(self._api + path, data, headers | {"User-Agent": "cacheeval"}, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            with urlopen(request, timeout=_TIMEOUT_S) as response:
                return msgspec.json.decode(response.read(), type=shape)
        except HTTPError as error:
            error.close()
            if error.code == 403:
                raise ForbiddenError from None
            raise InputError(f"GitHub answered {error.code} to {method} {path}") from None
        except (OSError, HTTPException, ValueError, msgspec.MsgspecError) as error:
            raise InputError(f"no usable answer from {self._api} to {method} {path}: {error}") from None


def _setting(environ: Mapping[str, str], variable: str, pattern: str, meaning: str) -> str:
    if not re.fullmatch(pattern, value := environ.get(variable, "").strip(), re.ASCII):
        raise InputError(f"set {variable} to {meaning}")
    return value
