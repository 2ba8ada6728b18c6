"""What a service needs at first: the vectors of its documents, and a customer that it knows."""

import json
import shutil
from pathlib import Path

import pytest

import cacheeval
from cacheeval.core.exchange import Reply
from cacheeval.store.exchanges import read_exchanges
from cacheeval.suite.load import load_suite
from support.commands import command
from support.provider import KEY, Provider

BODY = json.dumps({"session": "{session}", "customer": "{vars.customer}", "message": "{prompt}"})
INIT = ("init", "--serve", "{python} -S bot.py", "--body", BODY, "--answer", "$.reply", "--no-workflow")
INDEX = """\
if __name__ == "__main__":
    urllib.request.urlopen(urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/embeddings",
        b'{"model": "text-embedding-3-small", "input": ["A help article."]}',
        {"content-type": "application/json", "authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
    )).read()
"""


@pytest.fixture
def edit_bot(tmp_path, monkeypatch):
    bot = Path(shutil.copy(Path(__file__).parents[1] / "support/chat_service.py", tmp_path / "bot.py"))
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setattr("cacheeval.runner.service.calls.FIRST_QUIET_S", 0)
    monkeypatch.chdir(tmp_path)
    return lambda old, new: bot.write_text(bot.read_text().replace(old, new))


def test_documents_embedded_at_the_start_get_their_recorded_vectors(edit_bot, tmp_path):
    edit_bot('if __name__ == "__main__":\n', INDEX)
    assert not command(*INIT)
    with Provider(model=lambda *_: Reply("r", "Hi.")) as provider:
        provider.retrieves = lambda _: Reply("r", vectors=((0.5, 0.25),))
        task = ("--task", "t", "--prompt", "Hello.", "--var", "customer=c1")
        assert not command("record", "--unconfined", *task, "--upstream", provider.url)
    assert not command("baseline", "--jobs", 1)
    [call] = read_exchanges(next(tmp_path.glob(".cacheeval/runs/*/*.service.*")))
    assert json.loads(call.response_body)["data"][0]["embedding"] == [0.5, 0.25]
    untested = {each.what for each in cacheeval.run(old="baseline", jobs=1).report.not_tested}
    assert {"calls outside conversations", "rare faults at a service's start"} <= untested


def test_init_says_that_it_made_a_var_up_and_takes_a_real_one(edit_bot, capsys):
    edit_bot('message == "refuse"', 'asked["customer"] != "c1"')
    assert command(*INIT) == 4
    assert "add `--var customer=VALUE`" in " ".join("".join(capsys.readouterr()).split())
    assert not command("init", "--var", "customer=c1", "--no-workflow")
    assert load_suite(None, Path.cwd(), with_tasks=False).vars == {"customer": "c1"}


def test_a_second_init_replaces_only_an_untouched_failure_and_its_vars_serve_tasks(
    edit_bot, tmp_path, capsys
):
    edit_bot('message == "refuse"', 'asked["customer"] != "c1"')
    assert command(*INIT) == 4
    assert not command(*INIT, "--var", "customer=c1")
    (tmp_path / "cases.csv").write_text("id,question,customer\na,Hi.,\nb,Bye.,c2\n")
    assert not command("import", "cases.csv")
    assert [task.vars["customer"] for task in load_suite(None, tmp_path).tasks] == ["c1", "c2"]
    edit_bot('asked["customer"] != "c1"', "False")
    with Provider(model=lambda *_: Reply("r", "Hi.")) as provider:
        assert not command("record", "--all", "--unconfined", "--upstream", provider.url)

    file = tmp_path / "suites/agent/suite.yaml"
    before = file.read_text()
    assert not command(*INIT, "--path", "/chat?other")
    assert file.read_text() == before and "path: /chat?other" in "".join(capsys.readouterr())
