"""What may be kept of headers and addresses. Any of them can carry a credential, so these are allowlists."""

from collections.abc import Mapping

_HEADERS = frozenset(
    (
        *("content-type", "user-agent", "anthropic-version", "anthropic-beta", "openai-beta", "upgrade"),
        *("x-stainless-retry-count", "session_id", "session-id", "x-session-id", "x-session-affinity"),
        *("retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-request-id", "server"),
        *("x-openrouter-cache-status", "x-litellm-cache-key", "x-litellm-model-id"),
        *("x-ms-region", "x-amzn-errortype", "x-grok-conv-id", "anthropic-workspace-id"),
        "x-amzn-bedrock-service-tier",
    )
)
_PARAMETERS = frozenset(("alt", "api-version", "beta", "stream", "updateMask", "update_mask"))


def as_text(value: str) -> str:
    """aiohttp gives bytes that are not UTF-8 as lone surrogates, which can be neither stored nor sent."""
    return value if value.isascii() else value.encode(errors="replace").decode()


def storable(headers: Mapping[str, str]) -> dict[str, str]:
    return {lower: as_text(value) for name, value in headers.items() if (lower := name.lower()) in _HEADERS}


def storable_url(url: str) -> str:
    path, _, query = as_text(url).partition("?")
    kept = "&".join(pair for pair in query.split("&") if pair.partition("=")[0] in _PARAMETERS)
    return f"{path}?{kept}" if kept else path
