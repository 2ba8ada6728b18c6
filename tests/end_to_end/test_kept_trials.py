"""A release's `live` trials as the next release's base, through the command line."""

import gzip
import json
import os
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.judging.kept_trials import MAX_AGE
from cacheeval.judging.trials import MeasuredRun
from cacheeval.runner import Options
from cacheeval.runner.bases.key import live_key
from cacheeval.runner.bases.live import with_kept_trials
from cacheeval.runner.plan import new_plan, store_plan
from cacheeval.versions.changes import sources_digest
from support.project import AGENT, QUICK, UNTIMED, Project
from support.provider import Provider
from support.sandboxes import commit, git

PAIRS = 8


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in os.environ.keys() - {"PATH", *QUICK}:  # As for the command, since a key covers what is run.
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / ".home"))
    project = Project(tmp_path, old="git:main", new="mine", versions={"mine": AGENT}, thresholds=UNTIMED)
    commit(tmp_path, {".gitignore": ".home\ndata\n"})
    release(project)
    return project


def edit(project, name="agent.py"):
    with (project.folder / name).open("a") as file:
        file.write("# Harmless.\n")


def release(project):
    git(project.folder, "add", "--all", "--", ".", ":!out")
    git(project.folder, "commit", "-m", "Release")


def planned(project, **options):
    options = Options(mode="live", unconfined=True, **options)
    return new_plan(options, project.folder, lambda _: None)[0]


def key(project, side, **options):
    return live_key(planned(project, **options), side, project.folder / ".cacheeval")


def test_a_working_tree_has_the_key_that_its_commit_will_have(project):
    edit(project)
    edit(project, "new_module.py")
    (project.folder / "tasks/task-1/repo/notes.txt").unlink()
    before = key(project, "new")
    assert before not in (None, key(project, "old"))
    release(project)
    assert key(project, "old") == before
    assert key(project, "old", max_cost=1.0, thresholds=("success_rate=1pt",)) == before
    assert key(project, "old", upstream="http://127.0.0.1:1") != before


def test_ignored_data_that_the_suite_opens_is_in_the_key(project):
    edit(project, "data")
    project.configure(old="git:main", new="mine", versions={"mine": AGENT}, sandbox={"read": ["data"]})
    before = key(project, "old")
    edit(project, "data")
    assert key(project, "old") != before


def test_a_releases_trials_spare_the_old_version_in_the_next_run(project):
    def old_trials(result):
        assert result.status == 0, result.output
        return sum(row["side"] == "old" for row in result.report["trials"])

    def kept_for_a_new_run():
        stored = store_plan(planned(project, upstream=provider.url), None, project.folder)
        with_kept_trials(stored)
        batches = (
            json.loads(gzip.decompress(stored.kept_file.read_bytes())) if stored.plan.began_on_base else []
        )
        return {trial["task"] for batch in batches for trial in batch["trials"]}

    with Provider() as provider:
        edit(project)
        assert old_trials(project.paid(provider, "live", "--unconfined", pairs=PAIRS)) == PAIRS
        release(project)
        edit(project)
        second = project.paid(provider, "live", "--unconfined", pairs=PAIRS)
    assert old_trials(second) == PAIRS - 1
    assert f"sits out 1 of those, as {PAIRS} of its trials were kept" in second.output
    assert second.figures("old")["trials"] == 2 * PAIRS - 1
    again = project.cacheeval("report")
    assert again.report["checks"] == second.report["checks"]

    files = list(project.folder.glob(".cacheeval/bases/live/*.gz"))
    assert len(files) == 4
    assert not any(b"answer" in gzip.decompress(file.read_bytes()) for file in files)

    edit(project, "tasks/task-1/repo/notes.txt")
    assert kept_for_a_new_run() == {"task-0"}
    for file in files:
        made = (datetime.now(UTC) - MAX_AGE - timedelta(hours=1)).isoformat()
        aged = json.loads(gzip.decompress(file.read_bytes())) | {"made": made}
        file.write_bytes(gzip.compress(json.dumps(aged).encode()))
    assert kept_for_a_new_run() == set()


def test_a_run_that_is_resumed_weeks_later_gives_up_its_kept_trials(project):
    with Provider() as provider:
        edit(project)
        project.paid(provider, "live", "--unconfined", pairs=PAIRS)
        release(project)
        edit(project)
        project.paid(provider, "live", "--unconfined", pairs=PAIRS)
        [file] = project.folder.glob(".cacheeval/runs/*/kept.json.gz")
        file.with_name("end.json").unlink()
        made = (datetime.now(UTC) - 2 * MAX_AGE).isoformat()
        aged = [batch | {"made": made} for batch in json.loads(gzip.decompress(file.read_bytes()))]
        file.write_bytes(gzip.compress(json.dumps(aged).encode()))
        result = project.cacheeval("resume")
    assert (result.status, "over 14 days old" in " ".join(result.output.split())) == (0, True)
    assert result.figures("old")["trials"] == PAIRS
    assert not any("kept" in warning for warning in result.report["warnings"])


def test_commits_of_a_folder_that_the_working_tree_has_lost_differ(project):
    digests = set()
    for text in ("one", "two"):
        commit(project.folder, {"gone/agent.py": text})
        git(project.folder, "tag", text)
    git(project.folder, "rm", "-rq", "gone")
    for tag in ("one", "two"):
        old = planned(project, old=f"git:{tag}").versions["old"]
        digests.add(sources_digest(replace(old, root=f"{old.root}/gone")))
    assert len(digests - {None}) == 2


def test_an_edit_inside_a_submodule_is_not_kept_as_the_commits(project):
    (inner := project.folder / "library").mkdir()
    commit(inner, {"prompt.txt": "Be brief."})
    release(project)
    assert key(project, "new", old="mine") is not None
    edit(project, "library/prompt.txt")
    assert key(project, "new", old="mine") is None


def test_a_clusters_batch_opens_without_the_kept_trials_of_its_run(project):
    pytest.importorskip("distributed")
    from cacheeval.runner.cluster.batch import plan_for

    plan = replace(planned(project, old="mine"), began_on_base=True)
    with pytest.raises(InputError, match="cannot be read"):
        MeasuredRun(store_plan(plan, None, project.folder))
    assert MeasuredRun(store_plan(plan_for(plan, plan.suite.tasks[:1]), None, project.folder)).kept == []


def test_trials_that_were_billed_at_the_other_versions_lifetimes_are_not_kept(project):
    agent = project.folder / "agent.py"
    agent.write_text(agent.read_text().replace('"ephemeral"', '"ephemeral", "ttl": "1h"'))
    with Provider() as provider:
        project.paid(provider, "live", "--unconfined", pairs=1)
    assert [file.name[-11:] for file in project.folder.glob(".cacheeval/bases/live/*")] == ["old.json.gz"]
