"""A service's keys: `ready`, `request` and the places in a reply that they name."""

import re
from functools import cache
from typing import Any

from cacheeval.suite import values
from cacheeval.suite.document import Node, shown
from cacheeval.suite.model import Opening, Request

FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")
_STEP = re.compile(r"""\.([^\s.\[\]*]+)|\[(-?\d{1,9})\]|\[(?:'([^']*)'|"([^"]*)")\]""")
_HEADER = r"[\w!#$%&'*+.^`|~-]+"


@cache
def json_steps(path: str) -> tuple[str | int, ...] | None:
    """The keys and indexes of `$.choices[0]['a b']`. None: it is no such path."""
    if not re.fullmatch(rf"\$(?:{_STEP.pattern})*", path):
        return None
    return tuple(int(step[2]) if step[2] else step[step.lastindex or 0] for step in _STEP.finditer(path))


def url_path(node: Node) -> str:
    if not re.fullmatch(r"/\S*", text := values.os_text(node.uncut())):
        raise node.error(f"{node.label} must be a path on the service, such as /chat, not {shown(text)}")
    return text


def read_request(node: Node) -> Request:
    found = node.fields(Request.__struct_fields__)
    if "answer" in found and "deltas" in found:
        raise found["deltas"].key_error("the answer comes from `answer` or from `deltas`, not both")
    readers = {
        "path": url_path,
        "body": _body,
        "headers": _headers,
        "session": _session,
        "open": _opening,
        "where": _where,
    }
    stated: dict[str, Any] = {key: readers.get(key, _json_path)(item) for key, item in found.items()}
    request = Request(**stated)
    if not re.search(r"\{(prompt|messages|ui_messages)\}", f"{request.path} {request.body}"):
        raise node.key_error("`request` sends the user's text nowhere: put {prompt} or {messages} in `body`")
    if request.session and "{session}" in (request.open or request).path.partition("?")[0]:
        raise node.key_error(
            "the first path needs the {session} that its own reply gives: add `open` for that"
        )
    return request


def _opening(node: Node) -> Opening:
    found = node.fields(("path", "body"), ["path"])
    return Opening(url_path(found["path"]), _body(found["body"]) if "body" in found else {})


def _body(node: Node) -> Any:
    _refuse_bare_placeholder(node)
    return values.data(node)


def _refuse_bare_placeholder(node: Node) -> None:
    """YAML reads `message: {prompt}` as a mapping, which would be sent as {"prompt": null}."""
    if isinstance(node.value, str):
        return
    if isinstance(node.value, dict) and len(node.value) == 1:
        [(key, item)] = node.value.items()
        if item.value == "" and item.plain:
            raise node.error(f'YAML reads {{ as the start of a mapping, so write "{{{key}}}" in quotes')
    for item in node.value.values() if isinstance(node.value, dict) else node.value:
        _refuse_bare_placeholder(item)


def _headers(node: Node) -> dict[str, str]:
    for name, item in node.entries().items():
        if not re.fullmatch(_HEADER, name, re.ASCII):
            raise item.key_error(f"{shown(name)} is not a header's name")
    return {name: values.os_text(item.uncut(), blank=True) for name, item in node.entries().items()}


def _where(node: Node) -> dict[str, str]:
    for place, item in node.entries().items():
        if place != "event" and json_steps(place) is None:
            raise item.key_error(f"{shown(place)} must be `event` or a path such as $.type")
    return {place: item.text() for place, item in node.entries().items()}


def _json_path(node: Node) -> str:
    if json_steps(text := node.text()) is None:
        raise node.error(
            f"{node.label} must be a path such as $.reply or $.items[-1].text, not {shown(text)}"
        )
    return text


def _session(node: Node) -> str:
    if json_steps(text := node.text()) is None and not re.fullmatch(rf"(header|cookie):{_HEADER}", text):
        raise node.error(
            f"`session` must be a path such as $.id, header:NAME or cookie:NAME, not {shown(text)}"
        )
    return text
