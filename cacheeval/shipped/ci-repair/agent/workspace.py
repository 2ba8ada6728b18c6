"""The tools that every repair needs. Paths stay inside the working directory and results are bounded."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path

from conversation import Json

MAX_RESULT = 48_000
MAX_FILE_BYTES = 10_000_000
COMMAND_SECONDS = 300


def tool(name: str, description: str, /, *, optional: tuple[str, ...] = (), **types: str) -> Json:
    schema = {
        "type": "object",
        "properties": {argument: {"type": kind} for argument, kind in types.items()},
        "required": [argument for argument in types if argument not in optional],
    }
    return {"name": name, "description": description, "parameters": schema}


def bounded(text: str) -> str:
    """A result is cut once, before it is first sent. Cutting it later would rewrite cached history."""
    if len(text) <= MAX_RESULT:
        return text or "(empty)"
    return f"{text[: MAX_RESULT // 3]}\n[the middle is left out]\n{text[-MAX_RESULT * 2 // 3 :]}"


def inside(path: str) -> Path:
    resolved = Path(os.path.realpath(path))
    if not resolved.is_relative_to(Path.cwd()):
        raise ValueError(f"{path} is outside the working directory")
    return resolved


def _content(path: str) -> bytes:
    file = inside(path)
    if not file.is_file():
        raise ValueError(f"{path} is not a file")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than {MAX_FILE_BYTES:,} bytes")
    return file.read_bytes()


def read_file(path: str) -> str:
    return _content(path).decode(errors="replace")


def edit_file(path: str, old: str, new: str) -> str:
    file = inside(path)
    if not old and not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(new, encoding="utf-8", newline="")
        return f"Created {path}."
    text = _content(path).decode()
    if (count := text.count(old)) != 1:
        raise ValueError(f"`old` must occur exactly once in {path}, and occurs {count} times")
    file.write_text(text.replace(old, new), encoding="utf-8", newline="")
    return f"Edited {path}."


def run_tests(command: str = "sh ci.sh") -> str:
    """The command starts in the working directory. Only a sandbox around the agent can keep it there."""
    with subprocess.Popen(
        ["sh", "-c", command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={name: value for name, value in os.environ.items() if not name.endswith(("_KEY", "_TOKEN"))},
        process_group=0,
    ) as process:

        def kill() -> None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

        timer = threading.Timer(COMMAND_SECONDS, kill)
        timer.start()
        try:
            assert process.stdout
            head, tail = process.stdout.read(MAX_RESULT), b""
            while chunk := process.stdout.read(MAX_RESULT):
                tail = (tail + chunk)[-MAX_RESULT:]
            status = process.wait()
        finally:
            timer.cancel()
            kill()
    ending = f"killed; the limit is {COMMAND_SECONDS} s" if status == -signal.SIGKILL else f"exit {status}"
    return f"{(head + tail).decode(errors='replace')}\n[{ending}]"


TOOLS = [
    tool("read_file", "Read a text file.", path="string"),
    tool(
        "edit_file",
        "Replace the one occurrence of old with new. An empty old creates the file.",
        path="string",
        old="string",
        new="string",
    ),
    tool("run_tests", "Run a shell command, by default: sh ci.sh", command="string", optional=("command",)),
]
FUNCTIONS: dict[str, Callable[..., str]] = {f.__name__: f for f in (read_file, edit_file, run_tests)}
