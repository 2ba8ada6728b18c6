"""A progress bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from cacheeval.cli.output import say
from cacheeval.core.trial import Trial
from cacheeval.runner import Progress

_QUIET_S = 15


@contextmanager
def showing_progress() -> Iterator[Progress]:
    done, total, last_line = 0, 0, time.monotonic()
    bar = None
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, TimeElapsedColumn
        from rich.progress import Progress as Bar

        columns = "Trials", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        bar = Bar(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2)
        bar.add_task("", total=None)

    def show() -> None:
        nonlocal last_line
        if bar is not None:
            bar.start()
            bar.update(bar.task_ids[0], completed=done, total=max(done, total) or None)
        elif done and time.monotonic() - last_line > _QUIET_S:
            last_line = time.monotonic()
            say(f"{done} of {max(done, total)} trials done")

    def expect(more: int) -> None:
        nonlocal total
        total += more
        show()

    def played(trial: Trial) -> None:
        nonlocal done
        done += trial.role not in ("probe", "priming")
        show()

    try:
        yield Progress(say, expect, played)
    finally:
        if bar is not None:
            bar.stop()
