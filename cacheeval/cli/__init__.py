"""The command line. Each command imports its machinery only when it runs, so `--help` stays quick."""

import errno
import gc
import io
import os
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

from cacheeval.cli.status import BAD_INPUT, EXIT_STATUS, INTERRUPTED
from cacheeval.cli.streams import steady_streams
from cacheeval.core.errors import InputError, check_utf8

COLLECT_AFTER = 40_000
"""New objects between searches for cycles. Python's 700 spends a tenth of a short command on them."""
_BAD_PATH = (
    *(errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ELOOP, errno.ENAMETOOLONG),
    *(errno.EACCES, errno.EPERM, errno.EROFS),
)


def main() -> None:
    """A crash must never look like a verdict, so only a judged run exits 0, 1 or 3."""
    gc.set_threshold(COLLECT_AFTER)
    # numpy and scipy would each spin a thread per core. `os.environ`, and so an agent, never sees this.
    os.putenv("OPENBLAS_NUM_THREADS", "1")
    try:
        steady_streams()
        _check_names()
        status = _run()
        sys.stdout.flush()
    except InputError as error:
        _fail(f"error: {error}", BAD_INPUT)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        status = BAD_INPUT if place and error.errno in _BAD_PATH else EXIT_STATUS["invalid"]
        _fail(f"error: {place}{error.strerror or error}", status)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except BaseException as error:
        if os.environ.get("CACHEEVAL_DEBUG"):
            traceback.print_exc()
        # The message could quote a prompt, so only the place is shown.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{os.path.basename(frame.filename)}:{frame.lineno}"  # noqa: PTH119
        advice = "Set CACHEEVAL_DEBUG=1 for the traceback, and please report it."
        _fail(f"cacheeval failed: {type(error).__name__} at {place}. {advice}", EXIT_STATUS["invalid"])
    finally:
        gc.freeze()  # Or Python would search every object for cycles on its way out.
    sys.exit(status)


def _check_names() -> None:
    try:
        check_utf8(os.getcwd(), "the working folder's path")  # noqa: PTH109
    except FileNotFoundError:
        raise InputError("the working folder no longer exists") from None
    for number, argument in enumerate(sys.argv[1:], 1):
        check_utf8(argument, f"argument {number}")


def _run() -> int:
    """Typer's own `main` exits 1 for an abort or a broken pipe, which would read as a regression."""
    import typer

    from cacheeval.cli.app import app

    group = typer.main.get_command(app)
    try:
        try:
            if os.environ.get("_CACHEEVAL_COMPLETE"):  # A shell asks for completions.
                group.main(prog_name="cacheeval")
            context = group.make_context("cacheeval", sys.argv[1:])
        except (typer.Exit, SystemExit) as leaving:  # No command has run, so this is no verdict.
            failed = leaving.code if isinstance(leaving, SystemExit) else leaving.exit_code
            return BAD_INPUT if failed else 0
        with context:
            group.invoke(context)
    except typer.Exit as leaving:
        return leaving.exit_code
    except typer.TyperException as error:
        error.show(usage := io.StringIO())  # type: ignore[attr-defined]  # Its subclasses are private.
        typer.echo(_concealed(usage.getvalue()), err=True, nl=False)
        return BAD_INPUT
    except typer.Abort:
        typer.echo("Aborted!", err=True)
        return INTERRUPTED
    return 0


def _concealed(message: str) -> str:
    """It may quote an argument, or what a program wrote."""
    from cacheeval.suite.secrets import conceal

    return conceal(message)


def _fail(message: str, status: int) -> NoReturn:
    printable = "".join(c if c.isprintable() or c == "\n" else " " for c in _concealed(message))
    with suppress(OSError):
        # Every later line is indented behind a bar, so that CI cannot take one for a workflow command.
        print(printable.replace("\n", "\n  | "), file=sys.stderr, flush=True)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # Python would try again on the way out, and exit 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)
