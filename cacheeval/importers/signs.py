"""Which format a JSON record is in, by its top-level keys."""

from msgspec import Raw

# A format, as its module and reader, and the sets of top-level keys of which its records have one.
_SIGNS: dict[str, tuple[str, ...]] = {
    "exchanges.ExchangeLines": ("method url request_body", "method url response_body"),
    "watched.Watched": ("cacheeval_watch",),
    "har.Har": ("log",),
    "vcr.Cassette": ("interactions", "http_interactions"),
    "langfuse.Langfuse": (
        *("traceId type startTime", "trace_id type start_time", "id timestamp observations", "data meta"),
        *("id timestamp projectId", "id timestamp project_id"),
    ),
    "langsmith.LangSmith": ("run_type inputs", "run_type start_time", "runs"),
    "codex.Codex": ("timestamp type payload",),
    "gemini_cli.GeminiCli": ("sessionId projectHash", "sessionId startTime", "id type content tokens"),
    "claude_code.ClaudeCode": (
        *("type parentUuid", "type sessionId", "type leafUuid", "type snapshot", "type session_id"),
        *("type message timestamp", "type message uuid", "type message requestId"),
    ),
    "atif.Atif": ("agent steps",),
    "otel.Spans": (
        *("resourceSpans", "batches", "spans", "data"),
        "attributes context",
    ),
    "litellm.LiteLlm": ("call_type", "prompt_tokens startTime", "standard_logging_object"),
}
_KEYS = {name: [(sign, frozenset(sign.split())) for sign in signs] for name, signs in _SIGNS.items()}
_WEAK_SIGNS = {"log": b'"entries"', "data": b'"spans"', "runs": b'"run_type"'}
"""Keys so common that they count only when they hold this."""


def signed(record: dict[str, Raw], expected: str = "") -> str | None:
    """A record that fits several formats is in the `expected` one."""
    present = set(record)
    for name in (expected, *_SIGNS):
        for sign, keys in _KEYS.get(name, ()):
            if present >= keys and (sign not in _WEAK_SIGNS or _WEAK_SIGNS[sign] in bytes(record[sign])):
                return name
    return None
