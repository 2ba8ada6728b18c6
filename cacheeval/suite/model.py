"""A suite and the versions that it names, checked and with defaults filled in."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from cacheeval.cache.rules import Rule
from cacheeval.core.forecast import Traffic
from cacheeval.core.side_calls import Retrieval
from cacheeval.core.thresholds import Thresholds
from cacheeval.core.transcript import Task
from cacheeval.core.usage import Rates


class ToolTemplate(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How one kind of step is spelt for an agent whose tools cannot be matched by their schemas."""

    tool: str | None = None
    """None: the step is written in the reply's text."""
    arguments: dict[str, Any] | str = {}
    """Jinja templates over the step's fields."""
    when: str | None = None
    """A Jinja expression. Where it is false, the template is passed over."""


class Opening(Struct, frozen=True, omit_defaults=True):
    """A POST that starts a conversation, ahead of its first turn."""

    path: str
    body: Any = {}


class Request(Struct, frozen=True, omit_defaults=True):
    """The POST that gives a service one user turn."""

    path: str = "/"
    body: Any = "{prompt}"
    """JSON with placeholders in its strings, or plain text."""
    headers: dict[str, str] = {}
    answer: str | None = None
    """A path in the reply's JSON, or in the last event that has it. None: all the text."""
    deltas: str | None = None
    """A path to the pieces of the answer, in a stream's events."""
    where: dict[str, str] = {}
    """Only the events count that have these values, at a path or as their `event` name."""
    session: str | None = None
    """Where a reply gives the id that the service chose: a path, `header:NAME` or `cookie:NAME`."""
    open: Opening | None = None

    def with_texts(self, change: Callable[[str, str], str]) -> "Request":
        """`change` gets each text that is sent, and the key or header that holds it."""

        def within(value: Any, name: str = "") -> Any:
            if isinstance(value, dict):
                return {key: within(item, key) for key, item in value.items()}
            if isinstance(value, list):
                return [within(item, name) for item in value]
            return change(value, name) if isinstance(value, str) else value

        opening = self.open and Opening(within(self.open.path), within(self.open.body))
        sent = {key: within(getattr(self, key)) for key in ("path", "body", "headers")}
        return replace(self, open=opening, **sent)


class Version(Struct, frozen=True, omit_defaults=True):
    name: str
    command: str
    """Empty for a service."""
    root: str
    """The folder that `{root}` names."""
    commands: dict[str, str] = {}
    """Other ways to start it, for later user turns: `resume`, `plan`, `image` and so on."""
    env: dict[str, str] = {}
    files: dict[str, str] = {}
    """Written under the trial's HOME."""
    setup: str | None = None
    ref: str | None = None
    """The git ref to check out in place of `root`'s working tree."""
    commit: str | None = None
    """Filled in once the version is prepared."""
    origin: str | None = None
    """Once a `ref` is prepared: the top of the working tree that its checkout stands in for."""
    tools: dict[str, tuple[ToolTemplate, ...]] = {}
    """By kind of step. The first whose tool the request offers is used, ahead of matching by schema."""
    serve: str | None = None
    """Starts an HTTP service on `{port}`, in place of `command`."""
    ready: str | None = None
    """A path that answers once the service is up. None: the port accepts a connection."""
    request: Request | None = None
    helpers: dict[str, str] = {}
    """Commands that run beside a service, such as a database, each on its `{ports.NAME}`."""

    @property
    def start(self) -> str:
        """The command that starts it, of either kind."""
        return self.serve or self.command

    @property
    def resumes(self) -> bool:
        """It can be given a later user turn."""
        return bool(self.serve) or "resume" in self.commands


class SandboxSettings(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    network: bool = False
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    """Variables that the agent inherits."""
    unconfined: bool = False
    """Where bubblewrap does not work, runs what would otherwise be refused for want of a sandbox."""


class Limits(Struct, frozen=True, omit_defaults=True):
    trial_seconds: float = 600
    trial_calls: int = 200
    max_cost: float = 25.0
    max_tokens: int = 20_000_000
    """The run's cap for models with no price."""
    start_seconds: float = 60
    """For a service to get ready, from its start or from its latest model call."""
    soft_cap: bool = False
    """Lets calls whose cost nothing bounds be sent, though one of them can pass `max_cost`."""


class Route(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """As in `Provider`. What it leaves out is the vendor's usual, not the `Provider`'s."""

    upstream: str | None = None
    host: str | None = None
    key_env: str | None = None


class Provider(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    upstream: str | None = None
    host: str | None = None
    """What serves the upstream, where its address does not say: llama.cpp, vllm, sglang, litellm..."""
    cold: Literal["auto", "nonce", "off"] = "auto"
    """`auto` prefers the host's own isolation; `off` never touches a prompt."""
    key_env: str | None = None
    """The variable that holds the real key, if not the provider's usual one."""
    routes: dict[str, Route] = {}
    """For calls that go elsewhere, by their vendor or a glob over model names. The first match wins."""

    def route_of(self, vendor: str, model: str) -> str:
        """Empty for a call that takes none."""
        matching = (
            name for name in self.routes if name.lower() == vendor or fnmatchcase(model.lower(), name.lower())
        )
        return next(matching, "")

    def via(self, name: str) -> "Provider":
        route = self.routes.get(name)
        return Provider(route.upstream, route.host, self.cold, route.key_env) if route else self


class Judge(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The model that decides rubrics."""

    model: str
    upstream: str | None = None
    key_env: str | None = None

    def reached_by(self, usual: Provider) -> Provider:
        """The agent's provider, unless it has an address or a key of its own."""
        return Provider(self.upstream, key_env=self.key_env) if self.upstream or self.key_env else usual


class Suite(Struct, frozen=True, omit_defaults=True):
    name: str
    folder: str
    tasks: tuple[Task, ...]
    versions: dict[str, Version] = {}
    old: str | None = None
    new: str | None = None
    thresholds: Thresholds = Thresholds()
    prices: dict[str, Rates] = {}
    """Keys are globs over model names."""
    cache_rules: tuple[Rule, ...] = ()
    sandbox: SandboxSettings = SandboxSettings()
    limits: Limits = Limits()
    provider: Provider = Provider()
    tasks_per_month: int | None = None
    env: dict[str, str] = {}
    """Already part of each named version; kept for those that the command line gives."""
    judge: Judge | None = None
    retrievals: tuple[Retrieval, ...] = ()
    """What a service embedded outside any conversation when it was recorded, such as its documents."""
    traffic: Traffic | None = None
    vars: dict[str, str] = {}
    """Already part of each task that lacks them; kept for tasks that are still to be made."""

    @property
    def all_retrievals(self) -> tuple[Retrieval, ...]:
        return (*(each for task in self.tasks for each in task.retrievals), *self.retrievals)

    def with_only(self, tasks: Sequence[Task]) -> "Suite":
        """The vectors of the others stay, since one of them may have built a service's index."""
        kept = {task.name for task in tasks}
        others = (each for task in self.tasks if task.name not in kept for each in task.retrievals)
        return replace(self, tasks=tuple(tasks), retrievals=(*others, *self.retrievals))
