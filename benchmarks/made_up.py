"""A run with no process: the product's own plan, steps and verdict, on trials that a benchmark makes up."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import UTC, datetime

from cacheeval.core.figures import SIDES, Mode, Side
from cacheeval.core.thresholds import Thresholds
from cacheeval.core.transcript import Task
from cacheeval.core.trial import Role
from cacheeval.core.usage import Rates
from cacheeval.core.verdict import Judgement
from cacheeval.judging.results import Results, Standards
from cacheeval.judging.rules import judge
from cacheeval.judging.schedule import Pair, pairs_of, repeats_of
from cacheeval.judging.steps import More, Probe, next_step, pairs_in
from cacheeval.pricing import PriceBook
from cacheeval.runner.options import Options
from cacheeval.runner.plan import pair_counts
from cacheeval.store.runs import End, Plan
from cacheeval.suite.model import Suite, Version

STANDARDS = Standards(Thresholds(), PriceBook({"*": Rates(input=1, output=1)}))


def default_plan(mode: Mode, tasks: Iterable[Task], seed: int, sides: Iterable[Side] = SIDES) -> Plan:
    suite, now = Suite(name="made-up", folder=".", tasks=tuple(tasks)), datetime.now(UTC)
    first, most = pair_counts(Options(mode=mode), len(suite.tasks), for_baseline=False)
    return Plan(
        id=str(seed),
        created=now,
        price_date=now.date(),
        mode=mode,
        suite=suite,
        versions={side: Version(side, "agent", ".") for side in sides},
        first_pairs=first,
        max_pairs=most,
        seed=seed,
        confined=True,
    )


class CapReachedError(Exception):
    pass


class MadeUp(ABC):
    plan: Plan
    standards = STANDARDS

    @abstractmethod
    def play(self, pairs: list[Pair], role: Role) -> None:
        """Skips the trials that it has."""

    @abstractmethod
    def results(self) -> Results: ...

    def play_out(self) -> Judgement:
        schedule, last = pairs_of(self.plan), None
        try:
            while not isinstance(step := next_step(self.results(), self.standards, last), End):
                if isinstance(step, Probe):
                    self.play([Pair(step.number, self.plan.suite.tasks[0], None, step.sides)], "probe")
                elif isinstance(step, More):
                    self.play(pairs_in(step, schedule), "measured")
                else:
                    self.play(repeats_of(self.plan, step.start, step.tasks), "repeat")
                last = step
        except CapReachedError:
            step = End("budget", "the cap was reached")
        return judge(self.results(), self.standards, step)
