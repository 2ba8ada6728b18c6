"""Each model family's cache rules: dated data in rules.toml, which users extend."""

import tomllib
from collections.abc import Iterable, Sequence
from datetime import date
from fnmatch import fnmatchcase
from functools import cache
from glob import escape as glob_escape
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from cacheeval.cache import assume
from cacheeval.cache.names import base_name, plain_name
from cacheeval.core.errors import InputError
from cacheeval.core.prompt import Prompt, Section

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
    lenient: bool = False
    """No marker gets a 400: one that it cannot honour is ignored."""
    invalidates: dict[str, Section] = {}
    """Settings (with all below them: `thinking` covers `thinking.type`) and the first section they cost."""
    ttl_when: dict[str, int] = {}
    """The lifetime in a cache without markers when a request has `setting=JSON`. At 0 it stores nothing."""
    context_window: int | None = None
    assumed_like: str = ""
    """The rule that stands in for a model with none of its own."""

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
    host: Literal["vertex", "groq"] | None = None
    """It applies only there."""
    marked: bool | None = None
    """It applies only to requests with markers, or only to those without."""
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
    lenient: bool | None = None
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


_SERVERS = ("llama.cpp", "vllm", "sglang", "deepseek")
"""Hosts with one cache, whatever a request calls the model. Each is the name of a rule."""
_OTHER_HOSTS = (
    *("anthropic", "openai", "gemini", "mistral", "xai", "x-ai", "moonshotai", "zai", "minimax", "dashscope"),
    *("litellm", "openrouter", "azure", "foundry", "bedrock", "vertex"),
    *("groq", "cerebras", "fireworks", "together", "novita", "perplexity", "cohere"),
)
"""Hosts that leave each model its own rule."""
_REMEMBERED_MODELS = 4096


class RuleBook:
    """Finds a model's family: by the user's rules, the host, the shipped rules, and last by assumption.

    Nothing is assumed of a model until its requests are `note`d, which only a simulation should do:
    where a provider reports usage, that is better evidence.
    """

    def __init__(
        self,
        extra: Sequence[Rule] = (),
        *,
        on: date | None = None,
        host: str | None = None,
        minimums_times: float = 1,
    ) -> None:
        """`minimums_times` asks what would be cached if token estimates were that much too high."""
        self._minimums_times = minimums_times
        day, self._host = on or date.today(), (host or "").lower()
        if self._host not in ("", *_SERVERS, *_OTHER_HOSTS):
            known = ", ".join((*_SERVERS, *_OTHER_HOSTS))
            raise InputError(f"the host {self._host[:60]!r} is not known; expected one of: {known}")
        own = [*extra, *([Rule(match="*", like=self._host)] if self._host in _SERVERS else [])]
        self._rules = [rule for rule in (*own, *shipped_rules()) if not rule.since or rule.since <= day]
        self._found: dict[tuple[str, str], tuple[Family | None, Family | None]] = {}
        self._likenesses: dict[str, str] = {}
        for index, rule in enumerate(self._rules):
            # A bad rule is reported before anything runs.
            if rule in own and (family := self._resolve(index)).uses_markers and not family.max_markers:
                raise InputError(f"cache_rules: the rule for {', '.join(rule.globs)} needs `max_markers`")

    def of(self, prompt: Prompt) -> Family | None:
        """The rule for a request, which can depend on its host and its markers as well as its model."""
        if prompt.purpose:
            return None
        unmarked, marked = self._families(prompt.model, prompt.host)
        return marked if marked is not unmarked and assume.prompt_markers(prompt) else unmarked

    def find(self, model: str) -> Family | None:
        """For a call whose request is not at hand. Any other is looked up with `of`."""
        return self._families(model, "")[0]

    def note(self, prompts: Iterable[Prompt]) -> bool:
        """Gives each model that has no rule an assumed one. True if that overturns an earlier assumption.

        One rule holds for all of a model's requests, in both versions and in whatever order they come.
        """
        return (
            sum(
                self._suggest(prompt.model, assume.likeness(prompt))
                for prompt in prompts
                if not prompt.purpose
            )
            > 0
        )

    def note_marker(self, model: str, ttl: int) -> None:
        """For a version whose requests are gone, as in a baseline. It comes before any `note`."""
        self._suggest(model, assume.likeness_of_marker(ttl))

    def misfit(self, prompt: Prompt) -> str | None:
        """Why the user's rule cannot be right for this model, given all the requests that were noted."""
        family, like = self.of(prompt), self._likenesses.get(plain_name(prompt.model))
        # These two are what is left of a dialect without markers when no request has added any.
        if not (family and family.needs_markers and like in (assume.OPENAI, assume.GEMINI)):
            return None
        if (shipped := RuleBook().of(prompt)) and shipped.needs_markers:
            return None
        return (
            f"The rule in `cache_rules` for {_quoted(prompt.model)} caches only at markers, but no version "
            f"sends any and the {prompt.dialect} API has no need of them, so every hit rate would be 0%. "
            f"Remove the rule{'' if shipped else f', or make it `like: {like}`'}."
        )

    def _suggest(self, model: str, like: str) -> bool:
        name = plain_name(model)
        before = self._likenesses.get(name)
        self._likenesses[name] = now = assume.strongest(like, before or like)
        if now == before:
            return False
        self._found.clear()
        return before is not None and (family := self.find(model)) is not None and bool(family.assumed_like)

    def _families(self, model: str, host: str) -> tuple[Family | None, Family | None]:
        """For requests without markers, and with."""
        if (key := (model, host)) not in self._found:
            if len(self._found) >= _REMEMBERED_MODELS:
                self._found.clear()
            plain, marked = (self._matching(model, 0, host or self._host, each) for each in (False, True))
            families = {i: self._assumed(model) if i is None else self._resolve(i) for i in {plain, marked}}
            for i, family in families.items():
                if family and self._minimums_times != 1:
                    minimum = round(family.minimum * self._minimums_times)
                    families[i] = msgspec.structs.replace(family, minimum=minimum)
            self._found[key] = families[plain], families[marked]
        return self._found[key]

    def _assumed(self, model: str) -> Family | None:
        if (like := self._likenesses.get(plain_name(model))) is None:
            return None
        family = RuleBook([Rule(match="*", like=like)]).find(model)
        assert family
        return msgspec.structs.replace(family, name=model, provider="", lenient=True, assumed_like=like)

    def _matching(self, model: str, start: int, host: str = "", marked: bool = False) -> int | None:
        names = {model.lower(), plain_name(model), base_name(model)}
        for index in range(start, len(self._rules)):
            rule = self._rules[index]
            applies = rule.host in (None, host) and rule.marked in (None, marked)
            if applies and any(fnmatchcase(name, glob.lower()) for glob in rule.globs for name in names):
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
        fields = Family.__struct_fields__
        stated = {field: value for field in fields if (value := getattr(rule, field, None)) is not None}
        if rule.like is None:
            if rule.style is None:
                raise InputError(f"cache_rules: the rule for {label} needs `like` or `style`")
            return Family(**{"name": label, **stated})
        parent = self._parent(rule.like, index + 1)
        if parent is None:
            raise InputError(f"cache_rules: the rule for {label} is like {rule.like!r}, which is not known")
        return msgspec.structs.replace(self._resolve(parent), **stated)


def how_to_state(model: str, like: str) -> str:
    return (
        "Say what it behaves like in suite.yaml: "
        f"cache_rules: [{{match: {_quoted(glob_escape(model))}, like: {like}}}]"
    )


def _quoted(model: str) -> str:
    return msgspec.json.encode(model[:200]).decode()
