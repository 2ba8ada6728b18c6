"""`cacheeval init`."""

import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Exit, Option

from cacheeval.cli import shared
from cacheeval.cli.record import (
    AgentCommand,
    OwnSuite,
    ResumeCommand,
    say_how_to_run,
    say_what_to_set,
)
from cacheeval.cli.status import EXIT_STATUS
from cacheeval.core.errors import InputError

if TYPE_CHECKING:
    from cacheeval.core.transcript import Task
    from cacheeval.recording.own_suite import Typed
    from cacheeval.suite.model import Suite, Version

_MOST_PATHS = 3


def _of_a_service(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="For a service")


def init(
    command: AgentCommand = None,
    *,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="A published agent, such as codex, for a command.")
    ] = None,
    suite_name: OwnSuite = None,
    resume: ResumeCommand = None,
    variables: Annotated[
        list[str], shared.repeatable("--var", "NAME=VALUE", "A value for {vars.NAME} in this trial.")
    ],
    workflow: Annotated[bool, Option(help="Write a GitHub workflow too.")] = True,
    serve: Annotated[
        str | None, _of_a_service("COMMAND", "Starts your agent as an HTTP service on {port}.")
    ] = None,
    ready: Annotated[str | None, _of_a_service("PATH", "Answers a GET once it is up.")] = None,
    path: Annotated[str | None, _of_a_service("PATH", "Takes a POST for each user turn.")] = None,
    body: Annotated[
        str | None, _of_a_service("JSON", "What to post. Default: as its OpenAPI page says.")
    ] = None,
    header: Annotated[
        list[str] | None,
        _of_a_service("NAME:VALUE", "A header, such as a form's Content-Type. Repeatable."),
    ] = None,
    answer: Annotated[
        str | None, _of_a_service("$.PATH", "Where the reply has the answer. Default: all of it.")
    ] = None,
    session: Annotated[
        str | None, _of_a_service("PLACE", "Where the reply has a session id that it chose.")
    ] = None,
) -> None:
    """Try your agent once, for free, and write a suite and a CI workflow for it. Keeps what you wrote."""
    from msgspec.structs import replace

    from cacheeval.cli.output import say
    from cacheeval.processes.environment import other_spellings
    from cacheeval.recording import own_suite
    from cacheeval.recording.openapi import other_id_places
    from cacheeval.recording.project import projects_of
    from cacheeval.recording.try_agent import answer_lines, answer_place, try_agent
    from cacheeval.suite.document import shown, suggestion
    from cacheeval.suite.secrets import conceal
    from cacheeval.suite.variables import vars_in
    from cacheeval.suite.versions import find_presets

    cwd = Path.cwd()
    suite = own_suite.own_suite(suite_name, cwd)
    is_draft = own_suite.is_draft(suite, cwd)
    names_another = bool(serve or preset or (command and command[0] not in suite.versions))
    drafted = own_suite.drafted_service(suite) if is_draft and not (names_another or resume) else None
    if drafted:
        variables = [*(f"{name}={value}" for name, value in suite.vars.items()), *variables]
    if anew := is_draft and bool(names_another or drafted):
        suite = replace(suite, versions={}, new=None, vars={})
    presets = find_presets(Path(suite.folder))
    if preset and command:
        raise InputError("give a command or --preset, not both")
    if preset and (name := preset.partition("@")[0]) not in presets:
        raise InputError(f"no preset is named {shown(name)}{suggestion(name, presets)}")
    key_env = suite.provider.key_env
    service = {
        "serve": serve,
        "ready": ready,
        "path": path,
        "body": body,
        "answer": answer,
        "session": session,
    }
    if serve and (preset or command or resume):
        raise InputError("--serve takes the place of a command, --preset and --resume")
    if serve:
        typed = own_suite.typed_service(service, header or (), suite, cwd)
    elif stray := [name for name, value in (*service.items(), ("header", header)) if value]:
        raise InputError(f"--{stray[0]} is for a service: give --serve COMMAND")
    elif drafted:
        typed = drafted
    else:
        words = command or [preset or suite.new or _ask(list(presets))]
        typed = own_suite.as_typed(words, resume, cwd, key_env=key_env)
    if not suite.versions:
        typed = typed.with_its_build(suite, cwd)
    version = typed.version(suite, cwd)
    for project in projects_of(version):
        way = own_suite.near(project.folder, cwd)
        where = "" if way == "." else f" in {way}"
        say(f"Found a project{where} that {project.tool} installs{' and builds' * project.builds}.")

    say(f"Trying {typed.command}" + ", after its setup" * bool(version.setup))
    if serve and body is None:
        typed, variables = _as_described(typed, suite, cwd, variables, path)
        version = typed.version(suite, cwd)
    arrival = try_agent(suite, version, cwd, variables)
    # A version that the suite already has is the user's to change, and the advice names these.
    if not suite.versions and (others := other_spellings(arrival.dialled, version.env)):
        say(f"It dialled its provider itself. Trying again with {' and '.join(others)}.")
        second = try_agent(suite, typed.with_env(others).version(suite, cwd), cwd, variables)
        if not other_spellings(second.dialled, {}):
            typed, arrival = typed.with_env(others), second
            version = typed.version(suite, cwd)
        else:
            arrival = second
    request = typed.service and typed.service.request
    if request and not suite.versions:
        for place in other_id_places(request):
            if not arrival.lacks_session:
                break
            request = replace(request, session=place)
            typed = typed.with_request(request)
            version = typed.version(suite, cwd)
            arrival = try_agent(suite, version, cwd, variables)
    if request and not request.answer and (found := answer_place(arrival.answer or "")):
        typed = typed.with_request(replace(request, **{found.key: found.path}))
        arrival.lines.append(f"Its reply has the model's answer at {found.path}.")
    elif arrival.answer is not None:
        arrival.lines.extend(answer_lines(arrival.answer))
    for line in arrival.lines:
        say(conceal(line, key_env=key_env))  # The agent's output may repeat its arguments.

    settings = own_suite.near(own_suite.settings_file(suite), cwd)
    typed = typed._replace(vars=arrival.vars)
    is_ours = anew or not own_suite.settings_file(suite).exists()
    written = own_suite.write_settings(suite, typed, cwd, coding=arrival.coding, anew=anew)
    if is_ours or arrival.works:
        own_suite.mark_draft(suite, cwd, draft=not arrival.works)
    say(f"Wrote {settings}." if written else f"{settings} is left as it is.")
    if written:
        say_what_to_set(typed)
    elif arrival.works and not _has(suite, typed.version(suite, cwd)):
        say("Runs use the agent in that file, and not this one. To use this one, put there:")
        typer.echo(typed.as_yaml(suite))
    if _ignore_reports(cwd):
        say(f"Added {shared.REPORTS}/ to .gitignore.")
    if not arrival.works:
        say(f"Fix the agent or {settings}, then run `cacheeval init` again.")
        raise Exit(EXIT_STATUS["invalid"])
    if workflow:  # Only now, as it is written once and must suit the command that works.
        for line in _write_workflow(suite, version, cwd.resolve()):
            say(line)
    named = own_suite.suite_argument(suite, cwd)
    option = f" --suite {shlex.quote(named)}" if named else ""
    tasks = _tasks(suite, cwd)
    if lacking := sum(not task.has_transcript for task in tasks):
        say(f"Tasks with no transcript: {lacking} of {len(tasks)}. Only their first call can be simulated.")
        return say(f"Next: cacheeval record{option} --all")
    if tasks:
        return say_how_to_run(suite, version, cwd)
    if arrival.coding:
        return say(f"Next: add `tasks_from: ci-repair` to {settings}.")
    usual = own_suite.own_suite(suite.folder, cwd).vars
    own = "".join(f" --var {name}=VALUE" for name in vars_in(version) if name not in usual)
    say(f'Next: cacheeval record{option} --task NAME{own} --prompt "what a user would ask"')
    return say(f"Or, with no key, start from the test cases that you have: cacheeval import{option} FILE")


def _has(suite: "Suite", version: "Version") -> bool:
    def sent(each: "Version") -> tuple[Any, ...]:
        return each.start, each.request and (each.request.path, each.request.body)

    return sent(version) in map(sent, suite.versions.values())


def _as_described(
    typed: "Typed", suite: "Suite", cwd: Path, variables: list[str], path: str | None
) -> "tuple[Typed, list[str]]":
    """With the request that its OpenAPI page gives, under what the options say, and the vars for that."""
    from msgspec.structs import replace

    from cacheeval.cli.output import say
    from cacheeval.recording.openapi import under, with_customer_as
    from cacheeval.recording.try_agent import described
    from cacheeval.suite.variables import vars_in

    version = typed.version(suite, cwd)
    stated = version.request
    assert stated
    found, agents = described(suite, version, cwd, variables)
    if path:
        found = [request for each in found if (request := under(each, path))]
    if not found:
        return typed, variables
    first, *others = found
    named = ", ".join(each.path for each in others[:_MOST_PATHS])
    choice = f" --path chooses another, such as {named}." if others else ""
    say(f"Its OpenAPI page has POST {first.path}.{choice}")
    headers, answer = first.headers | stated.headers, stated.answer or first.answer
    chosen = {each.partition("=")[0] for each in variables} | suite.vars.keys()
    for kind in agents.keys() & set(vars_in(first)) - chosen:
        name, *more = agents[kind]
        choice = f" --var {kind}=NAME chooses another: {', '.join(more)}." if more else ""
        say(f"It serves the {kind} {name}.{choice}")
        variables = [*variables, f"{kind}={name}"]
    # An opening that takes the caller's id is of no use to a service that chooses its own.
    opening = None if stated.session and not first.session else first.open
    request = replace(stated, path=first.path, body=first.body, headers=headers, answer=answer, open=opening)
    request = replace(request, session=stated.session or first.session)
    unset = [name for name in vars_in(request) if name not in chosen and name not in agents]
    if "customer" in chosen and "customer" not in vars_in(request) and len(unset) == 1:
        request = with_customer_as(request, unset[0])
    return typed.with_request(request), variables


def _ask(presets: list[str]) -> str:
    example = "python agent.py {prompt}"
    if not sys.stdin.isatty():
        names = " | ".join(presets)
        raise InputError(
            f"say which agent: `cacheeval init -- {example}`, --serve COMMAND, or --preset {names}"
        )
    typer.echo(f"Give the command that runs your agent on one prompt, such as: {example}", err=True)
    typer.echo(f"Or name a preset: {', '.join(presets)}", err=True)
    try:
        return str(typer.prompt("Agent", err=True)).strip()
    except typer.Abort:
        raise InputError("no agent was given") from None


def _tasks(suite: "Suite", cwd: Path) -> "tuple[Task, ...]":
    from cacheeval.suite.load import load_suite

    try:
        return load_suite(suite.folder, cwd).tasks
    except InputError as error:
        if not error.cause.startswith("the suite has no tasks"):
            raise
        return ()


def _ignore_reports(cwd: Path) -> bool:
    """Not if it is ignored already, or is a folder of the user's own that git tracks."""
    from cacheeval.core.git import ask
    from cacheeval.store.private import ignore_in_git

    folder = f"{shared.REPORTS}/"
    if ask(cwd, "ls-files", "--", folder) != "" or ask(cwd, "check-ignore", folder):
        return False
    ignore_in_git(cwd, f"/{folder}")
    return True


def _write_workflow(suite: "Suite", version: "Version", cwd: Path) -> Iterator[str]:
    from cacheeval.recording.own_source import own_source
    from cacheeval.recording.own_suite import near
    from cacheeval.recording.project import top_of
    from cacheeval.recording.workflow import SOURCE_SECRET, secrets_needed, workflow_text

    if (top := top_of(cwd)) is None:
        yield "This is no git repository, so no workflow was written."
        return
    file = top / ".github/workflows/cacheeval.yml"
    if file.exists() or file.with_suffix(".yaml").exists():
        yield f"{near(file, cwd)} is left as it is."
        return
    source = own_source(top)
    text = workflow_text(suite, version, cwd, top, source)
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("x", encoding="utf-8") as new:
        new.write(text)
    yield f"Wrote {near(file, cwd)}."
    if source.why_not:
        yield (
            f"Your copy of cacheeval came from {source.why_not}. Tell CI where pip can get it: "
            f"gh secret set {SOURCE_SECRET} --body git+https://HOST/PATH@COMMIT"
        )
    if names := secrets_needed(suite, version):
        yield f"It takes {', '.join(names)} from the repository's secrets: set them there."
