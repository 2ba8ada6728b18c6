import json

import pytest
from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.core.report import VersionInfo
from cacheeval.report import files
from support import reports
from support.commands import command


def history(*arguments):
    command("history", *arguments)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    runs = {"c": reports.passing, "b": reports.invalid, "a": reports.regressing, "d": reports.inconclusive}
    for day, (folder, make) in enumerate(runs.items(), 1):
        report = replace(make(), run_id=folder, created=f"2027-01-0{day}T10:00:00Z")
        files.write_reports(report, tmp_path / "reports" / folder, formats=["json"])
    return tmp_path / "reports"


def test_runs_are_in_time_order_and_modes_are_never_pooled(stored, capsys):
    history(stored, stored / "a/report.json", "--json")
    live, simulated = json.loads(capsys.readouterr().out)
    assert (live["mode"], len(live["points"])) == ("live", 1)
    rates = [point["token_hit_rate"] for point in simulated["points"]]
    assert rates == pytest.approx([0.908, None, 0.050], abs=0.001)


def test_the_trend_fits_80_columns(stored, capsys):
    history()
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[-1] for line in lines if line.startswith("2027")] == [
        "inconclusive",
        "accepted",
        "invalid",
        "regress",
    ]
    assert sum(" 10:00 " in line for line in lines) == 4
    assert "Measured: ci-repair, live, 1 run" in lines
    assert any(
        line.startswith("First to last: token hit rate -85.8 pt, cost per success +") for line in lines
    )


def test_only_a_pass_that_needed_an_acceptance_is_shown_as_accepted(tmp_path, capsys):
    excused, blocked = reports.passing(), reports.regressing()
    runs = [excused, replace(excused, checks=()), replace(blocked, checks=blocked.checks + excused.checks)]
    for day, report in enumerate(runs, 1):
        dated = replace(report, run_id=str(day), created=f"2027-01-0{day}T10:00:00Z")
        files.write_reports(dated, tmp_path / str(day), formats=["json"])
    history(tmp_path)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[-1] for line in lines if line.startswith("2027")] == ["accepted", "pass", "regress"]
    history(tmp_path, "--json")
    points = json.loads(capsys.readouterr().out)[0]["points"]
    assert [(point["verdict"], point["accepted"]) for point in points[:2]] == [
        ("pass", True),
        ("pass", False),
    ]


def test_another_tools_report_is_left_out_aloud(stored, capsys):
    (stored / "report.json").write_text('{"tests": []}')
    history()
    assert "Left out reports/report.json: not a cacheeval report" in capsys.readouterr().err
    with pytest.raises(InputError, match="not a cacheeval report"):
        history(stored / "report.json")


def test_nothing_to_show_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="holds no report"):
        history(tmp_path)
    with pytest.raises(InputError, match="No such file"):
        history(tmp_path / "absent")


@pytest.mark.parametrize(
    ("runs", "shown"),
    [
        ([("v1", "aaaaaaa1"), ("v2", "aaaaaaa1")], ["v1", "v2"]),
        ([("bot", "aaaaaaa1"), ("bot", "bbbbbbb2")], ["aaaaaaa", "bbbbbbb"]),
        ([("v1", "aaaaaaa1"), ("v2", "bbbbbbb2"), ("v3", None)], ["v1 aaaaaaa", "v2 bbbbbbb", "v3"]),
    ],
)
def test_a_run_is_shown_by_what_tells_it_from_the_others(tmp_path, capsys, runs, shown):
    for day, run in enumerate(runs, 1):
        report = replace(reports.passing(), run_id=str(day), about={"new": VersionInfo(*run)})
        files.write_reports(report, tmp_path / str(day), formats=["json"])
    history(tmp_path)
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("2027")]
    assert [row[16:].partition("90.8%")[0].strip() for row in rows] == shown
