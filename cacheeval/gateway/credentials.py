"""Where a request goes, and the real key that takes the dummy's place on the way."""

import re
from collections.abc import Mapping

from cacheeval.core.errors import InputError
from cacheeval.dialects import provider_of
from cacheeval.suite.model import Provider

KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-litellm-api-key")

_ORIGINS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com",
    "gemini": "https://generativelanguage.googleapis.com",
}
_KEY_VARIABLES = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "openai": ("OPENAI_API_KEY",),
    "gemini": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    "bedrock": ("AWS_BEARER_TOKEN_BEDROCK",),
    # Hosts that speak another vendor's API must not be sent that vendor's key.
    "azure": ("AZURE_OPENAI_API_KEY",),
    "openrouter": ("OPENROUTER_API_KEY",),
    "deepseek": ("DEEPSEEK_API_KEY",),
}
_KEY_IN_QUERY = re.compile(r"(?<=[?&])key=[^&]*&?")


def without_key(url: str) -> str:
    return _KEY_IN_QUERY.sub("", url).rstrip("?&") if "key=" in url else url


class Credentials:
    def __init__(self, provider: Provider, environ: Mapping[str, str]) -> None:
        self._provider, self._environ = provider, environ
        self._host = provider_of(provider.upstream or "")

    def origin(self, vendor: str) -> str:
        if self._provider.upstream:
            return self._provider.upstream.rstrip("/")
        if vendor not in _ORIGINS:
            raise InputError(f"{vendor} has an address per region: give yours with --upstream")
        return _ORIGINS[vendor]

    def key(self, vendor: str) -> str:
        """Empty only for an upstream of the user's choosing, which may need none."""
        names = _KEY_VARIABLES.get(self._host) or _KEY_VARIABLES[vendor]
        if self._provider.key_env:
            names = (self._provider.key_env,)
        key = next((value for name in names if (value := self._environ.get(name, "").strip())), "")
        if not key and not self._provider.upstream:
            raise InputError(f"this mode calls the provider: set {names[0]}, or use --mode simulate")
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{' or '.join(names)} holds characters that no key has")
        return key

    def authorise(
        self, vendor: str, method: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> dict[str, str]:
        """`headers` with the real key in each place where the agent put the dummy."""
        authorised = {name: value for name, value in headers.items() if name not in KEY_HEADERS}
        if key := self.key(vendor):
            usual = "x-goog-api-key" if vendor == "gemini" else "authorization"
            for name in [name for name in KEY_HEADERS if name in headers] or [usual]:
                authorised[name] = f"Bearer {key}" if name == "authorization" else key
        return authorised
