"""What a request lets the provider's own tools do, and the limits that can be put on them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cacheeval.core.prompt import Json, Prompt
from cacheeval.dialects import fees
from cacheeval.dialects.routes import path_of
from cacheeval.dialects.wire import Body, count, decode, dig, listed, mapping, string

LOOP_TURNS = 10
"""Where Claude pauses its loop of tool calls. Assumed of any loop that takes no limit."""
_GEMINI_QUERIES = 32
_SESSIONS = 3
"""Of a container, in a call that lasts an hour."""
_SEARCH_TOKENS, _PAGE_TOKENS, _RESULT_TOKENS = 15_000, 50_000, 5000
_TOKENS_PER_CALL = 16
"""The least output in which a model can call a tool."""
_TAKES_MAX_TOOL_CALLS = ("", "openai", "azure", "openrouter")

_KINDS = {
    "web_search": ("web_search", _SEARCH_TOKENS),
    "web_search_preview": ("web_search", _SEARCH_TOKENS),
    "x_search": ("x_search", _SEARCH_TOKENS),
    "file_search": ("file_search", _SEARCH_TOKENS),
    "retrieval": ("file_search", _SEARCH_TOKENS),
    "image_generation": ("image", _RESULT_TOKENS),
    # Google does not bill what these find as input.
    **dict.fromkeys(("google_search", "google_search_retrieval", "enterprise_web_search"), ("web_search", 0)),
    "google_maps": ("maps_search", 0),
    **dict.fromkeys(("parallel_ai_search", "exa_ai_search"), ("other_tool", _SEARCH_TOKENS)),
    **dict.fromkeys(("web_fetch", "fetch_url", "url_context"), ("", _PAGE_TOKENS)),
    **dict.fromkeys(("code_execution", "code_interpreter", "shell", "advisor"), ("", _RESULT_TOKENS)),
    **dict.fromkeys(("mcp", "mcp_toolset", "mcp_server", "mcp_servers"), ("", _RESULT_TOKENS)),
    **dict.fromkeys(("tool_search", "tool_search_tool_regex", "tool_search_tool_bm25"), ("", 1000)),
}
"""Each tool's fee, and the tokens that one result is assumed to add to the prompt at most."""
_TAKE_MAX_USES = ("web_search", "web_fetch", "advisor")
_UNSIZED = ("web_fetch", "fetch_url", "url_context", "mcp", "mcp_toolset", "mcp_server", "mcp_servers")
"""A third party decides how much these return."""
_OWN_LOOP = re.compile(r"sonar-deep|deep-research|(^|/)compound")
"""Models that search for as long as they see fit."""
_DECORATION = re.compile(r"^openrouter:|_20[\d_]+$")
_CAPITAL = re.compile("(?=[A-Z])")


class ServerTool(NamedTuple):
    fee: str
    uses: int | None
    """The most in one request. None when that is so only once `limited` has set a limit."""
    result_tokens: int
    advisor: str = ""
    """The model that each use asks."""
    max_output: int | None = None
    """The advisor's."""
    assumed: str = ""
    """Its name, where `uses` is a guess at fees that the request cannot limit."""


class Allowance(NamedTuple):
    tools: tuple[ServerTool, ...] = ()
    once: tuple[tuple[str, int], ...] = ()
    """Fees that do not grow with the number of calls."""
    shared: bool = False
    """The tools' uses come out of one limit, and each can take a turn of its own."""
    unbounded: str = ""
    """The name of a tool whose cost no limit in the request can bound."""


def allowance(prompt: Prompt, url: str, body: bytes, provider: str) -> Allowance:
    if path_of(url).endswith("/compact"):
        return Allowance()
    request = Body(body)
    stated = [decode(block.text) for block in prompt.blocks if block.kind == "tool"]
    if request.mentions("tools", b"defer_loading"):  # These are in no block.
        stated += (tool for tool in listed(request.get("tools")) if tool.get("defer_loading"))
    offered = [(kind, tool) for tool in stated if (kind := _kind(tool, prompt.dialect))]
    tools = [_allowed(kind, tool, prompt, provider) for kind, tool in offered]
    once = [
        ("container", fees.gigabytes(tool) * _SESSIONS)
        for kind, tool in offered
        if kind in ("code_interpreter", "shell") and provider != "x-ai"
    ]
    if fees.PAID_BY_REQUEST.search(prompt.model):
        once.append(("request", 1))
    elif prompt.dialect.startswith("openai"):
        tools += _searches_unasked(prompt.model, request)
    unsized = next((kind for kind, _ in offered if kind in _UNSIZED), "")
    if prompt.dialect == "anthropic" and request.has("mcp_servers") and listed(request.get("mcp_servers")):
        unsized = "mcp_servers"
    elif prompt.dialect == "bedrock-converse" and any(t.get("name") == "nova_grounding" for t in stated):
        unsized = "nova_grounding"
    if offered and _takes_max_tool_calls(prompt, url, provider):
        most = count(request.get("max_tool_calls"))
        # Only a tool search, which the agent needs to find its own tools, is left without a limit.
        if most is not None or any(kind != "tool_search" for kind, _ in offered):
            tools = [tool._replace(uses=most if most is None else max(0, most)) for tool in tools]
            return Allowance(tuple(tools), tuple(once), shared=True, unbounded=unsized)
    unlimited = next((tool.assumed for tool in tools if tool.assumed), "")
    own_loop = "built-in search" if _OWN_LOOP.search(prompt.model) else ""
    return Allowance(tuple(tools), tuple(once), unbounded=unsized or unlimited or own_loop)


def limited(allowed: Allowance, body: bytes, uses: int | None, advice: int | None) -> bytes:
    """The request with `uses` and an advisor's output of `advice` wherever it states no limit of its own."""
    request = Body(body)
    if allowed.shared:
        if uses is not None:
            request.set("max_tool_calls", uses)
        return request.to_bytes()
    tools, before = listed(request.get("tools")), listed(request.get("tools"))
    for tool in tools:
        if (options := _limit_holder(tool)) is None:
            continue
        wanted = {"max_uses": uses, "max_tokens": advice if tool["type"].startswith("advisor") else None}
        options |= {name: most for name, most in wanted.items() if most and options.get(name) is None}
        if options and options is not tool:
            tool["parameters"] = options
    if tools != before:
        request.set("tools", tools)
    return request.to_bytes()


def _kind(tool: Json, dialect: str) -> str:
    """Empty for a tool that the agent runs."""
    if dialect == "gemini":
        name = _CAPITAL.sub("_", string(tool.get("name"))).lower() if "options" in tool else ""
    else:
        name = string(tool.get("type"))
    kind = _DECORATION.sub("", name)
    local = kind == "shell" and dig(tool, "environment", "type") in (None, "local")
    if local or tool.get("execution") == "client":
        return ""
    return kind if kind in _KINDS or name.startswith("openrouter:") else ""


def _limit_holder(tool: Json) -> Json | None:
    """The object that takes a tool's `max_uses`. Claude's tools have a name as well as a dated type."""
    name = string(tool.get("type"))
    if name == "openrouter:web_search":
        return mapping(tool.get("parameters"))
    return tool if "name" in tool and "_20" in name and _DECORATION.sub("", name) in _TAKE_MAX_USES else None


def _allowed(kind: str, tool: Json, prompt: Prompt, provider: str) -> ServerTool:
    fee, tokens = _KINDS.get(kind, ("other_tool", _SEARCH_TOKENS))
    if kind == "web_search_preview":
        fee = fees.search_fee(prompt.model, [kind])
    elif kind == "code_interpreter" and provider == "x-ai":
        fee = "code_run"
    if (options := _limit_holder(tool)) is not None:
        uses, advice = count(options.get("max_uses")), count(options.get("max_tokens"))
        tokens = max(0, count(options.get("max_content_tokens")) or tokens)
        advisor = string(tool.get("model") or prompt.model) if kind == "advisor" else ""
        return ServerTool(fee, uses and max(0, uses), tokens, advisor, advice and max(0, advice))
    if fee:
        return ServerTool(fee, LOOP_TURNS if tokens else _GEMINI_QUERIES, tokens, assumed=kind[:40])
    room = LOOP_TURNS if prompt.max_output is None else max(0, prompt.max_output) // _TOKENS_PER_CALL
    return ServerTool("", min(LOOP_TURNS, room), tokens)


def _searches_unasked(model: str, request: Body) -> Iterator[ServerTool]:
    """Those that a model's name or a setting turns on, with no tool."""
    plugins = [dig(plugin, "id") for plugin in listed(request.get("plugins"))]
    if fees.SEARCH_MODEL.search(model):
        yield ServerTool("web_search", 1, _SEARCH_TOKENS)
    elif "sonar-deep" in model:
        yield ServerTool("web_search", 100, 0)
    elif (
        ":online" in model
        or "web" in plugins
        or any(map(request.has, ("web_search_options", "search_parameters")))
    ):
        yield ServerTool("web_search", LOOP_TURNS, _SEARCH_TOKENS, assumed="web search")


def _takes_max_tool_calls(prompt: Prompt, url: str, provider: str) -> bool:
    """ChatGPT's backend for Codex refuses limits."""
    known = provider in _TAKES_MAX_TOOL_CALLS and "/backend-api/" not in url
    return known and prompt.dialect == "openai-responses"
