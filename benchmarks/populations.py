"""Agents for the gate's benchmark: real ones, from their repeated trials, and made-up ones."""

import math
import random
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from cacheeval.core.figures import State, Tally
from cacheeval.core.usage import Cost

CALLS, TOKENS, TTFT_MS, TASK_S = 8, 200_000, 600, 60
_REUSABLE: dict[State, float] = {"cold": 0.82, "warm": 0.94}


@dataclass(frozen=True)
class Change:
    hit_rate: float = 0.0
    cost: float = 1.0
    success: float = 0.0
    ttft: float = 1.0
    time: float = 1.0
    kept: float = 1.0
    """The share of successes that remain. Five in six is 20% more cost per success."""


class Outcome(NamedTuple):
    success: bool
    tally: Tally
    """An unchanged trial costs 1 on average."""
    time_s: float | None


class Draw(Protocol):
    def __call__(self, task: int, state: State, change: Change, moment: int) -> Outcome:
        """Trials that are played side by side share a `moment`."""


class RealAgent:
    """Each trial is one of the agent's real trials of its task, drawn with replacement."""

    types, baseline = 1, 0

    def __init__(self, rows: pd.DataFrame) -> None:
        def filled(column: pd.Series) -> np.ndarray:
            """A missing figure is that of another trial of the task, or else the agent's median."""
            known = column.where(column > 0)
            near = known.groupby(rows.task).ffill().groupby(rows.task).bfill()
            return (near.fillna(known.median()) if known.notna().any() else known).to_numpy(float)

        # Output is priced at five times input. An agent with no token counts pays by the second.
        seconds, tokens = filled(rows.seconds), filled(rows.input_tokens + 5 * rows.output_tokens.fillna(0))
        size = np.nan_to_num(np.where(np.isnan(tokens), seconds, tokens), nan=1)
        table = pd.DataFrame({"success": rows.success.to_numpy() > 0, "size": size, "seconds": seconds})
        by_task = table.groupby(rows.task.to_numpy())
        self.trials = [own.to_numpy(float).tolist() for _, own in by_task]
        self.success, self.size, _ = by_task.mean().mean()
        self.tasks, self.timed = len(self.trials), not np.isnan(seconds).all()

    def shows(self, change: Change) -> bool:
        return not change.hit_rate and change.ttft == 1 and (self.timed or change.time == 1)

    def best_chance_to_pass(self, pairs: int, far: float, doubt: float) -> float:
        """Unchanged, by the most powerful test that rules out a share `far` more cost per success.

        That is one test on all the pairs, with the variance known. It is a normal approximation.
        """
        influences = (np.array(own)[:, :2] @ (-1 / self.success, 1 / self.size) for own in self.trials)
        error = math.sqrt(2 * fmean(own.var() for own in influences) / pairs)
        return NormalDist().cdf(math.log1p(far) / error + NormalDist().inv_cdf(doubt)) if error else 1.0

    def drawn(self, rng: random.Random) -> Draw:
        def draw(task: int, state: State, change: Change, moment: int) -> Outcome:
            success, size, seconds = rng.choice(self.trials[task])
            kept = rng.random() < change.kept + change.success / (self.success or 1)
            size *= change.cost / self.size
            usd = size * (1 - 0.9 * _REUSABLE[state]) / (1 - 0.45 * sum(_REUSABLE.values()))
            tally = _tally(math.ceil(TOKENS * size), _REUSABLE[state], usd)
            return Outcome(bool(success) and kept, tally, seconds * change.time if self.timed else None)

        return draw


def read_agents(path: str) -> dict[str, RealAgent]:
    numbers = dict.fromkeys(("success", "input_tokens", "output_tokens", "seconds"), float)
    table = pd.read_csv(
        path, usecols=["agent", "task", *numbers], dtype={"agent": str, "task": str} | numbers
    )
    if table.empty or not table.success.isin([0, 1]).all() or table[["agent", "task"]].isna().any(axis=None):
        raise ValueError("it needs trials, each with an agent, a task and a success of 0 or 1")
    return {str(name): RealAgent(rows) for name, rows in table.groupby("agent")}


@dataclass(frozen=True)
class MadeUpAgent:
    """Sizes spread by 0.35 and TTFT by 0.45, on the log scale. A cold first call is three times as slow."""

    tasks: int = 12
    types: int = 6
    ease: tuple[float, float] = (0.55, 0.95)
    """The range of the tasks' chances of success."""
    misses: float = 0.05
    """The share of calls for which the provider reads nothing."""
    tail: int | None = None
    """Degrees of freedom of Student's t for log sizes and times, in place of a normal curve."""
    drift: float = 0.0
    """How far log latency wanders over 288 pairs, with spells of three times the misses."""
    baseline: int = 0
    """The old version is a stored baseline of this many trials, so there are no pairs."""

    def shows(self, change: Change) -> bool:
        return not self.baseline or change.ttft == change.time == 1  # A baseline's times are not compared.

    def drawn(self, rng: random.Random) -> Draw:
        sizes = [rng.lognormvariate(0, 0.5) for _ in range(self.tasks)]
        eases, mean_size = [rng.uniform(*self.ease) for _ in sizes], sum(sizes) / self.tasks
        loads: dict[int, float] = {}
        wander, played, spell = 0.0, 0, False

        def scatter(spread: float) -> float:
            widened = math.sqrt(self.tail / rng.gammavariate(self.tail / 2, 2)) if self.tail else 1
            return math.exp(spread * max(-15, min(rng.gauss() * widened, 15)))  # Time and calls are capped.

        def draw(task: int, state: State, change: Change, moment: int) -> Outcome:
            nonlocal wander, played, spell
            wander, played = wander + rng.gauss(0, self.drift / 24), played + 1
            spell = rng.random() < 0.2 * self.drift if played % 15 == 0 else spell
            load = math.exp(loads.setdefault(moment, rng.gauss(0, 0.25)) + wander)
            size = sizes[task] / mean_size * scatter(0.35)
            hits = sum(rng.random() >= self.misses * (3 if spell else 1) for _ in range(CALLS))
            reusable = _REUSABLE[state] + change.hit_rate / (1 - self.misses * (1 + 0.4 * self.drift))
            tally = _tally(math.ceil(TOKENS * size), reusable * hits / CALLS, size * change.cost / 1.063)
            tally.modelled_tokens = tally.input_tokens
            tally.lost_tokens = int(tally.input_tokens * rng.expovariate(100))
            tally.ttft_ms = [TTFT_MS * load * change.ttft * scatter(0.45) for _ in range(CALLS)]
            tally.ttft_ms[0] *= 3 if state == "cold" else 1
            time_s = (TASK_S * size * load + sum(tally.ttft_ms) / 1000) * change.time
            return Outcome(rng.random() < eases[task] * change.kept + change.success, tally, time_s)

        return draw


MADE_UP = {
    "standard": MadeUpAgent(),
    "steady-service": MadeUpAgent(tasks=50, types=1, ease=(0.94, 1.0)),
    "heavy-tails": MadeUpAgent(tail=3),
    "three-tasks": MadeUpAgent(tasks=3),
    "provider-drift": MadeUpAgent(drift=1.0),
    "30%-misses": MadeUpAgent(misses=0.3),
    "baseline-36": MadeUpAgent(baseline=36),
    "baseline-144": MadeUpAgent(baseline=144),
}


def _tally(tokens: int, hit_rate: float, usd: float) -> Tally:
    return Tally(
        calls=CALLS,
        calls_with_cache_counts=CALLS,
        input_tokens=tokens,
        counted_input_tokens=tokens,
        read_tokens=int(tokens * hit_rate),
        cost=Cost(plain=usd),
    )
