"""What a service needs at first: the vectors of its documents, and a customer that it knows."""

import json
import shutil
from pathlib import Path

import pytest

import cacheeval
from cacheeval.core.errors import InputError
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


def test_a_service_that_cannot_parse_the_stock_reply_has_still_arrived(edit_bot, tmp_path):
    edit_bot('self.reply(200, {"reply": text,', 'self.reply(200 if text[0] == "{" else 500, {"reply": text,')
    assert not command(*INIT)
    assert (tmp_path / "suites/agent/suite.yaml").exists()


def test_init_finds_the_id_of_a_session_that_the_service_makes(edit_bot, tmp_path):
    header = {"name": "x-employee-id", "in": "header", "required": True}
    body = {"content": {"application/json": {"schema": {"properties": {"message": {"type": "string"}}}}}}
    chosen = {"name": "chat_id", "in": "path", "required": True}
    paths = {
        "/chats": {"post": {"parameters": [header]}},
        "/chats/{chat_id}": {"post": {"parameters": [header, chosen], "requestBody": body}},
    }
    page = {"paths": paths}
    edit_bot('self.reply(200 if self.path == "/health" else 404, {})', f"self.reply(200, {page})")
    edit_bot(
        '        message = asked["message"]\n',
        """\
        if self.headers["x-employee-id"] != "e1" or self.path not in ("/chats", "/chats/c1"):
            return self.reply(404, {})
        if not (message := asked.get("message")):
            return self.reply(201, {"chatId": "c1"})
""",
    )
    assert not command("init", "--serve", "{python} -S bot.py", "--var", "customer=e1", "--no-workflow")
    request = load_suite(None, tmp_path, with_tasks=False).versions["agent"].request
    assert (request.session, request.headers) == ("$.chatId", {"x-employee-id": "{vars.customer}"})


def test_an_assertion_is_not_matched_against_the_tool_results_in_a_reply(edit_bot, tmp_path):
    edit_bot('"conversations": len(SESSIONS),', '"steps": ["It costs 500."],')
    assert not command(*INIT)
    (tmp_path / "cases.csv").write_text("customer,question,expected,plan\nada,How much?,500,free\n")
    assert not command("import", "cases.csv")
    file = tmp_path / "suites/agent/suite.yaml"
    file.write_text(file.read_text().replace("      answer: $.reply\n", ""))
    with Provider(model=lambda *_: Reply("r", "I cannot say.")) as provider:
        with pytest.raises(InputError, match="reply has several texts"):
            cacheeval.run(old="agent", mode="live", upstream=provider.url, unconfined=True)
        assert not command("record", "--all", "--upstream", provider.url, "--unconfined")


@pytest.mark.parametrize(
    ("sent", "said"),
    [
        ("customer", ["is not sent plan."]),
        ("employee", ["is not sent plan."]),
        ("staff", ["No case has staff,", "is not sent customer, employee, plan."]),
    ],
)
def test_import_names_the_fields_that_the_agent_is_not_sent(edit_bot, tmp_path, capsys, sent, said):
    assert not command(*(word.replace("vars.customer", f"vars.{sent}") for word in INIT))
    (tmp_path / "cases.csv").write_text("employee,question,plan\ne1,Hi.,free\ne2,Bye.,free\n")
    assert not command("import", "cases.csv", "--customer", "employee")
    shown = " ".join("".join(capsys.readouterr()).split())
    assert [each for each in said if each in shown] == said
