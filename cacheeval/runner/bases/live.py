"""Keeps both versions' trials of a `live` run. Either may be the old version of a later one."""

from collections import Counter
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.core.figures import Side, TrialFigures
from cacheeval.gate.stored import rates_of
from cacheeval.judging.gathering import opening_of, results_of, snapshots_of
from cacheeval.judging.kept_trials import MAX_AGE, KeptTrials
from cacheeval.judging.results import Comparison
from cacheeval.judging.stored_base import read_packed, write_packed
from cacheeval.judging.trials import MeasuredRun
from cacheeval.runner.bases.key import live_key
from cacheeval.store.private import private_folder
from cacheeval.store.runs import Plan, StoredRun
from cacheeval.suite.digest import suite_digest


def with_kept_trials(stored: StoredRun) -> None:
    """Before a new run: notes which versions it plays, and gives it what was kept of the old one."""
    plan = stored.plan
    keys = {side: key for side in plan.versions if (key := live_key(plan, side, stored.private))}
    if keys.get("new") == keys.get("old"):  # If they differ at all, it is in what no key covers.
        keys.pop("new", None)
    if batches := _kept_of(keys["old"], plan, _folder(stored)) if "old" in keys else []:
        write_packed(batches, stored.kept_file)
    stored.replan(replace(plan, keys=keys, began_on_base=bool(batches)))


def _kept_of(key: str, plan: Plan, folder: Path) -> list[KeptTrials]:
    """The newest first, of the tasks that are as they were, until more would add nothing."""
    files = sorted(folder.glob(f"{key}-*"), reverse=True)
    digests = suite_digest(plan.suite) if files else {}
    batches, counts, enough = [], Counter[str](), 2 * plan.max_pairs / len(plan.suite.tasks)
    for file in files:
        with suppress(InputError):  # A damaged one only costs the trials that it would have spared.
            batch = read_packed(file, KeptTrials)
            wanted = {
                t for t, digest in batch.tasks.items() if digests.get(t) == digest and counts[t] < enough
            }
            trials = tuple(trial for trial in batch.trials if trial.task in wanted)
            if trials and timedelta() <= plan.created - batch.made <= MAX_AGE:
                batches.append(replace(batch, trials=trials))
                counts.update(trial.task for trial in trials)
    return batches


def keep_trials(run: MeasuredRun) -> None:
    """Whatever the verdict, or a later run would meet only the trials that were lucky."""
    plan, folder, end = run.plan, _folder(run.stored), run.stored.end
    if not plan.keys or end is None or end.kind not in ("done", "budget"):
        return
    results = results_of(run)
    with suppress(OSError, InputError):  # No verdict depends on it.
        drifted = plan.keys.get("old") if Comparison(results, run.standards).drift else None
        for file in folder.glob("*.json.gz"):
            too_old = file.stat().st_mtime < (plan.created - MAX_AGE).timestamp()
            if too_old or file.name.partition("-")[0] == drifted:
                file.unlink()
        digests = suite_digest(plan.suite)
        for side, key in plan.keys.items():
            if run.billed_as(side):  # Those figures hold only beside this run's other version.
                continue
            own = [trial for trial in (*results.figures, *results.alone) if trial.side == side]
            # The working tree may have been edited meanwhile.
            if own and (plan.versions[side].origin or live_key(plan, side, run.stored.private) == key):
                file = private_folder(folder) / f"{key}-{plan.id}-{side}.json.gz"
                write_packed(_batch(run, side, own, digests), file)


def _batch(run: MeasuredRun, side: Side, trials: list[TrialFigures], digests: dict[str, str]) -> KeptTrials:
    rates = rates_of((trial.by_model for trial in trials), run.prices, run.provider)
    return KeptTrials(
        made=run.plan.created,
        tasks=digests,
        rates={model: known for model, known in rates.items() if known},
        snapshots=snapshots_of(run, side),
        opening=opening_of(run, side),
        trials=tuple(trials),
    )


def _folder(stored: StoredRun) -> Path:
    return stored.private / "bases" / "live"
