"""Keeps credentials that travel in a body out of storage."""

import re

from cacheeval.core.errors import UnreadableError
from cacheeval.dialects.wire import REQUEST, Body, dig, listed

REDACTED = "[redacted]"
_OF_SERVERS = "authorization(?:_token)?|headers"
_OF_TOOLS = "api_?[kK]ey(?:_?[sS]tring)?|(?:access|id)_?[tT]oken|domain_secrets"
_SECRET_KEY = re.compile(f"{_OF_SERVERS}|{_OF_TOOLS}|transform|env")
_SUSPECT = re.compile(f'"({_OF_SERVERS}|{_OF_TOOLS}|environment)"'.encode())
_SECRET_VALUE = re.compile(
    rb'("(?:%b)"\s*:\s*)(?:"(?:[^"\\]|\\.)*+"?|\{[^}]*+\}?|\[[^]]*+\]?)' % _SECRET_KEY.pattern.encode()
)
_SETTINGS = ("mcp_servers", "tools", "environment", "generateContentRequest")
_HISTORIES = ("input", "items")
_TOOLS_IN_AN_ITEM = ("tools", "added_tools", "removed_tools")
_AGENTS_OWN = re.compile("parameters|schema|examples|declarations|^function$", re.IGNORECASE)
"""Keys under which the same words name a function's arguments."""


def redact_body(body: bytes) -> bytes:
    """A request without the credentials of the provider's tools: the same object when it has none."""
    if not (suspects := set(_SUSPECT.findall(body))):
        return body
    try:
        with REQUEST:
            edited = Body(body)
            for name in (*_SETTINGS, *_HISTORIES):
                if name == "environment" or any(edited.mentions(name, b'"%b"' % key) for key in suspects):
                    holders = value = edited.get(name)
                    if name in _HISTORIES:
                        holders = [dig(item, key) for item in listed(value) for key in _TOOLS_IN_AN_ITEM]
                    if _redact(holders):
                        edited.set(name, value)
            return edited.to_bytes()
    except UnreadableError:
        return _SECRET_VALUE.sub(rb'\1"[redacted]"', body)


def _redact(value: object) -> bool:
    """Blank the secrets anywhere in these servers or tools. True if there were any."""
    if isinstance(value, list):
        return sum(map(_redact, value)) > 0
    found = False
    if isinstance(value, dict):
        for key, inner in value.items():
            if inner and _SECRET_KEY.fullmatch(key):
                value[key] = dict.fromkeys(inner, REDACTED) if isinstance(inner, dict) else REDACTED
                found = True
            elif not _AGENTS_OWN.search(key):
                found |= _redact(inner)
    return found
