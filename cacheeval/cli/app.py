"""The commands, in the order that `--help` lists them."""

from typing import Annotated

import typer

from cacheeval.cli import audit, baseline, comment, explain, history, init, record, run, watch

# Plain help is several times quicker to print, and the same in a CI log as on a terminal.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"cacheeval {version('cacheeval')}")
        raise typer.Exit


@app.callback()
def cacheeval(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Stops an agent release from silently getting dearer, slower or worse."""


for command in (
    init.init,
    record.record,
    run.run,
    run.resume,
    run.report,
    baseline.baseline,
    baseline.accept,
    watch.watch,
    audit.audit,
    explain.explain,
    history.history,
    comment.comment,
):
    app.command()(command)
