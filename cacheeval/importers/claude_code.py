"""Claude Code sessions, and the Agent SDK's stream of the same messages."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import astuple

from cacheeval.core.errors import InputError, UnreadableError
from cacheeval.core.exchange import Call, Event
from cacheeval.core.usage import HOUR, MINUTE, Usage
from cacheeval.importers.formats import Kin, Reader
from cacheeval.importers.source import Source, decode
from cacheeval.importers.values import Count, seconds

_OPEN_REPLIES = 2048
"""How many replies wait for further lines of their own. Only sub-agents' lines come between those."""
_CLOUDS = {"msg_bdrk": "aws", "msg_vrtx": "google"}
_AFTER: dict[str | None, Literal["tool", "user"]] = {"tool_use": "tool", "end_turn": "user"}
_SHORT = 5 * MINUTE
_NOTES = ("file-history-snapshot", "summary")


class _Split(Struct, gc=False):
    ephemeral_5m_input_tokens: Count | None = None
    ephemeral_1h_input_tokens: Count | None = None


class _Pass(Struct, gc=False):
    input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_creation: _Split | None = None


class _Usage(_Pass, gc=False):
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    iterations: list[dict[str, Any]] | None = None
    output_tokens_details: dict[str, Any] | None = None
    server_tool_use: dict[str, Any] | None = None


class _Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    usage: _Usage | None = None
    stop_reason: str | None = None
    stop_details: Any = None
    diagnostics: Any = None


class _Line(Struct, gc=False, rename="camel"):
    type: str | None = None
    subtype: str | None = None
    message: _Message | str | None = None
    timestamp: str | float | None = None
    version: str | None = None
    session_id: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    request_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    stream_session: str | None = msgspec.field(default=None, name="session_id")
    stream_parent: str | None = msgspec.field(default=None, name="parent_tool_use_id")
    usage: Raw = Raw()

    def is_own(self) -> object:
        return self.type and (
            self.session_id or self.message or self.stream_session or self.subtype or self.type in _NOTES
        )


class _Reply(Struct, gc=False):
    call: Call
    message: _Message
    line: int | None
    provisional: bool
    """Its output count is a stream's placeholder."""


class ClaudeCode(Reader):
    def __init__(self) -> None:
        self._stopped: dict[str, str | None] = {}
        self._counted: set[int] = set()
        """Hashes of the ids of replies and compactions."""
        self._latest: dict[str, str] = {}
        """Each conversation's last reply so far."""
        self._ended_by: dict[str, str] = {}
        """The reverse, for the files already read."""

    def kin(self, source: Source) -> Kin:
        """A resumed or forked session, or a side file, lies in its original's project folder."""
        folder, keys, began = source.path.absolute().parent, [], None
        side = "subagents" in folder.parts
        while "subagents" in folder.parts[-3:]:
            folder = folder.parent.parent if folder.name == "subagents" else folder.parent
        for _, line in islice(source.records(_Line, _Line.is_own), 50):
            began, side = began or seconds(line.timestamp), side or bool(line.is_sidechain)
            if line.type == "assistant" and isinstance(line.message, _Message) and line.message.id:
                keys.append(line.message.id)  # This finds a copy that was moved elsewhere.
                break
        return Kin((str(folder), *keys), (side, began or 0, source.path.stat().st_mtime))

    def calls(self, source: Source) -> Iterator[Call]:
        replies: dict[str, _Reply] = {}
        threads = _Threads(source.path.stem)
        counted, events = self._counted, threads.events
        for number, line in source.records(_Line, _Line.is_own):
            thread, message = line.session_id, line.message
            if not thread or line.is_sidechain or line.stream_parent:
                thread = threads.of(line)
            if not isinstance(message, _Message) or not (message.usage or line.type == "assistant"):
                if line.subtype == "compact_boundary" or line.is_compact_summary:
                    self._note_compaction(line, thread, events)
                elif line.type == "result" and line.usage:
                    _settle_output(replies, thread, line.usage)
                    yield from self._finished(source, replies, len(replies))
                continue
            if line.is_api_error_message or message.model == "<synthetic>":
                continue
            key = message.id or line.request_id or line.uuid or f"{source.name}:{number}"
            if reply := replies.get(key):
                if message.usage != reply.message.usage or message.stop_reason != reply.message.stop_reason:
                    reply.message, reply.line = _merged(reply.message, message), number
            elif hash(key) in counted:
                self._note_copy(key, thread, threads, bool(line.is_sidechain))
            else:
                counted.add(hash(key))
                conversation = threads.continued.get(thread, thread)
                self._latest[conversation] = key
                threads.begun.add(thread)
                call = Call(
                    "anthropic",
                    message.model or "",
                    _CLOUDS.get(key[:8], ""),
                    at=seconds(line.timestamp),
                    event=events.pop(thread, "") if events else "",
                    conversation=conversation,
                    agent_version=line.version or "",
                    file=source.name,
                )
                replies[key] = _Reply(
                    call, message, number, not line.session_id and bool(line.stream_session)
                )
                if len(replies) > 2 * _OPEN_REPLIES:
                    yield from self._finished(source, replies, _OPEN_REPLIES)
        yield from self._finished(source, replies, len(replies))
        for thread in threads.begun:
            conversation = threads.continued.get(thread, thread)
            self._ended_by[self._latest[conversation]] = conversation

    def _note_compaction(self, line: _Line, thread: str, events: dict[str, Event]) -> None:
        if line.uuid is None or hash(line.uuid) not in self._counted:
            self._counted.add(hash(line.uuid))
            events[thread] = "compaction"

    def _note_copy(self, key: str, thread: str, threads: "_Threads", side: bool) -> None:
        """A session that opens with all of another's replies goes on with it. With some, it is a fork."""
        if thread in threads.begun:
            return
        original = self._ended_by.get(key)
        if original and self._latest[original] == key and not side:
            threads.continued[thread], threads.events[thread] = original, "resume"
        else:
            threads.continued.pop(thread, None)
            threads.events[thread] = "fork"

    def _finished(self, source: Source, replies: dict[str, _Reply], count: int) -> Iterator[Call]:
        for key in list(islice(replies, count)):
            reply = replies.pop(key)
            call, message = reply.call, reply.message
            call.after = _AFTER.get(self._stopped.get(call.conversation)) or ""
            self._stopped[call.conversation] = message.stop_reason
            if reply.provisional and message.usage:
                message.usage.output_tokens = None
            call.usage = _plain_usage(message, message.usage) if message.usage else None
            if call.usage is None:
                try:
                    _read_in_full(call, message)
                except UnreadableError as error:
                    source.problem(reply.line, str(error))
                source.checked(call, reply.line)
            yield call


class _Threads:
    """The conversations in one file: the main one, and one for each sub-agent."""

    def __init__(self, name: str) -> None:
        self.events: dict[str, Event] = {}
        """What has happened since a thread's last call."""
        self.continued: dict[str, str] = {}
        self.begun: set[str] = set()
        self._name = name
        self._chains: dict[str | None, str] = {}

    def of(self, line: _Line) -> str:
        session = line.session_id or line.stream_session or self._name
        if not (line.is_sidechain or line.stream_parent):
            return session
        if not (agent := line.agent_id or line.stream_parent):
            # Older releases give a sub-agent no id, so it is known by the line that its chain starts at.
            agent = (line.parent_uuid and self._chains.get(line.parent_uuid)) or line.uuid or "side"
            self._chains[line.uuid] = agent
        return f"{session}/{agent}"


def _merged(earlier: _Message, later: _Message) -> _Message:
    """The later line wins, but a null erases nothing and a replayed placeholder replaces no real count."""
    old, new = earlier.usage, later.usage
    if old is None or new is None:
        return later if old is None else earlier
    if new.output_tokens is not None and new.output_tokens < (old.output_tokens or 0):
        return earlier
    later.usage = _Usage(*(a if b is None else b for a, b in zip(astuple(old), astuple(new), strict=True)))
    return later


def _settle_output(replies: dict[str, _Reply], thread: str, reported: Raw) -> None:
    """A stream counts a turn's output only at its end. The last call takes what placeholders leave out."""
    turn = [reply for reply in replies.values() if reply.provisional and reply.call.conversation == thread]
    usages = [reply.message.usage for reply in turn if reply.message.usage]
    try:
        output = decode(reported, _Pass).output_tokens
    except InputError:
        return
    earlier = sum(usage.output_tokens or 0 for usage in usages[:-1])
    if usages and output is not None and output >= earlier:
        usages[-1].output_tokens = output - earlier
        for reply in turn:
            reply.provisional = False


def _plain_usage(message: _Message, usage: _Usage) -> Usage | None:
    """The usual reply, at a fraction of the dialect's cost. None when it is unusual or impossible."""
    plain, read, written = (
        usage.input_tokens,
        usage.cache_read_input_tokens,
        usage.cache_creation_input_tokens,
    )
    if (
        plain is None
        or read is None
        or written is None
        or not (total := plain + read + written)
        or usage.service_tier not in ("standard", None)
        or usage.speed not in ("standard", None)
        or usage.inference_geo not in (None, "", "global", "not_available")
        or (usage.iterations and not _repeats_totals(usage, usage.iterations))
        or usage.output_tokens_details
        or (usage.server_tool_use and any(usage.server_tool_use.values()))
        or message.diagnostics
        or message.stop_reason == "refusal"
    ):
        return None
    split = usage.cache_creation
    short, long = (
        (split.ephemeral_5m_input_tokens, split.ephemeral_1h_input_tokens) if split else (written, 0)
    )
    if short is None or long is None or short + long != written:
        return None
    if plain < 0 or read < 0 or short < 0 or long < 0 or (usage.output_tokens or 0) < 0:
        return None
    writes = {_SHORT: short} if short else {}
    if long:
        writes[HOUR] = long
    return Usage(total, read, writes, usage.output_tokens)


def _repeats_totals(usage: _Usage, iterations: list[dict[str, Any]]) -> bool:
    if len(iterations) != 1 or iterations[0].get("type") != "message":
        return False
    try:
        return astuple(msgspec.convert(iterations[0], _Pass, strict=False)) == astuple(usage)[:5]
    except msgspec.ValidationError:
        return False


def _read_in_full(call: Call, message: _Message) -> None:
    from cacheeval.dialects import DIALECTS
    from cacheeval.dialects.wire import RESPONSE

    with RESPONSE:
        response = DIALECTS["anthropic"].response(msgspec.to_builtins(message))
    usage, call.miss_reason = response.usage, response.miss_reason
    # Behind a proxy that reports no usage, Claude Code logs zeros.
    call.usage = usage if usage and (usage.total or usage.output or usage.read) else None
