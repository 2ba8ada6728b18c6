"""Sets up what trials need on this machine: the way to the provider, and a sandbox for each worker."""

import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import cached_property

from cacheeval.cache.rules import RuleBook
from cacheeval.core.figures import Side
from cacheeval.core.prompt import Prompt
from cacheeval.gateway.http.relay import client
from cacheeval.gateway.openings import opening_places
from cacheeval.gateway.upstream.budget import Amount, Budget
from cacheeval.gateway.upstream.credentials import Credentials
from cacheeval.gateway.upstream.provider import PaidProvider
from cacheeval.judging.trials import MeasuredRun
from cacheeval.pricing import PriceBook
from cacheeval.runner.rubrics import RubricJudge
from cacheeval.runner.service.pool import Services
from cacheeval.sandbox import Sandbox, open_sandbox
from cacheeval.script.retrieval import Retrievals
from cacheeval.store.runs import Plan, StoredRun
from cacheeval.suite.model import Version
from cacheeval.versions.secrets import versions_with_secrets


@dataclass(frozen=True)
class RunContext:
    """What all of a run's trials share."""

    stored: StoredRun
    versions: Mapping[Side, Version]
    """With their secrets, which the stored plan lacks."""
    rules: RuleBook
    prices: PriceBook
    provider: PaidProvider | None
    services: Services
    opening: Callable[[Side], Prompt | None] = lambda _: None
    """A version's first request, once its probe has been played."""
    judge: RubricJudge | None = None
    openings: Callable[[Side], int] = lambda _: 0
    """How many threads a priming trial must begin. With 0 it plays its whole task."""

    @cached_property
    def retrievals(self) -> Retrievals:
        return Retrievals(self.stored.plan.suite.all_retrievals)


def priming_places(run: MeasuredRun, side: Side) -> list[int]:
    """Which of the probe's calls to a model begin a thread."""
    if (probe := run.log.probe(side)) is None:
        return []
    return opening_places(call.prompt for call in run.calls(probe) if call.prompt and not call.purpose)


def cap_of(plan: Plan) -> Amount:
    return Amount(plan.suite.limits.max_cost, plan.suite.limits.max_tokens)


@asynccontextmanager
async def equipped(
    run: MeasuredRun,
    workers: int,
    budget: Budget | None = None,
    versions: Mapping[Side, Version] | None = None,
) -> AsyncIterator[tuple[RunContext, list[Sandbox]]]:
    """By default trials may spend what is left of the run's cap, and take secrets from this machine."""
    stored, plan, suite = run.stored, run.plan, run.plan.suite
    versions = versions or versions_with_secrets(plan)
    async with AsyncExitStack() as stack:
        provider = judge = None
        if plan.mode != "simulate":
            # llama-server drops some connections that are reused straight after a stream.
            session = await stack.enter_async_context(client(keep_alive=suite.provider.host != "llama.cpp"))
            budget = budget or Budget(
                cap_of(plan),
                run.prices,
                run.provider,
                spent=Amount(*stored.spent()),
                on_charge=stored.charge,
                soft=suite.limits.soft_cap,
            )
            provider = PaidProvider(session, Credentials(suite.provider, os.environ), budget)
            if plan.mode == "live" and suite.judge:
                judge = RubricJudge(suite, session, budget)
        opened = (open_sandbox(suite, stored.private, confined=plan.confined) for _ in range(workers))
        sandboxes = list(map(stack.enter_context, opened))
        services = Services(stored, workers)
        stack.push_async_callback(services.close)
        yield (
            RunContext(
                stored,
                versions,
                run.rules,
                run.prices,
                provider,
                services,
                run.first_prompt,
                judge,
                lambda side: len(priming_places(run, side)),
            ),
            sandboxes,
        )
