"""Standard streams that cannot change a verdict."""

import io
import os
import sys
from typing import Any


class _Unheard(io.FileIO):
    """Drops what is written once its reader has gone, as after `| head`."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def steady_streams() -> None:
    """Rich exits 1 on a broken pipe, which reads as a regression. Now it never sees one."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        stream = getattr(sys, name)
        if stream is None:  # It was closed, and the next file to be opened would take its place.
            stream = os.fdopen(os.open(os.devnull, os.O_RDWR), "w" if number else "r", closefd=False)
        elif number and stream is getattr(sys, f"__{name}__"):
            raw = _Unheard(number, "w", closefd=False)
            stream = io.TextIOWrapper(
                io.BufferedWriter(raw), stream.encoding, "backslashreplace", line_buffering=True
            )
        setattr(sys, name, stream)
