"""What each of a run's trials would cost at the suite's traffic."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from cacheeval.cache.accuracy import reads_to_count_on
from cacheeval.cache.names import plain_name
from cacheeval.cache.rules import RuleBook
from cacheeval.core.figures import SIDES, Tally
from cacheeval.core.forecast import ANY_MODEL, Traffic
from cacheeval.core.transcript import SCENARIO
from cacheeval.core.trial import Trial
from cacheeval.forecast.conversation import Conversation
from cacheeval.forecast.expected import SharedCache
from cacheeval.forecast.pauses import Pauses
from cacheeval.forecast.trace import Trace, trace
from cacheeval.gate.ceilings import BestEffort, Counted
from cacheeval.judging.trial_log import TrialLog
from cacheeval.pricing import PriceBook

Forecasts = dict[Trial, dict[str, Tally]]
"""Each trial's calls, by model."""


class Forecaster:
    """Each trial is traced once, so a later round costs only its new pairs."""

    def __init__(
        self,
        traffic: Traffic | None,
        rules: RuleBook,
        prices: PriceBook,
        weights: dict[str, float],
        conversation_of: Callable[[Trial], Conversation],
        has_rules: Callable[[Trial], bool],
    ) -> None:
        """`weights` are by task."""
        self._traffic, self._rules, self._prices, self._weights = traffic, rules, prices, weights
        self._conversation_of, self._has_rules = conversation_of, has_rules
        self._pauses = Pauses(traffic or Traffic())
        self._traces: dict[Trial, Trace] = {}
        self._latest: tuple[TrialLog, Forecasts] | None = None

    def of(self, log: TrialLog) -> Forecasts:
        """Empty with no traffic, or where a model's cache is not known."""
        if self._latest is None or self._latest[0] is not log:
            played = _ordinary(log) if self._traffic else []
            sides = SIDES if all(map(self._has_rules, played)) else ()
            own = ([trial for trial in played if trial.side == side] for side in sides)
            self._latest = log, dict(each for trials in own for each in self._on_one_cache(trials, log))
        return self._latest[1]

    def forget(self) -> None:
        self._traces.clear()

    def best_effort(self, models: Iterable[str]) -> Counted:
        """Those with such a cache, and the share of their reads to count on."""
        misses, found = self._traffic.misses if self._traffic else {}, {}
        for model in models:
            if (family := self._rules.find(model)) and family.best_effort:
                own = misses.get(plain_name(model), misses.get(ANY_MODEL))
                share = reads_to_count_on(family) if own is None else 1 - own
                like = self._rules.find(family.assumed_like) if family.assumed_like else None
                maker = (like or family).provider.partition(" ")[0]
                found[model] = BestEffort(share, own is not None, maker)
        return found

    def _on_one_cache(
        self, trials: Sequence[Trial], log: TrialLog
    ) -> Iterator[tuple[Trial, dict[str, Tally]]]:
        if not (trials and self._traffic):
            return
        plays, probe = Counter(trial.task for trial in trials), log.probe(trials[0].side)
        weights = {trial: self._weights[trial.task] / plays[trial.task] for trial in trials}
        # The probe is its task's second conversation, which shows what comes back for one customer.
        weights |= {probe: 0.0} if probe else {}
        traces = {trial: replace(self._trace(trial), weight=weight) for trial, weight in weights.items()}
        cache = SharedCache(list(traces.values()), self._traffic, self._prices)
        yield from ((trial, cache.tallies(traces[trial])) for trial in trials)

    def _trace(self, trial: Trial) -> Trace:
        if trial not in self._traces:
            conversation = replace(self._conversation_of(trial), reuses=())
            self._traces[trial] = trace(conversation, self._rules, self._pauses)
        return self._traces[trial]


def _ordinary(log: TrialLog) -> list[Trial]:
    """Scenarios are no part of the traffic, beside other tasks."""
    repeats = log.pairs("repeat") if log.plan.mode == "simulate" else []
    played = [trial for pair in (*log.counted, *repeats) for trial in pair]
    return [trial for trial in played if log.tasks[trial.task].type != SCENARIO] or played
