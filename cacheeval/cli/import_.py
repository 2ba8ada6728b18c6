"""`cacheeval import`."""

import shlex
from collections import Counter, defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from cacheeval.cli.record import OwnSuite

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from cacheeval.cases.saving import Planned
    from cacheeval.core.transcript import Task
    from cacheeval.suite.model import Suite

_MOST_LISTED = 10
_OUTCOMES = {"new": "new", "updated": "updated", "unchanged": "unchanged", "kept": "kept as you have them"}


def import_(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Cases, conversations or traces.")],
    suite_name: OwnSuite = None,
    prompt: Annotated[
        str | None,
        Option(metavar="TEMPLATE", help="What the user says, from a case's fields: '{{question}}'."),
    ] = None,
    expected: Annotated[
        Literal["contains", "equals", "rubric"], Option(help="The assertion that an expected answer becomes.")
    ] = "contains",
    customer: Annotated[
        str | None, Option(metavar="FIELD", help="The field that says who asks, such as account_id.")
    ] = None,
) -> None:
    """Write tasks from CSV or JSONL cases, promptfoo's tests, lists of chat messages, or the traces of
    Langfuse, LangSmith or OpenTelemetry."""
    from cacheeval.cases.case import Choices, with_customer
    from cacheeval.cases.reading import read_cases
    from cacheeval.cases.saving import plan, write
    from cacheeval.cases.templates import names_in
    from cacheeval.cli.output import say
    from cacheeval.core.errors import InputError
    from cacheeval.recording.own_suite import near, own_suite, suite_argument
    from cacheeval.report.numbers import plural

    if prompt is not None and not names_in(prompt):
        raise InputError("--prompt names no field: write one in double braces, as in '{{question}}'")
    cwd = Path.cwd()
    suite = own_suite(suite_name, cwd)
    cases, left_out = read_cases(files, Choices(prompt, expected))
    if not cases:
        raise InputError("no model call in these traces holds a user's words and succeeded")
    if customer is not None:
        cases = with_customer(cases, customer)
    planned = plan(cases, Path(suite.folder))
    write(planned)

    counts = Counter[str](each.outcome for each in planned)
    outcomes = ", ".join(f"{counts[key]:,} {words}" for key, words in _OUTCOMES.items() if counts[key])
    say(f"{plural(len(planned), 'task')} in {near(Path(suite.folder, 'tasks'), cwd)}: {outcomes}.")
    for line in _summary(planned):
        say(line)
    for line in _about_fields([case.task for case in cases], suite):
        say(line)
    if left_out:
        say(f"Left out {plural(len(left_out), 'model call')} with no user's words, such as {left_out[0]}.")
    if counts["new"] or counts["updated"]:
        say("Tasks hold your users' words and tool results: read them before you commit them.")
    named = suite_argument(suite, cwd)
    option = ["--suite", named] if named else []
    run = shlex.join(filter(None, ["cacheeval", "run", named]))
    if not (suite.versions or suite.new):
        say(f"Next, say how your agent starts: {shlex.join(['cacheeval', 'init', *option])}")
    elif not all(case.task.has_transcript for case in cases):
        say(f"Next: {run}. That checks only the first call of a task with no transcript.")
        say(f"To record those: {shlex.join(['cacheeval', 'record', *option, '--all'])}")
    else:
        say(f"Next: {run}")


def _summary(planned: "Sequence[Planned]") -> "Iterator[str]":
    from cacheeval.core.transcript import Invoke, Parallel
    from cacheeval.report.numbers import plural

    tasks = [each.case.task for each in planned]
    steps = [step for task in tasks for step in task.steps]
    calls = sum(
        len(step.actions) if isinstance(step, Parallel) else isinstance(step, Invoke) for step in steps
    )
    assertions = sum(len(task.assertions) for task in tasks)
    yield (
        f"The cases have {plural(sum(len(task.said) for task in tasks), 'user turn')}, "
        f"{plural(calls, 'tool call')} and {plural(assertions, 'assertion')}."
    )
    if kept := [each.file.parent.name for each in planned if each.outcome == "kept"]:
        yield f"Kept, since you edited or recorded them (delete one to import it anew): {_some(kept)}."
    for note, count in Counter(note for each in planned for note in each.case.notes).items():
        yield f"In {plural(count, 'case')}, {note}."
    unchecked = defaultdict(list)
    for each in planned:
        for assertion in each.case.task.unchecked:
            unchecked[assertion.type].append(f"{each.case.place} ({each.file.parent.name})")
    if unchecked:
        total = plural(sum(map(len, unchecked.values())), "assertion")
        yield f"NOT CHECKED: {total} that cacheeval cannot express. Each is under `unchecked` in its task."
        yield from (f"  {kind}: {_some(places)}" for kind, places in unchecked.items())


def _about_fields(tasks: "Sequence[Task]", suite: "Suite") -> "Iterator[str]":
    from cacheeval.judging.customers import tells_apart
    from cacheeval.suite.variables import vars_in

    names, sent = sorted({name for task in tasks for name in task.vars}), vars_in(*suite.versions.values())
    if names and "customer" not in names:
        yield f"No case names its customer. If a field does ({_some(names)}), add --customer FIELD."
    if not suite.versions:
        return
    if lacking := [name for name in sent if name not in names]:
        yield f"No case has {_some(lacking)}, so every task sends the suite's value."
    unsent = [name for name in names if name not in sent]
    if tells_apart(tasks, sent):  # Then `customer`, and the field that it is a copy of, need not be sent.
        unsent = [name for name in unsent if any(t.vars.get(name) != t.vars.get("customer") for t in tasks)]
    if unsent:
        yield f"The agent is not sent {_some(unsent)}. In suite.yaml, {{vars.{unsent[0]}}} sends a field."


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")
