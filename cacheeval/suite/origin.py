"""An upstream's address. The real key is sent there, so none of its parts is guessed."""

import re
from urllib.parse import urlsplit

from cacheeval.core.errors import InputError

LOOPBACK = ("127.0.0.1", "localhost", "::1")
_EXAMPLE = "an origin such as http://127.0.0.1:8080"
_LABEL = re.compile(r"\w([\w-]*\w)?")


def checked_origin(upstream: str) -> str:
    upstream = upstream.strip()
    if re.search(r"\$[{(A-Za-z_]|[{}]", upstream):
        raise InputError(f"the upstream holds a variable that nothing has filled in; give {_EXAMPLE}")
    try:
        parts = urlsplit(upstream)
        valid = parts.scheme in ("http", "https") and parts.port != 0 and not re.search(r"\s", upstream)
    except ValueError:
        valid = False
    if not valid:
        raise InputError(f"the upstream must be {_EXAMPLE}")
    if "@" in parts.netloc or "?" in upstream or "#" in upstream:
        raise InputError(
            "the upstream may hold no user, password or query: the key comes from the environment"
        )
    labels = [] if parts.netloc.startswith("[") else (parts.hostname or "").removesuffix(".").split(".")
    for part, is_missing in (
        ("its host, or a part of it", not all(map(_LABEL.fullmatch, labels))),
        ("the port after its `:`", parts.netloc.endswith(":")),
        ("a part of its path", "//" in parts.path.rstrip("/")),
    ):
        if is_missing:
            raise InputError(f"the upstream lacks {part}, as when a variable is unset; give {_EXAMPLE}")
    # The agent's own path begins with the API's version.
    return upstream.rstrip("/").removesuffix("/v1")
