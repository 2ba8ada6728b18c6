"""Makes a task of what an agent did: in a run against its provider, or in recorded traffic."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.core.side_calls import Retrieval
from cacheeval.core.transcript import SELF, Step, Task, User, starts_process
from cacheeval.core.trial import UNGRADED, Trial
from cacheeval.gateway.upstream.provider import HaltError
from cacheeval.processes.command import mentions
from cacheeval.recording.advice import dialling_fix, failure_lines
from cacheeval.recording.conversations import Conversation, conversations, main_line, read_rounds
from cacheeval.recording.counts import counts_of
from cacheeval.recording.lone_trial import LoneTrial
from cacheeval.recording.own_suite import checked_name, near
from cacheeval.recording.redaction import redacted
from cacheeval.recording.side_calls import tools_offered, with_side_calls, with_sub_agents
from cacheeval.recording.spelling import spell
from cacheeval.recording.transcribe import transcribe, user_words
from cacheeval.recording.write import write_retrievals, write_task
from cacheeval.store.private import PRIVATE, private_folder, write_atomically
from cacheeval.suite.load import lent_tasks, load_task
from cacheeval.suite.model import Suite, Version
from cacheeval.suite.secrets import REDACTED, redactor
from cacheeval.suite.side_calls import RETRIEVAL_FILE
from cacheeval.suite.tasks import checked_repo

_HEADING = """\
# Recorded by cacheeval, and yours to edit. It holds prompt text and tool results.
# A replay takes the model's replies from these steps, and runs the agent's tools for real.
"""


class RecordingError(Exception):
    """Its lines say why there is no task. They can quote the agent's output."""

    def __init__(self, *lines: str) -> None:
        super().__init__(*lines)
        self.lines = lines


class Recorded(NamedTuple):
    task: Task
    notes: list[str]
    outside: tuple[Retrieval, ...] = ()
    """The suite's `retrievals`."""


def task_so_far(suite: Suite, name: str, prompt: str | None) -> Task:
    """What the task's folder already says, read before anything is spent. Its prompt may be empty."""
    folder = Path(suite.folder, "tasks", checked_name(name, "--task"))
    if file := _task_file(folder):
        return load_task(file, prompt=prompt, lent=lent_tasks(Path(suite.folder), Path.cwd()))
    return Task(name, prompt or "", repo=checked_repo(folder / "repo", folder))


def record(suite: Suite, version: Version, task: Task, later: Sequence[User], cwd: Path) -> Recorded:
    """Runs the agent once against its provider. `later` are the user's turns after the task's prompt."""
    played = as_played(task, version, later)
    lone = LoneTrial(cwd, suite, version, played, "live")
    recorded = transcribed(lone, played_live(lone, cwd)[0], played, cwd)
    return recorded._replace(notes=[what_it_cost(*lone.stored.spent()), *recorded.notes])


def as_played(task: Task, version: Version, later: Sequence[User]) -> Task:
    """The task with the user's turns alone."""
    if later and not version.resumes:
        if mentions(version.command, "prompt"):
            raise InputError(
                "several prompts need --resume COMMAND, which continues the conversation in a new process, "
                "or a command with no {prompt}, which gets them as lines on standard input"
            )
        task, later = replace(task, prompt="\n".join([task.prompt, *(turn.text for turn in later), ""])), ()
    return replace(task, steps=tuple(later), tools={}, side_calls=(), retrievals=(), counts=())


def played_live(lone: LoneTrial, cwd: Path) -> list[Trial]:
    kept = f"What it sent and received is kept in {near(lone.stored.folder, cwd)}."
    try:
        return lone.play_all()
    except HaltError as halt:
        raise RecordingError(f"Stopped: {halt.reason}.", kept) from None
    except KeyboardInterrupt:
        raise RecordingError("Stopped: it was interrupted.", kept) from None
    except InputError as error:  # Nothing but a provider can be recorded.
        raise InputError(
            error.cause.removesuffix(", or use --mode simulate"), error.file, error.line
        ) from None


def what_it_cost(usd: float, unpriced: int) -> str:
    return f"It took {unpriced:,} tokens with no known price." if unpriced else f"It cost ${usd:.4f}."


def transcribed(lone: LoneTrial, trial: Trial, task: Task, cwd: Path) -> Recorded:
    """`task` is as it was played."""
    later = list(filter(starts_process, task.steps))
    kept = f"What it sent and received is kept in {near(lone.stored.recording_file(trial.tag), cwd)}."
    read = list(read_rounds(sorted(lone.stored.exchanges(trial.tag), key=lambda each: each.started or 0)))
    failed_check = trial.failure_kind in ("check", "assertion")
    if (trial.failure and not failed_check) or not read:
        why = [f"The provider failed ({trial.why_spoilt})."] if trial.trouble else []
        if trial.failure:
            why += failure_lines(trial, lone.stored.output(trial.tag), lone.run.plan, cwd)
        salvage = " `cacheeval record --from` can make a task of that." if read else ""
        raise RecordingError(*why or ["No call got a reply that can be read."], kept + salvage)

    rounds = [each for each, _ in read]
    line = main_line(conversations(rounds), task.said)
    process_of = {each.number: exchange.process for each, exchange in read}
    opened = {process_of[each.number]: each for each in reversed(line)}
    if silent := [str(number + 1) for number in range(len(later) + 1) if number not in opened]:
        raise RecordingError(f"The agent asked no model about prompt {', '.join(silent)}.", kept)
    for number, turn in enumerate(later, 1):
        opened[number].turn = turn

    task = replace(task, steps=transcribe(line, via=SELF, spell=spell), tools=tools_offered(line))
    task = with_side_calls(task, line, rounds, process_of)
    task = replace(task, counts=counts_of(rounds))
    notes = []
    if trial.dialled:
        notes.append(f"The agent was refused the network. {dialling_fix(trial)}")
    if trial.trouble == UNGRADED:
        notes.append(f"The recorded answer was not graded: {trial.why_spoilt}.")
    elif trial.failure_kind == "assertion":
        notes.append(f"The agent {trial.failure}, so this transcript is of a wrong answer.")
    elif failed_check:
        notes.append(f"Afterwards {trial.failure}, so a replay of these steps will be no success either.")
    return Recorded(task, notes, lone.outside_retrievals)


def conversations_in(path: Path, warn: Callable[[str], None]) -> list[Conversation]:
    """Those in a file, or in each of a folder's, that begin with a user's words."""
    from cacheeval.importers import Problem, find_files, read_exchanges

    problems: list[Problem] = []
    found = [
        line
        for file in find_files([path])
        for line in conversations([each for each, _ in read_rounds(read_exchanges(file, problems))])
        if user_words(line[0].prompt)
    ]
    if not found:
        first = f" ({problems[0]})" if problems else ""
        raise InputError(f"no conversation was found here, with requests and their replies{first}", path)
    if problems:
        warn(
            f"Not all could be read: {problems[0]}" + f", and {len(problems) - 1} more" * (len(problems) > 1)
        )
    return found


def from_conversation(line: Conversation, task: Task, version: Version | None) -> Recorded:
    """The task keeps a prompt that it was given."""
    steps = transcribe(line, via="resume", spell=spell)
    notes = []
    if line[0].prompt.partial or any(block.role == "assistant" for block in line[0].prompt.blocks):
        notes.append("The recording begins in mid-conversation; the turns before it are left out.")
    if any(isinstance(step, User) for step in steps) and not (version and version.resumes):
        notes.append(
            "Its later turns need a `resume` under the version's `commands`. "
            "If the running agent takes them by itself, give each `via: self`."
        )
    task = replace(task, steps=steps, tools=tools_offered(line), side_calls=(), retrievals=())
    task = replace(task, counts=counts_of(list(with_sub_agents(line))))
    return Recorded(replace(task, prompt=task.prompt or user_words(line[0].prompt)), notes)


def place_for_replaced(suite: Suite, cwd: Path) -> Path:
    """Out of the suite, where a copy would be committed with whatever the user has since taken out."""
    place = cwd / PRIVATE / "replaced" / suite.name
    return next(path for n in count(1) if not (path := place / str(n)).exists())


def save(recorded: Recorded, suite: Suite, kept: Path) -> tuple[Path, list[str]]:
    """The task's file, and notes on what was left out of it. What it replaces is copied to `kept`."""
    redact, notes = redactor(suite.provider.key_env), []
    if (task := redacted(recorded.task, redact)) != recorded.task:
        notes.append(f"It held a secret, which is written as {REDACTED}. A tool that needs it will fail.")
    folder = Path(suite.folder, "tasks", task.name)
    earlier = _task_file(folder)
    replaced = [*filter(None, [earlier]), folder / RETRIEVAL_FILE]
    replaced += [Path(suite.folder, RETRIEVAL_FILE)] if recorded.outside else []
    for path in replaced:
        if path.exists() and not (copy := kept / path.relative_to(suite.folder)).exists():
            private_folder(copy.parent)
            write_atomically(copy, path.read_bytes())
    file = write_task(task, folder)
    if recorded.outside:
        outside = redacted(Task("", "", retrievals=recorded.outside), redact).retrievals
        write_retrievals(outside, Path(suite.folder))
    file.write_bytes(_HEADING.encode() + file.read_bytes())
    if earlier and not earlier.samefile(file):
        earlier.unlink()
    return file, notes


def tools_called(line: Conversation) -> Iterator[str]:
    for each in line:
        yield from (call.name for call in each.reply.calls)


def count_turns(steps: Sequence[Step]) -> int:
    return 1 + sum(isinstance(step, User) for step in steps)


def _task_file(folder: Path) -> Path | None:
    return next((file for file in folder.glob("*") if file.name.lower() in ("task.yaml", "task.yml")), None)
