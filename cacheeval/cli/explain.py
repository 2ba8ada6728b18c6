"""`cacheeval explain`."""

import click
from click import argument


@click.command()
@argument("cause", required=False, help="A finding's cause. Without one, all are listed.")
def explain(cause: str | None) -> None:
    """Show what a cause of lost reuse is, and how to fix it."""
    from cacheeval import diagnose

    if cause is None:
        for name, about in diagnose.CAUSES.items():
            click.echo(f"{name:22} {about.summary}")
        return
    from rich.console import Console

    page, console = diagnose.explain(cause), Console()
    if console.is_terminal:
        from rich.markdown import Markdown

        console.print(Markdown(page), width=min(console.width, 100))
    else:
        click.echo(page)
