"""A service's `request`, as its OpenAPI page implies it. FastAPI serves one unless told not to."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from cacheeval.suite.model import Request
from cacheeval.versions.packages.manifests import at

PAGE = "/openapi.json"

# Each from the likeliest name down, in lower case without punctuation.
_PROMPTS = ("messages", "message", "prompt", "question", "query", "userinput", "usermessage", "input", "text")
_ANSWERS = ("reply", "answer", "response", "output", "result", "message", "content", "text")
_SESSION = re.compile(r"x?(session|thread|conversation|chat)(id)?")
# `import` calls this var `customer`, and only under that name does a run see what customers share.
_CUSTOMER = re.compile(r"x?(customer|user)(id)?")
_CHAT_PATH = re.compile(r"chat|agent|ask|message|invoke|quer|complet")
_PLAIN = {"integer": 1, "number": 1, "boolean": False, "array": [], "object": {}}
_DEEPEST = 5


class _Post(NamedTuple):
    request: Request
    rank: tuple[bool, bool, int]


def requests_in(page: Any) -> list[Request]:
    """One for each POST that takes a user's text, the likeliest first."""
    return [post.request for post in sorted(_posts(page), key=lambda post: post.rank)]


def _posts(page: Any) -> Iterator[_Post]:
    for path, methods in at(page, "paths").items():
        if not (post := at(methods, "post")):
            continue
        schema = _resolved(at(post, "requestBody.content.application/json.schema"), page)
        given = [_resolved(each, page) for each in (*at(methods, "parameters"), *at(post, "parameters"))]
        queried = _likeliest([each["name"] for each in given if each["in"] == "query"], _PROMPTS[1:])
        body = _body(schema, page, 0, with_prompt=True)
        if not re.search(r"\{(prompt|messages)\}", repr(body)) and not queried:
            continue
        query, headers, filled = [], {}, path
        for each in given:
            name = each["name"]
            value = "{prompt}" if name == queried and not schema else _placeholder(name)
            if not (each.get("required") or value in ("{session}", "{prompt}")):
                continue
            if each["in"] == "path":
                filled = filled.replace(f"{{{name}}}", value)
            elif each["in"] == "query":
                query.append(f"{name}={value}")
            elif each["in"] == "header":
                headers[name] = value
        reply = _resolved(at(post, "responses.200.content.application/json.schema"), page)
        answer = _likeliest(
            [n for n, s in _fields(reply, page).items() if s.get("type") == "string"], _ANSWERS
        )
        address = filled + ("?" + "&".join(query) if query else "")
        request = Request(address, body if schema else {}, headers, answer and f"$.{answer}")
        yield _Post(request, (not _CHAT_PATH.search(path.lower()), "stream" in path, len(path)))


def _body(schema: Any, page: Any, depth: int, *, with_prompt: bool) -> dict[str, Any]:
    """Its required fields, the one for the user's text, and any for the conversation's id."""
    fields = _fields(schema, page) if depth < _DEEPEST else {}
    texts = [name for name, each in fields.items() if each.get("type") == "string" and "enum" not in each]
    lists = [name for name, each in fields.items() if each.get("type") == "array" and name == "messages"]
    required = [
        name for name in at(schema, "required") if name in texts and _placeholder(name) != "{session}"
    ]
    prompt = _likeliest(texts + lists, _PROMPTS) if with_prompt else None
    if with_prompt and not prompt and len(required) == 1 and not _plain(required[0]).endswith("id"):
        prompt = required[0]
    body: dict[str, Any] = {}
    for name, each in fields.items():
        if name == prompt:
            body[name] = "{messages}" if name in lists else "{prompt}"
        elif name in texts and (_placeholder(name) == "{session}" or name in required):
            body[name] = _placeholder(name)
        elif name not in at(schema, "required"):
            continue
        elif at(each, "properties"):
            body[name] = _body(each, page, depth + 1, with_prompt=with_prompt and not prompt)
        else:
            body[name] = next(iter(at(each, "enum")), _PLAIN.get(str(each.get("type")), _placeholder(name)))
    return body


def _fields(schema: Any, page: Any) -> dict[str, Any]:
    return {name: _resolved(each, page) for name, each in at(schema, "properties").items()}


def _resolved(schema: Any, page: Any) -> Any:
    """Past references, and past the null of an optional field."""
    for _ in range(_DEEPEST):
        if reference := at(schema, "$ref"):
            schema = at(page, reference.removeprefix("#/").replace("/", "."))
        elif choices := at(schema, "anyOf") or at(schema, "oneOf") or at(schema, "allOf"):
            schema = next((each for each in choices if at(each, "type") != "null"), {})
    return schema if isinstance(schema, dict) else {}


def _placeholder(name: str) -> str:
    if _SESSION.fullmatch(_plain(name)):
        return "{session}"
    return "{vars." + ("customer" if _CUSTOMER.fullmatch(_plain(name)) else re.sub(r"\W", "_", name)) + "}"


def _likeliest(names: list[str], usual: tuple[str, ...]) -> str | None:
    return next((name for word in usual for name in names if _plain(name) == word), None)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
