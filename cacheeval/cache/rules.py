"""Each model family's cache rules: dated data in rules.toml, which users extend."""

import tomllib
from collections.abc import Sequence
from datetime import date
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from cacheeval.cache.names import plain_name
from cacheeval.core.errors import InputError
from cacheeval.core.prompt import Section

Style = Literal["markers", "messages", "prefix", "units", "none"]
"""Where entries end: at markers; at markers and message ends; at any token; at whole earlier prompts
and at prefixes that two prompts shared; nowhere."""

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]


class Family(Struct, frozen=True):
    """How one model's cache behaves."""

    name: str
    style: Style
    as_of: date | None = None
    """When these rules were last compared with the provider's documentation."""
    provider: str = ""
    """The row of the accuracy table that speaks for it."""
    minimum: int = 0
    """Shorter prefixes are neither written nor read."""
    ttls: tuple[int, ...] = (300,)
    """The lifetimes on offer in seconds, the default first."""
    lookback: int = 0
    """How many positions a lookup tries, counting its own."""
    max_markers: int = 0
    granularity: int = 1
    """Entries end at multiples of this many tokens."""
    hidden_tokens: int = 0
    """The provider's own text in front of the prompt: it fills intervals and is not reported."""
    round_to: int = 1
    """Reported reads are rounded down to a multiple of this."""
    recomputed: int = 0
    """Tokens at the end of a prompt that are never read."""
    unsettled_tail: int = 0
    """The end of an earlier prompt that is read only by a prompt that adds at least as much."""
    best_effort: bool = False
    """The provider may miss on an intact prefix, so a prediction is a ceiling."""
    keeps_thinking: bool = True
    """False when reasoning from before the latest user turn is not rendered."""
    keeps_output: bool = False
    """What the model generated is stored too, and read when it is sent back unchanged."""
    keyed: bool = False
    """Prompts with different cache keys share nothing."""
    system_first: bool = False
    """System text comes before the tools."""
    instructions_last: bool = False
    """Responses `instructions` come after the input and are never cached."""
    skips_billing_header: bool = False
    refuses_markers: bool = False
    """It has no markers, and answers 400 to OpenAI's."""
    invalidates: dict[str, Section] = {}
    """Settings (with all below them: `thinking` covers `thinking.type`) and the first section they cost."""
    ttl_when: dict[str, int] = {}
    """The lifetime in a cache without markers when a request has `setting=JSON`. At 0 it stores nothing."""
    context_window: int | None = None

    @property
    def uses_markers(self) -> bool:
        return self.style in ("markers", "messages")

    @property
    def needs_markers(self) -> bool:
        return self.style == "markers"


class Rule(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """An entry of the data. What it leaves out comes from `like`. The other fields are Family's."""

    match: str | tuple[str, ...] = ()
    """Globs over model names."""
    like: str | None = None
    """The name of a rule, or of a model."""
    name: str | None = None
    since: date | None = None
    """The first day on which it applies."""
    host: Literal["vertex"] | None = None
    """It applies only there."""
    style: Style | None = None
    as_of: date | None = None
    provider: str | None = None
    minimum: Count | None = None
    ttls: Annotated[tuple[Positive, ...], Meta(min_length=1)] | None = None
    lookback: Count | None = None
    max_markers: Count | None = None
    granularity: Positive | None = None
    hidden_tokens: Count | None = None
    round_to: Positive | None = None
    recomputed: Count | None = None
    unsettled_tail: Count | None = None
    best_effort: bool | None = None
    keeps_thinking: bool | None = None
    keeps_output: bool | None = None
    keyed: bool | None = None
    system_first: bool | None = None
    instructions_last: bool | None = None
    skips_billing_header: bool | None = None
    refuses_markers: bool | None = None
    invalidates: dict[str, Section] | None = None
    ttl_when: dict[str, Count] | None = None
    context_window: Positive | None = None

    @property
    def globs(self) -> tuple[str, ...]:
        return (self.match,) if isinstance(self.match, str) else self.match


@cache
def shipped_rules() -> tuple[Rule, ...]:
    text = Path(__file__).with_name("rules.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text)["rule"], tuple[Rule, ...])


_PROXIES = ("litellm", "openrouter", "azure", "foundry", "bedrock", "vertex")
"""Hosts that serve other vendors' models under those models' own rules."""
_REMEMBERED_MODELS = 4096


class RuleBook:
    """Finds a model's family. The user's rules come first, then the host, then the shipped rules."""

    def __init__(
        self, extra: Sequence[Rule] = (), *, on: date | None = None, host: str | None = None
    ) -> None:
        day = on or date.today()
        own = [*extra, *([Rule(match="*", like=host)] if host and host.lower() not in _PROXIES else [])]
        self._rules = [rule for rule in (*own, *shipped_rules()) if not rule.since or rule.since <= day]
        self._host = (host or "").lower()
        self._found: dict[tuple[str, str], Family | None] = {}
        if len(own) > len(extra) and self._parent(self._host, self._rules.index(own[-1]) + 1) is None:
            known = ", ".join(("llama.cpp", "vllm", "sglang", *_PROXIES))
            raise InputError(f"the host {self._host[:60]!r} is not known; expected one of: {known}")
        for index, rule in enumerate(self._rules):
            # A bad rule is reported before anything runs.
            if rule in own and (family := self._resolve(index)).uses_markers and not family.max_markers:
                raise InputError(f"cache_rules: the rule for {', '.join(rule.globs)} needs `max_markers`")

    def find(self, model: str, host: str = "") -> Family | None:
        """`host` is where one request went, if that shows."""
        if (key := (model, host)) not in self._found:
            if len(self._found) >= _REMEMBERED_MODELS:
                self._found.clear()
            index = self._matching(model, 0, host or self._host)
            self._found[key] = None if index is None else self._resolve(index)
        return self._found[key]

    def require(self, model: str) -> Family:
        if family := self.find(model):
            return family
        example = msgspec.json.encode(model[:200]).decode()
        raise InputError(
            f"no cache rules are known for the model {example}. Say what it behaves like in suite.yaml: "
            f"cache_rules: [{{match: {example}, like: claude-sonnet-5-6}}] "
            "(`like` takes any known model, or llama.cpp, vllm or sglang)"
        )

    def _matching(self, model: str, start: int, host: str = "") -> int | None:
        names = {model.lower(), plain_name(model)}
        for index in range(start, len(self._rules)):
            rule = self._rules[index]
            if rule.host in (None, host) and any(
                fnmatchcase(n, g.lower()) for g in rule.globs for n in names
            ):
                return index
        return None

    def _parent(self, like: str, start: int) -> int | None:
        """Only later rules count, so `like` cannot loop."""
        later = range(start, len(self._rules))
        named = next((index for index in later if self._rules[index].name == like.lower()), None)
        return self._matching(like, start) if named is None else named

    def _resolve(self, index: int) -> Family:
        rule = self._rules[index]
        label = ", ".join(rule.globs) or rule.name
        if not label:
            raise InputError("cache_rules: a rule needs `match`")
        stated = {
            field: value for field in Family.__struct_fields__ if (value := getattr(rule, field)) is not None
        }
        if rule.like is None:
            if rule.style is None:
                raise InputError(f"cache_rules: the rule for {label} needs `like` or `style`")
            return Family(**{"name": label, **stated})
        parent = self._parent(rule.like, index + 1)
        if parent is None:
            raise InputError(f"cache_rules: the rule for {label} is like {rule.like!r}, which is not known")
        return msgspec.structs.replace(self._resolve(parent), **stated)
