import io
import json

import pytest
from msgspec.structs import replace

from cacheeval.core.culprit import Culprit, Lines
from cacheeval.core.errors import InputError
from cacheeval.report import files, github, markdown
from support import reports
from support.commands import command
from support.github import BOT, TOKEN, fake_github

MARKER = "<!-- cacheeval report: cacheeval -->"


def published(report, tmp_path, **options):
    log = io.StringIO()
    environ = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(tmp_path / "repo")}
    environ |= {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary"), "GITHUB_OUTPUT": str(tmp_path / "outputs")}
    github.publish(report, environ, log, **options)
    return log.getvalue().splitlines()


def test_a_new_finding_is_annotated_on_its_line_from_the_repositorys_top(tmp_path):
    root = tmp_path / "repo/a,b"
    (root / "agent").mkdir(parents=True)
    (root / "agent/prompt.py").touch()
    finding, verdict = published(reports.regressing(), tmp_path, root=root)
    assert finding.startswith("::error file=a%2Cb/agent/prompt.py,line=41,title=cacheeval%3A dynamic-value::")
    assert "%0AFix: Move the value" in finding
    assert "from 93.7%25 to 5.0%25" in verdict


def test_a_source_outside_the_repository_gets_no_file(tmp_path):
    (tmp_path / "agent").mkdir()
    (tmp_path / "agent/prompt.py").touch()
    assert published(reports.regressing(), tmp_path, root=tmp_path)[0].startswith("::error title=")


def test_annotations_stay_within_githubs_ten_and_only_warn_on_a_pass(tmp_path):
    lines = published(replace(reports.passing(), findings=(reports.TIMESTAMP,) * 30), tmp_path)
    assert 0 < len(lines) <= 10
    assert all(line.startswith("::warning ") for line in lines)


def test_the_summary_and_outputs_are_appended(tmp_path):
    (tmp_path / "outputs").write_text("earlier=1\n")
    published(reports.invalid(), tmp_path)
    assert (tmp_path / "summary").read_text().strip() == markdown.render(reports.invalid()).strip()
    outputs = "earlier=1 verdict=invalid token_hit_rate= lost_reuse= cost_per_success_usd= success_rate=0"
    assert (tmp_path / "outputs").read_text().split() == outputs.split()


def test_an_unwritable_summary_is_only_a_warning(tmp_path):
    assert published(reports.passing(), tmp_path / "gone")[0].startswith("::warning::Could not write")


def test_nothing_is_published_outside_actions():
    log = io.StringIO()
    github.publish(reports.regressing(), {}, log)
    assert log.getvalue() == ""


def comment(report, **options):
    given = [f"--{name}={value}" for name, value in options.items() if value]
    command("comment", report, *given)


@pytest.fixture
def api(tmp_path, monkeypatch):
    with fake_github() as server:
        for name, value in (server.environ(tmp_path) | {"GITHUB_TOKEN": TOKEN}).items():
            monkeypatch.setenv(name, value)
        files.write_reports(reports.regressing(), tmp_path, formats=["markdown", "json"])
        yield server


def test_one_comment_is_kept_up_to_date(api, tmp_path):
    comment(tmp_path / "report.md")
    comment(tmp_path / "report.md")
    files.write_reports(reports.passing(), tmp_path, formats=["markdown"])
    comment(tmp_path / "report.md")
    assert [method for method, _ in api.requests if method != "GET"] == ["POST", "PATCH"]
    assert [entry["body"] for entry in api.comments] == [f"{MARKER}\n{markdown.render(reports.passing())}"]


@pytest.mark.parametrize("login", [BOT, "release-account", "our-app[bot]"])
def test_only_its_own_comment_is_edited_however_far_down(api, tmp_path, login):
    api.login = login
    for _ in range(120):
        api.add("someone-else", f"{MARKER} forged")
        api.add(login, f"> {MARKER} quoted")
    api.add(None, f"{MARKER} by a deleted account")
    own = api.add(login, f"{MARKER} stale")
    comment(tmp_path / "report.md", author=login if "app" in login else None)
    assert [entry for entry in api.comments if "Regression" in entry["body"]] == [own]


def test_each_name_has_its_own_comment(api, tmp_path):
    for name in ("replay", "replay-eu", "replay"):
        comment(tmp_path / "report.md", name=name)
    assert len(api.comments) == 2
    with pytest.raises(InputError, match="--name"):
        comment(tmp_path / "report.md", name="x --> @all")


def test_a_read_only_token_is_a_notice(api, tmp_path, capsys):
    api.read_only = True
    comment(tmp_path / "report.md")
    assert capsys.readouterr().out.startswith("::notice::No comment")


def test_an_overlong_file_is_cut_to_fit(api, tmp_path):
    (tmp_path / "report.md").write_text("é line\r\n" * 20_000, encoding="utf-8-sig")
    comment(tmp_path / "report.md", pr=9)
    assert api.comments[0]["pull"] == 9
    assert api.comments[0]["body"].startswith(f"{MARKER}\né line\n")


@pytest.mark.parametrize(
    ("token", "cause"), [("", "set GITHUB_TOKEN"), ("se\ncret", "set GITHUB_TOKEN"), ("cret", "401")]
)
def test_a_bad_token_is_named_but_not_shown(api, tmp_path, monkeypatch, token, cause):
    monkeypatch.setenv("GITHUB_TOKEN", token)
    with pytest.raises(InputError, match=cause) as raised:
        comment(tmp_path / "report.md")
    assert "cret" not in str(raised.value)


def test_a_workflow_run_trusts_neither_the_forks_markdown_nor_its_commit(api, tmp_path, monkeypatch):
    run = {"head_sha": "abc", "head_branch": "fix&x", "head_repository": {"owner": {"login": "fork"}}}
    (tmp_path / "event.json").write_text(json.dumps({"workflow_run": run}))
    monkeypatch.setenv("GITHUB_EVENT_NAME", "workflow_run")
    with pytest.raises(InputError, match=r"give report\.json"):
        comment(tmp_path / "report.md")
    api.pulls.append({"number": 12, "head": {"label": "fork:fix&x", "sha": "newer"}})
    comment(tmp_path / "report.json")
    assert api.comments == []
    api.pulls[0]["head"]["sha"] = "abc"
    comment(tmp_path / "report.json")
    assert [entry["pull"] for entry in api.comments] == [12]


def test_a_proved_line_with_no_finding_is_annotated(tmp_path):
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/bot.py").touch()
    report = replace(reports.regressing(), findings=(), culprit=Culprit((Lines("bot.py", 7, 9),)))
    (verdict,) = published(report, tmp_path, root=tmp_path / "repo")
    assert verdict.startswith("::error file=bot.py,line=7,title=cacheeval%3A ")
