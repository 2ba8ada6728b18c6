"""What does not run without a sandbox, unless the user allows it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from cacheeval.core.errors import InputError
from cacheeval.core.git import ask
from cacheeval.core.transcript import Delegate, Invoke, Parallel, Step
from cacheeval.sandbox.confinement import why_unconfined
from cacheeval.sandbox.hiding import secrets_in
from cacheeval.suite.model import Suite, Version

_NOT_THE_AGENTS = (".git", ".npmrc", ".pypirc")


def allow_model(suite: Suite, what: str) -> None:
    """For `live` and `record`, where a real model decides what is run."""
    if not suite.sandbox.unconfined and (why := why_unconfined()):
        raise InputError(
            f"{what} runs commands that a model writes, and {why}, "
            "or give --unconfined to let them run with your own access"
        )


def allow_replay(suite: Suite, versions: Iterable[Version]) -> None:
    """An agent's own tools run for real in every trial, and would find the credentials beside its code."""
    if suite.sandbox.unconfined or not (why := why_unconfined()):
        return
    if tool := next((name for task in suite.tasks for name in _own_tools(task.steps)), None):
        for root in sorted({version.root for version in versions if version.root}):
            if file := next(_credentials(Path(root)), None):
                raise InputError(
                    f"every trial would run the agent's tool {tool} for real, with the network and these "
                    f"credentials, and {why}, or give --unconfined if they reach only test data",
                    file,
                )


def _own_tools(steps: Iterable[Step]) -> Iterator[str]:
    for step in steps:
        if isinstance(step, Invoke):
            yield step.name
        elif isinstance(step, Parallel | Delegate):
            yield from _own_tools(step.actions if isinstance(step, Parallel) else step.steps)


def _credentials(root: Path) -> Iterator[Path]:
    """The files that a sandbox would hide. One that is committed is no one's own."""
    top = Path(ask(root, "rev-parse", "--show-toplevel") or root)
    committed = {top / name for name in (ask(top, "ls-files", "-z") or "").split("\0")}
    for path in sorted(secrets_in(top)):
        if path.is_file() and path.name not in _NOT_THE_AGENTS and path not in committed:
            yield path
