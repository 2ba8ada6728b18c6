"""The two values that a verdict comes from: what a run measured, and what that is held to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from cacheeval.core.differences import Difference
from cacheeval.core.figures import TrialFigures
from cacheeval.core.thresholds import Thresholds
from cacheeval.gate.accepted import Accepted, AcceptedSetting
from cacheeval.gate.baseline import Baseline, baseline_trials, incomparable
from cacheeval.gate.ceilings import Counted
from cacheeval.gate.groups import beyond_the_old
from cacheeval.gate.kept import drifted
from cacheeval.gate.matching import matched
from cacheeval.judging.trial_log import TrialLog
from cacheeval.pricing import PriceBook


class Otherwise(NamedTuple):
    """A simulation's figures in each other case that something unknown allows."""

    about: Difference
    figures: Sequence[Sequence[TrialFigures]]


@dataclass(frozen=True)
class Results:
    log: TrialLog
    figures: Sequence[TrialFigures]
    """Of the trials that the rates and costs are made from."""
    repeats: Sequence[TrialFigures] = ()
    """Of a paid run's. They were chosen for having failed, so they speak only for their own task."""
    spent: tuple[float, int] = (0.0, 0)
    """Dollars, and tokens of models with no price."""
    misfit: str = ""
    """Why the suite's cache rule cannot be right for these requests, if it cannot."""
    differences: Sequence[Difference] = ()
    best_effort: Counted = field(default_factory=dict)
    """The models with such a cache in a simulation, and the share of their reads to count on."""
    otherwise: Otherwise | None = None
    alone: Sequence[TrialFigures] = ()
    """Of the new version's trials that have no twin."""
    kept: Sequence[TrialFigures] = ()
    """The old version's, from earlier runs."""
    outdated: str = ""
    """What has changed since those were played, where requests or replies show it."""


@dataclass(frozen=True)
class Standards:
    thresholds: Thresholds
    prices: PriceBook
    provider: str = ""
    baseline: Baseline | None = None
    """It stands in for an old version that did not run, and otherwise guards against drift."""
    accepted: Sequence[Accepted] = ()
    accepted_settings: Sequence[AcceptedSetting] = ()


@dataclass(frozen=True)
class Comparison:
    """The results beside their standards: which trials are compared, and which tasks cannot be."""

    results: Results
    standards: Standards

    @cached_property
    def figures(self) -> list[TrialFigures]:
        """Both versions', the baseline's standing in where the old one did not run."""
        if self.pools:
            kept = (trial.untimed() for trial in self.results.kept)
            return matched([*self.results.figures, *self.results.alone, *kept])
        if "old" in self.results.log.plan.versions or self.standards.baseline is None:
            return self._followed(self.results.figures)
        return self._beside_baseline(self.results.figures)

    @property
    def pools(self) -> bool:
        """Whether the old version's kept trials are among the figures."""
        return bool(self.results.alone) and not self.drift

    @cached_property
    def drift(self) -> str:
        """Why the kept trials no longer stand for the old version, if they do not."""
        results = self.results
        if results.outdated or not results.kept:
            return results.outdated
        metric = drifted(results.kept, results.figures)
        return metric and f"its {metric} has changed"

    @cached_property
    def with_baseline(self) -> list[TrialFigures]:
        """The new version's beside the baseline's, whether or not an old one ran."""
        paired = "old" in self.results.log.plan.versions
        return self._beside_baseline(self.figures) if paired else self.figures

    @cached_property
    def not_in_baseline(self) -> dict[str, str]:
        plan, baseline = self.results.log.plan, self.standards.baseline
        return incomparable(baseline, plan.mode, plan.task_digests) if baseline else {}

    @cached_property
    def unfollowed(self) -> list[str]:
        """Tasks that are left out because the old version could not do them."""
        return sorted({t.task for t in self.results.figures} - {t.task for t in self.figures})

    def _beside_baseline(self, figures: Sequence[TrialFigures]) -> list[TrialFigures]:
        standards = self.standards
        assert standards.baseline is not None
        new = [trial for trial in figures if trial.side == "new" and trial.task not in self.not_in_baseline]
        tasks = {trial.task for trial in new}
        old = baseline_trials(standards.baseline, standards.prices, tasks=tasks, provider=standards.provider)
        return self._followed(old + new)

    def _followed(self, figures: Sequence[TrialFigures]) -> list[TrialFigures]:
        left_out = set() if self.results.log.plan.mode == "live" else beyond_the_old(figures)
        return [trial for trial in figures if trial.task not in left_out]
