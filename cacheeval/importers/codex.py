"""Codex rollouts."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from cacheeval.core.exchange import Call, Event
from cacheeval.dialects.wire import dig
from cacheeval.importers.formats import Kin, Reader
from cacheeval.importers.inclusive import inclusive_usage, provider_id
from cacheeval.importers.source import Source
from cacheeval.importers.values import Count, seconds


class _Tokens(Struct, frozen=True, gc=False):
    input_tokens: Count | None = None
    cached_input_tokens: Count | None = None
    cache_write_input_tokens: Count | None = None
    output_tokens: Count | None = None
    reasoning_output_tokens: Count | None = None


class _Info(Struct, frozen=True, gc=False):
    total_token_usage: _Tokens | None = None
    last_token_usage: _Tokens | None = None


class _Payload(Struct, gc=False):
    type: str | None = None
    info: _Info | None = None
    # Dozens of kinds of payload share these names, not always with the same type.
    role: Any = None
    model: Any = None
    id: Any = None
    cli_version: Any = None
    model_provider: Any = None
    forked_from_id: Any = None
    source: Any = None
    subagent_history_start_ordinal: Any = None


class _Line(Struct, gc=False):
    type: str = ""
    timestamp: str | None = None
    ordinal: int | None = None
    payload: _Payload | None = None


class _Session(Struct, frozen=True):
    id: str
    parent: str = ""
    version: str = ""
    provider: str = ""
    first_ordinal: int = 0
    began: float = 0


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _session(source: Source) -> _Session:
    """The first `session_meta` is the file's own. A fork has its parent's after that."""
    for _, line in islice(source.quietly().records(_Line), 20):
        if line.type == "session_meta" and (meta := line.payload):
            spawner = dig(meta.source, "subagent", "thread_spawn", "parent_thread_id")
            first = meta.subagent_history_start_ordinal
            return _Session(
                _text(meta.id) or source.name,
                _text(meta.forked_from_id) or _text(spawner),
                _text(meta.cli_version),
                provider_id(_text(meta.model_provider)),
                first if isinstance(first, int) else 0,
                seconds(line.timestamp) or 0,
            )
    return _Session(source.name)


class Codex(Reader):
    def __init__(self) -> None:
        self._history: dict[str, set[int]] = {}
        """By session: hashes of the counts in its file, copied ones too."""

    def kin(self, source: Source) -> Kin:
        session = _session(source)
        return Kin(tuple(filter(None, (session.id, session.parent))), (bool(session.parent), session.began))

    def calls(self, source: Source) -> Iterator[Call]:
        session = _session(source)
        earlier = self._history.get(session.id, set()) | self._history.get(session.parent, set())
        own = self._history.setdefault(session.id, set())
        parent_unread = session.parent not in self._history
        model, total, began, copying = "", _Tokens(), None, True
        event: Event = ""
        for number, line in source.records(_Line):
            if (payload := line.payload) is None:
                continue
            if line.type == "turn_context":
                model, began = _text(payload.model) or model, None
            elif line.type == "compacted" or payload.type == "context_compacted":
                event = "compaction"
            elif line.type == "response_item":
                # The count is logged once the call's tools have run, which can be minutes after the call.
                if payload.role == "user":
                    began = None
                elif payload.role in (None, "assistant") and not (payload.type or "").endswith("output"):
                    began = began or line.timestamp
            elif line.type == "session_meta" and payload.id == session.parent and parent_unread:
                # The parent's file is not here, so its other forks must match their copies against this one.
                own = self._history[session.id] = self._history.setdefault(session.parent, own)
            elif payload.type == "token_count" and (info := payload.info):
                now = info.total_token_usage or info.last_token_usage
                if now is None or now == total:
                    continue
                last, total = info.last_token_usage or _difference(now, total), now
                own.add(hash(now))
                inherited = line.ordinal is not None and line.ordinal < session.first_ordinal
                copied = inherited or (copying and hash(now) in earlier)
                at, began = seconds(began or line.timestamp), None
                if copied:
                    event = "fork" if session.parent else ""
                elif usage := inclusive_usage(model, *astuple(last)):
                    call = Call("openai-responses", model, session.provider, usage=usage, at=at, event=event)
                    call.conversation, call.agent_version = session.id, session.version
                    event, copying = "", False
                    yield source.checked(call, number)


def _difference(now: _Tokens, before: _Tokens) -> _Tokens:
    if (now.input_tokens or 0) < (before.input_tokens or 0):
        return now  # The totals started again.
    pairs = zip(astuple(now), astuple(before), strict=True)
    return _Tokens(*(None if new is None else new - (old or 0) for new, old in pairs))
