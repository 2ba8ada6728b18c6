"""What a verdict does not cover."""

from collections.abc import Iterator, Mapping, Sequence

from cacheeval.core.metrics import METRICS, TIMES
from cacheeval.core.report import NotTested
from cacheeval.core.verdict import Check
from cacheeval.gate.repeats import PAIRS_FOR_RARE_FAULTS
from cacheeval.gate.wording import subject, unchecked_metrics
from cacheeval.judging.customers import why_one_customer
from cacheeval.judging.results import Comparison, Results

_BY_EXIT = "so any answer counted as a success"
_UNNAMED = "the tasks do not name two different customers under `vars`"


def not_tested(
    comparison: Comparison, checks: Sequence[Check], skipped_scenarios: Mapping[str, str]
) -> tuple[NotTested, ...]:
    results, left_out = comparison.results, _tasks(comparison)
    return (
        *_metrics(results, checks),
        *_conditions(comparison),
        *_passed_on_trust(checks),
        *(NotTested(name, why, "scenario") for name, why in skipped_scenarios.items()),
        *(NotTested(name, why, "task") for name, why in left_out.items()),
        *(each for each in _partly(results) if each.what not in left_out),
    )


def _metrics(results: Results, checks: Sequence[Check]) -> Iterator[NotTested]:
    mode = results.log.plan.mode
    if mode != "live":
        yield NotTested("success_rate", "the replies were scripted; only `live` grades answers", "metric")
    elif graded_by_exit := len(_ungraded(results)) == len(results.log.tasks):
        yield NotTested("success_rate", f"no task has `assert` or `check`, {_BY_EXIT}", "metric")
    if mode == "simulate":
        times = (metric for metric in METRICS if metric in TIMES)
        yield from (NotTested(metric, "`simulate` calls no provider", "metric") for metric in times)
    said = mode != "live" or graded_by_exit
    yield from (each for each in unchecked_metrics(checks) if not said or each.what != "success_rate")


def _passed_on_trust(checks: Sequence[Check]) -> Iterator[NotTested]:
    passed = [check for check in checks if check.outcome == "pass"]
    if varying := next((check for check in passed if check.note_kind == "varies"), None):
        why = f"the {subject(varying)} is past its threshold, but the agent varies as much against itself"
        yield NotTested("a loss within the agent's own variation", why, "condition")
    if any(check.metric == "token_hit_rate" and check.ceiling == ("new",) for check in passed):
        why = (
            "only the new version's cache is best-effort, so its hit rate is a ceiling; `replay` measures it"
        )
        yield NotTested("the provider's own misses", why, "condition")


def _ungraded(results: Results) -> list[str]:
    tasks = results.log.tasks.values() if results.log.plan.mode == "live" else ()
    return [task.name for task in tasks if not task.assertions and task.check is None]


def _conditions(comparison: Comparison) -> Iterator[NotTested]:
    log, standards, figures = comparison.results.log, comparison.standards, comparison.figures
    several = len({log.tasks[trial.task].vars.get("customer") for trial in figures}) > 1
    if why := why_one_customer(log.plan) if several else _UNNAMED:
        yield NotTested("sharing between customers", why, "condition")
    if log.plan.mode == "live" and (names := [name for name, task in log.tasks.items() if task.unchecked]):
        why = f"some tasks list them as `unchecked`, such as {', '.join(names[:5])}"
        yield NotTested("imported assertions", why, "condition")
    if figures and not any(tally.read_tokens for trial in figures for tally in trial.by_model.values()):
        yield NotTested("cache breaks", "neither version read from a cache, so none could show", "condition")
    if figures and not any(trial.state == "cold" for trial in figures):
        yield NotTested("cold starts", "no cold trial ran", "condition")
    if log.plan.mode == "simulate" and len(log.pairs()) < PAIRS_FOR_RARE_FAULTS:
        why = f"it takes {PAIRS_FOR_RARE_FAULTS} pairs to meet a fault of one process in five"
        yield NotTested("rare faults", why, "condition")
    if "old" not in log.plan.versions and standards.baseline and not standards.baseline.traits.trials:
        yield NotTested("changed settings", "the baseline does not have them; make it again", "condition")
    if "old" not in log.plan.versions and standards.baseline and standards.baseline.breaks is None:
        why = "the baseline does not say which its version had; make it again"
        yield NotTested("breaks behind other breaks", why, "condition")
    if "old" in log.plan.versions and (unknown := comparison.not_in_baseline):
        why = f"{next(iter(unknown.values()))} ({', '.join(list(unknown)[:5])}); make it again"
        yield NotTested("drift of some tasks", why, "condition")


def _partly(results: Results) -> Iterator[NotTested]:
    log, ungraded = results.log, _ungraded(results)
    for name in ungraded if len(ungraded) < len(log.tasks) else ():
        yield NotTested(name, f"it has neither `assert` nor `check`, {_BY_EXIT}", "task's answer")
    why = "it has no transcript, so only its first call was checked; `cacheeval record --all` makes one"
    unscripted = (name for name, task in log.tasks.items() if log.plan.mode != "live" and not task.steps)
    yield from (NotTested(name, why, "task's later calls") for name in unscripted)


def _tasks(comparison: Comparison) -> dict[str, str]:
    log, plan = comparison.results.log, comparison.results.log.plan
    played = {pair[0].task for pair in log.counted}
    return (
        dict.fromkeys((name for name in log.tasks if name not in played), "the run had no whole pair of it")
        | dict.fromkeys(comparison.unfollowed, "only the new version can follow its transcript")
        | {name: f"its transcript is stale: the agent {failure}" for name, failure in log.stale.items()}
        | {name: f"the agent {failure}" for name, failure in log.beyond_the_agent.items()}
        | ({} if "old" in plan.versions else comparison.not_in_baseline)
        | {name: why for name, why in plan.tasks_left_out.items() if name not in plan.checked_free}
    )
