"""`cacheeval audit` through its real entry point, and traffic for it."""

import gc
import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from cacheeval.cli import main
from support.logs import MODEL, START, answer, claude, claude_usage, exchange, save

MARKER = {"cache_control": {"type": "ephemeral"}}
RULES = "Follow the house rules at all times. " * 900


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        """What it showed, however the lines were wrapped."""
        return " ".join((self.out + self.err).split())


def audit(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    thresholds = gc.get_threshold()
    argv = patch.object(sys, "argv", ["cacheeval", "audit", *map(str, arguments)])
    with argv, redirect_stdout(out), redirect_stderr(err), patch.dict("os.environ", COLUMNS="80"):
        try:
            main()
        except SystemExit as end:
            status = end.code or 0
        finally:
            gc.set_threshold(*thresholds)
    out.flush()
    return Result(status, out.buffer.getvalue().decode(), err.getvalue())


def audited(*arguments):
    result = audit(*arguments, "--json")
    assert result.status == 0, result.err
    return result.json


def with_calls(folder, *arguments):
    """The JSON, and the lines of `--calls`."""
    file = folder / "calls.out"
    result = audited(*arguments, "--calls", file)
    return result, [json.loads(line) for line in file.read_text().splitlines()]


def tokens(figures):
    return tuple(figures[f"{kind}_tokens"] for kind in ("input", "read", "write", "output"))


def turn(number, *, system=RULES, task="Fix it.", read=0, written=8000, at=None, **fields):
    """Call `number`, from 0, of a well-marked conversation with Claude."""
    messages = [{"role": "user", "content": task}]
    for step in range(number):
        messages += [
            {"role": "assistant", "content": f"Step {step} of: {task}"},
            {"role": "user", "content": f"Go on after {step} of: {task}"},
        ]
    messages[-1]["content"] = [{"type": "text", "text": messages[-1]["content"]} | MARKER]
    request = {"model": MODEL, "system": [{"type": "text", "text": system} | MARKER], "messages": messages}
    usage = claude_usage(3, read, written, 10)
    timing = {} if at is None else {"started": START + at}
    return exchange(request_body=json.dumps(request), response_body=answer(usage), **timing, **fields)


def session(name, *, calls=6, misses=(), second=0, **fields):
    """A Claude Code session that reads all it wrote, but for the calls in `misses`."""
    size, step = 20_000 + 100 * (sum(name.encode()) % 7), 500
    for number in range(calls):
        read = 0 if number in (0, *misses) else size - step
        usage = claude_usage(5, read, size - read, 100)
        yield claude(f"{name}-{number}", usage, second=second + number, session=name, **fields)
        size += step


def sessions(folder, count, *, prefix="s", **options):
    for number in range(count):
        save(folder / f"{prefix}{number}.jsonl", *session(f"{prefix}{number}", **options))
    return folder
