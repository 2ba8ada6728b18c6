"""`cacheeval record`."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Exit, Option

from cacheeval.cli import shared
from cacheeval.cli.status import EXIT_STATUS
from cacheeval.core.errors import InputError

if TYPE_CHECKING:
    from cacheeval.core.transcript import Task
    from cacheeval.recording.conversations import Conversation
    from cacheeval.recording.own_suite import Typed
    from cacheeval.suite.model import Suite, Version

_MOST_LISTED = 50

AgentCommand = Annotated[
    list[str] | None,
    Argument(metavar="-- COMMAND", help="The agent: a preset, or a command with {prompt}."),
]
OwnSuite = Annotated[
    str | None,
    Option("--suite", metavar="SUITE", help="A name or a folder. Default: yours, else suites/agent."),
]
ResumeCommand = Annotated[
    str | None,
    Option(metavar="COMMAND", help="Goes on with the conversation in a new process, for a later prompt."),
]


def record(
    command: AgentCommand = None,
    *,
    task: Annotated[str | None, Option(metavar="NAME", help="The task to write.")] = None,
    every: Annotated[bool, Option("--all", help="Every task with no transcript, or a stale one.")] = False,
    suite_name: OwnSuite = None,
    prompts: Annotated[list[str], shared.repeatable("--prompt", "TEXT", "What the user says in a turn.")],
    variables: Annotated[list[str], shared.repeatable("--var", "NAME=VALUE", "One of the task's `vars`.")],
    resume: ResumeCommand = None,
    upstream: shared.Upstream = None,
    max_cost: shared.MaxCost = None,
    soft_cap: shared.SoftCap = False,
    unconfined: shared.Unconfined = False,
    source: Annotated[
        Path | None,
        Option("--from", metavar="RECORDING", help="Take a conversation from this traffic; run nothing."),
    ] = None,
    conversation: Annotated[
        int | None, Option(min=1, metavar="N", help="Which one, if --from holds several.")
    ] = None,
) -> None:
    """Run an agent once against its provider, and write what happened as a task."""
    from cacheeval.cli.output import say
    from cacheeval.core.transcript import User, starts_process
    from cacheeval.recording import own_suite
    from cacheeval.recording import record as recorder
    from cacheeval.runner.options import Options
    from cacheeval.sandbox.policy import allow_model
    from cacheeval.suite.secrets import conceal
    from cacheeval.suite.variables import with_vars

    cwd = Path.cwd()
    if every and (task is not None or prompts or variables or source):
        raise InputError("--all takes each task as it is written: give no --task, --prompt, --var or --from")
    if task is None and not every:
        raise InputError("say what to record: --task NAME, or --all")
    if not all(text.strip() for text in prompts):
        raise InputError("--prompt is empty")
    if source is None and conversation:
        raise InputError("--conversation chooses from a recording: give --from")
    if source is not None and (len(prompts) > 1 or upstream):
        raise InputError("--from runs nothing, so it takes no --upstream, and one --prompt at most")
    options = Options(upstream=upstream, max_cost=max_cost, soft_cap=soft_cap, unconfined=unconfined)
    suite = options.applied_to(own_suite.own_suite(suite_name, cwd))
    if source is None:
        allow_model(suite, "record")
    so_far = None if task is None else recorder.task_so_far(suite, task, prompts[0] if prompts else None)
    so_far = so_far and with_vars(so_far, variables)
    repo = Path(so_far.repo) if so_far and so_far.repo else None
    key_env = suite.provider.key_env
    typed = own_suite.as_typed(command, resume, cwd, repo, key_env) if command else None
    agent = typed or (own_suite.as_typed([suite.new], resume, cwd, key_env=key_env) if suite.new else None)
    version = agent.version(suite, cwd) if agent else None

    if so_far and source is not None:
        chosen = _choose(recorder.conversations_in(source, say), conversation)
        recorded = recorder.from_conversation(chosen, so_far, version)
    elif version is None:
        raise InputError("say which agent to record, as in: -- python agent.py {prompt}")
    elif so_far is None:
        _record_all(suite, version, cwd)
        return
    elif not so_far.prompt:
        raise InputError("say what the user asks, with --prompt TEXT")
    else:
        later = list(map(User, prompts[1:]) if prompts else filter(starts_process, so_far.steps))
        _say_recording(suite, version)
        try:
            recorded = recorder.record(suite, version, so_far, later, cwd)
        except recorder.RecordingError as error:
            for line in ("No task was written.", *error.lines):
                say(conceal(line, key_env=key_env))  # The agent's output may repeat its arguments.
            raise Exit(EXIT_STATUS["invalid"]) from None

    file, notes = recorder.save(recorded, suite, kept := recorder.place_for_replaced(suite, cwd))
    if typed and own_suite.write_settings(suite, typed, cwd):
        say(f"Wrote the agent's command to {own_suite.near(own_suite.settings_file(suite), cwd)}.")
        say_what_to_set(typed)
    _say_written(file, recorded.task, cwd)
    for note in (*notes, *recorded.notes):
        say(note)
    _say_replaced(kept, cwd)
    _warn_once(
        "tasks",
        cwd,
        "A task holds prompt text and tool results: read it before you commit it.",
        "A replay fakes the model and runs the agent's tools for real, every time. A tool that must not "
        "run again (mail, payments) can take its recorded result instead: see examples/fixed-results.",
    )
    say_how_to_run(suite, version, cwd)


def _say_written(file: Path, task: "Task", cwd: Path) -> None:
    from cacheeval.cli.output import say
    from cacheeval.recording.own_suite import near
    from cacheeval.recording.record import count_turns
    from cacheeval.report.numbers import plural

    size = f"{plural(len(task.steps), 'step')} in {plural(count_turns(task.steps), 'turn')}"
    if beside := len(task.side_calls) + len(task.retrievals):
        size += f", and {plural(beside, 'side call')}"
    say(f"Wrote {near(file, cwd)}: {size}.")


def _say_replaced(kept: Path, cwd: Path) -> None:
    from cacheeval.cli.output import say
    from cacheeval.recording.own_suite import near

    if kept.exists():
        say(f"A task's other keys are kept. The files as they were are in {near(kept, cwd)}.")


def _warn_once(topic: str, cwd: Path, *lines: str) -> None:
    """Once in each project."""
    from cacheeval.cli.output import say
    from cacheeval.store.private import private_folder
    from cacheeval.store.runs import PRIVATE

    if not (said := private_folder(cwd / PRIVATE) / f"warned-of-{topic}").exists():
        for line in lines:
            say(line)
        said.touch(0o600)


def _say_recording(suite: "Suite", version: "Version") -> None:
    from cacheeval.cli.output import say

    say(f"Recording {version.start}, spending ${suite.limits.max_cost:.2f} at most.")


def _record_all(suite: "Suite", version: "Version", cwd: Path) -> None:
    from msgspec.structs import replace

    from cacheeval.cli.output import say
    from cacheeval.recording.record import RecordingError, place_for_replaced, save, task_so_far, what_it_cost
    from cacheeval.recording.renew import needing_transcripts, record_all
    from cacheeval.report.numbers import plural
    from cacheeval.suite.load import load_suite
    from cacheeval.suite.secrets import conceal

    def tell(*lines: str) -> None:
        for line in lines:
            say(conceal(line, key_env=suite.provider.key_env))  # The agent's output may repeat its arguments.

    suite = replace(suite, tasks=load_suite(suite.folder, cwd).tasks)
    try:
        needing = needing_transcripts(suite, version, cwd)
    except RecordingError as error:
        tell("No task was written.", *error.lines)
        raise Exit(EXIT_STATUS["invalid"]) from None
    if not needing:
        return say("Every task has a transcript that suits the agent's tools. Nothing was spent.")
    if lacking := sum(not task.has_transcript for task in suite.tasks):
        say(f"{plural(lacking, 'task')} {'has' if lacking == 1 else 'have'} no transcript.")
    tell(
        *(
            f"{task.name} {needing[task.name]}."
            for task in suite.tasks
            if task.has_transcript and task.name in needing
        )
    )
    _say_recording(suite, version)
    renewal = record_all(suite, version, [task_so_far(suite, name, None) for name in needing], cwd)
    written, kept = 0, place_for_replaced(suite, cwd)
    for name in needing:
        if isinstance(outcome := renewal.outcomes.get(name), RecordingError):
            tell(f"{name} was not written.", *outcome.lines)
        elif outcome is not None:
            file, notes = save(outcome, suite, kept)
            _say_written(file, outcome.task, cwd)
            tell(*notes, *outcome.notes)
            written += 1
    _say_replaced(kept, cwd)
    tell(*renewal.stopped.lines if renewal.stopped else ())
    say(f"Recorded {written} of {plural(len(needing), 'task')}. {what_it_cost(*renewal.spent)}")
    if written:
        say("They hold prompt text and tool results: read them before you commit them.")
    if written < len(needing):
        say("The same command records the rest.")
        raise Exit(EXIT_STATUS["invalid"])
    return say_how_to_run(suite, version, cwd)


def say_what_to_set(typed: "Typed") -> None:
    from cacheeval.cli.output import say
    from cacheeval.suite.secrets import unnamed_in

    for name in unnamed_in(repr(typed)):
        say(f"A secret in the command was not written. Set {name} to it, or name your own variable there.")


def say_how_to_run(suite: "Suite", version: "Version | None", cwd: Path) -> None:
    from cacheeval.cli.output import say
    from cacheeval.recording.own_suite import suite_argument
    from cacheeval.suite.load import load_suite, resolve_version
    from cacheeval.versions.git import commit_of

    suite = load_suite(suite.folder, cwd, with_tasks=False)
    stated = resolve_version(suite.new, suite, cwd) if suite.new else None
    other = None
    if stated is None or (version is not None and stated.start != version.start):
        other = version.name if version else "COMMAND"
    elif version is not None and (resume := version.commands.get("resume")) != stated.commands.get("resume"):
        say(f"In suite.yaml, give the version `commands: {{resume: {json.dumps(resume)}}}`.")

    def command(name: str, *options: str) -> str:
        chosen = ("--new" if name == "run" else "--version", other) if other else ()
        return shlex.join(filter(None, ["cacheeval", name, suite_argument(suite, cwd), *options, *chosen]))

    if suite.old:
        say(f"Next: {command('run')}")
    elif (version is None or version.root) and commit_of(cwd, "HEAD"):
        say(f"Next: {command('run', '--old', 'git:HEAD')}")
    else:
        say(f"Next: {command('baseline')}, and after a change: {command('run')}")


def _choose(found: "list[Conversation]", number: int | None) -> "Conversation":
    from cacheeval.cli.output import is_own_terminal
    from cacheeval.recording.record import tools_called
    from cacheeval.recording.transcribe import user_words
    from cacheeval.report.document import printable
    from cacheeval.report.numbers import plural

    if number is not None and number > len(found):
        raise InputError(f"--conversation {number}: the recording has {plural(len(found), 'conversation')}")
    if number is not None or len(found) == 1:
        return found[(number or 1) - 1]
    longest = sorted(enumerate(found, 1), key=lambda numbered: -len(numbered[1]))[:_MOST_LISTED]
    for number, line in sorted(longest, key=lambda numbered: numbered[0]):
        first, tools = line[0].prompt, ", ".join(dict.fromkeys(tools_called(line))) or "no tool calls"
        opening = f"  {printable(user_words(first), 60)}" if is_own_terminal() else ""
        facts = f"{first.model}, {plural(len(line), 'call')}, {tools}"
        typer.echo(f"{number:>4}  {printable(facts, 100)}{opening}")
    listed = f" (the {_MOST_LISTED} longest are listed)" if len(found) > _MOST_LISTED else ""
    raise InputError(f"the recording has {len(found)} conversations{listed}: choose with --conversation N")
