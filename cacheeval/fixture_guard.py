"""Stops a client that was made before the `prompt_cache` fixture from calling its real provider."""

import os
import socket
import ssl
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

import pytest

from cacheeval.gateway.upstream.hosts import operator_of
from cacheeval.processes.environment import GATEWAY

_GOOGLES_MODELS = ("generativelanguage.", "aiplatform.", "claude.")


def serves_models(host: str) -> bool:
    """A tool may well use a cloud's other services."""
    operator = operator_of(f"https://{host}")
    return any(name in host for name in _GOOGLES_MODELS) if operator == "google" else bool(operator)


def _stated(environ: Mapping[str, str], gateway: str) -> set[tuple[str, str]]:
    """The hosts and ports to which the user's own variables sent the SDKs."""
    names = (name for name, value in GATEWAY.items() if value.startswith("{gateway}"))
    found = set()
    for address in (environ.get(name, "") for name in names):
        try:
            parts = urlsplit(address)
            if parts.hostname and parts.netloc != urlsplit(gateway).netloc:
                found.add((parts.hostname, str(parts.port or (443 if parts.scheme == "https" else 80))))
        except ValueError:  # No client can have used it.
            continue
    return found


def guard(patch: pytest.MonkeyPatch, gateway: str) -> None:
    """Call it before the variables are changed."""
    stated = _stated(os.environ, gateway)

    def check(host: str | bytes | None, port: object) -> None:
        name = os.fsdecode(host or "").lower()
        if serves_models(name) or (name, str(port)) in stated:
            # This is no `Exception`, so no SDK takes it for an outage and tries again.
            pytest.fail(
                f"a client was about to call {name}, and was stopped. An SDK reads its address when a client "
                "is made: make it inside the test, or set `cacheeval_whole_session = true` "
                "in pytest's settings",
                pytrace=False,
            )

    def before(owner: object, name: str, address: Callable[..., tuple[Any, Any]]) -> None:
        original = getattr(owner, name)

        def checked(*arguments: Any, **options: Any) -> Any:
            check(*address(*arguments, **options))
            return original(*arguments, **options)

        patch.setattr(owner, name, checked)

    before(socket, "getaddrinfo", lambda host, port, *_, **__: (host, port))
    # An address in digits is not looked up, and behind a proxy only the TLS handshake names the host.
    before(socket.socket, "connect", lambda _, to: to[:2] if isinstance(to, tuple) else (None, None))
    for name in ("wrap_socket", "wrap_bio"):
        before(ssl.SSLContext, name, lambda *_, server_hostname=None, **__: (server_hostname, 443))
