"""Whether an agent reaches the gateway, and whether it can do the shipped tasks. It costs nothing."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.core.transcript import Run, Say, Task
from cacheeval.recording.advice import dialling_fix, end_of, failure_lines
from cacheeval.recording.lone_trial import LoneTrial
from cacheeval.recording.openapi import PAGE, agent_lists, agents_in, requests_in
from cacheeval.runner.service.replies import as_text, at
from cacheeval.suite.load import load_suite
from cacheeval.suite.model import Request, Suite, Version
from cacheeval.suite.variables import vars_in, with_vars

_SECONDS = 120
_MOST_TOOLS_NAMED = 8
_GREETING = "Hello from cacheeval."
_SHOWN_ANSWER = 300
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError)
# Only a shell that really ran it can show the product.
_TASK = Task(
    "first-trial",
    "Check that the shell works.",
    steps=(Run("echo shell-$((6 * 7))", expect=("shell-42",)), Say("It works.")),
)


class Arrival(NamedTuple):
    works: bool
    coding: bool
    lines: list[str]
    answer: str | None = None
    """What a service replied."""
    dialled: tuple[str, ...] = ()
    """The hosts that it tried, if it never reached the gateway."""
    vars: Mapping[str, str] = {}
    """The values that it was tried with."""
    lacks_session: bool = False
    """A service's reply had no id where its `request` looks for one."""


class Described(NamedTuple):
    requests: list[Request]
    agents: dict[str, list[str]]
    """The names that the server lists, by the var that chooses among them."""


class Place(NamedTuple):
    key: Literal["answer", "deltas"]
    path: str


def try_agent(suite: Suite, version: Version, cwd: Path, variables: Iterable[str] = ()) -> Arrival:
    """Each of `variables` is NAME=VALUE."""
    task, made_up = _with_values(suite, version, cwd, variables)
    values = task.vars | made_up
    arrival = _try(suite, version, replace(task, vars=values), cwd)
    if not arrival.works:
        arrival.lines.extend(
            f"{{vars.{name}}} was {value}. If it needs a real one, add `--var {name}=VALUE`."
            for name, value in made_up.items()
        )
    # A made-up value that it refused, or may have, is not worth keeping.
    kept = [name for name in vars_in(version) if arrival.works or name not in made_up]
    return arrival._replace(vars={name: values[name] for name in kept})


def described(suite: Suite, version: Version, cwd: Path, variables: Iterable[str]) -> Described:
    """By the service's OpenAPI page. Whatever keeps it from giving one, its trial will explain."""
    task, made_up = _with_values(suite, version, cwd, variables)
    lone = LoneTrial(cwd, suite, version, replace(task, vars=task.vars | made_up), "simulate")

    def lists(page: bytes) -> dict[str, str]:
        with suppress(*_UNREADABLE):
            return agent_lists(json.loads(page))
        return {}

    with suppress(InputError, *_UNREADABLE):
        pages, agents = lone.pages(PAGE, lambda page: lists(page).values()), {}
        for kind, path in lists(pages[PAGE]).items():
            with suppress(*_UNREADABLE):
                if names := agents_in(json.loads(pages[path])):
                    agents[kind] = names
        return Described(requests_in(json.loads(pages[PAGE]), agents), agents)
    return Described([], {})


def answer_place(reply: str) -> Place | None:
    """Where a reply in JSON, or a stream of it with a line for each event, has the model's words alone."""

    def places(value: Any, path: str) -> Iterator[str]:
        if isinstance(value, dict):
            for key in filter(str.isidentifier, value):
                yield from places(value[key], f"{path}.{key}")
        elif isinstance(value, list) and value:
            yield from places(value[-1], f"{path}[-1]")
        elif value == _GREETING:
            yield path

    try:
        events = [json.loads(line) for line in reply.removesuffix("\n").split("\n")]
    except ValueError:
        return None
    if not (paths := [min(found, key=len) for event in events if (found := list(places(event, "$")))]):
        return None
    values = [as_text(value) for event in events if (value := at(event, paths[-1])) is not None]
    # The greeting comes in one piece. A stream that has it twice repeats its pieces as a whole.
    if len(paths) > 1 or not reply.endswith("\n"):
        return Place("answer", paths[-1]) if values[-1] == _GREETING else None
    return Place("deltas", paths[-1]) if "".join(values) == _GREETING else None


def _with_values(
    suite: Suite, version: Version, cwd: Path, variables: Iterable[str]
) -> tuple[Task, dict[str, str]]:
    """The task, and a value for each variable that it still lacks."""
    # A value that one of the user's own tasks has is likelier to be accepted.
    known = {name: value for task in _own_tasks(suite, cwd) for name, value in task.vars.items()}
    task = with_vars(replace(_TASK, vars=known | suite.vars), variables)
    return task, {name: "1" for name in vars_in(version) if name not in task.vars}


def _try(suite: Suite, version: Version, task: Task, cwd: Path) -> Arrival:
    limits = replace(suite.limits, trial_seconds=min(suite.limits.trial_seconds, _SECONDS))
    if version.serve:  # Its tools are its own, so it is only asked to pass an answer on.
        task = replace(task, prompt="Hello.", steps=(Say(_GREETING),))
    lone = LoneTrial(cwd, replace(suite, limits=limits), version, task, "simulate")
    try:
        trial = lone.play()
    except InputError as error:  # The message holds the fix.
        return Arrival(False, False, [f"The trial stopped: {error}"])
    calls = [
        call for call in lone.run.calls(trial) if call.prompt and not call.purpose and call.status == 200
    ]
    failed = list(failure_lines(trial, lone.output(), lone.run.plan, cwd)) if trial.failure else []
    # One call that was served, such as a warm-up, is no arrival if the agent then ended on a 404.
    is_broken = version.serve and trial.failure_kind != "error_reply"
    if not calls or (trial.failure and (is_broken or (trial.unserved and trial.ending))):
        lines = failed or ["No call of the agent's got a reply."]
        lacks_session = trial.failure_kind == "no_session"
        return Arrival(False, False, lines, dialled=trial.dialled, lacks_session=lacks_session)

    prompts = (call.prompt for call in calls if call.prompt)
    prompt = max(prompts, key=lambda each: (len(each.tools), each.tokens))
    lines = [
        f"The agent arrived: {prompt.model} over the {prompt.dialect} API, about {prompt.tokens:,} tokens."
    ]
    if trial.dialled:
        lines.append(f"It was refused the network. {dialling_fix(trial)}")
    if trial.unserved:
        lines.append(f"It also asked for {', '.join(trial.unserved)}, which the gateway does not serve.")
    usage = next((call.usage for call in calls if call.model == prompt.model and call.usage), None)
    if usage and lone.run.prices.cost(prompt.model, usage) is None:
        rates = ", ".join(f"`{name}`" for name in sorted(lone.run.prices.missing(prompt.model, usage)))
        lines.append(f"{prompt.model} has no known price, so cost is not gated. Add {rates} under `prices`.")
    if version.serve and trial.failure:
        lines += [f"Given a stock reply in place of a model's, it {trial.ending}.", *end_of(lone.output())]
        lines.append("That is no fault if it parses the model's replies: recorded ones will have their form.")
        return Arrival(True, False, lines)
    if version.serve:
        return Arrival(True, False, lines, lone.answer())
    if not trial.failure:
        return Arrival(True, True, [*lines, "It runs commands, so it can do the shipped ci-repair tasks."])

    was_given_a_command = trial.finished or any(call.reply and call.reply.calls for call in calls)
    if was_given_a_command and trial.failure_kind != "wrong_result":
        return Arrival(False, trial.finished, [*lines, *failed])
    if trial.failure_kind not in ("lacks_tool", "stopped_short", "wrong_result"):
        how = trial.failure if trial.failure_kind == "rejected" else trial.ending
        lines.append(f"Given a stock reply in place of a model's, it {how}.")
    names = [tool.name for tool in prompt.tools]
    more = f" and {len(names) - _MOST_TOOLS_NAMED} more" if len(names) > _MOST_TOOLS_NAMED else ""
    listed = f"None of its tools ({', '.join(names[:_MOST_TOOLS_NAMED])}{more}) ran a shell command"
    lines.append(
        f"{listed if names else 'It offered no tools'}, so the shipped coding tasks do not suit it. "
        "If it does have a shell, describe that under the version's `tools`."
    )
    return Arrival(True, False, lines)


def _own_tasks(suite: Suite, cwd: Path) -> tuple[Task, ...]:
    try:
        return load_suite(suite.folder, cwd).tasks
    except InputError:
        return ()


def answer_lines(answer: str) -> list[str]:
    if found := answer_place(answer):
        key, path = found
        return [f"Its reply has the model's answer at {path}. Add `{key}: {path}` to its `request`."]
    lines = [f"The model said {_GREETING!r}, and the service answered {answer[:_SHOWN_ANSWER]!r}."]
    if answer.strip() != _GREETING:
        lines.append(
            "If only part of that is for its user, give `request` the place of the whole, such as "
            "`answer: $.reply`, or of a stream's pieces, such as `deltas: $.token`."
        )
    return lines
