"""CSV and JSONL cases, and what a second import does."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cacheeval.cases.case import Choices, Place
from cacheeval.cases.rows import read_row
from cacheeval.core.assertions import Called, Contains, Equals, NotContains
from cacheeval.core.errors import InputError
from cacheeval.core.transcript import Unchecked
from cacheeval.recording.write import task_text
from cacheeval.suite.document import parse_document
from cacheeval.suite.load import load_suite
from cacheeval.suite.tasks import read_task
from support.commands import command
from support.importing import imported, saved

CLEAN = 'id,question,expected,customer\n1,"Hi, you\nthere",Hello,007\n'


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        'sep=;\nMy cases;;;\n\nID; Question ;Expected;Customer;\n;;;\n1;"Hi, you\nthere";Hello;007;\n\n',
        'id\tquestion\texpected\tcustomer\n1\t"Hi, you\nthere"\tHello\t007',
    ],
)
def test_a_table_as_people_save_it(text):
    task = imported(saved("cases.csv", text))["cases-1"]
    assert (task.prompt, task.assertions, task.vars) == (
        "Hi, you\nthere",
        (Contains("Hello"),),
        {"customer": "007"},
    )


def test_the_fields_of_a_case():
    row = {"input": "Hi", "userId": 7, "required": "yes", "assert": [{"not_contains": "no"}]}
    row |= {"expected_calls": [{"name": "get", "kwargs": {"a": 1}}], "expected_tone": "warm"}
    [task] = imported(saved("a.jsonl", [row])).values()
    assert task.assertions == (NotContains("no"), Called("get", {"a": 1}))
    assert (task.unchecked, task.vars["customer"], task.required) == (
        (Unchecked("expected_tone", "warm"),),
        "7",
        True,
    )


def test_one_expected_tool_and_a_test_cases_id():
    tasks = imported(saved("a.jsonl", [{"testCaseId": "late", "question": "Hi", "expected_tool": "get"}]))
    assert tasks["a-late"].assertions == (Called("get", {}),)


def test_the_datasets_of_langsmith_and_langfuse():
    rows = [
        {
            "id": "a",
            "dataset_id": "d",
            "inputs": {"ask": "Sum?"},
            "outputs": {"answer": "4"},
            "created_at": "x",
        },
        {"id": "b", "datasetId": "d", "input": "Sum?", "expectedOutput": "4", "status": "ACTIVE"},
    ]
    tasks = imported(saved("set.jsonl", rows), "--expected", "equals").values()
    assert [(task.prompt, task.assertions, task.vars) for task in tasks] == [("Sum?", (Equals("4"),), {})] * 2


def test_a_prompt_from_several_columns():
    [task] = imported(saved("a.csv", "a,b\n{{b}},two\n"), "--prompt", "{{a}} {{b}}").values()
    assert task.prompt == "{{b}} two"


TRICKY = st.sampled_from(
    ["{prompt}", "null", ": ", " #", "- ", "\n", "'", "1.10", "*a", "\t", "\u2028", "---"]
)
TEXT = st.lists(TRICKY | st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=4)).map("".join)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(TEXT.filter(str.strip))
def test_text_stays_text(text):
    case = read_row({"prompt": text, "expected": text, "note": text}, Place(Path("a")), Choices())
    task = read_task(parse_document(task_text(case.task, Path("t")).encode(), ""), Path("t"))
    assert (task.prompt, task.assertions, task.vars) == (text, (Contains(text),), {"note": text})


def test_names_are_safe_and_distinct_and_hold_no_prompt():
    ids = ["../../x", "X", "x", "_x", "日本", None, None, "n" * 999]
    tasks = imported(saved("_a b.jsonl", [{"id": each, "prompt": "secret"} for each in ids]))
    assert len(tasks) == len(ids)
    assert all(name.startswith("a-b-") and len(name) < 99 and "secret" not in name for name in tasks)


def test_a_second_import_updates_only_what_nobody_touched(capsys):
    rows = [{"id": n, "prompt": "old"} for n in range(5)]
    imported(saved("a.jsonl", rows))
    tasks = Path("suites/s/tasks")
    edited = tasks / "a-1/task.yaml"
    edited.write_text(edited.read_text().replace("old", "mine"))
    (tasks / "a-2/task.yaml").write_text("prompt: recorded\n")
    (tasks / "a-3").rename(tasks / "renamed")
    (tasks / "a-4").rename(tasks / "_a-4")
    after = imported(saved("a.jsonl", [row | {"prompt": "new"} for row in rows]))
    wanted = {"a-0": "new", "a-1": "mine", "a-2": "recorded", "renamed": "new"}
    assert {name: task.prompt for name, task in after.items()} == wanted
    assert "3 updated, 2 kept" in capsys.readouterr().err


def test_a_copy_of_a_file_adds_nothing_and_its_namesake_replaces_nothing():
    before = imported(saved("a.csv", CLEAN))
    assert imported(saved("a (1).csv", CLEAN)) == before
    assert len(imported(saved("other/a.csv", "id,question\n1,Other\n"))) == 2


@pytest.mark.parametrize(
    ("name", "text", "error"),
    [
        ("b.csv", "prompt,id\nHi,1\nHi, you,2\n", r"b\.csv:3: this row has more cells"),
        ("b.csv", 'prompt\nHi\n"open\nmore\n', r"b\.csv:3: not valid CSV"),
        ("b.csv", "prompt,id\n,1\n", r"b\.csv:2: its prompt is empty"),
        ("b.csv", "a,b\n1,2\n", r"b\.csv:2: which of 'a', 'b'"),
        ("b.csv", "prompt,regex\nHi,(\n", r"b\.csv:2: '\(' is not a regular expression"),
        ("b.csv", "prompt\n", r"b\.csv: it has no cases"),
        ("b.jsonl", '{"prompt": "a"}\n{"prompt": "b"\n{"prompt": "c"}', r"b\.jsonl:2: not valid JSON"),
        ("b.jsonl", '\n{"prompt": "\\u0000"}', r"b\.jsonl:2: .*NUL"),
        (
            "b.json",
            '[{"prompt": "a"}, {"messages": [{"role": "user"}, {}]}]',
            "item 2: message 2 needs a `role`",
        ),
    ],
)
def test_one_bad_file_and_nothing_is_written(name, text, error):
    with pytest.raises(InputError, match=error):
        imported(saved("a.csv", CLEAN), saved(name, text))
    assert not Path("suites").exists()


@pytest.mark.parametrize(
    ("column", "cell", "checks"),
    [
        ("Expected Phrase", "yes, free", [Contains("yes, free")]),
        ("expected_phrases", "yes, free; 3 pm", [Contains("yes, free"), Contains("3 pm")]),
        ("expected_keywords", "1,000 euros, cot", [Contains("1,000 euros"), Contains("cot")]),
        ("must_contain", '["a", "b"]', [Contains("a"), Contains("b")]),
        ("should_not_mention", "refund", [NotContains("refund")]),
    ],
)
def test_a_column_of_phrases_is_checked(column, cell, checks):
    task = read_row({"question": "Hi", column: cell}, Place("cases.csv", 2), Choices()).task
    assert (list(task.assertions), task.unchecked) == (checks, ())


def test_any_field_can_name_the_customer(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("cases.csv").write_text("id,question,Holder id\na,Hi.,p1\nb,Bye.,\n")
    assert not command("import", "cases.csv")
    assert "(Holder_id), add --customer" in " ".join("".join(capsys.readouterr()).split())
    with pytest.raises(InputError, match="their fields are: Holder_id"):
        command("import", "cases.csv", "--customer", "holder")
    assert not command("import", "cases.csv", "--customer", "Holder id")
    assert [task.vars for task in load_suite(None, tmp_path).tasks] == [
        {"Holder_id": "p1", "customer": "p1"},
        {},
    ]
