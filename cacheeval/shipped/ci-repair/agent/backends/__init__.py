"""One module for each API. Only the chosen one is imported, because an SDK takes most of a second to load."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Protocol

from conversation import AgentError, Conversation, Image, Json, Reply, ToolCall

MODULES = {"anthropic": "claude", "openai": "responses", "openai-chat": "chat", "gemini": "gemini"}
MAX_OUTPUT = int(os.environ.get("AGENT_MAX_OUTPUT") or 16_000)
RETRIES = 4


class Backend(Protocol):
    default_model: str
    small_model: str

    def user(self, parts: Sequence[str | Image]) -> Json:
        """A user message, as a history item."""

    def results(self, calls: list[ToolCall], results: list[str]) -> list[Json]:
        """The answers to one reply's tool calls, as history items."""

    def build(self, chat: Conversation, *, final: bool) -> Json:
        """The SDK call's arguments. Cache markers are added here, to copies, and nowhere else."""

    def send(self, request: Json) -> Reply:
        """Stream one reply."""


def load(sdk: str) -> Backend:
    if sdk not in MODULES:
        raise AgentError(f"unknown SDK {sdk!r}: choose from {', '.join(MODULES)}")
    backend: Backend = import_module(f"backends.{MODULES[sdk]}").Backend()
    return backend


@contextmanager
def without_async_transport() -> Iterator[None]:
    """An SDK that finds aiohttp spends a tenth of its import on it, for a client that is never used here."""
    hidden = sys.modules.setdefault("aiohttp", None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if hidden:
            del sys.modules["aiohttp"]
