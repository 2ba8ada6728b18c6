"""Starts a run's services before its trials ask for them, since a real one takes seconds to get ready."""

from collections.abc import Sequence
from functools import partial

from cacheeval.core.figures import Side
from cacheeval.core.tag import new_tag
from cacheeval.runner.context import RunContext
from cacheeval.runner.service.outside import outside_gateway
from cacheeval.runner.service.pool import instance_name
from cacheeval.sandbox import Sandbox
from cacheeval.versions.secrets import version_for


def start_services(context: RunContext, workers: Sequence[Sandbox], sides: Sequence[Side]) -> None:
    """Only those that are sure to be needed. The ones that the probes will take come first."""
    plan = context.stored.plan
    suite, workers = plan.suite, workers[: plan.first_pairs]
    versions = {side: context.versions[side] for side in sides if context.versions[side].serve}
    alike = {
        side: version_for(suite.tasks[0], version, suite)
        for side, version in versions.items()
        if len({instance_name(version_for(task, version, suite), task) for task in suite.tasks}) == 1
    }
    for turn in range(len(sides)):
        for number, worker in enumerate(workers):
            if (side := sides[(number + turn) % len(sides)]) in alike:
                outside = partial(outside_gateway, context, new_tag())
                context.services.start(worker, side, alike[side], suite.tasks[0], outside)
