"""Whole reports. After a deliberate change, run with UPDATE_SNAPSHOTS=1 and read the diff."""

import os
import re
from pathlib import Path

import pytest

from cacheeval.report import html, junit, markdown
from support.reports import SAMPLES, on_terminal


def page_text(report):
    """What the page says; the browser tests cover how it looks."""
    body = html.render(report).partition("<body>")[2]
    lines = (" ".join(re.sub("<[^>]+>", " ", line).split()) for line in body.splitlines())
    return "".join(f"{line}\n" for line in lines if line)


FORMS = {"md": markdown.render, "txt": on_terminal, "xml": junit.render, "html.txt": page_text}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("sample", SAMPLES)
def test_the_whole_report_is_as_reviewed(sample, form):
    snapshot = Path(__file__).with_name("snapshots") / f"{sample}.{form}"
    rendered = FORMS[form](SAMPLES[sample]())
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(rendered, encoding="utf-8")
    assert rendered == snapshot.read_text(encoding="utf-8")
