"""What the gate decides."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cacheeval.core.differences import Difference
from cacheeval.core.figures import Side
from cacheeval.core.metrics import Metric
from cacheeval.core.thresholds import Limit

Verdict = Literal["pass", "regress", "inconclusive", "invalid"]

Outcome = Literal["pass", "regress", "inconclusive", "accepted", "skipped"]
"""`skipped` is shown but does not decide: too few samples, or not measured in this mode."""

NoteKind = Literal["noisy", "maybe_larger", "hidden", "shrank", "varies", "unconfirmed"]
NOTES: dict[NoteKind, str] = {
    "noisy": "Noise leaves it open.",
    "maybe_larger": "It may be larger than the accepted regression.",
    "hidden": "Calls with missing usage or cache counts could account for the result.",
    "shrank": "The prompt only shrank: unread tokens per trial did not rise.",
    "varies": "The agent's own requests vary by this much from run to run.",
    "unconfirmed": "It is worse than the old version's kept trials, and too few fresh pairs confirm that.",
}


class Check(Struct, frozen=True):
    metric: Metric
    state: Literal["all", "cold", "warm"]
    old: float | None
    new: float | None
    outcome: Outcome
    limit: Limit = Limit()
    change: float | None = None
    """New against old: a share of old if `limit.relative`, else a difference. Positive is a rise."""
    interval: tuple[float, float] | None = None
    """95% interval of `change`."""
    detectable: float | None = None
    """The smallest worsening that this run would probably have blocked, in the unit of `change`."""
    n: int = 0
    """Pairs, or trials of the new version against a baseline."""
    scope: str = ""
    """Empty for the whole run, else `type NAME`, `model NAME` or, for a scenario, `task NAME`."""
    against: Literal["old", "baseline", "limit"] = "old"
    note: str = ""
    """Why the outcome is not the obvious one; for `accepted`, the reason given."""
    note_kind: NoteKind | None = None
    """For the notes that code acts on."""
    per_call: bool = False
    """The cost is that of a call, since production traffic has no successes."""
    ceiling: tuple[Side, ...] = ()
    """Whose figure is simulated for a best-effort cache, so that it is the best case."""
    at_traffic: bool = False
    """The cost is the forecast's."""

    @property
    def asked(self) -> object:
        """The same for checks that answer one question, on whatever trials."""
        return self.metric, self.state, self.scope, self.against, self.limit

    def noted(self, outcome: Outcome, kind: NoteKind) -> "Check":
        return replace(self, outcome=outcome, note=NOTES[kind], note_kind=kind)


class Judgement(Struct, frozen=True):
    verdict: Verdict
    reason: str
    """One sentence."""
    checks: tuple[Check, ...] = ()
    more_pairs: int | None = None
    """For an inconclusive verdict: about how many more would settle it. None if more would not help."""
    warnings: tuple[str, ...] = ()
    """Sentences that change how the verdict should be read."""
    again: tuple[str, ...] = ()
    """Tasks to play another pair of, one for each mention, before the verdict stands."""
    doubts: tuple[Difference, ...] = ()
    """What leaves simulated checks open, for `accept`."""
