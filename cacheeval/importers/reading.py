"""Files to calls, each upstream call once."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from cacheeval.core.errors import InputError
from cacheeval.core.exchange import Call, Exchange
from cacheeval.core.linked import linked
from cacheeval.importers.formats import Kin, Reader, reader_of, recognise
from cacheeval.importers.source import Problem, Source


class Log(Struct, frozen=True):
    """A file, with what a first look at it has shown."""

    path: Path
    format: str = ""
    """Empty where it is none that can be read, which `problems` then says."""
    by_line: bool = True
    kin: Kin = Kin()
    problems: tuple[Problem, ...] = ()

    def parts(self, problems: list[Problem]) -> Iterator[Source]:
        source = Source(self.path, problems)
        source.format, source.by_line = self.format, self.by_line
        return source.parts() if self.format else iter(())


def read_file(path: Path, problems: list[Problem]) -> Iterator[Call]:
    """A file's calls, in order. Whatever is wrong goes into `problems`, and the rest is still read."""
    yield from read_group([_identify(path)], problems)


def groups(files: Iterable[Path]) -> list[list[Log]]:
    """Splits files so that no call is in two groups. Each can go to `read_group` in a process of its own."""
    logs = list(map(_identify, files))
    return linked(logs, ([(log.format, key) for key in log.kin.keys] for log in logs))


def read_group(logs: Sequence[Log], problems: list[Problem]) -> Iterator[Call]:
    """The calls of files that may repeat each other, file by file and originals first."""
    problems += (problem for log in logs for problem in log.problems)
    readers: dict[type[Reader], Reader] = {}
    for log in sorted(logs, key=lambda log: log.kin.order):
        for part in log.parts(problems):
            if (kind := reader_of(part)) not in readers:
                readers[kind] = kind()
            with part.reading():
                yield from readers[kind].calls(part)


def read_exchanges(path: Path, problems: list[Problem]) -> Iterator[Exchange]:
    """The exchanges of a format that holds requests, without their credentials."""
    from cacheeval.importers.exchanges import ExchangeReader, without_credentials

    log = _identify(path)
    problems += log.problems
    for part in log.parts(problems):
        with part.reading():
            if isinstance(reader := reader_of(part)(), ExchangeReader):
                yield from (without_credentials(exchange) for _, exchange in reader.exchanges(part))
            else:
                deque(reader.calls(part), 0)  # Reading it finds any part that does hold requests.
                raise InputError("this log holds usage, but not the requests that were sent")


def _identify(path: Path) -> Log:
    problems: list[Problem] = []
    source = Source(path, problems)
    with source.reading():
        kin = recognise(source)().kin(source.quietly())
        return Log(path, source.format, source.by_line, kin)
    return Log(path, problems=tuple(problems))
