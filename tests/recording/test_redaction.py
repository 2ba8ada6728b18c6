"""What `record` and `import` write is committed, so it holds no key."""

from pathlib import Path

import pytest

from cacheeval.cases.case import Case, Place
from cacheeval.cases.saving import plan
from cacheeval.core.side_calls import Input, Retrieval, SideCall
from cacheeval.core.transcript import Invoke, Parallel, Say, Task
from cacheeval.gateway.upstream import keys
from cacheeval.processes.environment import without_provider_keys
from cacheeval.recording.record import Recorded, place_for_replaced, save
from cacheeval.suite.load import load_task
from cacheeval.suite.model import Suite

OWN, SHAPED = "correcthorsebatterystaple", "ghp_" + "A1" * 18
CALL = Invoke("log_in", {"with": [SHAPED]}, expect=(f"as {OWN}", "welcome"), result=f"key: A-7, as {OWN}")
VECTORS = (Retrieval("embed", (Input(1, SHAPED),), (b"\0" * 4,)),)
TASK = Task(
    "one",
    f"Use {SHAPED}.",
    steps=(Parallel((CALL, CALL)), Say(f"I used {OWN}.")),
    side_calls=(SideCall(input=SHAPED, say="Hi"),),
    retrievals=VECTORS,
)


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", OWN)


def test_a_recorded_task_holds_no_secret(tmp_path):
    suite = Suite("shop", str(tmp_path / "shop"), ())
    file, notes = save(Recorded(TASK, [], VECTORS), suite, tmp_path)

    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert OWN.encode() not in written and SHAPED.encode() not in written
    call = load_task(file).steps[0].actions[0]
    assert (call.expect, call.result) == (("welcome",), "key: A-7, as [redacted]")
    assert "[redacted]" in notes[0]


def test_the_vectors_that_a_recording_replaces_are_kept(tmp_path):
    suite = Suite("shop", str(tmp_path / "shop"), ())
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/retrieval.msgpack").write_bytes(b"paid for")
    kept = place_for_replaced(suite, tmp_path)
    for _ in range(2):  # As for two tasks of one `record --all`.
        save(Recorded(TASK, [], VECTORS), suite, kept)
    assert (tmp_path / ".cacheeval/replaced/shop/1/retrieval.msgpack").read_bytes() == b"paid for"


def test_an_imported_conversation_holds_no_secret_and_a_written_case_is_kept(tmp_path):
    cases = [Case(task, Place(Path("cases.json"))) for task in (TASK, Task("", f"Is {SHAPED} a key?"))]
    talk, written = plan(cases, tmp_path)
    assert OWN not in talk.text and SHAPED not in talk.text and talk.case.notes
    assert SHAPED in written.text


def test_no_variable_that_the_gateway_reads_a_key_from_reaches_a_setup_or_an_agent():
    names = [name for host in (*keys._OWN_NAMES, *keys._NAMED_AS_USUAL) for name in keys.key_variables(host)]
    assert without_provider_keys(dict.fromkeys(names, "x")) == {}
