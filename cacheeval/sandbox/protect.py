"""Puts a task's tests back before its check, so that editing them cannot fake a success."""

import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path

from cacheeval.core.transcript import Change, Delegate, Edit, Invoke, Parallel, Run, Step, Task
from cacheeval.processes.folders import copy_entry, remove, repository_entries, walk
from cacheeval.suite.globs import matcher

_TESTS = ("test", "tests", "__tests__", "spec", "testdata", "test_*", "tests.py", "*_test.*", "*.test.*")
_TESTS_TOO = ("*_spec.*", "*.spec.*", "*Test.java")
_RUNNER_SETTINGS = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "noxfile.py", ".coveragerc"),
    *("mypy.ini", ".mypy.ini", "ruff.toml", ".ruff.toml", ".flake8", "jest.config.*", "vitest.config.*"),
    # Python would import these in place of the runner, or before it.
    *("sitecustomize.py", "usercustomize.py", "/pytest.py", "/pytest", "/unittest.py", "/unittest"),
)
_USUAL = (*_TESTS, *_TESTS_TOO, *_RUNNER_SETTINGS)
_READ_BY = {"make": "Makefile", "npm": "package.json", "yarn": "package.json", "pnpm": "package.json"}
_INSTALLED = {".git", ".venv", "venv", "node_modules"}
_WRITING_COMMAND = re.compile(r"\b(sed|perl) +-\w*i|\b(tee|patch|apply|apply_patch|mv|cp|rm|touch)\b|write")
_WRITING_TOOL = re.compile(r"edit|write|replace|patch|create|insert|delete|move", re.IGNORECASE)


def restore_protected(task: Task, workspace: Path) -> None:
    """Nothing is running in the workspace by now, so what is checked for links stays checked."""
    if workspace.is_symlink():  # An unconfined agent can leave one, and what it names is not ours to clear.
        raise NotADirectoryError(errno.ENOTDIR, "the workspace was replaced by a link")
    repo = Path(task.repo) if task.repo else None
    originals = dict(repository_entries(repo)) if repo else {}
    protected = _protection(task, [name for name, entry in originals.items() if not entry.is_dir()])
    kept = {name for name in originals if protected(name)}
    nearest = {Path(name) for name in {name.rpartition("/")[0] for name in kept}}
    folders = {str(folder) for path in nearest for folder in (path, *path.parents)} - {"."}

    workspace.chmod(0o700)
    for name, entry in walk(workspace):
        is_folder = entry.is_dir(follow_symlinks=False)
        if is_folder and entry.stat().st_mode & 0o700 != 0o700:
            Path(entry).chmod(0o700)
        # Bytecode could stand in for a source that was put back.
        in_the_way = name in kept and not originals[name].is_dir(follow_symlinks=False)
        if entry.name == "__pycache__" or (in_the_way if is_folder else name in folders or protected(name)):
            remove(Path(entry))
    for name in sorted(kept | folders):
        assert repo
        copy_entry(repo, name, workspace)


@lru_cache(16)
def _matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """Every trial asks about much the same names, twice."""
    return cache(matcher(globs))


def _protection(task: Task, files: Iterable[str]) -> Callable[[str], bool]:
    if task.protect is not None:
        return _matcher(tuple(task.protect))
    words = _words(task.check or "")
    named = (words | {_READ_BY[word] for word in words & _READ_BY.keys()}).intersection(files)
    edited, is_usual = set(_edited(task.steps)), _matcher(_USUAL)

    def by_default(name: str) -> bool:
        if name in edited or not _INSTALLED.isdisjoint(name.split("/")):
            return False
        return name in named or is_usual(name)

    return by_default


def _words(text: str) -> set[str]:
    words = re.findall(r"[\w./+@-]+", text.replace("{workspace}/", "").replace("\\n", " "))
    return {os.path.normpath(word) for word in words}


def _edited(steps: Iterable[Step]) -> Iterator[str]:
    """The files that the transcript changes: for certain in `edit`, and by their look in other steps."""
    for step in steps:
        if isinstance(step, Edit | Change):
            yield os.path.normpath(step.path)
        elif isinstance(step, Parallel):
            yield from _edited(step.actions)
        elif isinstance(step, Run):
            yield from _written_by(step.command)
        elif isinstance(step, Invoke):
            arguments = str(step.arguments)
            yield from _words(arguments) if _WRITING_TOOL.search(step.name) else _written_by(arguments)
        if isinstance(step, Invoke | Delegate):
            yield from _edited(step.steps)


def _written_by(command: str) -> Iterator[str]:
    for part in re.split(r"&&|\|\|?", command):
        redirected = " ".join(re.findall(r">\s*(\S+)", part))
        yield from _words(part if _WRITING_COMMAND.search(part) else redirected)
