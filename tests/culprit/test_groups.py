from cacheeval.culprit.hunks import Change
from cacheeval.versions.changes import ChangedFile, Diff


def test_a_task_that_repeats_a_new_name_is_not_grouped_with_the_code(tmp_path):
    texts = {"tools.py": "def refund(): ...", "agent.py": "refund()", "task.yaml": "name: refund"}
    files = tuple(ChangedFile(name, None, tmp_path / name) for name in texts)
    change = Change(Diff(tmp_path, tmp_path, files))
    for file in files:
        file.new.write_text(texts[file.path])
        change.read(file)
    paths = [[hunk[0].path for hunk in group] for group in change.groups()]
    assert paths == [["tools.py", "agent.py"], ["task.yaml"]]
