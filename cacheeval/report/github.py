"""Under GitHub Actions: the job summary, annotations and step outputs. None of them needs a token."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from cacheeval.core.report import Report
from cacheeval.report import findings, markdown, summary
from cacheeval.report.document import joined, plain, sentence

_MAX_ANNOTATIONS = 8
"""GitHub shows ten of each level a step, and the verdict takes one."""
_OUTPUTS = ("token_hit_rate", "lost_reuse", "cost_per_success_usd", "success_rate")


def publish(report: Report, environ: Mapping[str, str], stream: IO[str], *, root: Path | None = None) -> None:
    """Does nothing outside Actions. `root` is the new version's checkout, by default the current folder."""
    if environ.get("GITHUB_ACTIONS") != "true":
        return
    workspace = Path(environ.get("GITHUB_WORKSPACE", "."))
    current = [card for card in findings.cards(report.findings) if findings.is_current(card.finding)]
    level = "error" if report.verdict == "regress" else "warning"
    for card in current[:_MAX_ANNOTATIONS]:
        place = _place(card.finding.source, root or Path(), workspace)
        message = "\n".join(findings.as_lines(card))
        stream.write(command(level, message, **place, title=f"cacheeval: {card.cause}"))
    if report.verdict != "pass":
        title = f"cacheeval: {summary.headline(report)}"
        message = plain(joined([sentence(report.reason), summary.untested(report)], "\n"))
        # A cost rise or a crash has a proved line and no finding.
        told = {card.finding.source for card in current}
        proved = (each.source for each in (report.culprit.reverted if report.culprit else ()))
        places = [_place(source, root or Path(), workspace) for source in proved if source not in told]
        for place in [place for place in places if place][:_MAX_ANNOTATIONS] or [{}]:
            stream.write(command("error", message, **place, title=title))

    for variable, text in (
        ("GITHUB_STEP_SUMMARY", markdown.render(report)),
        ("GITHUB_OUTPUT", _outputs(report)),
    ):
        if path := environ.get(variable):
            try:
                with Path(path).open("a", encoding="utf-8") as file:
                    file.write(text + "\n")
            except OSError as error:
                # The verdict stands whether or not it can be shown.
                stream.write(command("warning", f"Could not write {variable}: {error.strerror}."))


def command(level: str, message: str, **properties: str) -> str:
    """A workflow command whose message and properties stay text."""

    def escaped(text: str, special: str) -> str:
        return text.translate({ord(character): f"%{ord(character):02X}" for character in special})

    listed = ",".join(key + "=" + escaped(value, "%\r\n:,") for key, value in properties.items())
    return f"::{level} {listed}".rstrip() + "::" + escaped(message, "%\r\n") + "\n"


def _place(source: str | None, root: Path, workspace: Path) -> dict[str, str]:
    """GitHub wants a path from the repository's top, which the agent's checkout need not be."""
    file, _, line = (source or "").rpartition(":")
    if not (line.isdecimal() and file.isprintable()):
        return {}
    path, top = (root / file).resolve(), workspace.resolve()
    if not path.is_relative_to(top) or not path.is_file():
        return {}
    return {"file": path.relative_to(top).as_posix(), "line": line}


def _outputs(report: Report) -> str:
    """The new version's warm figures; empty when unknown."""
    lines = [f"verdict={report.verdict}"]
    for metric in _OUTPUTS:
        value = getattr(report.versions["new"].usual, metric) if "new" in report.versions else None
        lines.append(f"{metric}={'' if value is None or not math.isfinite(value) else f'{value:.6g}'}")
    return "\n".join(lines)
