"""Keeping a cold trial away from what earlier trials cached. No hosted provider offers a flush."""

from cacheeval.core.prompt import Json
from cacheeval.dialects import Edits, provider_of
from cacheeval.suite.model import Provider

_SALT_FIELDS = {"vllm": "cache_salt", "sglang": "cache_salt", "deepseek": "user_id"}


def cold_method(provider: Provider) -> str | None:
    """The request field that isolates a trial on this host, else `nonce`, or None if that is turned off."""
    host = provider.host or provider_of(provider.upstream or "")
    own = "cache_prompt" if host == "llama.cpp" else _SALT_FIELDS.get(host)
    if own and provider.cold != "nonce":
        return own
    return None if provider.cold == "off" else "nonce"


class Isolation:
    """Without a method it changes nothing: a warm trial sends the agent's own prefix."""

    def __init__(self, method: str | None = None, tag: str = "") -> None:
        self._method, self._tag = method, tag

    def edits(self) -> Edits:
        if self._method is None:
            return Edits()
        if self._method == "nonce":
            # Caches match from the first token, so the part that differs comes first.
            return Edits(nonce=f"{self._tag} is this run's number.")
        fields: Json = {self._method: False if self._method == "cache_prompt" else f"cacheeval-{self._tag}"}
        return Edits(fields=fields)

    def answered(self, *, side_call: bool) -> None:
        """llama.cpp isolates one request at a time, and the rest of the trial must read that one."""
        if self._method == "cache_prompt" and not side_call:
            self._method = None
