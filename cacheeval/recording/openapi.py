"""A service's `request`, as its OpenAPI page implies it. FastAPI serves one unless told not to."""

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from cacheeval.suite.model import Opening, Request
from cacheeval.suite.service import FORMS
from cacheeval.suite.variables import vars_in
from cacheeval.versions.packages.manifests import at

PAGE = "/openapi.json"

# Each from the likeliest name down, in lower case without punctuation.
_PROMPTS = (
    *("messages", "message", "newmessage", "prompt", "question", "query", "userinput", "usermessage"),
    *("input", "text", "content", "parts"),
)
_ANSWERS = ("reply", "answer", "response", "output", "result", "message", "content", "text")
_SESSION = re.compile(r"x?(session|thread|conversation|chat)(id)?")
# `import` calls this var `customer`, and only under that name does a run see what customers share.
_CUSTOMER = re.compile(r"x?(customer|user)(id)?")
# A server of several agents is told which one is meant.
_AGENT = re.compile(r"(app|agent|assistant|bot|graph)(name|id)?")
_CHAT_PATH = re.compile(r"chat|agent|ask|message|invoke|quer|complet|run")
_STREAM_PATH = re.compile(r"stream|(?<![a-z])sse")
_PARAMETER = re.compile(r"\{([^{}]*)\}")
_PLAIN = {"integer": 1, "number": 1, "boolean": False, "array": [], "object": {}}
_DEEPEST = 5


class _Post(NamedTuple):
    route: str
    """The path as the page has it."""
    request: Request
    is_turn: bool
    fields: tuple[str, ...]
    """Of its reply, if the page has them."""


def requests_in(page: Any, known: Collection[str] = ()) -> list[Request]:
    """One for each POST that takes a user's text, the likeliest first. `known` are the vars with a value."""
    posts = list(_posts(page, known))
    turns = sorted((post for post in posts if post.is_turn), key=_rank)
    openings = sorted(filter(_opens, posts), key=lambda post: (not _has_session(post.request), _rank(post)))
    return [_opened(post.request, openings) for post in turns]


def _opened(turn: Request, openings: list[_Post]) -> Request:
    """An opening is sent with the turn's headers, so it must take the same kind of body."""
    kind = turn.headers.get("Content-Type")
    for post in openings if _has_session(turn) else ():
        first, opening = post.request, Opening(post.request.path, post.request.body)
        if first.body and first.headers.get("Content-Type") != kind:
            continue
        if _has_session(first):
            return replace(turn, open=opening)
        if set(vars_in(first)) <= set(vars_in(turn)):  # One that needs more is likely a login.
            ids = (name for name in post.fields if _SESSION.fullmatch(_plain(name)) and "id" in name.lower())
            return replace(turn, open=opening, session=f"$.{next(ids, 'id')}")
    return turn


def _has_session(request: Request) -> bool:
    return "{session}" in repr(request)


def other_id_places(request: Request) -> list[str]:
    """Where a page does not describe the reply to POST /threads, that may have `thread_id` for `id`."""
    if not (request.open and request.session == "$.id"):
        return []
    kind = _kind_of(request.open.path.partition("?")[0])
    return [f"$.{kind}_id", f"$.{kind}Id"]


def with_customer_as(request: Request, name: str) -> Request:
    """Its var of that name becomes `customer`."""
    return request.with_texts(lambda text, _: text.replace(_var(name), _var("customer")))


def agent_lists(page: Any) -> dict[str, str]:
    """For each kind of agent, such as `app`, the path whose GET lists those that the server has."""
    return {
        kind[1]: path
        for path, methods in sorted(at(page, "paths").items(), key=lambda each: -len(each[0]))
        if at(methods, "get") and "{" not in path
        if (last := re.search(r"([a-z]+)s/?$", path)) and (kind := _AGENT.fullmatch(last[1]))
    }


def agents_in(listed: Any) -> list[str]:
    """The names in such a list. It holds names, or objects, or is keyed by them."""
    if isinstance(listed, dict):
        listed = next((each for each in listed.values() if isinstance(each, list)), list(listed))
    names = (at(each, "id") or at(each, "name") or each for each in listed)
    return [name for name in names if isinstance(name, str)]


def under(request: Request, path: str) -> Request | None:
    """At the path that the user gave, if it is that request's. Either may have a parameter in a segment."""
    route, mark, query = request.path.partition("?")
    own, given = route.split("/"), path.split("/")
    if len(own) != len(given) or any(a != b and "{" not in a for a, b in zip(own, given, strict=True)):
        return None
    segments = (a if re.fullmatch(r"\{\w+\}", b) else b for a, b in zip(own, given, strict=True))
    return replace(request, path="/".join(segments) + mark + query)


def _rank(post: _Post) -> tuple[bool, int, bool, int]:
    """The fewer words a path has for something else, as in /chat/feedback or /eval-runs, the likelier."""
    words = re.findall(r"[a-z\d]+", _PARAMETER.sub("", post.route).lower())
    chat, stream = ([word for word in words if each.search(word)] for each in (_CHAT_PATH, _STREAM_PATH))
    return not chat, sum(word not in (*chat, *stream) for word in words), bool(stream), len(words)


def _opens(post: _Post) -> bool:
    """It makes a conversation, as POST /sessions/ID or POST /threads does."""
    return bool(_SESSION.fullmatch(_kind_of(post.route))) and not post.is_turn


def _kind_of(route: str) -> str:
    """What a collection holds: `thread` for /api/threads. Empty for any other route."""
    *_, last = _PARAMETER.sub("", route).rstrip("/").split("/")
    return _plain(last[:-1]) if last.endswith("s") else ""


def _posts(page: Any, known: Collection[str]) -> Iterator[_Post]:
    for path, methods in at(page, "paths").items():
        if not (post := at(methods, "post")) or post.get("deprecated"):
            continue
        content = at(post, "requestBody.content")
        kind = next((kind for kind in ("application/json", *FORMS) if kind in content), "")
        schema = _resolved(at(content, f"{kind}.schema"), page)
        given = [_resolved(each, page) for each in (*at(methods, "parameters"), *at(post, "parameters"))]
        queried = _likeliest([each["name"] for each in given if each["in"] == "query"], _PROMPTS[1:])
        query, headers, filled = [], {"Content-Type": kind} if kind in FORMS else {}, path
        for each in given:
            name = each["name"]
            value = "{prompt}" if name == queried and not schema else _placeholder(name)
            if not (each.get("required") or value == "{prompt}" or _is_worth_sending(name, known)):
                continue
            if each["in"] == "path":
                filled = filled.replace(f"{{{name}}}", value)
            elif each["in"] == "query":
                query.append(f"{name}={value}")
            elif each["in"] == "header":
                headers[name] = value
        success = at(post, "responses.200") or at(post, "responses.201")
        reply = _resolved(at(success, "content.application/json.schema"), page)
        answer = _likeliest(
            [n for n, s in _fields(reply, page).items() if s.get("type") == "string"], _ANSWERS
        )
        address = filled + ("?" + "&".join(query) if query else "")
        body = _body(schema, page, known, 0, _turn(schema, page, known, 0) or _only_text(schema, page))
        request = Request(address, body, headers, answer and f"$.{answer}")
        is_turn = bool(re.search(r"\{(prompt|messages)\}", f"{address} {body}"))
        yield _Post(path, request, is_turn, tuple(_fields(reply, page)))


def _turn(schema: Any, page: Any, known: Collection[str], depth: int) -> dict[str, Any]:
    """The field that takes the user's text, however deep in it that goes, with its value."""
    fields = _fields(schema, page) if depth < _DEEPEST else {}
    named = [name for word in _PROMPTS for name in fields if _plain(name) == word]
    for name in (*named, *(name for name in at(schema, "required") if name in fields and name not in named)):
        each = fields[name]
        is_list = each.get("type") == "array"
        inner = _resolved(each.get("items"), page) if is_list else each
        if name in named and _is_text(each):
            return {name: "{prompt}"}
        if name == "messages" and is_list and ("content" in _fields(inner, page) or not _fields(inner, page)):
            return {name: "{messages}"}
        if turn := _turn(inner, page, known, depth + 1):
            body = _body(inner, page, known, depth + 1, turn)
            return {name: [body] if is_list else body}
    return {}


def _only_text(schema: Any, page: Any) -> dict[str, Any]:
    """Where no name tells, the one text that it needs is taken for the user's."""
    texts = [
        name
        for name, each in _fields(schema, page).items()
        if name in at(schema, "required") and _is_text(each) and _placeholder(name) == _var(name)
        if not _plain(name).endswith(("id", "name"))
    ]
    return {texts[0]: "{prompt}"} if len(texts) == 1 else {}


def _body(schema: Any, page: Any, known: Collection[str], depth: int, turn: dict[str, Any]) -> dict[str, Any]:
    """Its required fields, `turn`, and any that say whose conversation it is."""
    body: dict[str, Any] = {}
    for name, each in _fields(schema, page).items() if depth < _DEEPEST else ():
        if name in turn:
            body[name] = turn[name]
        elif name == "role" and turn:
            body[name] = "user"
        elif _is_text(each) and _is_worth_sending(name, known):
            body[name] = _placeholder(name)
        elif name not in at(schema, "required"):
            continue
        elif at(each, "properties"):
            body[name] = _body(each, page, known, depth + 1, {})
        else:
            fixed = [each["const"]] if "const" in each else at(each, "enum")
            body[name] = next(iter(fixed), _PLAIN.get(str(each.get("type")), _placeholder(name)))
    return body


def _is_text(schema: Any) -> bool:
    return schema.get("type") == "string" and not {"enum", "const", "contentMediaType"} & schema.keys()


def _is_worth_sending(name: str, known: Collection[str]) -> bool:
    """Though it is optional. Without the customer, a run would not see what customers stop sharing."""
    return _placeholder(name) in ("{session}", *map(_var, ("customer", *known)))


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
    if agent := _AGENT.fullmatch(_plain(name)):  # One var, whether it is `appName` here or `app_name` there.
        return _var(agent[1])
    return _var("customer" if _CUSTOMER.fullmatch(_plain(name)) else name)


def _var(name: str) -> str:
    """A header's, such as X-Account-Id, is named as a column of cases would be."""
    if "-" in name:
        name = name.lower().removeprefix("x-")
    return "{vars." + re.sub(r"\W", "_", name) + "}"


def _likeliest(names: list[str], usual: tuple[str, ...]) -> str | None:
    return next((name for word in usual for name in names if _plain(name) == word), None)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
