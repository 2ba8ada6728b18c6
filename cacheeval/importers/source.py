"""One file being read: its bytes within limits, its JSON records, and what was wrong with it."""

import io
import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from cacheeval.core.errors import InputError
from cacheeval.core.exchange import Call

T = TypeVar("T")

MAX_RECORD = 256 << 20
"""The bytes of one line, or of a file that is one document."""
MAX_BRACKETS = 16_000_000
"""Of `{` and `[` in one record. Each can take 30 times its own size once decoded."""
MAX_EXPANSION = 1000
"""How many times its own size a compressed file may hold, beyond MAX_RECORD."""
MAX_NAMED = 1000
"""Problems named for one file. The rest are counted."""
GZIP, ZSTANDARD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"

_BUFFER = 1 << 16
_DOCUMENT_END = re.compile(rb"\n\}\s*\n(?=\{)")


class Problem(Struct, frozen=True):
    """Something in a file that could not be read or cannot be true. It quotes no prompt text."""

    file: str
    line: int | None
    cause: str
    count: int = 1
    """Above 1 only where it stands for a file's further problems."""

    def __str__(self) -> str:
        return str(InputError(self.cause, self.file, self.line))


class _Expanded(io.RawIOBase):
    """A compressed stream's content, up to a limit."""

    def __init__(self, packed: IO[bytes], kind: bytes, limit: int) -> None:
        self._stream: Any
        self._limit, self._left = limit, limit
        if kind == GZIP:
            import gzip
            import zlib

            self._stream, self._damage = gzip.GzipFile(fileobj=packed), (OSError, EOFError, zlib.error)
        else:
            import zstandard

            self._stream = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
            self._damage = (OSError, EOFError, zstandard.ZstdError)  # type: ignore[assignment]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size: int = self._stream.readinto1(buffer)
        except self._damage:
            raise InputError("its compressed data is damaged or cut off") from None
        self._left -= size
        if self._left < 0:
            raise InputError(f"it expands past the limit of {self._limit >> 20} MB")
        return size


def expanded(packed: IO[bytes], start: bytes, limit: int) -> "io.BufferedReader | None":
    """None unless its first bytes are those of gzip or Zstandard."""
    kind = next((kind for kind in (GZIP, ZSTANDARD) if start.startswith(kind)), None)
    return io.BufferedReader(_Expanded(packed, kind, limit), _BUFFER) if kind else None


_decoders: dict[type, Any] = {}


def _decoder(kind: type[T]) -> Callable[[bytes | Raw], T]:
    if kind not in _decoders:
        _decoders[kind] = msgspec.json.Decoder(kind, strict=False).decode
    return _decoders[kind]  # type: ignore[no-any-return]


def decode(data: bytes | Raw, kind: type[T]) -> T:
    """Raises InputError. Takes what JavaScript and Python write beyond JSON: half an emoji, and NaN."""
    if len(data) > MAX_BRACKETS and sum(map(bytes(data).count, b"{[")) > MAX_BRACKETS:
        raise InputError(f"it holds more than the limit of {MAX_BRACKETS:,} brackets")
    try:
        try:
            return _decoder(kind)(data)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeError):
            return _decoder(kind)(_as_strict_json(bytes(data)))
    except msgspec.ValidationError as error:
        raise InputError(f"a field is missing or of the wrong type ({error})") from None
    except RecursionError:
        raise InputError("it nests too deeply") from None


def _as_strict_json(data: bytes) -> bytes:
    import json

    try:
        value = json.loads(data.decode("utf-8-sig", "replace"), parse_constant=lambda _: None)
        return json.dumps(value, ensure_ascii=False, allow_nan=False).encode(errors="replace")
    except ValueError as error:
        raise InputError("this is not whole, valid JSON", line=getattr(error, "lineno", None)) from None


class Source:
    def __init__(self, path: Path, problems: list[Problem]) -> None:
        self.path, self.name = path, os.fsencode(path).decode(errors="replace")
        self.by_line = True
        """Whether each line is a record. Otherwise the file is a record, a list, or records end to end."""
        self._problems, self._found = problems, 0

    def quietly(self, problems: list[Problem] | None = None) -> "Source":
        """The same file, for a look ahead whose problems are not to be named twice."""
        twin = Source(self.path, [] if problems is None else problems)
        twin.by_line = self.by_line
        return twin

    def problem(self, line: int | None, cause: str) -> None:
        self._found += 1
        if self._found <= MAX_NAMED:
            self._problems.append(Problem(self.name, line, cause))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A failure that ends this file's reading becomes a problem, so that other files are still read."""
        try:
            yield
        except InputError as error:
            self._problems.append(Problem(self.name, error.line, error.cause))
        except OSError as error:
            self._problems.append(Problem(self.name, None, str(error.strerror).lower()))
        if (more := self._found - MAX_NAMED) > 0:
            self._problems.append(Problem(self.name, None, f"{more:,} more problems", more))
            self._found = MAX_NAMED

    def checked(self, call: Call, line: int | None) -> Call:
        call.file = self.name
        if (usage := call.usage) and not usage.consistent:
            counts = f"{usage.total} input, {usage.read or 0} read, {usage.written} written"
            self.problem(line, f"impossible usage: {counts}, {usage.output or 0} output")
        return call

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        with ExitStack() as opened:
            stream: Any = opened.enter_context(self.path.open("rb", buffering=_BUFFER))
            limit = MAX_RECORD + MAX_EXPANSION * self.path.stat().st_size
            stream = expanded(stream, stream.peek(4), limit) or stream
            if stream.peek(3).startswith(BOM_UTF8):
                stream.read(3)
            yield stream

    def whole(self) -> bytes:
        with self.open() as stream:
            data = stream.read(MAX_RECORD + 1)
        if len(data) > MAX_RECORD:
            raise InputError(f"it is one document, over the limit of {MAX_RECORD >> 20} MB")
        return data

    def records(self, kind: type[T]) -> Iterator[tuple[int | None, T]]:
        """Each record with its line. A damaged one is named and passed over."""
        return self._lines(kind) if self.by_line else self._documents(kind)

    def _lines(self, kind: type[T]) -> Iterator[tuple[int | None, T]]:
        quickly, number = _decoder(kind), 0
        try:
            with self.open() as stream:
                for number, line in enumerate(iter(partial(stream.readline, MAX_RECORD), b""), 1):
                    if MAX_BRACKETS < len(line) < MAX_RECORD:
                        yield from self.each([line], kind, number)
                        continue
                    try:
                        yield number, quickly(line)
                    except (msgspec.DecodeError, UnicodeError, RecursionError):
                        if len(line) == MAX_RECORD:
                            self.problem(number, f"the line is over the limit of {MAX_RECORD >> 20} MB")
                            while not line.endswith(b"\n") and (line := stream.readline(_BUFFER)):
                                pass
                        elif not line.isspace():
                            yield from self.each([line], kind, number)
        except InputError as error:  # The reader still has calls to give from the lines before.
            self.problem(number + 1, error.cause)

    def _documents(self, kind: type[T]) -> Iterator[tuple[int | None, T]]:
        data, line = self.whole(), 1
        if re.match(rb"\s*\[", data):
            yield from self.each(decode(data, list[Raw]), kind, None)
            return
        ends = [found.end() for found in _DOCUMENT_END.finditer(data)]
        for start, end in pairwise([0, *ends, len(data)]):
            document = data[start:end]
            try:
                yield (line if ends else None), decode(document, kind)
            except InputError as error:
                self.problem(line + (error.line or 1) - 1, error.cause)
            line += document.count(b"\n")

    def each(
        self, items: list[Raw] | list[bytes], kind: type[T], line: int | None
    ) -> Iterator[tuple[int | None, T]]:
        """The items of a list within a record, so that one bad item costs no other."""
        for index, item in enumerate(items, 1):
            try:
                yield line, decode(item, kind)
            except InputError as error:
                self.problem(line, error.cause if isinstance(item, bytes) else f"item {index}: {error.cause}")
