"""A recording: exchanges as length-prefixed MessagePack in one Zstandard stream.

Each request repeats most of the one before, so one stream with a long window stores a conversation at
little more than its last request. The stream is flushed after each exchange: a killed writer loses none.
"""

import io
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import zstandard

from cacheeval.core.errors import InputError
from cacheeval.core.exchange import Exchange
from cacheeval.store.private import owner_only

SUFFIX = ".exchanges.zst"
MAX_EXCHANGE_BYTES = 512 << 20

_HEADER = b"cacheeval exchanges 1\n"
_WINDOW_LOG = 23  # 8 MB reaches back past the previous request of any text-only conversation.
_encoder = msgspec.msgpack.Encoder()
_decoder = msgspec.msgpack.Decoder(Exchange)
_SETTINGS = zstandard.ZstdCompressionParameters.from_level(1, window_log=_WINDOW_LOG, write_checksum=True)
# Making one costs more than a short trial's whole recording, so a few wait for the next.
_compressors = deque[zstandard.ZstdCompressor](maxlen=4)
_decompressors = deque[zstandard.ZstdDecompressor](maxlen=1)

_T = TypeVar("_T")


def _spare_or(spares: deque[_T], make: Callable[[], _T]) -> _T:
    try:
        return spares.pop()
    except IndexError:
        return make()


class Recording:
    """Appends exchanges to a new file."""

    def __init__(self, path: Path) -> None:
        self.path, self.count = path, 0
        self._file = open(path, "xb", opener=owner_only)  # noqa: SIM115
        self._compressor = _spare_or(
            _compressors, partial(zstandard.ZstdCompressor, compression_params=_SETTINGS)
        )
        self._stream = self._compressor.stream_writer(self._file)
        self._stream.write(_HEADER)

    def append(self, exchange: Exchange) -> None:
        record = _encoder.encode(exchange)
        self._stream.write(len(record).to_bytes(4, "big"))
        self._stream.write(record)
        self._stream.flush(zstandard.FLUSH_BLOCK)
        self.count += 1

    @property
    def size(self) -> int:
        return self._stream.tell()

    def close(self) -> None:
        with self._file:
            self._stream.flush(zstandard.FLUSH_FRAME)
        _compressors.append(self._compressor)
        del self._stream, self._compressor  # Its window is megabytes, and whoever wrote may keep this object.


class _Expanded(io.RawIOBase):
    """zstandard's own reader drops the end of a frame that was never closed."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self._ready = file, memoryview(b"")
        self._decompressor = _spare_or(_decompressors, zstandard.ZstdDecompressor)
        self._decoder = self._decompressor.decompressobj()

    def close(self) -> None:
        if not self.closed:
            _decompressors.append(self._decompressor)
        super().close()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # So few bytes cannot expand past 8 MB, and mostly to so little that it stays in the CPU's cache.
        while not self._ready and not self._decoder.eof and (packed := self._file.read(256)):
            self._ready = memoryview(self._decoder.decompress(packed))
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        return size


def read_exchanges(path: Path) -> Iterator[Exchange]:
    """Every whole exchange in the file. One that its writer did not finish is left out."""
    with path.open("rb") as file, io.BufferedReader(_Expanded(file)) as stream:
        try:
            if not _HEADER.startswith(stream.read(len(_HEADER))):
                raise InputError("this is not a recording that this release of cacheeval can read", path)
            while len(prefix := stream.read(4)) == 4:
                size = int.from_bytes(prefix, "big")
                if size > MAX_EXCHANGE_BYTES:
                    raise InputError(f"an exchange is over the limit of {MAX_EXCHANGE_BYTES >> 20} MB", path)
                if len(record := stream.read(size)) < size:
                    return
                yield _decoder.decode(record)
        except (zstandard.ZstdError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise InputError(f"the recording is damaged ({error})", path) from None


def ends_cleanly(path: Path) -> bool:
    """Whether it ends where its writer closed or flushed it. The decoder keeps quiet about half a block."""
    with path.open("rb", buffering=0) as file:
        size, end = path.stat().st_size, zstandard.frame_header_size(file.read(18))
        while end + 3 <= size:
            file.seek(end)
            header = int.from_bytes(file.read(3), "little")  # RFC 8878, 3.1.1.2
            last, one_byte_repeated = header & 1, header >> 1 & 3 == 1
            end += 3 + (1 if one_byte_repeated else header >> 3)
            if last:
                return end + 4 == size  # The checksum follows.
    return end == size
