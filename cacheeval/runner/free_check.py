"""Before a paid run spends anything, `simulate` looks for breaks, in the scenarios too."""

import random

from msgspec.structs import replace

from cacheeval.core.transcript import SCENARIO
from cacheeval.gate.repeats import PAIRS_FOR_RARE_FAULTS
from cacheeval.gate.settings import unsettled
from cacheeval.judging import caveats
from cacheeval.judging.customers import why_one_customer
from cacheeval.judging.gathering import differences_of, results_of
from cacheeval.judging.rules import judge
from cacheeval.judging.trials import MeasuredRun
from cacheeval.runner.options import Options
from cacheeval.store.runs import Plan


def free_options(options: Options) -> Options:
    """The upstream stays, since it tells whose cache rules and prices apply."""
    return replace(options, mode="simulate", pairs=None, max_pairs=None)


def as_free_check(plan: Plan, paid: Plan) -> Plan:
    """Tasks with no transcript show only a first call, which the paid run sees too, so a sample will do."""
    bare = [task.name for task in plan.suite.tasks if not task.steps]
    spared = set(random.Random(plan.seed).sample(bare, max(len(bare) - PAIRS_FOR_RARE_FAULTS, 0)))
    return replace(
        plan,
        suite=plan.suite.with_only([task for task in plan.suite.tasks if task.name not in spared]),
        first_pairs=max(plan.first_pairs - len(spared), 1),
        tasks_left_out=plan.tasks_left_out | dict.fromkeys(sorted(spared), "the free check takes a sample"),
        before_paid=paid.mode,
        command=paid.command,
    )


def found_a_break(run: MeasuredRun) -> bool:
    """A rise in cost alone is left for the paid run to measure, and so is an ordinary task that fails."""
    judgement = judge(results_of(run), run.standards, run.stored.end)
    ordinary = [task for task in run.tasks.values() if task.type != SCENARIO]
    scenarios = {
        f"task {name}" for name in {*run.tasks, *run.plan.lost_scenarios} - {t.name for t in ordinary}
    }
    failed = {trial.task for trial in run.log.having("measured", "new") if trial.failure}
    # With no ordinary task done, the transcripts are at fault, and the figures say nothing about the cache.
    if ordinary and all(task.name in failed for task in ordinary):
        return False
    return judgement.verdict == "regress" and any(
        check.metric == "lost_reuse"
        or (check.metric == "token_hit_rate" and not failed and check.against != "limit")
        or (check.metric == "success_rate" and check.scope in scenarios)
        for check in judgement.checks
        if check.outcome == "regress"
    )


def lacks_customers(run: MeasuredRun, paid: Plan) -> bool:
    """Whether the paid run could not pass either, for want of a second customer."""
    waiting = unsettled(differences_of(run)) if why_one_customer(paid) else ()
    return any(each.settled_by == "customers" for each in waiting)


def cleared(run: MeasuredRun) -> tuple[str, ...]:
    """The scenarios and tasks that it played."""
    counted = run.counted()
    return (*caveats.scenarios(run, counted)[0], *sorted({each.trial.task for each in counted}))
