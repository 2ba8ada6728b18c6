"""Keeps credentials that travel in a body out of storage."""

import re

from cacheeval.core.errors import UnreadableError
from cacheeval.dialects.wire import REQUEST, Body, listed

REDACTED = "[redacted]"
_SECRET_KEYS = ("authorization_token", "authorization", "headers")
_SUSPECT = re.compile(rb'"(?:authorization|headers")')
_SECRET_VALUE = re.compile(
    rb'("(?:authorization(?:_token)?|headers)"\s*:\s*)(?:"(?:[^"\\]|\\.)*+"?|\{[^}]*+\}?)'
)


def redact_body(body: bytes) -> bytes:
    """A request without its MCP servers' credentials: the same object when it has none."""
    if not _SUSPECT.search(body) or b"mcp" not in body:
        return body
    try:
        with REQUEST:
            edited = Body(body)
            for name in ("mcp_servers", "tools", "input"):
                if edited.mentions(name, b'"authorization') or edited.mentions(name, b'"headers"'):
                    entries = edited.get(name)
                    if _redact(listed(entries)):
                        edited.set(name, entries)
            return edited.to_bytes()
    except UnreadableError:
        return _SECRET_VALUE.sub(rb'\1"[redacted]"', body)


def _redact(entries: list[object]) -> bool:
    """Blank the secrets of these servers or tools, and of tools nested in them. True if there were any."""
    found = False
    for entry in entries:
        if isinstance(entry, dict):
            for key in _SECRET_KEYS:
                if secret := entry.get(key):
                    entry[key] = dict.fromkeys(secret, REDACTED) if isinstance(secret, dict) else REDACTED
                    found = True
            found |= _redact(listed(entry.get("tools")))
    return found
