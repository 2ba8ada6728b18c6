"""The real key, which takes the dummy's place on the way to the provider."""

import asyncio
import re
from collections.abc import Mapping
from typing import NamedTuple

from cacheeval.core.errors import InputError
from cacheeval.dialects import provider_of
from cacheeval.gateway.clouds import Aws, Google, NoCredentialsError
from cacheeval.gateway.hosts import AWS_ORIGINS, MARK_HEADER, ON_GOOGLE, Host, find_host
from cacheeval.suite.model import Provider

KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-litellm-api-key")

_UNSENT_HEADERS = (*KEY_HEADERS, MARK_HEADER, "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")
_USUAL_HEADER = {
    "gemini": "x-goog-api-key",
    "vertex": "x-goog-api-key",
    "azure": "api-key",
    "foundry": "x-api-key",
}
_KEY_IN_QUERY = re.compile(r"(?<=[?&])key=[^&]*&?")
SHORTEST_SECRET = 12
"""A placeholder such as `x` or `none` is no secret, and blanking it would damage replies."""


def without_key(url: str) -> str:
    return _KEY_IN_QUERY.sub("", url).rstrip("?&") if "key=" in url else url


class Authorised(NamedTuple):
    headers: dict[str, str]
    secrets: tuple[str, ...]
    """What a response must not pass on."""


class Credentials:
    def __init__(self, provider: Provider, environ: Mapping[str, str]) -> None:
        self._provider, self._environ = provider, dict(environ)
        self._aws, self._google = Aws(), Google()

    def host(self, vendor: str, path: str, headers: Mapping[str, str]) -> Host:
        return find_host(self._provider, self._environ, vendor, path, headers)

    async def authorise(
        self, host: Host, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> Authorised:
        """`headers` with real credentials. Only an upstream of the user's own may go without."""
        kept = {name: value for name, value in headers.items() if name not in _UNSENT_HEADERS}
        variable, key = self._key(host)
        places = [name for name in KEY_HEADERS if name in headers]
        # Vertex takes an API key only from a client that is set up for one.
        wants_token = host.name == "vertex" and "authorization" in places
        try:
            if key and (self._provider.key_env or not wants_token):
                added, secrets = _placed(host, variable, key, places), [key]
            elif host.name in AWS_ORIGINS:
                added, secrets = await asyncio.to_thread(self._aws.sign, host, method, path, kept, body)
            elif host.name in ON_GOOGLE:
                added, secrets = await asyncio.to_thread(self._google.authorise)
            else:
                raise NoCredentialsError(
                    f"this mode calls the provider: set {variable}, or use --mode simulate"
                )
        except NoCredentialsError:
            if provider_of(host.origin) or not self._provider.upstream:
                raise
            added, secrets = {}, []
        return Authorised(kept | added, tuple(text for text in secrets if len(text) >= SHORTEST_SECRET))

    def refusal(self, host: Host, status: int) -> str:
        """Why a run stops when `host` refuses these credentials."""
        variable, key = self._key(host)
        refused = f"the provider refused the key or the account (HTTP {status})"
        if host.name in (*AWS_ORIGINS, *ON_GOOGLE):  # Their credentials may come from no variable.
            return refused
        return f"{refused}; check {variable}" if key else f"{refused}; {variable} is not set"

    def _key(self, host: Host) -> tuple[str, str]:
        """The variable and its value, which is empty if none is set."""
        names = (self._provider.key_env,) if self._provider.key_env else host.key_variables
        if not names:
            return "", ""
        name = next((name for name in names if self._environ.get(name, "").strip()), names[0])
        key = self._environ.get(name, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{name} holds characters that no key has")
        return name, key


def _placed(host: Host, variable: str, key: str, places: list[str]) -> dict[str, str]:
    """The key in each header where the agent put the dummy, unless the host or the kind of key decides."""
    if host.name in ("bedrock", "bedrock-mantle") or variable.endswith("_TOKEN"):
        places = ["authorization"]
    elif not places or variable in ("AZURE_OPENAI_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY"):
        # On Azure a bearer is an Entra token, and the agent may have used either kind.
        places = [name for name in places if name != "authorization"]
        places = places or [_USUAL_HEADER.get(host.name, "authorization")]
    return {name: f"Bearer {key}" if name == "authorization" else key for name in places}
