"""Single tasks that turn from right to wrong, which a success rate over many would average away."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal

from msgspec.structs import replace

from cacheeval.core.figures import Side, TrialFigures
from cacheeval.core.thresholds import Limit, Thresholds
from cacheeval.core.verdict import Check, Judgement
from cacheeval.gate.accepted import Accepted, excuse
from cacheeval.gate.conclude import conclude

FALSE_ALARMS = 0.01
"""Shared by all of a run's tasks."""
_BY_CHANCE = 0.25
"""The most often that equal versions split a pair in the old one's favour: on a task that is a coin toss."""
_WHEN_BROKEN = (1.0, 0.8)
_GIVE_UP, _ONCE_SOLVED = 0.25, 1.0
"""Winnings under which a task is taken to be flaky, before the new version has solved it and after."""
_MOST_PLAYS, _REQUIRED_PLAYS = 16, 4
_TASKS_AT_ONCE = 8
_LIKELY = 10.0
"""Winnings from which a task gets two pairs at a time. Most that split once are flaky, which one shows."""


def judge_cases(
    trials: Sequence[TrialFigures],
    thresholds: Thresholds,
    *,
    required: Collection[str] = (),
    against: Literal["old", "baseline"] = "old",
    accepted: Sequence[Accepted] = (),
) -> Judgement:
    """Lists only tasks that do not pass, and names those to play `again`."""
    outcomes: defaultdict[str, dict[Side, dict[int, bool]]] = defaultdict(lambda: {"old": {}, "new": {}})
    types = {trial.task: trial.task_type for trial in trials}
    for trial in trials:
        outcomes[trial.task][trial.side][trial.pair] = trial.success
    checks, suspicion = [], {}
    for task, sides in outcomes.items():
        old, new = sides["old"], sides["new"]
        if all(new.values()):
            continue
        limit = (thresholds.in_force | thresholds.types.get(types[task], {}))["success_rate"]
        winnings = _winnings(_turned(old, new, against)) if limit.change is not None else 0.0
        failures = len(new) - sum(new.values())
        was, now = (sum(side.values()) / len(side) if side else None for side in (old, new))
        change = None if was is None or now is None else now - was
        check = Check(
            "success_rate", "all", was, now, "regress", Limit(), change, n=len(new), scope=f"task {task}"
        )
        if task in required:
            check = replace(check, against="limit", limit=Limit(floor=1.0))
            certain, worth_more = failures > 1, len(new) < _REQUIRED_PLAYS
        else:
            check = replace(check, against=against, limit=Limit(limit.change))
            certain = winnings >= len(outcomes) / FALSE_ALARMS
            least = _ONCE_SOLVED if any(new.values()) else _GIVE_UP
            worth_more = winnings >= least and len(new) < _MOST_PLAYS
        if not (certain or worth_more):
            continue
        if (check := excuse(check, accepted)).outcome == "regress" and not certain:
            check, suspicion[task] = check.noted("inconclusive", "noisy"), winnings
        checks.append(check)

    suspects = sorted(suspicion, key=lambda task: -suspicion[task])[:_TASKS_AT_ONCE]
    again = (*suspects, *(task for task in suspects if suspicion[task] >= _LIKELY))
    judgement = conclude(checks, len(again) or None)
    return replace(judgement, again=again) if judgement.verdict == "inconclusive" else judgement


def _turned(old: dict[int, bool], new: dict[int, bool], against: str) -> list[bool]:
    """For each pair, whether only the old version succeeded."""
    if against == "old":
        return [old[pair] and not success for pair, success in new.items() if pair in old]
    # A baseline cannot be played again, so it speaks only for a task that it always solved.
    return [not success for success in new.values()] if len(old) > 1 and all(old.values()) else []


def _winnings(turned: Sequence[bool]) -> float:
    """From betting on each pair that it turns. Equal versions reach N less than one time in N."""
    if not any(turned) or len(turned) > 400:  # Past that, the whole run's check sees a task that turns.
        return 0.0
    split, others = sum(turned), len(turned) - sum(turned)
    odds = ((p / _BY_CHANCE) ** split * ((1 - p) / (1 - _BY_CHANCE)) ** others for p in _WHEN_BROKEN)
    return sum(odds) / len(_WHEN_BROKEN)
