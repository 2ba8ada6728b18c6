"""How one trial went. Its tokens and dollars are derived from its exchanges, never stored."""

from typing import Literal, NamedTuple

from msgspec import Struct

from cacheeval.core.figures import Side, State

Role = Literal["measured", "priming", "probe", "repeat"]
"""A probe is scripted and free in every mode: it shows that the agent arrives, and whether its clock ticks.
A repeat runs a simulated pair again, to see whether its difference is chance."""


REFUSED_EDIT = "refused_edit"
"""The trouble of a trial that found an edit to be refused. It happens once, and to whichever comes first."""
UNGRADED = "ungraded"
"""The trouble of a trial whose answer could not be graded, as when the judge fails."""


FailureKind = Literal[
    "not_started",
    "not_ready",
    "error_reply",  # from a service
    "no_session",  # Its reply lacks the id that its `request` looks for.
    "bad_reply",  # Its reply lacks the answer, or cannot be read.
    "timed_out",
    "exited",  # with an error, by a signal, or because cacheeval ended it
    "unreached",  # It exited 0 and made no call.
    "wrong_key",
    "silent",
    "looped",
    "rejected",
    "lacks_tool",
    "stale",  # The transcript calls a tool that now has other arguments, or has given way to others.
    "stopped_short",
    "wrong_result",
    "check",
    "assertion",
]


class Failure(Struct, frozen=True):
    """Why a trial is no success."""

    kind: FailureKind
    text: str
    """In cacheeval's own words, to follow "the agent". Only people read it."""

    def __str__(self) -> str:
        return self.text


class Trouble(NamedTuple):
    """What spoils a trial through no fault of the agent."""

    kind: str
    cause: str = ""
    """In cacheeval's own words, so a public report can show it."""


class Trial(Struct, frozen=True, omit_defaults=True):
    tag: str
    """The number that sets its conversation apart from others, and the name of its files."""
    side: Side
    task: str
    role: Role = "measured"
    pair: int = 0
    attempt: int = 0
    """A pair that the provider spoilt is run again."""
    state: State | None = None
    """As planned. None in `simulate`, where one execution gives both."""
    primed_by: str | None = None
    """The tag of the trial that warmed the cache for it."""
    started: float = 0.0
    time_s: float = 0.0
    """Without the transcript's waits and the provider's trouble."""
    calls: int = 0
    exchanges: int = 0
    """How many its recording holds, so that one cut short is not judged as if whole."""
    judge_exchanges: int = 0
    """Likewise for the recording of its rubrics' judge."""
    failure: str = ""
    """Why it is no success, in cacheeval's words. Empty for a success."""
    failure_kind: FailureKind | None = None
    """Runs that 0.2.0 stored have none."""
    ending: str = ""
    """How the agent's last process ended, unless it exited 0 by itself."""
    finished: bool = True
    """It kept to its transcript, to the end."""
    trouble: str = ""
    """The kind of provider trouble that spoilt it, if any did."""
    trouble_cause: str = ""
    dialled: tuple[str, ...] = ()
    unserved: tuple[str, ...] = ()
    """Paths that it asked for and the gateway does not serve."""
    alias: tuple[str, str] | None = None
    """A folder name that differs between workers, and the name to read in its place."""
    agent_cpu_s: float = 0.0
    verbatim: bool = False
    """The agent got the task's text as written. In runs that 0.2.0 stored, the tag is in front of it."""
    first_output_s: tuple[float, ...] = ()
    """For each turn of a service in a paid mode: the wait for the first text of its own reply."""
    service_start: tuple[float, float] | None = None
    """From the launch of the service's instance to the end of its first turn: its time to set up."""
    alone: bool = False
    """The old version was not played beside it, since trials of that were kept from earlier runs."""
    restarted: bool = False
    """Its service first answered from memory, so it was played on a new instance."""

    @property
    def why_spoilt(self) -> str:
        return self.trouble_cause or self.trouble.replace("_", " ")
