"""How often the gate is wrong, and what it spends, on `live` runs whose true change is known.

    python benchmarks/gate_error_rates.py [--trials FILE.csv] [--runs 200] [--seed 2027] [POPULATION...]

With --trials, each agent in the file is a population, and both versions are drawn from its real trials.
The columns are agent, task, trial, success (0 or 1), input_tokens, output_tokens and seconds, and the last
three may be empty. Without it the populations are made up. Each run takes the product's own steps with the
default thresholds: its rounds, its repeats of single tasks, its kept trials and its cap.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The matrices are small, and threads only contend.

import argparse
import dataclasses
import random
import time
from collections import Counter
from typing import NamedTuple

import numpy as np
from made_up import STANDARDS, CapReachedError, MadeUp, default_plan
from msgspec.structs import replace
from populations import MADE_UP, Change, MadeUpAgent, RealAgent, read_agents

from cacheeval.core.figures import SIDES, STATES, Side, TrialFigures
from cacheeval.core.thresholds import DEFAULT_LIMITS
from cacheeval.core.transcript import Task
from cacheeval.core.trial import Role, Trial
from cacheeval.core.usage import Cost
from cacheeval.gate.baseline import make_baseline
from cacheeval.gate.sequential import DOUBT
from cacheeval.judging.results import Results
from cacheeval.judging.schedule import Pair, schedule
from cacheeval.judging.trial_log import TrialLog

USD_A_TRIAL, AFFORDABLE = 0.122, 89
"""On average, priming included. The default cap then buys that many pairs, with its room to spare."""
CHANGES = {
    "unchanged": Change(),
    "success -10 points": Change(success=-0.10),
    "success -20 points": Change(success=-0.20),
    "cost +20%": Change(cost=1.20),
    "task time +40%": Change(time=1.40),
    "hit rate -10 points": Change(hit_rate=-0.10),
    "TTFT +40%": Change(ttft=1.40),
    "a sixth of successes lost": Change(kept=5 / 6),
}


class Terms(NamedTuple):
    kept: int = 0
    """Trials of the old version from earlier runs."""
    cap: float | None = None
    """In place of the default."""
    since: Change = Change()
    """What has happened to both versions since those were played."""


TERMS = {
    "first": Terms(),
    "kept": Terms(kept=288),
    "first-uncapped": Terms(cap=1e9),
    "kept-uncapped": Terms(kept=288, cap=1e9),
}


class Run(MadeUp):
    def __init__(self, agent: RealAgent | MadeUpAgent, change: Change, terms: Terms, seed: int) -> None:
        tasks = [Task(name=str(n), prompt="Go.", type=f"type {n % agent.types}") for n in range(agent.tasks)]
        plan = default_plan("live", tasks, seed, ["new"] if agent.baseline else SIDES)
        limits = replace(plan.suite.limits, max_cost=terms.cap or plan.suite.limits.max_cost)
        digests = {task.name: "" for task in tasks}
        self.plan = replace(plan, suite=replace(plan.suite, limits=limits), task_digests=digests)
        self._draw, self._changes = agent.drawn(random.Random(seed)), {"old": Change(), "new": change}
        self.trials: dict[Trial, TrialFigures | None] = {}
        self._played: set[str] = set()
        self.spent, self._moment = 0.0, 0

        earlier = schedule(tasks, ["old"], STATES, seed + 1, agent.baseline or terms.kept)
        self.kept = [self._figures("old", pair, terms.since) for pair in earlier]
        if agent.baseline:
            version, prices = plan.versions["new"], STANDARDS.prices
            made = make_baseline(
                self.kept, suite="", mode="live", version=version, tasks=digests, prefix=(), prices=prices
            )
            self.kept, self.standards = [], dataclasses.replace(STANDARDS, baseline=made)

    def _figures(self, side: Side, pair: Pair, change: Change) -> TrialFigures:
        assert pair.state
        success, tally, time_s = self._draw(int(pair.task.name), pair.state, change, self._moment)
        tally.cost = Cost(plain=tally.cost.plain * USD_A_TRIAL)
        named = side, pair.task.name, pair.task.type, pair.state, pair.number
        return TrialFigures(*named, success, {"model": tally}, time_s)

    def play(self, pairs: list[Pair], role: Role) -> None:
        for pair in pairs:
            self._moment += 1
            for side in pair.order:
                if (tag := f"{role} {pair.number} {side}") in self._played:
                    continue
                figures = self._figures(side, pair, self._changes[side]) if pair.state else None
                self.spent += figures.by_model["model"].cost.usd if figures else 0
                if self.spent > (cap := self.plan.suite.limits.max_cost):
                    self.spent = cap
                    raise CapReachedError
                failure = "failed its check" if figures and not figures.success else ""
                where = side, pair.task.name, role, pair.number
                trial = Trial(tag, *where, state=pair.state, calls=1, failure=failure, alone=pair.alone)
                self.trials[trial] = figures
                self._played.add(tag)

    def results(self) -> Results:
        log = TrialLog(self.plan, self.trials)

        def figures(pairs: list[list[Trial]]) -> list[TrialFigures]:
            return [
                replace(own.untimed() if log.is_apart(pair) else own, pair=log.number(trial))
                for pair in pairs
                for trial in pair
                if (own := self.trials[trial])
            ]

        whole, repeats, alone = map(figures, (log.pairs(), log.pairs("repeat"), [[t] for t in log.alone]))
        return Results(log, whole, repeats, (self.spent, 0), alone=alone, kept=self.kept)


def measure(agent: RealAgent | MadeUpAgent, change: str, terms: Terms, runs: int, seed: int) -> np.ndarray:
    """The shares blocked, inconclusive and passed, and the mean trials and dollars."""
    seeds, totals = random.Random(f"{seed} {change}"), Counter[str]()
    for _ in range(runs):
        run = Run(agent, CHANGES[change], terms, seeds.getrandbits(32))
        totals[run.play_out().verdict] += 1
        totals.update(trials=sum(trial.role != "probe" for trial in run.trials), usd=run.spent)
    return np.array([totals[name] for name in ("regress", "inconclusive", "pass", "trials", "usd")]) / runs


def print_row(names: tuple[str, ...], rates: np.ndarray) -> None:
    blocked, unsure, passed, trials, usd = rates
    figures = f"{blocked:.1%} | {unsure:.1%} | {passed:.1%} | {trials:.0f} | ${usd:.2f}"
    print(f"| {' | '.join(names)} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "populations", nargs="*", metavar="POPULATION", help=", ".join(MADE_UP).replace("%", "%%")
    )
    parser.add_argument("--trials", metavar="FILE.csv")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--change", action="append", choices=CHANGES, metavar="CHANGE", help="only this one")
    parser.add_argument("--terms", action="append", choices=TERMS, help="default: first and kept")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be 1 or more")
    try:
        populations = read_agents(options.trials) if options.trials else MADE_UP
    except (OSError, ValueError) as error:
        parser.error(f"{options.trials}: {error}")
    if unknown := set(options.populations) - set(populations):
        parser.error(f"unknown population: {', '.join(sorted(unknown))}")

    print("| Run | True change | Population | Blocked | Inconclusive | Passed | Trials | Spent |")
    print(f"|---|---|---|{'--:|' * 5}")
    for terms in options.terms or ("first", "kept"):
        for change in options.change or CHANGES:
            rows = []
            for number, (name, agent) in enumerate(populations.items()):
                fits = agent.shows(CHANGES[change]) and not (agent.baseline and TERMS[terms].kept)
                if fits and name in (options.populations or populations):
                    rows.append(
                        measure(agent, change, TERMS[terms], options.runs, 100 * options.seed + number)
                    )
                    print_row((terms, change, name), rows[-1])
            if len(rows) > 1:
                print_row((terms, change, "**mean**"), np.mean(rows, axis=0))
    if real := [agent for agent in populations.values() if isinstance(agent, RealAgent) and agent.success]:
        far = 2 * (DEFAULT_LIMITS["cost_per_success_usd"].change or 0)
        best = np.mean([agent.best_chance_to_pass(AFFORDABLE, far, DOUBT) for agent in real])
        print(f"\nWith {AFFORDABLE} pairs, no test of cost passes over {best:.0%} of unchanged runs.")
    print(f"\n{options.runs} runs a row, seed {options.seed}, {time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
