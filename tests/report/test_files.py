import csv
import io
import json
import math
import subprocess
import sys
from xml.etree import ElementTree

import jsonschema
import pytest
from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.report import csv as csv_form
from cacheeval.report import files, frames, junit, markdown, public, schema
from cacheeval.report import json as json_form
from support import reports
from support.github import ROOT
from support.reports import SAMPLES

PUBLISHED = ROOT / "docs/report.schema.json"


def test_the_published_schema_is_current():
    assert PUBLISHED.read_text() == schema.render(), f"run python -m cacheeval.report.schema > {PUBLISHED}"


@pytest.mark.parametrize("sample", SAMPLES)
def test_json_fits_the_schema_and_reads_back(sample, tmp_path):
    report = SAMPLES[sample]()
    (path,) = files.write_reports(report, tmp_path, formats=["json"])
    validator = jsonschema.Draft202012Validator(json.loads(PUBLISHED.read_text()))
    validator.validate(json.loads(path.read_text()))
    assert not validator.is_valid(json.loads(path.read_text()) | {"verdict": "fine"})
    assert json_form.read(path) == public.without_text(report)


def test_json_has_the_promised_keys_with_null_for_unknown():
    report = reports.regressing()
    report = replace(report, checks=(replace(report.checks[0], old=math.nan, new=math.inf),))
    data = json.loads(json_form.render(report), parse_constant=pytest.fail)
    assert (data["format"], data["mode"], data["verdict"]) == (1, "simulate", "regress")
    check = {"metric": "token_hit_rate", "state": "cold", "old": None, "new": None, "outcome": "regress"}
    assert data["checks"][0].items() >= check.items()
    assert data["findings"][0].keys() >= {"cause", "version", "where", "source", "lost_tokens", "lost_usd"}
    assert data["versions"]["new"]["warm"]["ttft_ms"] == {"p50": None, "p95": None, "n": 0}


def test_an_unbounded_interval_is_still_a_valid_report(tmp_path):
    report = reports.inconclusive()
    report = replace(report, checks=(replace(report.checks[3], interval=(-0.1, math.inf)),))
    (path,) = files.write_reports(report, tmp_path, formats=["json"])
    assert json_form.read(path).checks[0].interval is None


@pytest.mark.parametrize("sample", SAMPLES)
def test_junit_is_green_exactly_on_a_pass(sample):
    report = SAMPLES[sample]()
    root = ElementTree.fromstring(junit.render(report).encode())
    red = len(root.findall(".//failure")) + len(root.findall(".//error"))
    assert int(root.get("failures")) + int(root.get("errors")) == red
    assert (red == 0) == (report.verdict == "pass")


def test_csv_adds_up_to_the_report_and_leaves_unknowns_empty():
    report = reports.regressing()
    for text in (csv_form.render_calls(report), csv_form.render_trials(report)):
        rows = [row for row in csv.DictReader(io.StringIO(text)) if row["side"] == "new"]
        assert sum(int(row["read_tokens"]) for row in rows) == report.versions["new"].all.read_tokens
        assert sum(float(row["cost_usd"]) for row in rows) == pytest.approx(
            report.versions["new"].all.cost_usd
        )
    row = next(csv.DictReader(io.StringIO(csv_form.render_trials(reports.invalid()))))
    assert (row["mode"], row["calls"], row["input_tokens"], row["cost_usd"]) == ("simulate", "0", "", "")


def test_frames_keep_their_columns_when_empty():
    for frame in (frames.calls, frames.trials, frames.checks, frames.findings):
        empty, full = frame(replace(reports.invalid(), trials=())), frame(reports.regressing())
        assert len(full) > len(empty) == 0
        assert empty.dtypes.equals(full.dtypes)
    assert csv_form.render_calls(reports.audit()).count("\n") == 1


def test_a_thousand_tasks_stay_within_every_limit(tmp_path):
    report = reports.regressing({f"task-{n}-{'long' * 20}": f"type-{n % 50}" for n in range(1000)}, length=8)
    many = tuple(replace(reports.TIMESTAMP, where=f"messages[{n}]") for n in range(1000))
    written = files.write_reports(replace(report, findings=many), tmp_path)
    sizes = {path.name: path.stat().st_size for path in written}
    assert sizes["report.md"] < 30_000
    assert max(sizes.values()) < 7_000_000
    assert (tmp_path / "report.md").read_text().partition("<details>")[0].count("\n") < 48
    trials = json_form.read(tmp_path / "report.json").trials
    assert [len(trial.calls) + trial.calls_omitted for trial in trials] == [8] * 4000


def test_the_longest_names_still_fit_a_comment():
    report = reports.named("😀<" * 5000)
    many = {key: getattr(report, key) * 100 for key in ("findings", "checks", "warnings", "method")}
    assert len(markdown.render(replace(report, **many)).encode()) <= markdown.MAX_BYTES


def test_a_large_report_keeps_the_calls_of_its_worst_pairs():
    trials = reports.make_trials()
    trials[-1] = replace(trials[-1], success=False)
    kept = public.abridged(reports.make_report(trials, "regress", "x"), max_calls=10).trials
    assert [index for index, trial in enumerate(kept) if trial.calls] == [10, 11]


def test_bad_options_are_input_errors(tmp_path):
    with pytest.raises(InputError, match="unknown report format 'pdf'"):
        files.write_reports(reports.passing(), tmp_path, formats=["json", "pdf"])
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write"):
        files.write_reports(reports.passing(), tmp_path / "file")


def test_the_default_forms_import_no_heavy_library():
    forms = "from cacheeval.report import files, github, html, json, junit, markdown, terminal"
    code = f"import sys; {forms}; print(*{{'pandas', 'numpy', 'scipy', 'aiohttp'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_judging_a_stored_run_imports_no_http_library():
    code = "import sys, cacheeval.runner, cacheeval.judging.report; print('aiohttp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
