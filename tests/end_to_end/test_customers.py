"""A service that is told who asks, on tasks that name one customer or two."""

import shutil
from pathlib import Path

import pytest

from cacheeval.core.transcript import Task
from cacheeval.judging.customers import tells_apart
from support.project import UNTIMED, Project
from support.provider import Provider

SERVICE = Path(__file__).parents[1] / "support/chat_service.py"
CHANGES = {
    "name first": ('os.environ.get("CUSTOMER_FIRST")', "True"),
    "only the name is marked": (
        '    headers = {"x-api',
        '    del body["system"][0]["cache_control"]\n    headers = {"x-api',
    ),
    "nothing that is sent": ("def chat(", "# A comment.\ndef chat("),
}


def project_with(folder, change, sent="customer"):
    (root := folder / "bot").mkdir()
    shutil.copy(SERVICE, root / "old.py")
    old, new = CHANGES[change]
    assert old in SERVICE.read_text()
    (root / "new.py").write_text(SERVICE.read_text().replace(old, new))
    request = {"path": "/chat", "body": {"customer": f"{{vars.{sent}}}", "message": "{prompt}"}}
    request["body"]["session"] = "{session}"
    versions = {
        side: {"serve": f"{{python}} -S {side}.py", "root": "bot", "request": request}
        for side in ("old", "new")
    }
    project = Project(folder, tasks=0)
    project.configure(versions, old="old", new="new", vars={sent: "1"}, thresholds=UNTIMED)
    for name in ("first", "second"):
        project.add_task(name, [{"say": "Hi."}], check="true")
    return project


@pytest.mark.parametrize(
    ("change", "sent"),
    [("name first", "customer"), ("name first", "tenant"), ("only the name is marked", "customer")],
)
def test_a_changed_prefix_needs_a_second_customer_and_is_then_blocked(tmp_path, change, sent):
    project = project_with(tmp_path, change, sent)
    result = project.cacheeval("run")
    assert (result.status, f"every task has the same `{sent}`" in result.report["reason"]) == (3, True)
    project.add_task("second", [{"say": "Hi."}], check="true", vars={sent: "ada"})
    result = project.cacheeval("run")
    assert (result.status, result.check("token_hit_rate", "warm")["outcome"]) == (1, "regress")


def test_one_customer_is_enough_while_the_prefix_stays_as_it_was(tmp_path):
    assert project_with(tmp_path, "nothing that is sent").cacheeval("run").status == 0


def test_nothing_is_spent_on_a_run_that_lacks_a_second_customer_until_that_is_accepted(tmp_path):
    project = project_with(tmp_path, "name first")
    with Provider() as provider:
        result = project.cacheeval("run", "--mode", "replay", "--upstream", provider.url)
    assert (result.status, provider.requests) == (3, [])
    assert "same `customer`" in result.report["reason"]
    assert project.cacheeval("accept", "--reason", "We have one customer").status == 0
    assert project.cacheeval("run").status == 0


def test_customers_who_are_named_but_never_sent_are_one_customer(tmp_path):
    project = project_with(tmp_path, "name first", "tenant")
    for name in ("first", "second"):
        project.add_task(name, [{"say": "Hi."}], check="true", vars={"customer": name})
    result = project.cacheeval("run")
    assert (result.status, "is not sent `{vars.customer}`" in result.report["reason"]) == (3, True)
    assert "sharing between customers" in [each["what"] for each in result.report["not_tested"]]


@pytest.mark.parametrize(
    ("sent", "prompt", "expected"),
    [
        (["customer"], "Hi.", True),
        (["token"], "Hi.", True),
        (["plan"], "Hi.", False),
        (["tenant"], "I am {}.", False),
        ([], "I am {}.", True),
        ([], "Hi.", False),
    ],
)
def test_what_tells_an_agent_who_asks(sent, prompt, expected):
    plans = {"ada": "free", "grace": "free", "alan": "paid"}
    tasks = [
        Task(who, prompt.format(who.title()), vars={"customer": who, "token": who[::-1], "plan": plan})
        for who, plan in plans.items()
    ]
    assert tells_apart(tasks, sent) == expected
