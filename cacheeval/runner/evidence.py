"""A stored run's trials, measured. Each is read from disk once, so later looks cost only their new pairs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from cacheeval.cache.rules import RuleBook
from cacheeval.core.errors import UnreadableError
from cacheeval.core.exchange import Call
from cacheeval.core.figures import STATES, Side, State, TrialFigures
from cacheeval.core.prompt import Prompt
from cacheeval.core.transcript import SCENARIO
from cacheeval.core.trial import Role, Trial
from cacheeval.core.usage import Usage
from cacheeval.dialects import CallReader, provider_of
from cacheeval.measure.clock import BETWEEN_TRIALS_S, Clocks, learn_clocks, on_virtual_clock
from cacheeval.measure.trials import Measured, measure
from cacheeval.pricing import PriceBook
from cacheeval.store.runs import StoredRun
from cacheeval.suite.model import Suite


class Sample(NamedTuple):
    """One trial in one state."""

    trial: Trial
    state: State
    measured: Measured
    figures: TrialFigures


class Evidence:
    def __init__(self, run: StoredRun, suite: Suite | None = None, *, required: Sequence[str] = ()) -> None:
        """`suite` gives other prices or rules than the run's. `required` tasks count even as scenarios."""
        self.run, self.plan = run, run.plan
        self.suite = suite or run.plan.suite
        self.simulated = self.plan.mode == "simulate"
        self.rules = RuleBook(self.suite.cache_rules, on=self.plan.price_date, host=self.suite.provider.host)
        self.prices = PriceBook(self.suite.prices, on=self.plan.price_date)
        self.provider = provider_of(self.suite.provider.upstream or "")
        self.tasks = {task.name: task for task in self.suite.tasks}
        self.trials: dict[str, Trial] = {trial.tag: trial for trial in run.trials()}
        self._required = required
        self._measured: dict[tuple[str, State], Measured] = {}
        self._clocks: dict[Side, Clocks] = {}
        self._read = lru_cache(6)(self._read_calls)

    def add(self, trial: Trial) -> None:
        self.trials[trial.tag] = trial

    def having(self, role: Role, side: Side | None = None) -> list[Trial]:
        chosen = (t for t in self.trials.values() if t.role == role and side in (None, t.side))
        return sorted(chosen, key=lambda trial: (trial.pair, trial.attempt, trial.side != "old"))

    def pairs(self, role: Role = "measured") -> list[list[Trial]]:
        """Each pair's first whole attempt that no provider fault reached, whatever its outcome."""
        attempts: defaultdict[tuple[int, int], list[Trial]] = defaultdict(list)
        for trial in self.having(role):
            attempts[trial.pair, trial.attempt].append(trial)
        whole: dict[int, list[Trial]] = {}
        for (number, _), pair in attempts.items():
            if len(pair) == len(self.plan.versions) and not any(trial.trouble for trial in pair):
                whole.setdefault(number, pair)
        beyond = self.beyond_the_agent()
        return [pair for pair in whole.values() if pair[0].task not in beyond]

    def beyond_the_agent(self) -> dict[str, str]:
        """Scenario tasks that the version to beat never completed, each with the reason."""
        tried = self.having("measured", next(iter(self.plan.versions)))
        done = {trial.task for trial in tried if not trial.failure}.union(self._required)
        return {
            t.task: t.failure for t in tried if t.task not in done and self.tasks[t.task].type == SCENARIO
        }

    def samples(self, role: Role = "measured") -> list[Sample]:
        return [sample for pair in self.pairs(role) for sample in self.samples_of(pair)]

    def samples_of(self, pair: Sequence[Trial]) -> Iterator[Sample]:
        for state in (pair[0].state,) if pair[0].state else STATES:
            results = [self.measured(trial, state) for trial in pair]
            spoilt = state == "cold" and any(result.observed == "warm" for result in results)
            for trial, result in zip(pair, results, strict=True):
                figures = TrialFigures(
                    side=trial.side,
                    task=trial.task,
                    task_type=self.tasks[trial.task].type,
                    state=state,
                    pair=trial.pair,
                    success=not trial.failure,
                    by_model=result.by_model,
                    time_s=None if self.simulated else trial.time_s,
                    contaminated=spoilt,
                    finished=trial.finished,
                )
                yield Sample(trial, state, result, figures)

    def measured(self, trial: Trial, state: State) -> Measured:
        if (trial.tag, state) not in self._measured:
            priming, calls = self.timeline(trial, state)
            simulated = self.simulated or trial.role == "probe"
            self._measured[trial.tag, state] = measure(
                calls, priming, self.rules, self.prices, simulated=simulated
            )
        return self._measured[trial.tag, state]

    def timeline(self, trial: Trial, state: State) -> tuple[list[Call], list[Call]]:
        """The calls that warmed the trial's cache, and its own."""
        primer = self._primer(trial) if state == "warm" else None
        if not self.simulated and trial.role != "probe":
            return self.calls(primer) if primer else [], self.calls(trial)
        priming = self._paced(primer, 0) if primer else []
        return priming, self._paced(trial, (priming[-1].at or 0) + BETWEEN_TRIALS_S if priming else 0)

    def calls(self, trial: Trial) -> list[Call]:
        return self._read(trial.tag)[0]

    def first_prompt(self, side: Side) -> Prompt | None:
        """How the version opens a conversation. Both versions' probes do the same task."""
        calls = (call for probe in self.having("probe", side) for call in self.calls(probe))
        return next((call.prompt for call in calls if call.step and call.prompt), None)

    def _primer(self, trial: Trial) -> Trial | None:
        """In `simulate` the probe warms every trial, but for its own task where another has run."""
        if not self.simulated:
            return self.trials.get(trial.primed_by or "")
        probe = next(iter(self.having("probe", trial.side)), None)
        if probe is None or probe.task != trial.task:
            return probe
        return next(
            (t for t in self.having("measured", trial.side) if t.task != trial.task and t.calls), probe
        )

    def _paced(self, trial: Trial, start: float) -> list[Call]:
        if trial.side not in self._clocks:
            probe, later = (
                self.calls(found[0]) if (found := self.having(role, trial.side)) else []
                for role in ("probe", "measured")
            )
            self._clocks[trial.side] = learn_clocks(probe, later)
        calls, waits = self._read(trial.tag)
        return on_virtual_clock(calls, waits, self._clocks[trial.side], began=trial.started, start=start)

    def _read_calls(self, tag: str) -> tuple[list[Call], list[float]]:
        alias, reader = self.trials[tag].alias, CallReader()
        calls, waits = [], []
        exchanges = self.run.exchanges(tag, self.trials[tag].exchanges)
        for exchange in sorted(exchanges, key=lambda exchange: exchange.started or 0):
            if alias and (self.simulated or exchange.simulated):
                exchange.request_body = exchange.request_body.replace(alias[0].encode(), alias[1].encode())
            try:
                call = reader.read(exchange)
            except UnreadableError:
                continue  # The gateway refused it, and the trial says so.
            if call is None:
                continue
            if exchange.scripted_output_tokens is not None and call.usage is not None:
                call.usage = _with_output(call.usage, exchange.scripted_output_tokens)
            call.provider = call.provider or self.provider
            calls.append(call)
            waits.append(exchange.waited_s)
        return calls, waits


def _with_output(usage: Usage, tokens: int) -> Usage:
    """The provider's reply was cut short and thrown away; production would pay for the transcript's."""
    passes = (*usage.passes[:-1], _with_output(usage.passes[-1], tokens)) if usage.passes else ()
    return replace(usage, output=tokens, reasoning=0, passes=passes)
