"""What a run should play next. Nothing here changes its input or reads a file."""

import math
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from cacheeval.core.figures import Side
from cacheeval.gate import round_sizes
from cacheeval.gate.repeats import FEWEST_REPEATS
from cacheeval.gate.scale import ROUNDING
from cacheeval.judging.results import Comparison, Results, Standards
from cacheeval.judging.rules import so_far
from cacheeval.judging.schedule import Pair
from cacheeval.judging.sparing import doubt, played_alone
from cacheeval.judging.trial_log import FIRST_PROBE, SECOND_PROBE, TrialLog
from cacheeval.store.runs import End

_MOST_LOST_REPEATS = 12
HEADROOM = 1.15
"""A round that the cap cuts short can only be inconclusive, so a later one is sized with room to spare."""


class Probe(Struct, frozen=True):
    """A free, scripted trial of each of these versions."""

    number: int
    sides: tuple[Side, ...]


class More(Struct, frozen=True):
    """The pairs from `start` up to `stop`."""

    start: int
    stop: int
    alone: frozenset[int] = frozenset()
    """Those of which only the new version is played."""
    why: str = ""
    """Set when the old version's kept trials are given up, and it is played where it was spared."""


class Repeat(Struct, frozen=True):
    """A further pair of each of these tasks, to see whether a difference is chance."""

    start: int
    """Repeats have numbers of their own."""
    tasks: tuple[str, ...]
    after: int
    """The planned pairs that are done."""


Step = Probe | More | Repeat


def pairs_in(step: More, schedule: Sequence[Pair]) -> list[Pair]:
    own = schedule[step.start : step.stop]
    return [pair.without_old() if pair.number in step.alone else pair for pair in own]


def next_step(results: Results, standards: Standards, last: Step | None) -> Step | End:
    """`last` is what this sitting has just played. A resumed run takes the same steps again."""
    log, plan = results.log, results.log.plan
    if last is None:
        return Probe(FIRST_PROBE, tuple(plan.versions))
    if isinstance(last, Probe):
        return _after_probes(Comparison(results, standards), last)
    if plan.for_baseline:
        return End("done", last_look=True)
    done = last.stop if isinstance(last, More) else last.after
    if isinstance(last, More) and not last.start and (begun := _repeats_begun(log)):
        return Repeat(0, begun, done)

    simulated = plan.mode == "simulate"
    sizes = [done] if simulated else round_sizes(plan.first_pairs, plan.max_pairs)
    comparison, judgement = Comparison(results, standards), None
    # An earlier sitting judged these pairs and went on. Half of the next round must not decide.
    if max(log.begun, default=-1) < done or done not in sizes[:-1]:
        repeats = len(_repeats_begun(log))
        spare = max(plan.max_pairs - plan.first_pairs, FEWEST_REPEATS) - repeats
        judgement = so_far(comparison, last=spare <= 0 if simulated else done not in sizes[:-1])
        if results.alone and judgement.verdict == "inconclusive" and (why := doubt(comparison, judgement)):
            if (spared := min(trial.pair for trial in log.alone)) >= done:  # By a sitting that went further.
                return End("done", last_look=True)
            stop = next(size for size in (*sizes, done) if size > spared)
            step = More(0, min(stop, done), why=why)
            # With no room to spare: the run is as inconclusive without it as when the cap cuts it short.
            return step if _affordable(results, step, 1.0) == step.stop else End("done", last_look=True)
        # A repeat that is always spoilt adds no evidence, and would be asked for again without end.
        if judgement.again and repeats - len(log.pairs("repeat")) < _MOST_LOST_REPEATS:
            return Repeat(repeats, judgement.again[: spare if simulated and spare > 0 else None], done)
        if done not in sizes[:-1]:
            return End("done", last_look=True)
        if judgement.verdict != "inconclusive" or judgement.more_pairs is None:
            return End("done")
    wanted = range(done, sizes[sizes.index(done) + 1])
    step = More(done, wanted.stop, played_alone(comparison, wanted, judgement))
    goal = _affordable(results, step)
    return replace(step, stop=goal) if goal > done else End("done", last_look=True)


def _after_probes(comparison: Comparison, last: Probe) -> Step | End:
    results = comparison.results
    plan = results.log.plan
    probes = [probe for probe in results.log.having("probe") if probe.pair == FIRST_PROBE]
    if silent := next((probe for probe in probes if not probe.calls), None):
        return End("unreached", f"the {silent.side} version {silent.failure}")
    short = tuple(probe.side for probe in probes if not probe.finished)
    if short and plan.mode == "simulate" and last.number == FIRST_PROBE:
        return Probe(SECOND_PROBE, short)
    return More(0, plan.first_pairs, played_alone(comparison, range(plan.first_pairs), None))


def _repeats_begun(log: TrialLog) -> tuple[str, ...]:
    """The task of each, by number. One that a stop kept from starting takes the task of the last."""
    tasks = {trial.pair: trial.task for trial in log.having("repeat")}
    return tuple(tasks.get(number, tasks[max(tasks)]) for number in range(1 + max(tasks, default=-1)))


def _affordable(results: Results, step: More, headroom: float = HEADROOM) -> int:
    """The pair before which the cap ends this step, at what each trial has cost so far."""
    log, limits = results.log, results.log.plan.suite.limits
    measured = log.having("measured")
    caps = zip(results.spent, (limits.max_cost, limits.max_tokens), strict=True)
    played = len(measured) + len(log.having("repeat"))
    left = min([math.inf, *(played * (cap / spent / headroom - 1) for spent, cap in caps if spent)])
    had = {(trial.pair, trial.side) for trial in measured if not trial.trouble}
    for number in range(step.start, step.stop):
        sides = ("new",) if number in step.alone else log.plan.versions
        left -= (lacking := sum((number, side) not in had for side in sides))
        if lacking and left < -ROUNDING:
            return number
    return step.stop
