"""The model calls of traces, as conversations with their side calls."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from cacheeval.cases.case import Case, Place
from cacheeval.cases.transcripts import steps_of, transcribe
from cacheeval.core.errors import InputError
from cacheeval.core.linked import linked
from cacheeval.core.prompt import Json
from cacheeval.core.side_calls import SideCall
from cacheeval.importers.formats import reader_of, recognise
from cacheeval.importers.generations import Generation, GenerationReader
from cacheeval.importers.messages import Message, read_reply
from cacheeval.importers.otel import Spans
from cacheeval.importers.source import Problem, Source
from cacheeval.script.recorded_calls import as_side_call
from cacheeval.script.renames import signatures

_WITH_REQUESTS = ("exchanges", "har", "vcr", "watched")


class Logged(NamedTuple):
    generation: Generation
    place: Place
    asked: list[Message]
    tools: list[Json]
    reply: Message | None


def read_traces(file: Path) -> list[Logged] | None:
    """None for a file in another format."""
    problems: list[Problem] = []
    source = Source(file, problems)
    try:
        reader = recognise(source)()
    except (InputError, OSError):
        return None
    if source.format.partition(".")[0] in _WITH_REQUESTS:
        raise InputError("this is a recording: make a task of it with `cacheeval record --from`", file)
    if not isinstance(reader, GenerationReader | Spans):
        return None
    found: list[Generation] = []
    for part in source.parts():
        with part.reading():
            if isinstance(reader := reader_of(part)(), GenerationReader | Spans):
                found += reader.generations(part)
    if problems:
        raise InputError(problems[0].cause, file, problems[0].line)
    logged = [_logged(each, Place(file, each.line, f"call {each.id[:40]}")) for each in found]
    if not any(each.asked for each in logged):
        raise InputError("its model calls hold no messages; export them with their input and output", file)
    return logged


def _logged(generation: Generation, place: Place) -> Logged:
    with place.blamed():
        asked, tools = generation.asked()
        return Logged(generation, place, asked, tools, read_reply(generation.output))


def conversations(logged: Sequence[Logged], left_out: list[Place]) -> Iterator[Case]:
    """Of all the files at once, since a session can run over several pages of an export."""
    sessions: defaultdict[str, list[Logged]] = defaultdict(list)
    once = {(each.generation.trace, each.generation.id or n): each for n, each in enumerate(logged)}
    for each in sorted(once.values(), key=lambda each: each.generation.call.at or 0):
        if each.generation.call.fault and not each.reply:
            continue  # Its retry is there, or the conversation ended.
        if any(message.role == "user" and message.text.strip() for message in each.asked):
            sessions[each.generation.session or each.generation.trace].append(each)
        else:
            left_out.append(each.place)
    for name, calls in sessions.items():
        for number, (own, line, beside) in enumerate(_apart(calls), 1):
            yield _case(name if number == 1 else f"{name}-{number}", own, line, beside)


def _apart(session: Sequence[Logged]) -> Iterator[tuple[list[Logged], list[int], list[int]]]:
    """Each conversation, its main line and its side calls. An agent with no history has one in each trace."""
    traces = [each.generation.trace for each in session]
    links = ({traces[n], traces[n if before is None else before]} for n, before in enumerate(_shown(session)))
    for calls in linked(session, links):
        while calls:
            line = _main_line(calls)
            own = {calls[index].generation.trace for index in line}
            yield (
                calls,
                line,
                [n for n, each in enumerate(calls) if each.generation.trace in own and n not in line],
            )
            calls = [each for each in calls if each.generation.trace not in own]


def _said(message: Message) -> bytes:
    reply = message.reply
    return msgspec.json.encode([ascii("".join(reply.text.split())), [(c.id, c.name) for c in reply.calls]])


def _last_reply(messages: Sequence[Message]) -> int:
    return max((n for n, message in enumerate(messages) if message.role == "assistant"), default=-1)


def _shown(calls: Sequence[Logged]) -> Iterator[int | None]:
    """For each call, the one whose reply is the last that it was shown."""
    replied: dict[bytes, int] = {}
    for index, each in enumerate(calls):
        last = _last_reply(each.asked)
        yield replied.get(_said(each.asked[last])) if last >= 0 else None
        if each.reply:
            replied[_said(each.reply)] = index


def _main_line(calls: Sequence[Logged]) -> list[int]:
    """The longest run of calls in which each was shown the reply to the one before."""
    lines: list[list[int]] = []
    for index, (each, before) in enumerate(zip(calls, _shown(calls), strict=True)):
        # A title or a summary is shown the answer too, but not the agent's tools.
        is_aside = before is not None and bool(calls[before].tools) and not each.tools
        is_aside = is_aside and not each.asked[_last_reply(each.asked)].of_type("tool_use")
        lines.append([index] if before is None or is_aside else [*lines[before], index])

    def weight(line: list[int]) -> tuple[int, bool, bool, int]:
        end = calls[line[-1]]
        answers = bool(end.reply and not end.reply.of_type("tool_use"))
        return len(line), answers, bool(end.tools), sum(len(message.text) for message in end.asked)

    outer, earliest = [], len(calls)
    for line in reversed(lines):  # A sub-agent's calls, however many, lie between two of its parent's.
        if line[0] <= earliest:
            outer.append(line)
        earliest = min(earliest, line[0])
    return max(reversed(outer), key=weight)


def _case(name: str, calls: Sequence[Logged], line: list[int], beside: list[int]) -> Case:
    messages: list[Message] = []
    asked_at = {}
    for index in line:
        each = calls[index]
        # Only what is new, so that an agent which trims its history loses no turn.
        messages += each.asked[_last_reply(each.asked) + 1 :] if messages else each.asked
        asked_at[index] = len(messages)
        messages += [each.reply] if each.reply else []
    side_calls: list[SideCall] = []
    for index in beside:
        aside = calls[index]
        own = [n for n in line if calls[n].generation.trace == aside.generation.trace]
        upto = next((asked_at[n] for n in own if n > index), asked_at[own[-1]] + 1)
        if aside.reply and (prompt := aside.generation.prompt()):
            after = max(len(steps_of(messages[:upto])[0]) - 1, 0)
            side_calls.append(as_side_call(prompt, aside.reply.reply, after))
    opening = calls[line[0]]
    with opening.place.blamed():
        task, notes = transcribe(messages)
    if len(side_calls) < len(beside):
        notes += ("a side call that could not be read is left out",)
    offers = groupby((calls[index] for index in line), lambda each: each.tools)
    prompts = (next(filter(None, (each.generation.prompt() for each in same)), None) for _, same in offers)
    customer = next(filter(None, (calls[index].generation.customer for index in line)), "")
    task = replace(
        task,
        vars={"customer": customer} if customer else {},
        tools=signatures(tool for prompt in prompts if prompt for tool in prompt.tools),
        side_calls=tuple(side_calls),
    )
    return Case(task, opening.place, name, is_trace=True, notes=notes)
