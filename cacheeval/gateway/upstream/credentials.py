"""The real key, which takes the dummy's place on the way to the provider."""

import asyncio
import re
from collections.abc import Mapping
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from cacheeval.core.errors import InputError
from cacheeval.gateway.upstream.clouds import Aws, Google, NoCredentialsError
from cacheeval.gateway.upstream.hosts import (
    AWS_ORIGINS,
    AWS_RERANK,
    MARK_HEADER,
    ON_GOOGLE,
    Host,
    company_of,
    find_host,
    operator_of,
)
from cacheeval.gateway.upstream.keys import owners
from cacheeval.suite.model import Provider
from cacheeval.suite.secrets import SHORTEST_SECRET

KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-litellm-api-key")

_UNSENT_HEADERS = (*KEY_HEADERS, MARK_HEADER, "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")
_USUAL_HEADER = {
    "gemini": "x-goog-api-key",
    "vertex": "x-goog-api-key",
    "azure": "api-key",
    "foundry": "x-api-key",
}
_KEY_IN_QUERY = re.compile(r"(?<=[?&])key=[^&]*&?")


def without_key(url: str) -> str:
    return _KEY_IN_QUERY.sub("", url).rstrip("?&") if "key=" in url else url


class Authorised(NamedTuple):
    headers: dict[str, str]
    secrets: tuple[str, ...]
    """What a response must not pass on."""


class Credentials:
    def __init__(self, provider: Provider, environ: Mapping[str, str]) -> None:
        self._provider, self._environ = provider, dict(environ)
        self._routes = {name: Credentials(provider.via(name), environ) for name in provider.routes}
        self._aws, self._google = Aws(), Google()
        self._stated = bool(provider.host or provider.upstream)
        self._owners = owners(provider.key_env or "")
        if provider.key_env and not (self._stated or self._owners):
            raise InputError(
                f"the name {provider.key_env} does not say whose key it is, so it was sent to nobody. "
                "Give its provider's address, as in "
                f"`provider: {{key_env: {provider.key_env}, upstream: https://api.anthropic.com}}`, "
                "or its `host`"
            )
        upstream = provider.upstream or ""
        self.for_own_server = bool(upstream) and not operator_of(upstream)
        known = not upstream or _is_local(upstream) or operator_of(upstream)
        self._stranger = not (known or provider.host or provider.key_env)
        """Nothing says who is behind the upstream, and speaking a vendor's API does not earn it that key."""

    def of(self, vendor: str, model: str) -> "Credentials":
        """Those of the route that such a call takes."""
        return self._routes.get(self._provider.route_of(vendor, model), self)

    def host(self, vendor: str, path: str, headers: Mapping[str, str]) -> Host:
        return find_host(self._provider, self._environ, vendor, path, headers)

    async def authorise(
        self, host: Host, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> Authorised:
        """`headers` with real credentials. Only an upstream of the user's own may go without."""
        kept = {name: value for name, value in headers.items() if name not in _UNSENT_HEADERS}
        if self._stranger:
            return Authorised(kept, ())
        variable, key = self._key(host)
        places = [name for name in KEY_HEADERS if name in headers]
        # Vertex takes an API key only from a client that is set up for one.
        wants_token = host.name == "vertex" and "authorization" in places
        wants_token |= host.name == "bedrock" and path == AWS_RERANK
        try:
            if key and (variable == self._provider.key_env or not wants_token):
                added, secrets = _placed(host, variable, key, places), [key]
            elif host.name in AWS_ORIGINS:
                added, secrets = await asyncio.to_thread(self._aws.sign, host, method, path, kept, body)
            elif host.name in ON_GOOGLE:
                added, secrets = await asyncio.to_thread(self._google.authorise)
            else:
                named = self._provider.key_env
                aside = f" ({named} is not a key for {host.name})" if named and named != variable else ""
                raise NoCredentialsError(
                    f"this mode calls the provider: set {variable}{aside}, or use --mode simulate"
                )
        except NoCredentialsError:
            if operator_of(host.origin) or not self._provider.upstream:
                raise
            added, secrets = {}, []
        return Authorised(kept | added, tuple(text for text in secrets if len(text) >= SHORTEST_SECRET))

    def refusal(self, host: Host, status: int) -> str:
        """Why a run stops when `host` refuses these credentials."""
        variable, key = self._key(host)
        refused = f"the provider refused the key or the account (HTTP {status})"
        if self._stranger:
            return (
                f"{refused}; no key goes to an unknown address until you name one, "
                f"as in `provider: {{key_env: {variable or 'MY_KEY'}}}`"
            )
        if host.name in (*AWS_ORIGINS, *ON_GOOGLE):  # Their credentials may come from no variable.
            return refused
        return f"{refused}; check {variable}" if key else f"{refused}; {variable} is not set"

    def _key(self, host: Host) -> tuple[str, str]:
        """The variable and its value, which is empty if none is set."""
        names = self._variables(host)
        if not names:
            return "", ""
        name = next((name for name in names if self._environ.get(name, "").strip()), names[0])
        key = self._environ.get(name, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{name} holds characters that no key has")
        return name, key

    def _variables(self, host: Host) -> tuple[str, ...]:
        named = self._provider.key_env
        if not named:
            return host.key_variables
        if not self._stated:  # The agent has chosen the host.
            return (named,) if host.name in self._owners else host.key_variables
        companies = set(map(company_of, self._owners))
        if companies and operator_of(host.origin) and company_of(host.name) not in companies:
            instead = host.key_variables[0] if host.key_variables else "a variable of another name"
            raise InputError(
                f"{named} names a key for {self._owners[0]}, so it was not sent to {host.name}. "
                f"Put the key for {host.name} in {instead}, and name that in `key_env`"
            )
        return (named,)


def _is_local(address: str) -> bool:
    name = urlsplit(address).hostname or ""
    try:
        return ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def _placed(host: Host, variable: str, key: str, places: list[str]) -> dict[str, str]:
    """The key in each header where the agent put the dummy, unless the host or the kind of key decides."""
    if host.name in ("bedrock", "bedrock-mantle") or variable.endswith("_TOKEN"):
        places = ["authorization"]
    elif not places or variable in ("AZURE_OPENAI_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY"):
        # On Azure a bearer is an Entra token, and the agent may have used either kind.
        places = [name for name in places if name != "authorization"]
        places = places or [_USUAL_HEADER.get(host.name, "authorization")]
    return {name: f"Bearer {key}" if name == "authorization" else key for name in places}
