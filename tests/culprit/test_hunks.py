"""Diffs of plain folders as hunks, and reverts as text and patches."""

import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cacheeval.core.culprit import Lines
from cacheeval.culprit.hunks import Change
from cacheeval.culprit.search import lines_in
from cacheeval.suite.model import Version
from cacheeval.versions.changes import diff_of


def change_of(folder, old, new):
    for side, files in (("old", old), ("new", new)):
        for name, text in files.items():
            (folder / side / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / side / name).write_bytes(text.encode())
        (folder / side).mkdir(exist_ok=True)
    return read(diff_of(*(Version(side, "run", str(folder / side)) for side in ("old", "new"))))


def read(diff):
    change = Change(diff)
    for file in diff.files:
        change.read(file)
    return change


def hunks(change):
    return [hunk for group in change.groups() for hunk in group]


TEXT = st.lists(st.sampled_from(["a = 1\n", "a = 2\n", "b()\r\n", "\n", "c\fd\n", "end"]), max_size=8).map(
    "".join
)
FILES = st.dictionaries(st.sampled_from(["a.py", "deep/né e.md"]), TEXT.filter(bool))


@settings(max_examples=30)
@given(FILES, FILES)
def test_the_patch_of_every_hunk_gives_the_old_version(tmp_path_factory, old, new):
    change = change_of(folder := tmp_path_factory.mktemp("diff"), old, new)
    if patch := change.patch(lines_in(hunks(change))):
        subprocess.run(["git", "apply"], input=patch, cwd=folder / "new", check=True, capture_output=True)
    files = (file for file in (folder / "new").rglob("*") if file.is_file())
    assert {str(file.relative_to(folder / "new")): file.read_bytes().decode() for file in files} == old


def test_one_line_of_a_hunk_goes_back_to_the_line_that_it_was(tmp_path):
    change = change_of(tmp_path, {"a": "x\nmodel = 'small'\n"}, {"a": "x\nlog()\nmodel = 'large'\nmore()\n"})
    ((_, model, _),) = hunks(change)
    assert change.text("a", {model}) == [b"x\n", b"log()\n", b"model = 'small'\n", b"more()\n"]
    assert change.place((model,)) == Lines("a", 3, 3)


def test_a_new_name_keeps_its_definition_and_its_use_together(tmp_path):
    old = {"a.py": "one\n", "b.py": "one\n", "c.py": "one\n"}
    change = change_of(tmp_path, old, {"a.py": "one\ndef two\n", "b.py": "", "c.py": "one\ntwo()\n"})
    assert [[hunk[0].path for hunk in group] for group in change.groups()] == [["a.py", "c.py"], ["b.py"]]


def test_reports_that_a_run_left_are_no_part_of_the_change(tmp_path):
    assert hunks(change_of(tmp_path, {}, {"out/report.json": "{}", "out/revert.patch": "x"})) == []


def test_versions_in_one_folder_differ_by_the_script_that_they_name(tmp_path):
    (tmp_path / "one.py").write_text("a\nb\n")
    (tmp_path / "two.py").write_text("a\nc\n")
    change = read(diff_of(*(Version(n, f"python {{root}}/{n}.py", str(tmp_path)) for n in ("one", "two"))))
    assert list(map(change.place, hunks(change))) == [Lines("two.py", 2, 2)]


def npm(sdk, pad):
    def entry(name, release, **more):
        return {
            "version": release,
            "resolved": f"file:{name}-{release}.tgz",
            **more,
            "integrity": name + release,
        }

    wanted = {"dependencies": {"@ai/sdk": f"^{sdk}"}}
    packages = {
        "": wanted,
        "node_modules/@ai/sdk": entry("sdk", sdk, dependencies={"pad": f"^{pad}"}),
        "node_modules/pad": entry("pad", pad),
    }
    files = {"package.json": wanted, "package-lock.json": {"packages": packages}}
    return {name: json.dumps(tree, indent=2) for name, tree in files.items()}


def uv(sdk, pad):
    entry = (
        '[[package]]\nname = "{0}"\nversion = "{1}"\n{2}wheels = [\n    {{ url = "/{0}-{1}.whl" }},\n]\n\n'
    )
    needs = 'dependencies = [\n    { name = "pad" },\n]\n'
    return {"uv.lock": entry.format("ai-sdk", sdk, needs) + entry.format("pad", pad, "")}


def pip(sdk, pad):
    return {"requirements.txt": f"AI_sdk=={sdk} \\\n    --hash=sha256:{sdk}\n    # via pad\npad=={pad}\n"}


@pytest.mark.parametrize(("files", "name"), [(npm, "@ai/sdk"), (uv, "ai-sdk"), (pip, "ai-sdk")])
def test_a_package_is_one_hunk_in_all_its_files_and_has_both_releases(tmp_path, files, name):
    change = change_of(tmp_path, files("1.0.0", "3.0.0"), files("2.0.0", "4.0.0"))
    by_name = {change.place(hunk).package: hunk for hunk in hunks(change)}
    assert by_name.keys() == {name, "pad"}
    place = change.place(by_name[name])
    assert (place.old_release, place.new_release) == ("1.0.0", "2.0.0")
    reverted = {path: b"".join(change.text(path, set(by_name[name]))).decode() for path in change.files}
    assert reverted == files("1.0.0", "4.0.0")


def test_a_common_line_between_two_changes_of_a_long_file_is_no_edit(tmp_path):
    old = "".join(f"step({n})\npause()\n" for n in range(200))
    new = old.replace("step(70)", "step(-1)").replace("step(71)", "step(-2)")
    hunks = change_of(tmp_path, {"a.py": old}, {"a.py": new}).hunks
    assert [[edit.now for edit in hunk] for hunk in hunks] == [[b"step(-1)\n"], [b"step(-2)\n"]]


def test_a_suites_files_are_no_hunks_but_an_agents_beside_them_are(tmp_path):
    old = {"suites/a/agent.py": "1\n", "suites/a/tasks/t/repo/x.py": "1\n", "tasks/prompt.md": "1\n"}
    added = ("suite.yaml", "tasks/t/task.yaml", "retrieval.msgpack", "check.sh")
    new = dict.fromkeys([*old, *(f"suites/a/{name}" for name in added)], "2\n")
    assert [hunk[0].path for hunk in change_of(tmp_path, old, new).hunks] == [
        "suites/a/agent.py",
        "tasks/prompt.md",
    ]
