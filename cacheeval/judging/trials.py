"""A stored run's trials, measured. Each is measured once, so a later round costs only its new pairs."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cacheeval import diagnose
from cacheeval.cache.rules import RuleBook
from cacheeval.core.differences import Traits
from cacheeval.core.errors import InputError
from cacheeval.core.exchange import Call
from cacheeval.core.figures import SIDES, STATES, Side, State, TrialFigures
from cacheeval.core.prompt import Prompt
from cacheeval.core.trial import Role, Trial
from cacheeval.dialects import provider_of
from cacheeval.differences import LIFETIME, at_lifetimes_of, differences, merge_traits
from cacheeval.forecast.conversation import Conversation, in_billed_tokens
from cacheeval.gate.accepted import accepted_path, read_accepted, read_accepted_settings
from cacheeval.gate.baseline import own_baseline_path, read_baseline
from cacheeval.judging.forecaster import Forecaster
from cacheeval.judging.kept_trials import KeptTrials
from cacheeval.judging.priming import primers_of
from cacheeval.judging.reading import CallsOnDisk
from cacheeval.judging.results import Standards
from cacheeval.judging.stored_base import StoredBase, read_packed
from cacheeval.judging.trial_log import TrialLog
from cacheeval.measure.clock import (
    BETWEEN_TRIALS_S,
    Clocks,
    Served,
    Spot,
    first_to_resume,
    fixed_at_start,
    learn_clocks,
    on_virtual_clock,
)
from cacheeval.measure.trials import Measured, measure
from cacheeval.pricing import PriceBook
from cacheeval.store.runs import StoredRun
from cacheeval.suite.model import Suite
from cacheeval.suite.variables import vars_in

_STARTS = 800
"""So many trials start a minute apart before the virtual day would turn."""
_SHOW_A_START = 12
"""So many trials are enough to tell what a service fixes as it starts."""

Primers = tuple[Trial, ...]
"""The trials that warmed a cache. Of any but the first, only the opening call is played."""


class MeasuredTrial(NamedTuple):
    """One trial in one state."""

    trial: Trial
    state: State
    primers: Primers
    measured: Measured
    figures: TrialFigures


class MeasuredRun:
    def __init__(
        self,
        stored: StoredRun,
        suite: Suite | None = None,
        *,
        cwd: Path | None = None,
        minimums_times: float = 1,
    ) -> None:
        """`suite` gives other thresholds, prices or rules than the run's. `cwd` has what was accepted."""
        self.stored, self.plan = stored, stored.plan
        self.suite = suite = suite or stored.plan.suite
        self.simulated = self.plan.mode == "simulate"
        self.rules = RuleBook(
            suite.cache_rules,
            on=self.plan.price_date,
            host=suite.provider.host,
            minimums_times=minimums_times,
        )
        self.prices = PriceBook(suite.prices, on=self.plan.price_date)
        self.provider = provider_of(suite.provider.upstream or "")
        self.tasks = {task.name: task for task in suite.tasks}
        self.traffic = suite.traffic and suite.traffic.in_effect(suite.tasks_per_month)
        self.forecaster = Forecaster(
            self.traffic,
            self.rules,
            self.prices,
            {name: task.weight for name, task in self.tasks.items()},
            lambda trial: self.conversation(*self._first_state(trial)),
            lambda trial: not self.measured(*self._first_state(trial)).without_rules,
        )
        self.tools_called: set[str] = set()
        """By the new version, in the trials that have been read."""
        self.media: dict[Side, set[int]] = {side: set() for side in SIDES}
        """Likewise, the digests of the images and files that each sent."""
        self.known_clocks = Clocks()
        """What another run has shown, which had the time to."""

        baseline = read_baseline(stored.baseline_file) if stored.baseline_file.exists() else None
        if baseline is not None and self.simulated:
            diagnose.note_markers(baseline.prefix, baseline.models, self.rules)
        self.trials: dict[str, Trial] = {trial.tag: trial for trial in stored.trials()}
        file = accepted_path(own_baseline_path(cwd, suite.name, self.plan.mode)) if cwd else None
        accepted, settings = (read_accepted(file), read_accepted_settings(file)) if file else ((), ())
        self.standards = Standards(suite.thresholds, self.prices, self.provider, baseline, accepted, settings)

        self._log: TrialLog | None = None
        self._calls = CallsOnDisk(stored, suite.provider, self.rules)
        self._measured: dict[tuple[Trial, Primers], Measured] = {}
        self._traits: dict[Side, tuple[TrialLog, Traits]] = {}
        self._clocks: dict[Side, Clocks] = {}
        self._chains: dict[Side, dict[str, Primers]] = {}
        self._openings: dict[Trial, Prompt | None] = {}
        self.base: StoredBase | None = None
        """It has the old version's trials, which this run then does not play."""
        if stored.base_file.exists():
            if _terms(suite) != _terms(self.plan.suite):
                raise InputError(
                    "this run used a stored base, which cannot be measured again under other prices, "
                    "cache rules or traffic; start a new run",
                    stored.folder,
                )
            self.stand_on(read_packed(stored.base_file, StoredBase))
        self.kept: list[KeptTrials] = []
        """The old version's `live` trials from earlier runs."""
        if self.plan.began_on_base and not self.simulated:
            if self.log.alone and _terms(suite)[1:] != _terms(self.plan.suite)[1:]:
                raise InputError(
                    "this run used kept trials of the old version, which cannot be measured again under "
                    "other cache rules or traffic; start a new run",
                    stored.folder,
                )
            self.kept = read_packed(stored.kept_file, list[KeptTrials])

    def stand_on(self, base: StoredBase | None) -> None:
        """With None, the old version's trials are still to be played."""
        for tag in self.base.trials if self.base else ():
            del self.trials[tag]
        self.base, self._log = base, None
        self._chains.clear()
        self.trials |= {tag: kept.trial for tag, kept in base.trials.items()} if base else {}

    def with_minimums(self, times: float) -> "MeasuredRun":
        """The same trials, where each model caches from that many times its minimum."""
        other = MeasuredRun(self.stored, self.suite, minimums_times=times)
        other.trials, other.base = dict(self.trials), self.base
        return other

    @property
    def played_sides(self) -> tuple[Side, ...]:
        """Those whose requests are at hand."""
        return ("new",) if self.base else tuple(self.plan.versions)

    def add(self, trial: Trial) -> None:
        self.trials[trial.tag], self._log = trial, None
        self._chains.clear()

    @property
    def log(self) -> TrialLog:
        if self._log is None:
            stand_in = None if "old" in self.plan.versions else self.standards.baseline
            # A scenario that the baseline's version could do is not optional for the new one.
            required = [task.name for task in stand_in.tasks if task.trials] if stand_in else []
            self._log = TrialLog(self.plan, self.trials.values(), required)
        return self._log

    def traits(self, side: Side) -> Traits:
        """Of the trials that count, or of the baseline that stands in for them."""
        if side not in self.plan.versions:
            return self.standards.baseline.traits if self.standards.baseline else Traits()
        if side not in self._traits or self._traits[side][0] is not self.log:
            trials = (trial for pair in self.log.pairs() for trial in pair if trial.side == side)
            self._traits[side] = self.log, merge_traits(map(self.traits_of, trials))
        return self._traits[side][1]

    def traits_of(self, trial: Trial) -> Traits:
        if self.base and trial.side == "old":
            return self.base.trials[trial.tag].traits
        return self._calls.traits(trial)

    @cached_property
    def old_lifetimes(self) -> Traits | None:
        """The old version's traits, where the new one asks for other cache lifetimes.

        Trials follow each other within seconds, so they show a long lifetime's price and none of its gain.
        The new version is therefore billed at the old one's lifetimes, and the forecast judges the change.
        """
        probes = {side: self.log.probe(side) for side in SIDES}
        old, new = (self.traits_of(probe) if probe else self.traits(side) for side, probe in probes.items())
        changed = differences(old, new, self.plan.mode)
        return old if any(each.name in (LIFETIME, "prompt_cache_retention") for each in changed) else None

    def counted(self, role: Role = "measured") -> list[MeasuredTrial]:
        """The trials of whole pairs, in each of their states."""
        return self._measured_pairs(self.log.pairs(role))

    def counted_alone(self) -> list[MeasuredTrial]:
        return self._measured_pairs([[trial] for trial in self.log.alone])

    def _measured_pairs(self, pairs: Sequence[Sequence[Trial]]) -> list[MeasuredTrial]:
        # In this order a trial comes soon after those that primed it, which are then still read.
        for trial in sorted((t for pair in pairs for t in pair), key=lambda t: (t.side, t.state or "")):
            for state in _states(trial):
                self.measured(trial, self._primers(trial, state))
        self._calls.forget()
        return [each for pair in pairs for each in self.measured_pair(pair)]

    def measured_pair(self, pair: Sequence[Trial]) -> Iterator[MeasuredTrial]:
        for state in _states(pair[0]):
            primers = [self._primers(trial, state) for trial in pair]
            results = list(map(self.measured, pair, primers))
            contaminated = state == "cold" and any(result.observed == "warm" for result in results)
            for trial, own, result in zip(pair, primers, results, strict=True):
                figures = TrialFigures(
                    side=trial.side,
                    task=trial.task,
                    task_type=self.tasks[trial.task].type,
                    state=state,
                    pair=self.log.number(trial),
                    success=not trial.failure,
                    by_model=result.by_model,
                    time_s=None if self.simulated else trial.time_s,
                    contaminated=contaminated,
                    finished=trial.finished,
                    repeat=trial.role == "repeat",
                    weight=self.tasks[trial.task].weight,
                    task_weight=self.tasks[trial.task].weight,
                    first_output_s=trial.first_output_s,
                )
                figures = figures.untimed() if self.log.is_apart(pair) else figures
                yield MeasuredTrial(trial, state, own, result, figures)

    def measured(self, trial: Trial, primers: Primers = ()) -> Measured:
        """Cold without `primers`."""
        if self.base and trial.side == "old":
            return self.base.trials[trial.tag].warm if primers else self.base.trials[trial.tag].cold
        if (trial, primers) not in self._measured:
            priming, calls = self.timeline(trial, primers)
            simulated = self.simulated or trial.role == "probe"
            measured = measure(calls, priming, self.rules, self.prices, simulated=simulated)
            self._measured[trial, primers] = measured
        return self._measured[trial, primers]

    def conversation(self, trial: Trial, primers: Primers = (), *, as_asked: bool = True) -> Conversation:
        """The trial at a minute of its own. `as_asked` leaves it its own cache lifetimes."""
        own = self._conversation(trial, primers, as_asked, instance=0)
        if not (self.simulated and trial.service_start and self.clocks(trial.side).at_start):
            return own
        return replace(own, elsewhere=self._conversation(trial, primers, as_asked, instance=1).calls)

    def _conversation(self, trial: Trial, primers: Primers, as_asked: bool, instance: int) -> Conversation:
        measured, task = self.measured(trial, primers), self.tasks[trial.task]
        if self.simulated or trial.role == "probe":
            minute = 1 if trial.role == "probe" else 2 + self.log.number(trial) % _STARTS
            calls = self._paced(trial, minute * BETWEEN_TRIALS_S, instance)
        else:
            calls = self.calls(trial)
        if trial.side == "new" and not as_asked and (old := self.old_lifetimes):
            calls = at_lifetimes_of(calls, old)
        calls = [replace(call, usage=usage) for call, usage in zip(calls, measured.usages, strict=True)]
        if not self.simulated:
            calls = list(in_billed_tokens(calls, self.rules))
        return Conversation(calls, measured.reuses, task.vars.get("customer"), has_turns=len(task.said) > 1)

    def _first_state(self, trial: Trial) -> tuple[Trial, Primers]:
        return trial, () if trial.role == "probe" else self._primers(trial, _states(trial)[0])

    def timeline(self, trial: Trial, primers: Primers = ()) -> tuple[list[Call], list[Call]]:
        """The calls that warmed the trial's cache, and its own."""
        priming, calls = self._as_played(trial, primers)
        if trial.role in ("measured", "repeat") and (old := self.billed_as(trial.side)):
            return at_lifetimes_of(priming, old), at_lifetimes_of(calls, old)
        return priming, calls

    def billed_as(self, side: Side) -> Traits | None:
        """The traits at whose lifetimes the version is billed, where those are not what it asks for."""
        old = self.old_lifetimes
        # An old version that mixes lifetimes is billed at its usual one too, or the two would still differ.
        mixed = old and len(old.main.settings.get(LIFETIME, {}).keys() - {""}) > 1
        return old if side == "new" or mixed else None

    def _as_played(self, trial: Trial, primers: Primers) -> tuple[list[Call], list[Call]]:
        if not self.simulated and trial.role != "probe":
            return [call for primer in primers for call in self.calls(primer)], self.calls(trial)
        priming: list[Call] = []
        for primer in primers:
            calls = self._paced(primer, _after(priming))
            priming += _opening(calls) if priming else calls
        return priming, self._paced(trial, _after(priming))

    def calls(self, trial: Trial) -> list[Call]:
        calls = self._calls.of(trial).calls
        if trial not in self._openings:
            prompts = [(call.step, call.prompt) for call in calls if call.prompt and not call.purpose]
            opening = next((prompt for step, prompt in prompts if step), None)
            replies = (call.reply for call in calls if call.reply and trial.side == "new")
            self.tools_called.update(made.name for reply in replies for made in reply.calls)
            self.media[trial.side].update(b.digest for _, p in prompts for b in p.blocks if b.kind == "media")
            self._openings[trial] = opening if trial.role == "probe" else None
            if self.simulated and self.rules.note(prompt for _, prompt in prompts):
                self._measured.clear()  # They were made under an assumed rule that these requests overturn.
                self.forecaster.forget()
        return calls

    def first_prompt(self, side: Side) -> Prompt | None:
        """How the version opens a conversation. Both versions' probes do the same task."""
        if side not in self.played_sides or (probe := self.log.probe(side)) is None:
            return None
        if probe not in self._openings:
            self.calls(probe)
        return self._openings[probe]

    def _primers(self, trial: Trial, state: State) -> Primers:
        if state == "cold":
            return ()
        if not self.simulated:
            return (self.trials[trial.primed_by],) if trial.primed_by in self.trials else ()
        if trial.side not in self._chains:
            first = self.log.having("measured", trial.side)
            played = [*first, *self.log.having("repeat", trial.side)]
            sent = vars_in(*self.plan.versions.values())
            self._chains[trial.side] = primers_of(played, len(first), self.tasks, sent)
        probe = self.log.probe(trial.side)
        return self._chains[trial.side].get(trial.tag, (probe,) if probe else ())

    def clocks(self, side: Side) -> Clocks:
        if side not in self._clocks:
            measured, resuming = self.log.having("measured", side), first_to_resume(self.plan.suite.tasks)
            resumed = next((each for each in measured if each.task == resuming), None)
            shown_by = self.log.probe(side), next(iter(measured), None), resumed
            found = learn_clocks(*(self.calls(each) if each else [] for each in shown_by))
            known, at_start = self.known_clocks, self._fixed_at_start(self.log.probe(side), measured)
            self._clocks[side] = found._replace(
                minutes=found.minutes | known.minutes, at_start=at_start | known.at_start
            )
        return self._clocks[side]

    def _fixed_at_start(self, probe: Trial | None, measured: Sequence[Trial]) -> frozenset[Spot]:
        trials = filter(None, [probe, *measured[: min(self.plan.first_pairs, _SHOW_A_START)]])
        return fixed_at_start(
            Served(self.calls(t), t.started, t.service_start) for t in trials if t.service_start
        )

    def _paced(self, trial: Trial, start: float, instance: int = 0) -> list[Call]:
        clocks, steps = self.clocks(trial.side), self.tasks[trial.task].steps
        calls, waits = self.calls(trial), self._calls.of(trial).waits
        return on_virtual_clock(
            calls,
            waits,
            clocks,
            began=trial.started,
            start=start,
            steps=steps,
            service_start=trial.service_start,
            instance=instance,
        )


def _terms(suite: Suite) -> tuple[object, ...]:
    return suite.prices, suite.cache_rules, suite.traffic, suite.tasks_per_month


def _states(trial: Trial) -> Sequence[State]:
    return (trial.state,) if trial.state else STATES


def _after(calls: Sequence[Call]) -> float:
    return (calls[-1].at or 0) + BETWEEN_TRIALS_S if calls else 0


def _opening(calls: list[Call]) -> list[Call]:
    """Up to the first of the main loop."""
    return calls[: 1 + next((place for place, call in enumerate(calls) if call.step), 0)]
