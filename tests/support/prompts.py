"""Prompts of stated sizes, for tests of the cache model and of prices."""

from cacheeval.cache.model import CacheModel
from cacheeval.cache.rules import RuleBook
from cacheeval.core.prompt import Prompt, make_block

SONNET, GPT, GEMINI = "claude-sonnet-5-6", "gpt-6.2-sol", "gemini-3.8-flash"


def tool(name, tokens=100, marker=None):
    return make_block("tools", "tool", "", f"tools[{name}]", name, tokens, marker=marker, name=name)


def system(text, tokens=2000, marker=None, path="system[0]"):
    return make_block("system", "text", "system", path, text, tokens, marker=marker)


def said(text, tokens=100, marker=None, *, role="user", kind="text"):
    return make_block("messages", kind, role, f"messages[{text[:20]}]", text, tokens, marker=marker)


def answer(text, tokens=100, marker=None, *, kind="text"):
    return said(text, tokens, marker, role="assistant", kind=kind)


def result(text, tokens=100, marker=None):
    return said(text, tokens, marker, role="tool", kind="tool_result")


def prompt(*blocks, model=SONNET, dialect=None, **fields):
    usual = {"cla": "anthropic", "gem": "gemini"}.get(model[:3], "openai-responses")
    return Prompt(dialect or usual, model, blocks, **fields)


def new_cache(**options):
    return CacheModel(RuleBook(**options))


def reads(*prompts, gap=1, **options):
    """What each prompt reads from one cache, `gap` seconds apart."""
    cache = new_cache(**options)
    return [cache.serve(each, index * gap).read for index, each in enumerate(prompts)]
