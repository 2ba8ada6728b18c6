"""What the agent says and hears, and the one record of it that every request is built from."""

import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class AgentError(Exception):
    """Ends the run with a one-line message."""


@dataclass
class Image:
    media_type: str
    base64: str


@dataclass
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON text."""


@dataclass
class Reply:
    items: list[Json]
    """History items in the API's own form, with reasoning and signatures as received."""
    text: str
    calls: list[ToolCall]
    input_tokens: int


@dataclass
class Conversation:
    """The first four fields are fixed at the start and `history` only grows, which is what a cache needs."""

    sdk: str
    model: str
    system: str
    tools: list[Json]
    history: list[Json] = field(default_factory=list)
    """In the API's own form and without cache markers, so that it is sent again exactly as it was."""
    sent: int = 0
    """How many items the last request held, which is where its cache entry ends."""
    input_tokens: int = 0
    """The size of the last request, as the provider reported it."""
    told: dict[str, str] = field(default_factory=dict)
    """The latest notice on each topic that the history holds."""
    memory: dict[str, str] = field(default_factory=dict)
    inbox_lines: int = 0
    depth: int = 0
    """0 for the user's conversation, 1 for its sub-agents, and so on."""


def _saved_at() -> Path:
    """One conversation is kept for each working directory."""
    return Path.home() / ".ci-repair" / f"{zlib.crc32(bytes(Path.cwd())):08x}.json"


def save(conversation: Conversation) -> None:
    path = _saved_at()
    path.parent.mkdir(mode=0o700, exist_ok=True)
    draft = path.with_suffix(".tmp")
    # Keys stay in their order: sorting those of a tool call would change the prompt.
    draft.write_text(json.dumps(vars(conversation)))
    draft.replace(path)


def load() -> Conversation:
    try:
        return Conversation(**json.loads(_saved_at().read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise AgentError(f"no conversation to resume in this directory: {error}") from error
