"""Files to one scan. The work is cut up the same way wherever it runs, so the figures are too."""

import io
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cacheeval.core.cores import usable_cores
from cacheeval.core.errors import InputError
from cacheeval.core.figures import Side
from cacheeval.importers import find_files, groups
from cacheeval.traffic.audit.options import Options, Settings
from cacheeval.traffic.audit.scan import Stream, Write, scan
from cacheeval.traffic.audit.sums import Scan

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

# Work is reckoned in bytes of plain log.
BATCH = 64 << 20
WORTH_PROCESSES = 400 << 20
"""About a second. Less is done before processes would have repaid their start."""
_PER_FILE, _EXPANSION = 256 << 10, 20
_AHEAD = 64
"""Batches that may be under way or waiting their turn to be merged."""


def gather(
    options: Options,
    settings: Settings,
    *,
    calls: Path | None = None,
    jobs: int | None = None,
    executor: "Executor | None" = None,
) -> Scan:
    """An executor's workers must see the files at the same paths."""
    sides: dict[Side | None, Sequence[Path]] = {None: options.paths, "old": options.old, "new": options.new}
    elsewhere = executor is not None
    if elsewhere:  # Its workers may have another working directory.
        sides = {side: [path.absolute() for path in paths] for side, paths in sides.items()}
    files = {side: find_files(paths) for side, paths in sides.items()}
    if calls is not None and calls.exists():
        files = {side: _without_output(found, calls) for side, found in files.items()}
    batches, work = _batches(
        [Stream(group, side) for side, found in files.items() for group in groups(found)]
    )
    total = Scan()
    with ExitStack() as stack:
        write = stack.enter_context(_output(calls)) if calls else None
        workers = min(jobs or (usable_cores() if work >= WORTH_PROCESSES else 1), len(batches))
        if executor is None and workers > 1:
            executor = _processes(workers)
            stack.callback(executor.shutdown, cancel_futures=True)
        if executor is None:
            parts: Iterator[Scan] = (scan(batch, settings, write) for batch in batches)
        else:
            work_on = partial(_scan_apart, settings=settings, with_calls=bool(write), elsewhere=elsewhere)
            parts = _in_order(partial(executor.submit, work_on), batches, write)
        for part in parts:
            total.merge(part)
    return total


def _batches(streams: Sequence[Stream]) -> tuple[list[list[Stream]], int]:
    batches: list[list[Stream]] = []
    total, room = 0, 0
    for stream in streams:
        if room <= 0:
            batches.append([])
            room = BATCH
        work = sum(_work(log.path) for log in stream.logs)
        batches[-1].append(stream)
        total, room = total + work, room - work
    return batches, total


def _work(file: Path) -> int:
    with suppress(OSError):  # Reading it will name the problem.
        return _PER_FILE + file.stat().st_size * (_EXPANSION if file.suffix in (".gz", ".zst") else 1)
    return 0


def _processes(count: int) -> "Executor":
    import multiprocessing
    import threading
    from concurrent.futures import ProcessPoolExecutor

    # A fork starts at once and needs no guard in the caller's script, but is safe only without threads.
    method = "fork" if threading.active_count() == 1 else "spawn"
    if method == "fork":
        from cacheeval.pricing import catalogue

        catalogue.load()  # Once, and not in every worker.
    return ProcessPoolExecutor(count, multiprocessing.get_context(method))


def _in_order(
    submit: "Callable[[list[Stream]], Future[tuple[Scan, bytes]]]",
    batches: list[list[Stream]],
    write: Write | None,
) -> Iterator[Scan]:
    pending = [submit(batch) for batch in batches[:_AHEAD]]
    try:
        for index in range(len(batches)):
            part, packed = pending.pop(0).result()
            pending += map(submit, batches[index + _AHEAD : index + _AHEAD + 1])
            unpack = zlib.decompressobj().decompress
            for start in range(0, len(packed), 1 << 16):
                assert write
                write(unpack(packed[start : start + (1 << 16)]))
            yield part
    finally:
        for future in pending:
            future.cancel()


def _scan_apart(
    batch: Sequence[Stream], settings: Settings, with_calls: bool, elsewhere: bool
) -> tuple[Scan, bytes]:
    """The calls' lines travel compressed, since a worker may share no writable disk with its caller."""
    if elsewhere:  # A problem among others would let a part of the traffic pass for the whole.
        for file in (log.path for stream in batch for log in stream.logs if not log.path.exists()):
            raise InputError("a worker cannot see this file; each needs the logs at the same path", file)
    if not with_calls:
        return scan(batch, settings), b""
    packed, packer = io.BytesIO(), zlib.compressobj(1)
    part = scan(batch, settings, lambda line: packed.write(packer.compress(line)))
    return part, packed.getvalue() + packer.flush()


def _without_output(files: list[Path], calls: Path) -> list[Path]:
    """An earlier audit's list of calls may lie among the logs. A log itself is never written over."""
    others = [file for file in files if not file.samefile(calls)]
    if len(others) < len(files):
        with calls.open("rb") as stream:
            if (line := stream.readline(1 << 16)) and not (
                line.startswith(b'{"file":') and b'"predicted_read_tokens":' in line
            ):
                raise InputError("--calls would write over this file, which is one of those to audit", calls)
    return others


@contextmanager
def _output(path: Path) -> Iterator[Write]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        stream = path.open("wb")
    except OSError as error:
        raise InputError(f"cannot write the calls: {error.strerror}", path) from None
    with stream:
        yield stream.write
