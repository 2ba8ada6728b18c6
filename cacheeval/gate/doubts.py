"""Simulated checks that would come out the other way if something that `simulate` cannot know were so.

They neither pass nor block. `replay` settles them, and `accept` lets the change through unmeasured.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cacheeval.core.differences import Difference
from cacheeval.core.figures import TrialFigures
from cacheeval.core.thresholds import Thresholds
from cacheeval.core.verdict import Check, Judgement
from cacheeval.gate.accepted import Accepted, AcceptedSetting, excuse_setting
from cacheeval.gate.conclude import conclude
from cacheeval.gate.exact import decided
from cacheeval.gate.groups import evenly_weighted


class Terms(NamedTuple):
    """What both the figures and their alternatives are held to."""

    thresholds: Thresholds
    accepted: Sequence[Accepted] = ()
    accepted_settings: Sequence[AcceptedSetting] = ()
    against_baseline: bool = False
    command: str = "cacheeval run"


def overturned(
    trials: Sequence[TrialFigures], otherwise: Sequence[TrialFigures], terms: Terms
) -> Callable[[Check], Check | None]:
    """For a check of `trials`: what it is on the figures that `otherwise` has, if that is its opposite."""

    def answers(figures: Sequence[TrialFigures]) -> dict[object, Check]:
        weighted, against = evenly_weighted(figures), terms.against_baseline
        found = decided(weighted, terms.thresholds, terms.accepted, against_baseline=against)
        return {check.asked: check for _, check in found}

    plain, others = answers(trials), answers(otherwise)

    def opposite(check: Check) -> Check | None:
        own, other = plain.get(check.asked), others.get(check.asked)
        # Where repeats or hidden breaks decided it, these figures did not.
        if own is None or other is None or own.outcome != check.outcome:
            return None
        blocks = other.outcome in ("regress", "inconclusive")
        return other if check.outcome == ("pass" if blocks else "regress") else None

    return opposite


def in_doubt(judgement: Judgement, about: Difference, why: Callable[[Check], str], terms: Terms) -> Judgement:
    """`why` gives a sentence for each check that `about` leaves open. A block that stands anyway is kept."""
    if judgement.again or judgement.verdict == "invalid":
        return judgement
    reason = excuse_setting(about, terms.accepted_settings).accepted
    ways = (
        f'`{terms.command} --mode replay` measures it, and `cacheeval accept --reason "…"` lets it through.'
    )

    def weighed(check: Check) -> Check:
        if check.outcome not in ("pass", "regress") or not (note := why(check)):
            return check
        if reason:
            return replace(check, outcome="accepted", note=reason, note_kind=None)
        return replace(check, outcome="inconclusive", note=f"{note} {ways}", note_kind=None)

    checks = tuple(map(weighed, judgement.checks))
    if checks == judgement.checks:
        return judgement
    if (held := conclude(checks)).verdict == "regress":
        both = zip(judgement.checks, checks, strict=True)
        return replace(judgement, checks=tuple(was if was.outcome == "regress" else now for was, now in both))
    return replace(held, doubts=judgement.doubts + (() if reason else (about,)))
