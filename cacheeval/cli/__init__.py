"""The command line. Each command imports its machinery only when it runs, so `--help` stays quick."""

import os
import sys
import traceback

from cacheeval.core.errors import InputError
from cacheeval.core.verdict import BAD_INPUT, EXIT_STATUS


def main() -> None:
    """A crash must never look like a verdict, so only a judged run exits 0, 1 or 3."""
    from cacheeval.cli.app import app

    try:
        app()
    except InputError as error:
        _fail(f"error: {error}", BAD_INPUT)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"error: {place}{error.strerror or error}", EXIT_STATUS["invalid"])
    except Exception as error:
        if os.environ.get("CACHEEVAL_DEBUG"):
            traceback.print_exc()
        # The message could quote a prompt, so only the place is shown.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{os.path.basename(frame.filename)}:{frame.lineno}"  # noqa: PTH119
        advice = "Set CACHEEVAL_DEBUG=1 for the traceback, and please report it."
        _fail(f"cacheeval failed: {type(error).__name__} at {place}. {advice}", EXIT_STATUS["invalid"])


def _fail(message: str, status: int) -> None:
    printable = "".join(c if c.isprintable() or c == "\n" else " " for c in message)
    # Every later line is indented behind a bar, so that CI cannot take one for a workflow command.
    print(printable.replace("\n", "\n  | "), file=sys.stderr)
    sys.exit(status)
