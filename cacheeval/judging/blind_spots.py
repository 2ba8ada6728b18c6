"""What a run's own requests, or the way that it was played, keep its figures from showing."""

from collections.abc import Iterator, Sequence

from cacheeval.core.differences import Difference
from cacheeval.core.figures import SIDES
from cacheeval.core.report import NotTested
from cacheeval.judging.trials import MeasuredRun, MeasuredTrial
from cacheeval.store.exchanges import SUFFIX
from cacheeval.store.runs import OUTSIDE


def blind_spots(
    run: MeasuredRun, counted: Sequence[MeasuredTrial], differences: Sequence[Difference]
) -> Iterator[NotTested]:
    found = (*_of_simulation(run, counted), *_of_service(run), *_of_versions(run, differences))
    return (NotTested(what, why, "condition") for what, why in found if counted)


def _of_simulation(run: MeasuredRun, counted: Sequence[MeasuredTrial]) -> Iterator[tuple[str, str]]:
    if not run.simulated:
        return
    families = filter(None, map(run.rules.find, {m for each in counted for m in each.measured.by_model}))
    if assumed := sorted(family.name[:200] for family in families if family.assumed_like):
        yield "a model's real cache", f"the rule for {assumed[0]} is assumed; state it under `cache_rules`"
    if run.media["new"] - run.media["old"] and "old" in run.played_sides:
        why = "the new version sends other ones, and `simulate` bills all at one size; `replay` counts them"
        yield "the cost of images and files", why


def _of_service(run: MeasuredRun) -> Iterator[tuple[str, str]]:
    if not run.plan.versions["new"].serve:
        return
    yield "rare faults at a service's start", "it starts once for each worker, and not for each trial"
    files = run.stored.folder.glob(f"*{OUTSIDE}{SUFFIX}")
    if any(next(run.stored.exchanges(file.name.removesuffix(SUFFIX)), None) for file in files):
        why = "the service made calls as it started or between conversations, which are in no figure"
        yield "calls outside conversations", why


def _of_versions(run: MeasuredRun, differences: Sequence[Difference]) -> Iterator[tuple[str, str]]:
    plan = run.plan
    if plan.mode != "live" and any(each.name == "model" for each in differences):
        yield "how much the new model writes", "its replies and reasoning were scripted; `live` measures them"
    old, new = (plan.versions.get(side) for side in SIDES)
    if old and new and old.ref and not (plan.confined or differences):
        why = "both sent the same, and with no sandbox a path that it computes can lead to the working tree"
        yield "that the old version ran its own files", why
