"""The commands. Only the one that is asked for is imported."""

from importlib import import_module

import click

_MODULES = {
    "init": "init",
    "record": "record",
    "run": "run",
    "resume": "run",
    "report": "run",
    "baseline": "baseline",
    "accept": "baseline",
    "watch": "watch",
    "audit": "audit",
    "explain": "explain",
    "history": "history",
    "comment": "comment",
}
"""Where each command is, in the order that `--help` lists them."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # An unknown name loads them all, for Click to suggest the nearest.
        for name in [cmd_name] if cmd_name in _MODULES else _MODULES:
            self.add_command(getattr(import_module(f"cacheeval.cli.{_MODULES[name]}"), name))
        return super().get_command(ctx, cmd_name)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110, "show_default": True},
)
@click.version_option(package_name="cacheeval", message="cacheeval %(version)s", help="Show the version.")
def app() -> None:
    """Stops an agent release from silently getting dearer, slower or worse."""
