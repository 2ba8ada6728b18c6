"""A damaged run or recording is named, and never judged as if it were whole."""

import json
import os
import shutil
from pathlib import Path

import pytest

from cacheeval import InputError, load_run
from support.audits import audit
from support.project import UNTIMED, Project, cacheeval
from support.provider import Provider

FORMAT_1 = Path(__file__).with_name("format-1")
STEPS = [{"run": "echo 42 > answer"}, {"say": "Done."}]


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def trial(run, role="measured", side="new", pair=0):
    def place(file):
        stored = json.loads(file.read_text())
        return stored.get("role", "measured"), stored["side"], stored.get("pair", 0)

    return next(file for file in run.glob("[0-9]*.json") if place(file) == (role, side, pair))


def recording(run):
    return trial(run).with_suffix(".exchanges.zst")


def refusal(run):
    with pytest.raises(InputError) as refused:
        load_run(cwd=run.parents[2])
    assert str(run) in str(refused.value.file)
    return str(refused.value)


@pytest.fixture
def sample(tmp_path):
    """Its end.json has no checksums, so only what its files say can show the damage."""
    return shutil.copytree(FORMAT_1 / "run", tmp_path / ".cacheeval/runs/2")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"task": "ghost"}, "no task 'ghost'"),
        ({"tag": "1"}, "holds trial '1'"),
        ({"side": "old"}, "the same trial"),
        ({"side": "third"}, "$.side"),
        ({"primed_by": "1"}, "1.json, is missing"),
        ({"state": "warm"}, "do not fit the mode"),
        ({"role": "priming"}, "do not fit the mode"),
        ({"started": 1e308}, "out of range"),
        ({"pair": -1}, "out of range"),
        ({"pair": 99}, "new version's measured trial of pair 0 is missing"),
        ({"attempt": 7}, "new version's measured trial of pair 0 is missing"),
    ],
)
def test_a_trial_that_does_not_fit_its_run_is_refused(sample, changes, cause):
    edit(trial(sample), **changes)
    assert cause in refusal(sample)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda plan: plan["suite"].update(tasks=[]), "no task"),
        (lambda plan: plan["versions"].pop("new"), "no new version"),
        (lambda plan: plan["versions"].pop("old"), "no old version"),
        (lambda plan: plan.update(mode="live"), "do not fit the mode"),
        (lambda plan: plan.update(max_pairs=10**30), "pairs"),
        (lambda plan: plan.update(for_baseline=True), "two versions"),
        (lambda plan: plan.update(id="../../elsewhere"), "no file name"),
    ],
)
def test_an_impossible_plan_is_refused(sample, change, cause):
    plan = json.loads((sample / "run.json").read_text())
    change(plan)
    edit(sample / "run.json", **plan)
    assert cause in refusal(sample)


def test_the_loss_of_any_file_but_the_end_is_refused(sample):
    shutil.copytree(sample, sample.with_name("1"))  # An older run, which must not stand in.
    for file in [*set(sample.glob("*.json")) - {sample / "end.json"}, recording(sample)]:
        aside = file.rename(sample.parent / "aside")
        assert "missing" in refusal(sample) or file.name in refusal(sample)
        aside.rename(file)
    assert load_run(cwd=sample.parents[2]).verdict == "regress"


def test_a_folder_from_a_run_that_never_began_is_passed_over(sample):
    sample.with_name("3").mkdir()
    assert load_run(cwd=sample.parents[2]).verdict == "regress"


@pytest.mark.parametrize("command", ["report", "resume", "accept --reason why"])
def test_each_command_refuses_a_run_that_lacks_a_trial(sample, command):
    trial(sample, "probe").unlink()
    edit(sample / "run.json", trees={})  # The sample's agent is not here.
    result = cacheeval(sample.parents[2], *command.split())
    assert (result.status, "probe trial of pair 0 is missing" in result.output) == (2, True), result.output


def test_a_bad_accepted_file_leaves_no_empty_run_to_be_taken_for_the_last(tmp_path):
    project = Project(tmp_path, tasks=1)
    (tmp_path / "baselines").mkdir()
    (tmp_path / "baselines/mine.accepted.json").touch()
    result = project.cacheeval("run")
    assert (result.status, "mine.accepted.json:1: the file is empty" in result.output) == (2, True)
    assert not list(tmp_path.glob(".cacheeval/runs/*"))


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("replayed"), steps=STEPS, thresholds=UNTIMED)
    with Provider() as provider:
        assert project.paid(provider, "replay").status == 0
        yield project, provider


@pytest.fixture
def paid(replayed, tmp_path):
    shutil.copytree(replayed[0].folder / ".cacheeval/runs", tmp_path / ".cacheeval/runs")
    return next(tmp_path.glob(".cacheeval/runs/*"))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda run: edit(trial(run), failure="invented"), "changed after its run ended"),
        (lambda run: trial(run, pair=3).unlink(), "removed after its run ended"),
        (lambda run: shutil.copy(FORMAT_1 / "run/baseline.json", run), "added after its run ended"),
        (lambda run: (run / "ledger").write_bytes((run / "ledger").read_bytes()[:100]), "ledger"),
    ],
    ids=["changed", "removed", "added", "ledger cut"],
)
def test_a_run_is_held_to_what_it_had_when_it_ended(paid, damage, cause):
    damage(paid)
    assert cause in refusal(paid)


@pytest.mark.parametrize(
    "damage",
    [
        lambda run: (run / "ledger").unlink(),
        lambda run: (run / "ledger").write_text(""),
        lambda run: (run / "ledger").write_text("\nnan 0;"),
        lambda run: (run / "ledger").write_text("\n-5.0 0;"),
        lambda run: (recording(run).write_bytes(b""), os.utime(trial(run), (0, 0))),
    ],
    ids=["no ledger", "empty ledger", "nan", "negative", "an old recording is empty"],
)
def test_nothing_more_is_spent_on_a_damaged_run(replayed, paid, damage):
    (paid / "end.json").unlink()
    edit(paid / "run.json", first_pairs=6, max_pairs=6)
    damage(paid)
    asked = len(replayed[1].requests)
    result = cacheeval(paid.parents[2], "resume")
    assert (result.status, str(paid) in result.output) == (2, True), result.output
    assert len(replayed[1].requests) == asked


@pytest.mark.parametrize("lost", [".json", ".exchanges.zst"])
def test_a_resumed_run_plays_again_only_what_a_power_cut_kept_from_the_disk(tmp_path, lost):
    project = Project(tmp_path, steps=STEPS, thresholds=UNTIMED)
    with Provider() as provider:
        assert project.paid(provider, "replay").status == 0
        [run] = tmp_path.glob(".cacheeval/runs/*")
        before = sorted(run.glob("[0-9]*.json"), key=lambda file: file.stat().st_mtime)
        (run / "end.json").unlink()
        before[-2].with_suffix(lost).write_bytes(b"")
        for second, file in enumerate(before):
            os.utime(file, (second, second))
        result = cacheeval(tmp_path, "resume")
    assert result.status == 0, result.output
    assert set(before) - set(run.glob("[0-9]*.json")) == set(before[-2:])


def watched(tmp_path, kind):
    return Path(shutil.copy(next((FORMAT_1 / "watch" / kind).iterdir()), tmp_path))


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-20], lambda data: data + data], ids=["cut", "two end to end"]
)
def test_an_audit_names_a_recording_that_it_could_not_read_to_the_end(tmp_path, damage):
    file = watched(tmp_path, "exchanges")
    file.write_bytes(damage(file.read_bytes()))
    (problem,) = audit(file, "--json").json["problems"]["named"]
    assert (problem["file"], "cut off or damaged" in problem["cause"]) == (str(file), True)


def test_a_recording_that_is_still_open_is_no_problem(tmp_path):
    file = watched(tmp_path, "exchanges")
    file.write_bytes(file.read_bytes()[:-7])  # Closing adds an empty block and a checksum.
    result = audit(file, "--json").json
    assert (result["totals"]["calls"], result["problems"]["count"]) == (8, 0)


@pytest.mark.parametrize(
    ("good", "bad"),
    [('"at":', '"at":1e308,"x":'), ('"call":', '"cell":'), ('"lost_tokens":0', '"lost_tokens":-1')],
)
def test_an_impossible_line_from_watch_is_named_and_the_rest_is_read(tmp_path, good, bad):
    file = watched(tmp_path, "calls")
    file.write_text(file.read_text().replace(good, bad, 1))
    result = audit(file, "--json").json
    assert (result["totals"]["calls"], [each["line"] for each in result["problems"]["named"]]) == (7, [1])


def test_a_cause_that_this_release_does_not_know_is_still_counted(tmp_path):
    file = watched(tmp_path, "calls")
    file.write_text(file.read_text().replace("dynamic-value", "ghost"))
    found = audit(file, "--json").json["findings"][0]
    assert (found["cause"], found["lost_tokens"]) == ("ghost", 2 * 7166)
