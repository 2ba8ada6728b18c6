"""A run from start to end: probes, then pairs, look by look, until the verdict is clear."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from cacheeval.core.errors import InputError
from cacheeval.core.figures import State
from cacheeval.core.trial import Trial
from cacheeval.dialects import provider_of
from cacheeval.gate import look_sizes
from cacheeval.gateway.budget import Amount, Budget
from cacheeval.gateway.cold import cold_method
from cacheeval.gateway.credentials import Credentials
from cacheeval.gateway.provider import HaltError, PaidProvider
from cacheeval.gateway.relay import client
from cacheeval.runner.cell import Cell
from cacheeval.runner.estimate import Estimator
from cacheeval.runner.evidence import Evidence
from cacheeval.runner.judge import Judge
from cacheeval.runner.lanes import Lanes, OutageError
from cacheeval.runner.schedule import Pair, schedule
from cacheeval.runner.selection import probe_task
from cacheeval.runner.trial import Stage
from cacheeval.store.runs import End, Plan

_MOST_PAID_LANES = 4
_HEADROOM = 1.15
"""A look that the cap cuts short can only be inconclusive, so a later one is sized with room to spare."""


@dataclass(frozen=True)
class Watcher:
    """Hears how the run is going."""

    say: Callable[[str], None] = lambda _: None
    expect: Callable[[int], None] = lambda _: None
    """This many more trials are coming, priming aside."""
    played: Callable[[Trial], None] = lambda _: None


def default_lanes(plan: Plan) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if plan.mode == "simulate":
        return cores + 1  # One lane is usually waiting for a process to start or end.
    if urlsplit(plan.suite.provider.upstream or "").hostname in ("127.0.0.1", "localhost", "::1"):
        return 1  # The engine shares these cores, and a second trial would slow the first one's tokens.
    return min(cores, _MOST_PAID_LANES)


async def conduct(judge: Judge, watcher: Watcher, jobs: int | None = None) -> End:
    """Play what the stored run still lacks."""
    evidence = judge.evidence
    lanes = jobs or default_lanes(evidence.plan)
    async with staged(evidence, lanes) as (stage, cells):

        def played(trial: Trial) -> None:
            evidence.add(trial)
            watcher.played(trial)

        run = _Run(judge, stage, Lanes(stage, cells, evidence.trials.values(), played), watcher, lanes)
        try:
            return await run.all_looks()
        except HaltError as halt:
            return End(halt.kind, halt.reason)
        except OutageError as outage:
            return End("outage", f"the provider spoilt trial after trial ({outage})".replace("_", " "))


@asynccontextmanager
async def staged(evidence: Evidence, lanes: int) -> AsyncIterator[tuple[Stage, list[Cell]]]:
    run, plan = evidence.run, evidence.plan
    suite = plan.suite
    async with AsyncExitStack() as stack:
        provider = None
        if plan.mode != "simulate":
            # llama-server drops some connections that are reused straight after a stream.
            session = await stack.enter_async_context(client(keep_alive=suite.provider.host != "llama.cpp"))
            budget = Budget(
                Amount(suite.limits.max_cost, suite.limits.max_tokens),
                evidence.prices,
                provider_of(suite.provider.upstream or ""),
                spent=Amount(*run.spent()),
                on_charge=run.charge,
            )
            provider = PaidProvider(session, Credentials(suite.provider, os.environ), budget)
        cells = [stack.enter_context(Cell(suite, run.private, confined=plan.confined)) for _ in range(lanes)]
        yield Stage(run, evidence.rules, evidence.prices, provider), cells


class _Run:
    def __init__(self, judge: Judge, stage: Stage, lanes: Lanes, watcher: Watcher, lane_count: int) -> None:
        self._judge, self._lanes, self._watcher, self._lane_count = judge, lanes, watcher, lane_count
        self._evidence, self._plan = judge.evidence, judge.evidence.plan
        self._budget = stage.provider.budget if stage.provider else None
        plan = self._plan
        states: list[State | None] = [None]
        if plan.mode != "simulate":
            states = ["warm", "cold"] if cold_method(plan.suite.provider) else ["warm"]
        self._pairs = schedule(plan.suite.tasks, list(plan.versions), states, plan.seed, plan.max_pairs)

    async def all_looks(self) -> End:
        plan = self._plan
        self._watcher.expect((1 + plan.first_pairs) * len(plan.versions))
        await self._lanes.play([Pair(0, probe_task(plan.suite.tasks), None, tuple(plan.versions))], "probe")
        for probe in self._evidence.having("probe"):
            if not probe.calls:
                return End("unreached", f"the {probe.side} version {probe.failure}")
        if self._budget is not None:
            self._announce(self._budget)

        done = 0
        for size in look_sizes(plan.first_pairs, plan.max_pairs):
            goal = self._affordable(done, size) if done else size
            if goal <= done:
                break
            if done:
                self._watcher.say(f"Not settled after {done} pairs; going on to {goal}.")
                self._watcher.expect((goal - done) * len(plan.versions))
            await self._lanes.play(self._pairs[done:goal])
            if not done and (doubtful := self._judge.pairs_to_repeat()):
                self._watcher.expect(len(doubtful) * len(plan.versions))
                repeats = [self._pairs[number]._replace(number=n) for n, number in enumerate(doubtful)]
                await self._lanes.play(repeats, "repeat")
            done = goal
            if goal < size or size == plan.max_pairs:
                break
            if not self._judge.wants_more_pairs():
                return End("done")
        return End("done", last_look=True)

    def _remaining(self, pairs: Sequence[Pair]) -> list[Pair]:
        whole = {pair[0].pair for pair in self._evidence.pairs()}
        return [pair for pair in pairs if pair.number not in whole]

    def _announce(self, budget: Budget) -> None:
        """Say what the run will cost, and refuse a first look that would not fit."""
        plan, estimator = self._plan, Estimator(self._evidence)
        first, most = (
            budget.spent.plus(estimator.of(self._remaining(self._pairs[:size]), self._lane_count))
            for size in (plan.first_pairs, plan.max_pairs)
        )
        unit = "pairs of trials" if len(plan.versions) == 2 else "trials"
        more = f", and up to {plan.max_pairs} ({_about(most)})" if plan.max_pairs > plan.first_pairs else ""
        self._watcher.say(
            f"Plan: {plan.first_pairs} {unit} ({_about(first)}){more}. The cap is ${budget.cap.usd:.2f}."
        )
        if first.usd > budget.cap.usd:
            enough = max(0.01, first.usd * 1.5)
            raise InputError(
                f"the first {plan.first_pairs} {unit} would cost {_about(first)}, over the cap of "
                f"${budget.cap.usd:.2f}, so none was run. Give --max-cost {enough:.2f}, or fewer --pairs"
            )
        if first.unpriced_tokens > budget.cap.unpriced_tokens:
            raise InputError(
                f"a model has no known price, so the cap is {budget.cap.unpriced_tokens:,} tokens, "
                f"and the first {plan.first_pairs} {unit} would take {_about(first)}. Add the model under "
                f"`prices`, or set `limits: {{max_tokens: {int(first.unpriced_tokens * 1.5)}}}`"
            )

    def _affordable(self, done: int, wanted: int) -> int:
        """How many pairs in all the cap allows, at what each has cost so far."""
        if self._budget is None:
            return wanted
        whole = wanted - len(self._remaining(self._pairs[done:wanted]))
        limits = [
            whole * cap / spent
            for spent, cap in zip(self._budget.spent, self._budget.cap, strict=True)
            if spent
        ]
        return max(whole, min([wanted, *(int(limit / _HEADROOM) for limit in limits)]))


def _about(amount: Amount) -> str:
    dollars = f"about ${amount.usd:.2f}"
    if not amount.unpriced_tokens:
        return dollars
    tokens = f"about {amount.unpriced_tokens:,} tokens with no known price"
    return f"{dollars} and {tokens}" if amount.usd else tokens
