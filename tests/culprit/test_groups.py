from cacheeval.culprit.hunks import Change
from cacheeval.versions.changes import ChangedFile, Diff


def test_code_that_shares_a_new_name_goes_together_and_what_init_wrote_is_left_out(tmp_path):
    texts = {
        "tools.py": "def refund(): ...",
        "agent.py": "refund()",
        ".github/prompts/bot.md": "Be kind.",
        ".github/workflows/cacheeval.yml": "name: refund",
        ".gitignore": "/reports/",
        "suites/agent/suite.yaml": "name: refund",
        "suites/agent/tasks/refund/task.yaml": "prompt: refund",
    }
    files = tuple(ChangedFile(name, None, tmp_path / name) for name in texts)
    change = Change(Diff(tmp_path, tmp_path, files))
    for file in files:
        file.new.parent.mkdir(parents=True, exist_ok=True)
        file.new.write_text(texts[file.path])
        change.read(file)
    paths = [[hunk[0].path for hunk in group] for group in change.groups()]
    assert paths == [["tools.py", "agent.py"], [".github/prompts/bot.md"]]
