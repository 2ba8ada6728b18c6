"""A run's dollars on one basis: the forecast where the suite has `traffic`, and else the warm trials."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from cacheeval.core.figures import SIDES, Side, TrialFigures
from cacheeval.core.findings import Alternative
from cacheeval.core.forecast import HOURS_A_MONTH, Advice, Basis, Forecast, Volume
from cacheeval.forecast.conversation import Conversation
from cacheeval.forecast.what_if import WhatIf
from cacheeval.gate.groups import at_traffic, is_in
from cacheeval.judging.trials import MeasuredRun, MeasuredTrial
from cacheeval.measure.metrics import trial_metrics

MOST_WHAT_IFS = 32
"""Trials priced again under each alternative. An even sample of a larger run gives the same advice."""


class Dollars:
    def __init__(
        self, run: MeasuredRun, figures: Sequence[TrialFigures], counted: Sequence[MeasuredTrial]
    ) -> None:
        """`figures` are those that the verdict compared, and `counted` has the trials behind them."""
        self._run = run
        forecast = at_traffic(figures)
        self._traffic = run.traffic if forecast else None
        self.basis: Basis = "traffic" if forecast else "warm"
        self._figures = forecast or [trial for trial in figures if is_in(trial, "warm")]
        weights: defaultdict[tuple[Side, str], float] = defaultdict(float)
        for trial in self._figures:
            weights[trial.side, trial.task] += trial.weight
        warm = [(each, (each.trial.side, each.trial.task)) for each in counted if each.state == "warm"]
        plays = Counter(key for _, key in warm)
        self._warm = [(each, weights[key] / plays[key]) for each, key in warm if key in weights]
        """With weights that give each task the share that it has in the figures."""
        rate = self._traffic.conversations_per_hour if self._traffic else None
        self.tasks_per_month = run.suite.tasks_per_month or (rate and rate * HOURS_A_MONTH)

    @property
    def volume(self) -> Volume | None:
        if not (self._traffic and self._traffic.conversations_per_hour and self.tasks_per_month):
            return None
        customers = sum(count for count, _ in self._traffic.customers)
        return Volume(self._traffic.conversations_per_hour, customers, self.tasks_per_month)

    @property
    def forecast(self) -> dict[Side, Forecast] | None:
        """A baseline has no requests, and so no forecast."""
        sides = (side for side in SIDES if side in self._run.plan.versions)
        return {side: self._shown(side) for side in sides} if self._traffic else None

    def alternatives(self, side: Side) -> tuple[Alternative, ...]:
        if self._run.base and side == "old":
            return self._run.base.alternatives
        return self._what_ifs[side].alternatives() if side in self._what_ifs else ()

    def advice(self) -> tuple[Advice, ...]:
        return self._what_ifs["new"].advice(self._run.tools_called) if "new" in self._what_ifs else ()

    def covers(self, tasks: Sequence[str]) -> bool:
        return any(each.trial.task in tasks for each, _ in self._warm)

    def shares(self, side: Side) -> dict[str, float]:
        """By tag: each warm trial's share of the mean task."""
        own = {each.trial.tag: weight for each, weight in self._warm if each.trial.side == side}
        whole = sum(own.values())
        return {tag: weight / whole for tag, weight in own.items()}

    def worth(self, side: Side) -> dict[str, float]:
        """By cause: what mending its breaks would save on a task."""
        return dict(self._what_ifs[side].worth) if side in self._what_ifs else {}

    def _shown(self, side: Side) -> Forecast:
        own = [trial for trial in self._figures if trial.side == side]
        metrics, task = trial_metrics(own), None
        if metrics.cost_usd is not None:
            usd = sum(trial.weight * tally.cost.usd for trial in own for tally in trial.by_model.values())
            task = usd / sum(trial.weight for trial in own)
        month = task * self.tasks_per_month if task is not None and self.tasks_per_month else None
        return Forecast(metrics.token_hit_rate, task, month)

    @cached_property
    def _what_ifs(self) -> dict[Side, WhatIf]:
        return {side: found for side in self._run.played_sides if (found := self._what_if(side))}

    def _what_if(self, side: Side) -> WhatIf | None:
        run, own = self._run, [pair for pair in self._warm if pair[0].trial.side == side]
        if not own or any(each.measured.without_rules for each, _ in own):
            return None
        chosen = own[:: math.ceil(len(own) / MOST_WHAT_IFS)]
        as_asked = self._traffic is not None

        def conversations() -> Iterator[Conversation]:
            if probe := run.log.probe(side):
                yield replace(run.conversation(probe, as_asked=as_asked), weight=0.0, reuses=())
            for each, weight in chosen:
                yield replace(run.conversation(each.trial, each.primers, as_asked=as_asked), weight=weight)

        return WhatIf(conversations, self._shown(side), self._traffic, run.rules, run.prices)
