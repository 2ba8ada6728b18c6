"""`cacheeval audit`."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer
from typer import Argument, Exit, Option

from cacheeval.cli import shared
from cacheeval.cli.shared import HOSTS, MOST_JOBS, repeatable
from cacheeval.cli.status import EXIT_STATUS
from cacheeval.core.errors import InputError

if TYPE_CHECKING:
    from cacheeval.core.report import Report
    from cacheeval.report.audit import Audit


def audit(
    paths: Annotated[
        list[Path] | None, Argument(metavar="PATH", help="Logs or recordings, as files or folders.")
    ] = None,
    *,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    calls: Annotated[
        Path | None, Option(metavar="FILE", help="Write a line of JSON for each model call.")
    ] = None,
    since: Annotated[
        str | None,
        Option(metavar="TIME", help="Count calls from here: 2027-01-31T14:00 (UTC), or 7d for a week ago."),
    ] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Count calls before this.")] = None,
    thresholds: Annotated[
        list[str],
        repeatable("--threshold", "METRIC=LIMIT", "As in token_hit_rate.min=80%. Cost is per call."),
    ],
    old: Annotated[list[Path], repeatable("--old", "PATH", "Compare these logs with --new.")],
    new: Annotated[list[Path], repeatable("--new", "PATH", "The logs to judge.")],
    split: Annotated[
        str | None, Option(metavar="TIME", help="Compare the calls before and after this.")
    ] = None,
    old_version: Annotated[
        str | None, Option(metavar="V", help="Compare this agent version with --new-version.")
    ] = None,
    new_version: Annotated[str | None, Option(metavar="V", help="The agent version to judge.")] = None,
    suite: Annotated[
        str | None, Option("--suite", metavar="SUITE", help="Use this suite's prices and cache rules.")
    ] = None,
    prices: shared.Prices = None,
    rules: Annotated[
        Path | None, Option(metavar="FILE", help="Your own cache rules, as in suite.yaml.")
    ] = None,
    host: Annotated[str | None, Option(metavar="NAME", help=f"What served the calls: {HOSTS}.")] = None,
    jobs: Annotated[
        int | None, Option("--jobs", "-j", min=1, max=MOST_JOBS, metavar="N", help="Processes to use.")
    ] = None,
    cluster: shared.Cluster = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write reports here. A comparison's default: reports/.")
    ] = None,
    formats: shared.Formats,
    show_text: shared.ShowText = False,
    verbose: Annotated[bool, Option("--verbose", "-v", help="Show more rows and findings.")] = False,
) -> None:
    """Show how the cache did on real traffic, from agents' logs and recordings, or compare two sets."""
    from msgspec.structs import replace

    from cacheeval.traffic.audit.gather import gather
    from cacheeval.traffic.audit.options import Options, settle

    options = Options(
        paths=paths or (),
        old=old,
        new=new,
        split=split,
        old_version=old_version,
        new_version=new_version,
        since=since,
        until=until,
        thresholds=thresholds,
        suite=suite,
        prices=prices,
        rules=rules,
        host=host,
    )
    settings = settle(options, Path.cwd())
    if formats and not options.compares:
        raise InputError("--format is for a comparison; --out writes one audit's page and JSON")
    if out or options.compares:
        from cacheeval.report.files import check_folder, check_formats

        check_formats(formats)
        check_folder(out or shared.REPORTS)
    if not (options.paths or options.old):
        options = replace(options, paths=_offer_usual_places())
    if cluster is None:
        scan = gather(options, settings, calls=calls, jobs=jobs)
    else:
        from cacheeval.runner.cluster import executor

        with executor(cluster) as workers:
            scan = gather(options, settings, calls=calls, executor=workers)
    if options.compares:
        import shlex

        from cacheeval.traffic.audit.compare import compare

        report = compare(scan, options, settings, shlex.join(["cacheeval", *sys.argv[1:]]))
        _deliver(report, out or Path("reports", report.run_id), formats, as_json, show_text, verbose)
    from cacheeval.traffic.audit.summary import summarise

    result = summarise(scan, settings)
    if out:
        _write(result, out, show_text)
    _show(result, as_json, show_text, verbose)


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


def _write(result: "Audit", out: Path, show_text: bool) -> None:
    from cacheeval.cli.output import say
    from cacheeval.report import audit_html
    from cacheeval.report.audit import render_json
    from cacheeval.report.files import write_texts

    page, figures = audit_html.render(result, show_text=show_text), render_json(result, show_text=show_text)
    # `report.json` is a comparison's, and `history` would take this for one.
    write_texts({"report.html": page, "audit.json": figures + "\n"}, out)
    say(f"Reports are in {out}")


def _show(result: "Audit", as_json: bool, show_text: bool, verbose: bool) -> NoReturn:
    if as_json:
        from cacheeval.report.audit import render_json

        typer.echo(render_json(result, show_text=show_text).encode())
    else:
        from rich.console import Console

        from cacheeval.cli.output import is_own_terminal
        from cacheeval.report import audit_terminal

        audit_terminal.show(result, Console(), private=show_text or is_own_terminal(), verbose=verbose)
    raise Exit(EXIT_STATUS[result.verdict or "pass"])


def _deliver(
    report: "Report", out: Path, formats: Sequence[str], as_json: bool, show_text: bool, verbose: bool
) -> NoReturn:
    from cacheeval.cli.output import deliver
    from cacheeval.report import json
    from cacheeval.report.files import DEFAULT_FORMATS, write_reports

    if not as_json:
        deliver(report, out, formats, show_text=show_text, verbose=verbose)
    write_reports(report, out, formats=(*DEFAULT_FORMATS, *formats), show_text=show_text)
    typer.echo(json.render(report, show_text=show_text).encode(), nl=False)
    raise Exit(EXIT_STATUS[report.verdict])
