"""The user's own suite: where it goes, and a command as they typed it turned into its version."""

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from shutil import which
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.core.git import ask
from cacheeval.processes.command import split
from cacheeval.recording.project import projects_of
from cacheeval.store.private import PRIVATE, private_folder
from cacheeval.suite.document import Node, parse_document, read_document, shown
from cacheeval.suite.load import SHIPPED, find_suite, load_suite, resolve_version
from cacheeval.suite.model import Request, Suite, Version
from cacheeval.suite.secrets import conceal, conceal_words, concealed_version, quoted
from cacheeval.suite.versions import find_presets, read_versions

USUAL_NAME = "agent"
_USUAL_BODY = '{"message": "{prompt}"}'
_PROJECT_OPTIONS = {
    "uv": ("--project", "pyproject.toml"),
    "poetry": ("--project", "pyproject.toml"),
    "npm": ("--prefix", "package.json"),
    "npx": ("--prefix", "package.json"),
    "pnpm": ("--dir", "package.json"),
    "yarn": ("--cwd", "package.json"),
}
_NAME = re.compile(r"\w[\w.-]{0,99}")


class Typed(NamedTuple):
    """An agent as the command line gave it."""

    command: str
    resume: str | None
    env: dict[str, str]
    service: Version | None = None
    """Set when the command starts one."""
    setup: str | None = None
    vars: Mapping[str, str] = {}
    """For the tasks that have none of their own."""

    def with_request(self, request: Request) -> "Typed":
        assert self.service
        return self._replace(service=replace(self.service, request=request))

    def with_env(self, env: dict[str, str]) -> "Typed":
        service = self.service and replace(self.service, env=self.service.env | env)
        return self._replace(env=self.env | env, service=service)

    def with_its_build(self, suite: Suite, cwd: Path) -> "Typed":
        """Built in a `setup`, what is judged is never older than its source."""
        projects = projects_of(self.version(suite, cwd))
        builds = [project.install_from(cwd.resolve()) for project in projects if project.builds]
        return self._replace(setup=" && ".join(builds) or None)

    def version(self, suite: Suite, cwd: Path) -> Version:
        """The suite's own, with its settings, if it has this command."""
        if self.service:
            return replace(self.service, env=suite.env | self.service.env, setup=self.setup)
        named = [
            suite.versions[name] for name in (suite.new or "", *suite.versions) if name in suite.versions
        ]
        found = next(
            (version for version in named if version.start == self.command and not version.ref), None
        )
        found = found or resolve_version(self.command, suite, cwd)
        resume = {"resume": self.resume} if self.resume else {}
        setup = found.setup or self.setup
        return replace(found, commands=found.commands | resume, env=self.env | found.env, setup=setup)

    def as_yaml(self, suite: Suite) -> str:
        key_env = suite.provider.key_env
        # The file is committed, so a secret stays out of it.
        plain = {name: text for name, text in self.vars.items() if conceal(text, name, key_env) == text}
        usual = (
            f"\n# For tasks that give no value of their own.\nvars: {json.dumps(plain, ensure_ascii=False)}\n"
        )
        return self._versions_yaml(suite) + (usual if plain and not suite.vars else "")

    def _versions_yaml(self, suite: Suite) -> str:
        setup = [f"    setup: {_scalar(self.setup)}"] if self.setup else []
        if self.service:
            return _service_yaml(self.service, setup)
        if not (self.resume or self.env or setup):
            return f"versions:\n  agent: {_scalar(self.command)}\n"
        is_preset = " " not in self.command and self.command.partition("@")[0] in find_presets(
            Path(suite.folder)
        )
        key = "preset" if is_preset else "command"
        lines = ["versions:", "  agent:", f"    {key}: {_scalar(self.command)}", *setup]
        for table, entries in (
            ("commands", {"resume": self.resume} if self.resume else {}),
            ("env", self.env),
        ):
            lines += [f"    {table}:"] if entries else []
            lines += [f"      {name}: {_scalar(value)}" for name, value in entries.items()]
        return "\n".join(lines) + "\n"


def checked_name(name: str, option: str) -> str:
    if not _NAME.fullmatch(name) or name.startswith("_"):
        raise InputError(f"{option} {shown(name)} names a folder: use letters, digits, `.`, `_` and `-`")
    return name


def own_suite(name: str | None, cwd: Path) -> Suite:
    """Without its tasks. One that does not exist yet is empty, and nothing is written."""
    try:
        folder: Path | None = find_suite(name, cwd)
    except InputError:
        if name is None:
            raise
        folder = None
    if folder is not None and not folder.is_relative_to(SHIPPED.resolve()):
        return load_suite(str(folder), cwd, with_tasks=False)
    if folder is not None and name is not None:
        raise InputError(f"{name} is shipped with cacheeval; name a suite of your own")
    name = name or USUAL_NAME
    path = cwd / os.path.expanduser(name)  # noqa: PTH111
    # A bare name may well be that of the agent's package too.
    if "/" not in name and name not in (".", "..") and not (path.is_dir() and not any(path.iterdir())):
        path = cwd / "suites" / checked_name(name, "--suite")
    if path.exists() and not path.is_dir():
        raise InputError("a suite is a folder, and this is a file", path)
    return Suite(path.resolve().name, str(path.resolve()), ())


def settings_file(suite: Suite) -> Path:
    present = (f for f in Path(suite.folder).glob("*") if f.name.lower() in ("suite.yaml", "suite.yml"))
    return next(present, Path(suite.folder) / "suite.yaml")


def suite_argument(suite: Suite, cwd: Path) -> str:
    """How to name it to `cacheeval run`: not at all, if it is the only one."""
    folder = Path(suite.folder)
    try:
        if find_suite(None, cwd) == folder:
            return ""
    except InputError:
        pass
    return near(folder, cwd)


def near(path: Path, cwd: Path) -> str:
    return str(path.relative_to(cwd.resolve()) if path.is_relative_to(cwd.resolve()) else path)


def is_draft(suite: Suite, cwd: Path) -> bool:
    """suite.yaml is still as `init` made it for an agent that did not work, so it holds nothing to keep."""
    return settings_file(suite).exists() and _draft_mark(suite, cwd).exists()


def drafted_service(suite: Suite) -> Typed | None:
    """The service in a draft, as it was typed, so that `init` can finish the draft without its options."""
    version = suite.versions.get(USUAL_NAME)
    return Typed(version.start, None, {}, version) if version and version.serve else None


def mark_draft(suite: Suite, cwd: Path, *, draft: bool) -> None:
    mark = _draft_mark(suite, cwd)
    if draft:
        private_folder(mark.parent)
        mark.touch()
    else:
        mark.unlink(missing_ok=True)


def _draft_mark(suite: Suite, cwd: Path) -> Path:
    file = settings_file(suite)
    return cwd / PRIVATE / "drafts" / hashlib.sha256(bytes(file) + file.read_bytes()).hexdigest()


def write_settings(
    suite: Suite, agent: Typed, cwd: Path, *, coding: bool = False, anew: bool = False
) -> bool:
    """Makes suite.yaml, or adds the agent to one that has no version. False if it was left as it is."""
    file = settings_file(suite)
    if anew or not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        # The repository's own folder has another name in each clone.
        name = f"name: {USUAL_NAME}\n" if file.parent == cwd.resolve() else ""
        tasks = _SHIPPED_TASKS if coding else _RECORDED_TASKS
        where = "Each version runs in its own checkout." if agent.service else _IN_THE_WORKSPACE
        text = _SETTINGS.format(name=name, where=where, versions=agent.as_yaml(suite), tasks=tasks)
        with file.open("w" if anew else "x", encoding="utf-8") as new:
            new.write(text)
        return True
    if {"versions", "new"} & {key.lower() for key in read_document(file).entries()}:
        return False
    before = file.read_bytes()
    file.write_bytes(before + f"\n{agent.as_yaml(suite)}".encode())
    try:
        load_suite(suite.folder, cwd, with_tasks=False)
    except InputError:  # It is written as one {...}, or indented.
        file.write_bytes(before)
        return False
    return True


def as_typed(
    words: Sequence[str], resume: str | None, cwd: Path, repo: Path | None = None, key_env: str | None = None
) -> Typed:
    """A trial runs in its workspace, a copy of `repo`, so paths from where the user stands get `{root}`."""
    if len(words) == 1 and not (cwd / words[0][:200]).exists():
        words = split(words[0])  # The whole command in quotes.
    modules = [word.partition(".")[0] for flag, word in pairwise(words) if flag == "-m"]
    env = {}
    for place in ("", "/src") if "python" in " ".join(words[:3]) else ():
        if any((cwd / f".{place}/{module}{end}").exists() for module in modules[:1] for end in ("", ".py")):
            env["PYTHONPATH"] = "{root}" + place
    if list(words[:1]) == ["pipenv"] and (cwd / "Pipfile").exists():  # It has no option for the project.
        env["PIPENV_PIPFILE"] = "{root}/Pipfile"
    return Typed(
        _anchored(words, cwd, repo, key_env), resume and _anchored(split(resume), cwd, repo, key_env), env
    )


def typed_service(
    options: Mapping[str, str | None], headers: Sequence[str], suite: Suite, cwd: Path
) -> Typed:
    """`options` are named as the keys of a version and of its `request` are."""

    def option(name: str, text: str) -> Node:
        return Node(text, "", plain=False, label=f"--{name}")

    program, space, rest = (options["serve"] or "").partition(" ")
    options = {**options, "serve": _own_program(program, cwd) + space + rest}
    given = {name: option(name, text) for name, text in options.items() if text is not None}
    try:
        given["body"] = parse_document((options.get("body") or _USUAL_BODY).encode(), "--body")
        named = (text.partition(":") for text in headers)
        given["headers"] = Node({name: option("header", value.strip()) for name, _, value in named}, "")
        own = {name: given.pop(name) for name in ("serve", "ready") if name in given}
        stated = Node({USUAL_NAME: Node(own | {"request": Node(given, "")}, "")}, "")
        version = read_versions(stated, Path(suite.folder), cwd, {})[USUAL_NAME]
    except InputError as error:
        raise InputError(error.cause, error.file or None) from None
    version = concealed_version(version, suite.provider.key_env)
    return Typed(version.start, None, {}, version)


def _service_yaml(version: Version, setup: list[str]) -> str:
    assert version.request
    lines = ["versions:", "  agent:", f"    serve: {_scalar(version.start)}", *setup]
    lines += [f"    ready: {_scalar(version.ready)}"] if version.ready else []
    lines += [f"    env: {json.dumps(version.env, ensure_ascii=False)}"] if version.env else []
    stated = {"path": version.request.path} | msgspec.to_builtins(version.request)
    texts = {
        key: _scalar(v) if isinstance(v, str) else json.dumps(v, ensure_ascii=False)
        for key, v in stated.items()
    }
    return "\n".join([*lines, "    request:", *(f"      {key}: {text}" for key, text in texts.items()), ""])


def _anchored(words: Sequence[str], cwd: Path, repo: Path | None, key_env: str | None) -> str:
    anchored = []
    words = words if repo else _in_its_project(words, cwd)
    # The shell expands `--api-key $KEY`, and the command goes in a file that is committed.
    for index, word in enumerate(conceal_words(words, key_env)):
        option = found[0] if (found := re.match(r"--?[\w-]+=", word)) else ""
        value = word.removeprefix(option)
        is_module = index > 0 and words[index - 1] == "-m"
        # A bare word is a program or a subcommand, whatever folder shares its name.
        looks_like_path = "/" in value or ("." in value.strip(".") and not (index == 0 and which(value)))
        if looks_like_path and not is_module and (os.path.lexists(cwd / value) or _is_built(value, cwd)):
            path = Path(os.path.normpath(cwd / value))
            if repo is None or Path(value).is_absolute() or not os.path.lexists(repo / value):
                inside = path.is_relative_to(cwd)
                word = option + (str("{root}" / path.relative_to(cwd)) if inside else str(path))
        anchored.append(word)
    return quoted(anchored)


def _in_its_project(words: Sequence[str], cwd: Path) -> Sequence[str]:
    """A package manager looks for the project where it is started, which in a trial is the workspace."""
    if not words:
        return words
    program, *rest = words
    if program not in _PROJECT_OPTIONS:
        return [_own_program(program, cwd), *rest]
    option, manifest = _PROJECT_OPTIONS[program]
    stated = any("{root}" in word or word.partition("=")[0] in (option, "-C", "--directory") for word in rest)
    return words if stated or not (cwd / manifest).exists() else [program, f"{option}={{root}}", *rest]


def _own_program(program: str, cwd: Path) -> str:
    """The project's own, unless the user has activated another environment."""
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    for name in (".venv", "venv") if re.fullmatch(r"[\w.-]+", program) else ():
        if (cwd / name / "bin" / program).is_file() and Path(active or cwd / name) == cwd / name:
            return f"{{root}}/{name}/bin/{program}"
    return program


def _is_built(path: str, cwd: Path) -> bool:
    return (
        "/" in path and path.endswith((".js", ".mjs", ".cjs")) and bool(ask(cwd, "check-ignore", "--", path))
    )


def _scalar(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z/$][ -~]*", text) and not re.search(r": | #|[: ]$", text)
    return text if is_plain else json.dumps(text, ensure_ascii=False)


_IN_THE_WORKSPACE = "It runs in each task's workspace; {root} is the checkout that is being judged."
_SETTINGS = """\
{name}# The agent. {where}
{versions}
{tasks}
# How much worse a change may be before it is blocked. These are the defaults.
# thresholds: {{token_hit_rate: 5pt, lost_reuse: 2pt, cost_per_success_usd: 10%}}

# The agent gets none of your variables, and reaches only the gateway, unless you say so.
# sandbox: {{pass_env: [DATABASE_URL], network: true}}
"""
_SHIPPED_TASKS = """\
# Small repositories whose CI fails. `cacheeval record` adds tasks of your own in tasks/.
tasks_from: ci-repair
"""
_RECORDED_TASKS = """\
# Tasks are in tasks/, and `cacheeval record` adds one. A coding agent can also use the shipped ones:
# tasks_from: ci-repair
"""
