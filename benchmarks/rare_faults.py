"""How often the product's own rules block rare faults, flaky agents and single wrong answers.

The trials are made up, and no process runs. The steps, the priming and the verdict are the real ones.
"""

import argparse
import random
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from made_up import MadeUp, default_plan

from cacheeval.core.figures import SIDES, STATES, Mode, Side, State, Tally, TrialFigures
from cacheeval.core.transcript import Task
from cacheeval.core.trial import Role, Trial
from cacheeval.core.usage import Cost
from cacheeval.gate.groups import evenly_weighted
from cacheeval.judging.priming import primers_of
from cacheeval.judging.results import Results
from cacheeval.judging.schedule import Pair
from cacheeval.judging.trial_log import TrialLog

CALLS, TOKENS_A_CALL = 5, 10_000


class Luck(NamedTuple):
    """How one process went."""

    missed_calls: int = 0
    failed: bool = False


Agent = Callable[[random.Random, int], Luck]
"""From a task's number."""


def sound(_rng: random.Random, _task: int) -> Luck:
    return Luck()


def breaks_one_process_in_five(rng: random.Random, _task: int) -> Luck:
    return Luck(CALLS * (rng.random() < 0.2))


def crashes_one_process_in_five(rng: random.Random, _task: int) -> Luck:
    return Luck(failed=rng.random() < 0.2)


def breaks_one_call_in_ten(rng: random.Random, _task: int) -> Luck:
    return Luck(sum(rng.random() < 0.1 for _ in range(CALLS)))


def two_answers_wrong(_rng: random.Random, task: int) -> Luck:
    return Luck(failed=task < 2)


def five_coin_tosses(rng: random.Random, task: int) -> Luck:
    return Luck(failed=task < 5 and rng.random() < 0.5)


class Row(NamedTuple):
    old: Agent
    new: Agent
    tasks: int = 3
    mode: Mode = "simulate"


ROWS = {
    "a break in one process of five": Row(sound, breaks_one_process_in_five),
    "a crash in one process of five": Row(sound, crashes_one_process_in_five),
    "a break in one call of ten": Row(sound, breaks_one_call_in_ten),
    "that break in one process, against itself": Row(breaks_one_process_in_five, breaks_one_process_in_five),
    "that crash, against itself": Row(crashes_one_process_in_five, crashes_one_process_in_five),
    "that break in one call, against itself": Row(breaks_one_call_in_ten, breaks_one_call_in_ten),
    "live: 2 of 50 answers turn wrong": Row(sound, two_answers_wrong, 50, "live"),
    "live: 5 of 50 tasks are a coin toss for both": Row(five_coin_tosses, five_coin_tosses, 50, "live"),
}


class MadeUpRun(MadeUp):
    def __init__(self, row: Row, seed: int, required: int = 0) -> None:
        """The first `required` tasks must pass."""
        self.row, self.rng = row, random.Random(seed)
        tasks = (Task(name=str(n), prompt="Go.", required=n < required) for n in range(row.tasks))
        self.plan = default_plan(row.mode, tasks, seed)
        self.luck: dict[Trial, Luck] = {}

    def play(self, pairs: list[Pair], role: Role) -> None:
        played = {trial.tag for trial in self.luck}
        for pair in pairs:
            for side in pair.order:
                if (tag := f"{role} {pair.number} {side}") not in played:
                    agent = sound if role == "probe" else getattr(self.row, side)
                    luck = agent(self.rng, int(pair.task.name))
                    failure = "failed `contains`" if luck.failed else ""
                    finished = not luck.failed or self.plan.mode == "live"
                    where = side, pair.task.name, role, pair.number
                    trial = Trial(
                        tag, *where, state=pair.state, calls=CALLS, failure=failure, finished=finished
                    )
                    self.luck[trial] = luck

    def results(self) -> Results:
        log = TrialLog(self.plan, self.luck)
        primed = {tag: any(self.luck[primer].missed_calls < CALLS for primer in primers)
                  for side in SIDES for tag, primers in self._primers(log, side).items()}  # fmt: skip
        figures, repeats = (
            [
                self._figures(trial, log.number(trial), state, primed.get(trial.tag, True))
                for pair in log.pairs(role)
                for trial in pair
                for state in ([trial.state] if trial.state else STATES)
            ]
            for role in ("measured", "repeat")
        )
        if self.plan.mode == "simulate":
            return Results(log, evenly_weighted(figures + repeats))
        return Results(log, figures, repeats)

    def _primers(self, log: TrialLog, side: Side) -> dict[str, tuple[Trial, ...]]:
        first = log.having("measured", side)
        simulated = self.plan.mode == "simulate"
        return primers_of([*first, *log.having("repeat", side)], len(first), log.tasks) if simulated else {}

    def _figures(self, trial: Trial, number: int, state: State, primed: bool) -> TrialFigures:
        total, luck = CALLS * TOKENS_A_CALL, self.luck[trial]
        lost = min(luck.missed_calls + (state == "warm" and not primed), CALLS) * TOKENS_A_CALL * 9 // 10
        read = max(total * 9 // 10 - lost - (state == "cold") * TOKENS_A_CALL * 9 // 10, 0)
        tally = Tally(
            calls=CALLS,
            calls_with_cache_counts=CALLS,
            input_tokens=total,
            counted_input_tokens=total,
            read_tokens=read,
            modelled_tokens=total,
            lost_tokens=lost,
            cost=Cost(read=read * 3e-7, write=(total - read) * 3.75e-6),
        )
        named = trial.side, trial.task, "task", state, number
        return TrialFigures(*named, not luck.failed, {"model": tally}, finished=trial.finished)


def measure(name: str, runs: int, seed: int) -> tuple[Counter[str], float]:
    """The verdicts, and the mean number of pairs."""
    made = [MadeUpRun(ROWS[name], seed + number) for number in range(runs)]
    verdicts = Counter[str](run.play_out().verdict for run in made)
    return verdicts, sum(len(run.luck) // 2 - 1 for run in made) / runs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    print("| The new version | Blocked | Inconclusive | Passed | Mean pairs |\n|---|--:|--:|--:|--:|")
    for name in ROWS:
        verdicts, pairs = measure(name, options.runs, options.seed)
        counts = " | ".join(str(verdicts[verdict]) for verdict in ("regress", "inconclusive", "pass"))
        print(f"| {name} | {counts} | {pairs:.0f} |", flush=True)
