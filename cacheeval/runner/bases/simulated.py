"""Keeps the old version's simulated figures, so that the next run against it plays only the new one."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.judging.stored_base import StoredBase, read_packed, write_packed
from cacheeval.judging.trials import MeasuredRun
from cacheeval.runner.bases.keeping import base_of
from cacheeval.runner.bases.key import key_of
from cacheeval.store.private import private_folder


@contextmanager
def sharing_its_base(run: MeasuredRun) -> Iterator[None]:
    """Around the playing of a new run: it begins on a stored base, or leaves one, where it can."""
    if (key := key_of(run.plan, run.stored.private)) is None:
        yield
        return
    folder, today = run.stored.private / "bases", run.plan.price_date.isoformat()
    file = folder / f"{today}-{key}.json.gz"
    with suppress(InputError):  # One that is missing or damaged is made again.
        run.stand_on(read_packed(file, StoredBase))
        run.stored.replan(replace(run.plan, began_on_base=True))
    yield
    if run.base is not None or (end := run.stored.end) is None or end.kind != "done":
        return
    with suppress(OSError):  # No verdict depends on it.
        for outdated in (file, *(each for each in folder.glob("*.json.gz") if today not in each.name)):
            outdated.unlink(missing_ok=True)
        if base := base_of(run):
            private_folder(folder)
            write_packed(base, file)
