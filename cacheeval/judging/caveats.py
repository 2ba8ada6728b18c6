"""The sentences of a report that say how its figures were made, and what they leave out."""

from collections.abc import Iterator, Sequence

from cacheeval.cache.accuracy import accuracy_note
from cacheeval.cache.rules import Family
from cacheeval.core.transcript import starts_process
from cacheeval.core.trial import REFUSED_EDIT, UNGRADED
from cacheeval.gateway.upstream.cold import cold_method
from cacheeval.judging.trials import MeasuredRun, MeasuredTrial
from cacheeval.measure.clock import PACE_S, dates_shown
from cacheeval.report.numbers import plural

_WITHIN_A_TURN = {"idle-gap", "long-run", "state-change", "wide-turn"}


def scenarios(run: MeasuredRun, counted: Sequence[MeasuredTrial]) -> tuple[tuple[str, ...], dict[str, str]]:
    """Those that the run exercised in full, and a reason for each of the others."""
    if run.plan.mode == "live":
        return (), {}
    skipped = dict(run.plan.left_out)
    for name, failure in run.log.beyond_the_agent.items():
        skipped |= dict.fromkeys(run.tasks[name].scenarios, f"in {name}, the agent {failure}")
    exercised: set[str] = {scenario for s in counted for scenario in run.tasks[s.trial.task].scenarios}
    if not any(each.measured.called_tools for each in counted):
        skipped |= dict.fromkeys(exercised & _WITHIN_A_TURN, "the agent takes a whole turn in one reply")
        exercised -= _WITHIN_A_TURN
    filled = (s for s in counted if "compaction" in run.tasks[s.trial.task].scenarios)
    if "compaction" in exercised and not any(each.measured.compacted for each in filled):
        exercised.remove("compaction")
        skipped["compaction"] = "the agent did not compact when told that its context was nearly full"
    if _date_stood_still(run, counted):
        exercised.discard("clock-change")
        skipped["clock-change"] = (
            "the agent showed one date throughout, so it may not take its zone from `TZ`"
        )
    if any(each.state == "warm" for each in counted):
        exercised.add("second-conversation")
    # Tasks share labels, and one that ran says nothing of what a skipped one does.
    whys = {
        name: f"only some of its tasks ran: {why}" if name in exercised else why
        for name, why in sorted(skipped.items())
        if name not in run.plan.checked_free
    }
    return tuple(sorted(exercised - whys.keys())), whys


def _date_stood_still(run: MeasuredRun, counted: Sequence[MeasuredTrial]) -> bool:
    """The next day is another time zone, which does not move a date that is taken in UTC."""
    turning = {
        name for name, task in run.tasks.items() if any(starts_process(s) and s.next_day for s in task.steps)
    }
    own = {s.trial.task: s.trial for s in counted if s.trial.side == "new" and s.trial.finished}
    return any(
        len(dates_shown(run.calls(own[task]), own[task].started)) == 1 for task in turning & own.keys()
    )


def warnings(run: MeasuredRun, counted: Sequence[MeasuredTrial], *, pools: bool) -> Iterator[str]:
    """`pools` says that kept trials are among the figures."""
    if mode := run.plan.before_paid:
        yield f"This is the free check before `{mode}`, and nothing was spent. `--measure-anyway` skips it."
    if run.base:
        yield (
            f"The old version was not played again: its figures were stored at {run.base.made:%H:%M} UTC, "
            "from the same code, packages and tasks. `--fresh-base` plays it."
        )
    if pools:
        since = min(batch.made for batch in run.kept)
        yield (
            f"The old version's figures include {plural(sum(len(b.trials) for b in run.kept), 'trial')} kept "
            f"since {since:%Y-%m-%d}. Times come from {plural(len(run.log.pairs()), 'fresh pair')}, which "
            "also check the kept trials. `--fresh-base` plays it in full."
        )
    if run.simulated:
        yield from (accuracy_note(family) for family in _families(run, counted) if family.assumed_like)
    yield from _about_traffic(run, counted)
    if spoilt := {(trial.pair, trial.attempt) for trial in run.log.faulted if trial.trouble != UNGRADED}:
        yield f"Provider faults spoilt {plural(len(spoilt), 'pair')}; both trials of each were dropped."
    if ungraded := [trial for trial in run.trials.values() if trial.trouble == UNGRADED]:
        yield (
            f"{plural(len(ungraded), 'answer')} could not be graded ({ungraded[-1].why_spoilt}); "
            "both trials of each such pair were dropped."
        )
    for cause in sorted(
        {trial.trouble_cause for trial in run.trials.values() if trial.trouble == REFUSED_EDIT}
    ):
        yield f"Requests were sent another way after {cause}."
    if any(trial.restarted for trial in run.trials.values()):
        yield (
            "The service answered repeated tasks without a model, so it was restarted for those. "
            "What its own response cache saves is not measured."
        )
    if contaminated := {s.trial.pair for s in counted if s.figures.contaminated}:
        yield (
            f"{plural(len(contaminated), 'pair')} planned cold read an earlier trial's entries, "
            "and left the cold figures."
        )


def _about_traffic(run: MeasuredRun, counted: Sequence[MeasuredTrial]) -> Iterator[str]:
    if not (run.traffic and counted):
        return
    if not run.forecaster.of(run.log):
        yield "There is no forecast, as a model's cache is not known; state it under `cache_rules`."
        return
    if "old" not in run.plan.versions:
        yield (
            "A baseline holds no requests, so only the new version has a forecast, and cold and warm cost "
            "are gated. Give `--old` to compare the two at your traffic."
        )
    named = {run.tasks[trial.task].vars.get("customer") for trial in run.forecaster.of(run.log)}
    if len(named) < 2 and sum(count for count, _ in run.traffic.customers) > 1:
        yield (
            "The forecast takes all customers to send the same prefix, since the tasks do not name two "
            "different ones under `vars`."
        )


def method(run: MeasuredRun, counted: Sequence[MeasuredTrial]) -> Iterator[str]:
    plan = run.plan
    if run.simulated:
        yield (
            f"Each task ran with scripted replies, {PACE_S:.0f} s apart on the cache's clock. "
            "Cold and warm figures are that one execution through an empty and a primed cache model."
        )
        if recorded := len({each.trial.task for each in counted if run.tasks[each.trial.task].counts}):
            yield f"Tokens are calibrated on the provider's recorded counts in {plural(recorded, 'task')}."
        documented = (family for family in _families(run, counted) if not family.assumed_like)
        yield from dict.fromkeys(map(accuracy_note, documented))
    else:
        yield f"Old and new alternated in a balanced order (seed {plan.seed}), and warm trials were primed."
        cold = cold_method(plan.suite.provider)
        if cold == "nonce":
            yield "Cold trials alone had a nonce at the front of their prefix; a suite can turn that off."
        elif cold:
            yield f"Cold trials were isolated with the request field {cold}."
        else:
            yield "No cold trials ran: the suite turns the nonce off, and this host cannot isolate a trial."
    if counted and run.old_lifetimes:
        yield (
            "In the cold and warm figures, the new version is billed at the old one's cache lifetimes, "
            "as trials have no long pauses."
        )
    if run.traffic and run.forecaster.of(run.log):
        pauses = {"tools": run.traffic.tool_pauses, "users": run.traffic.user_pauses}
        own = " and ".join(name for name, spread in pauses.items() if not spread)
        yield (
            "The forecast is the cache model's mean for these requests, starting at random on one cache."
            + (f" Pauses after {own} are the trials' own." if own else "")
        )
    if repeats := run.log.pairs("repeat"):
        where = "the rates, and in no total" if run.simulated else "their own task's check alone"
        yield f"{plural(len(repeats), 'more pair')} ran, to rule out chance. They count in {where}."
    if plan.checked_free:
        yield "A simulated run of the suite, scenarios included, came first and found no break."
    if plan.mode == "replay":
        yield "The provider's replies were cut short and discarded, so cost prices the transcript's output."
    if not plan.confined:
        yield "The agent ran without a sandbox."


def _families(run: MeasuredRun, counted: Sequence[MeasuredTrial]) -> Iterator[Family]:
    models = sorted({model for each in counted for model in each.measured.by_model})
    return (family for model in models if (family := run.rules.find(model)))
