"""A run's trials, sorted into pairs. It reads no exchange and no file."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache, cached_property

from cacheeval.core.figures import Side
from cacheeval.core.transcript import SCENARIO
from cacheeval.core.trial import REFUSED_EDIT, Role, Trial
from cacheeval.store.runs import Plan

FIRST_PROBE, SECOND_PROBE = range(2)
"""The probes' pair numbers. A second is run only when the first stopped short."""


class TrialLog:
    def __init__(self, plan: Plan, trials: Iterable[Trial], required: Collection[str] = ()) -> None:
        """`required` tasks count even as scenarios."""
        self.plan, self._trials, self._required = plan, tuple(trials), required
        self.tasks = {task.name: task for task in plan.suite.tasks}
        # These are asked for again and again, and callers only read them.
        self.having, self.pairs = cache(self._having), cache(self._pairs)

    def probe(self, side: Side) -> Trial | None:
        """One that kept to its transcript, where there is one."""
        probes = self.having("probe", side)
        return max(probes, key=lambda trial: (trial.finished, bool(trial.calls)), default=None)

    def number(self, trial: Trial) -> int:
        """Of its pair, with the repeats after all that the plan has."""
        return trial.pair + (self._first_repeat if trial.role == "repeat" else 0)

    @cached_property
    def _first_repeat(self) -> int:
        return 1 + max((trial.pair for trial in self.having("measured")), default=0)

    @staticmethod
    def is_apart(pair: Iterable[Trial]) -> bool:
        """Whether its new trial ran with no twin beside it, so that its times compare with nothing."""
        return any(trial.alone for trial in pair)

    @cached_property
    def caught_up(self) -> bool:
        """Whether the old version has been played where it was first spared, its kept trials given up."""
        spared = {trial.pair for trial in self.having("measured", "new") if trial.alone}
        return any(trial.pair in spared for trial in self.having("measured", "old"))

    @cached_property
    def alone(self) -> list[Trial]:
        """The new version's that count with no twin, beside the old one's kept trials."""
        own = (trial for trial in self.having("measured", "new") if trial.alone and not trial.trouble)
        return [] if self.caught_up else list(own)

    @cached_property
    def begun(self) -> set[int]:
        """The numbers of the planned pairs that have a trial, but for those that wait for a twin."""
        return {trial.pair for trial in self.having("measured") if not (trial.alone and self.caught_up)}

    @cached_property
    def counted(self) -> list[list[Trial]]:
        """The pairs, and each trial that counts alone."""
        return [*self.pairs(), *([trial] for trial in self.alone)]

    @cached_property
    def beyond_the_agent(self) -> dict[str, str]:
        """Scenario tasks that the version to beat never completed, each with the reason."""
        tried = [t for t in self.having("measured", next(iter(self.plan.versions))) if not t.trouble]
        done = {trial.task for trial in tried if not trial.failure}.union(self._required)
        return {
            t.task: t.failure for t in tried if t.task not in done and self.tasks[t.task].type == SCENARIO
        }

    @cached_property
    def stale(self) -> dict[str, str]:
        """Tasks whose transcript was recorded for tools that the new version has changed, each with how."""
        return {t.task: t.failure for t in self.having("measured", "new") if t.failure_kind == "stale"}

    @cached_property
    def faulted(self) -> list[Trial]:
        """Those that the provider spoilt. One that found an edit of ours to be refused is no such."""
        return [trial for trial in self.having("measured") if trial.trouble not in ("", REFUSED_EDIT)]

    def _having(self, role: Role, side: Side | None = None) -> list[Trial]:
        chosen = (t for t in self._trials if t.role == role and side in (None, t.side))
        return sorted(chosen, key=lambda trial: (trial.pair, trial.attempt, trial.side != "old"))

    def _pairs(self, role: Role = "measured") -> list[list[Trial]]:
        """Each pair's first whole attempt that no provider fault reached, whatever its outcome."""
        attempts: defaultdict[tuple[int, int], list[Trial]] = defaultdict(list)
        for trial in self.having(role):
            attempts[trial.pair, trial.attempt].append(trial)
        whole: dict[int, list[Trial]] = {}
        for (number, _), pair in attempts.items():
            if len(pair) == len(self.plan.versions) and not any(trial.trouble for trial in pair):
                whole.setdefault(number, pair)
        left_out = {*self.beyond_the_agent, *self.stale}
        return [pair for pair in whole.values() if pair[0].task not in left_out]
