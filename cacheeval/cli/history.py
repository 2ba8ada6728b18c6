"""`cacheeval history`."""

from collections.abc import Sequence
from pathlib import Path

import click
from click import argument, option

from cacheeval.cli.shared import PATH
from cacheeval.core.errors import InputError


@click.command(short_help="Show the trend of hit rate and cost across reports.")
@argument("folders", type=PATH, nargs=-1, help="Searched for report.json files. Default: reports.")
@option("--json", "as_json", is_flag=True, help="Print the series as JSON.")
def history(folders: Sequence[Path], as_json: bool) -> None:
    """Show the trend of hit rate and cost per success across stored reports."""
    import msgspec
    from rich.console import Console

    from cacheeval.report import terminal
    from cacheeval.report.document import printable
    from cacheeval.report.history import collect, describe

    folders = folders or [Path("reports")]
    found, unreadable = collect(folders)
    terminal.show_items((printable(f"Left out {error}") for error in unreadable), Console(stderr=True))
    if not found:
        raise InputError("holds no report.json of cacheeval's", ", ".join(map(str, folders)))
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(found)))
        return
    for series in found:
        terminal.show_items(describe(series), Console())
