"""`cacheeval audit`."""

import gc
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from cacheeval.cli import shared
from cacheeval.core.errors import InputError
from cacheeval.core.verdict import EXIT_STATUS

if TYPE_CHECKING:
    from cacheeval.core.report import Report
    from cacheeval.report.audit import Audit


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


def audit(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Logs or recordings, as files or folders."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    calls: Annotated[Path | None, _option("FILE", "Write a line of JSON for each model call.")] = None,
    since: Annotated[str | None, _option("TIME", "Count calls from here: 2027-01-31, or 7d ago.")] = None,
    until: Annotated[str | None, _option("TIME", "Count calls before this.")] = None,
    threshold: Annotated[
        list[str] | None, _option("METRIC=LIMIT", "As in token_hit_rate.min=80%. Repeatable.")
    ] = None,
    old: Annotated[list[Path] | None, _option("PATH", "Compare these logs with --new. Repeatable.")] = None,
    new: Annotated[list[Path] | None, _option("PATH", "The logs to judge. Repeatable.")] = None,
    split: Annotated[str | None, _option("TIME", "Compare the calls before and after this.")] = None,
    old_version: Annotated[str | None, _option("V", "Compare this agent version with --new-version.")] = None,
    new_version: Annotated[str | None, _option("V", "The agent version to judge.")] = None,
    suite: Annotated[
        str | None, _option("SUITE", "Use this suite's prices and cache rules.", "--suite")
    ] = None,
    prices: shared.Prices = None,
    rules: Annotated[Path | None, _option("FILE", "Your own cache rules, as YAML.")] = None,
    host: Annotated[str | None, _option("NAME", "What served the calls: llama.cpp, vllm or sglang.")] = None,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, max=256, metavar="N", help="Processes to use.")
    ] = None,
    cluster: shared.Cluster = None,
    out: Annotated[Path | None, _option("DIR", "Where a comparison's reports go. Default: reports/.")] = None,
    formats: shared.Formats = None,
    show_text: shared.ShowText = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show more rows and findings.")] = False,
) -> None:
    """Show how the cache did on real traffic, from agents' logs and recordings, or compare two sets."""
    # An audit makes many objects and hardly a cycle, so frequent collections would find nothing.
    gc.set_threshold(200_000, 20, 20)
    from msgspec.structs import replace

    from cacheeval.traffic.audit_gather import gather
    from cacheeval.traffic.audit_options import Options, settle

    options = Options(
        paths=paths or (),
        old=old or (),
        new=new or (),
        split=split,
        old_version=old_version,
        new_version=new_version,
        since=since,
        until=until,
        thresholds=threshold or (),
        suite=suite,
        prices=prices,
        rules=rules,
        host=host,
    )
    settings = settle(options, Path.cwd())
    if options.compares:
        from cacheeval.report.files import check_formats

        check_formats(formats or ())
    elif out or formats:
        raise InputError("--out and --format are for a comparison; save one audit with --json")
    if not (paths or old):
        options = replace(options, paths=_offer_usual_places())
    if cluster is None:
        scan = gather(options, settings, calls=calls, jobs=jobs)
    else:
        from cacheeval.runner.cluster import executor

        with executor(cluster) as workers:
            scan = gather(options, settings, calls=calls, executor=workers)
    if options.compares:
        import shlex

        from cacheeval.traffic.audit_compare import compare

        report = compare(scan, options, settings, shlex.join(["cacheeval", *sys.argv[1:]]))
        _deliver(report, out or Path("reports", report.run_id), formats or [], as_json, show_text, verbose)
    from cacheeval.traffic.audit import summarise

    _show(summarise(scan, settings), as_json, show_text, verbose)


def _offer_usual_places() -> list[Path]:
    """They hold a person's prompts, so they are read only when that person says so."""
    import shlex

    from cacheeval.importers import usual_places
    from cacheeval.report.document import printable

    places = usual_places(os.environ, Path.home())
    if not places:
        raise InputError("name the logs to audit; Claude Code, Codex and Gemini CLI have left none here")
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        command = shlex.join(["cacheeval", "audit", *map(str, places)])
        raise InputError(f"name the logs to audit. For those in their usual places, run:\n{command}")
    typer.echo("\n  ".join(["Agents keep logs in:", *(printable(str(place)) for place in places)]), err=True)
    if not typer.confirm("Audit them? Nothing leaves this machine.", default=True, err=True):
        raise InputError("name the logs to audit")
    return places


def _show(result: "Audit", as_json: bool, show_text: bool, verbose: bool) -> NoReturn:
    if as_json:
        from cacheeval.report.audit import render_json

        typer.echo(render_json(result, show_text=show_text).encode())
    else:
        from rich.console import Console

        from cacheeval.cli.output import is_own_terminal
        from cacheeval.report import audit_terminal

        audit_terminal.show(result, Console(), private=show_text or is_own_terminal(), verbose=verbose)
    raise typer.Exit(EXIT_STATUS[result.verdict or "pass"])


def _deliver(
    report: "Report", out: Path, formats: list[str], as_json: bool, show_text: bool, verbose: bool
) -> NoReturn:
    from cacheeval.cli.output import deliver
    from cacheeval.report import json
    from cacheeval.report.files import DEFAULT_FORMATS, write_reports

    if not as_json:
        deliver(report, out, formats, show_text=show_text, verbose=verbose)
    write_reports(report, out, formats=(*DEFAULT_FORMATS, *formats), show_text=show_text)
    typer.echo(json.render(report, show_text=show_text).encode(), nl=False)
    raise typer.Exit(EXIT_STATUS[report.verdict])
