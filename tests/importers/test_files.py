"""Finding, recognising and surviving files, whatever their format."""

import codecs
import copy
import gzip
import json
import pickle
import subprocess
import sys

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from cacheeval.core.errors import InputError
from cacheeval.importers import find_files, source, usual_places
from support.logs import SAMPLES, claude, clean, counts, read, save

each_format = pytest.mark.parametrize("name", SAMPLES)
LINE_FORMATS = [name for name, records in SAMPLES.items() if len(records) > 1]
FORMS = {
    "bom": lambda data: codecs.BOM_UTF8 + data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
    "no last newline": bytes.rstrip,
    "gzip": gzip.compress,
    "zstd frames": lambda data: zstandard.compress(data[:99]) + zstandard.compress(data[99:]),
    "laid out": lambda data: "\n".join(
        json.dumps(json.loads(x), indent=2) for x in data.splitlines()
    ).encode(),
    "a list": lambda data: b"[" + b",\n".join(data.splitlines()) + b"]",
}


@each_format
def test_a_format_is_known_by_content_however_it_was_saved(tmp_path, name):
    log = save(tmp_path / "log.txt", *SAMPLES[name])
    data, expected = log.read_bytes(), clean(log)
    assert [call.usage.read > 0 for call in expected] == [True, True]
    assert pickle.loads(pickle.dumps(expected)) == expected
    for form, change in FORMS.items():
        log.write_bytes(change(data))
        assert clean(log) == expected, form


@pytest.mark.parametrize("name", LINE_FORMATS)
def test_damaged_lines_are_named_and_the_rest_is_read(tmp_path, name):
    first, *rest = SAMPLES[name]
    cut = '{"type": "user", "text": "PRIVATE'
    calls, problems = read(save(tmp_path / "log", cut, first, "[" * 50_000, "7", *rest, cut))
    assert counts(calls) == counts(clean(save(tmp_path / "whole", first, *rest)))
    assert [problem.line for problem in problems] == [1, 3, 4, 5 + len(rest)]
    assert "PRIVATE" not in str(problems)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x89PNG\0\xff" * 9, "not a log"),
        (b"notes\n", "not a log"),
        (b"", "empty"),
        (b'{"log": "text", "data": [1]}\n{"a": 1}\n', "not a log"),
        (b'{\n  "name": "package"\n}\n', "not a log"),
        (b'{\n  "log": {\n    "entries": [', "not whole, valid JSON"),
        (b"\x1f\x8b damaged", "damaged"),
    ],
)
def test_an_unknown_file_is_named_and_others_are_read(tmp_path, data, cause):
    (tmp_path / "a").write_bytes(data)
    save(tmp_path / "b", claude("m1"))
    calls, [problem] = read(tmp_path)
    assert (len(calls), problem.file) == (1, str(tmp_path / "a"))
    assert cause in problem.cause


def test_a_line_past_the_limit_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_RECORD", 1000)
    calls, [problem] = read(
        save(tmp_path / "log", claude("m1"), claude("m2", text="x" * 999_999), claude("m3"))
    )
    assert (len(calls), problem.line, "over the limit" in problem.cause) == (2, 2, True)


def test_a_file_that_expands_past_the_limit_keeps_its_earlier_calls(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_RECORD", 1 << 20)
    log = save(tmp_path / "log", claude("m1"), *[claude("m1", text="x" * 99_999)] * 300)
    log.write_bytes(zstandard.compress(log.read_bytes()))
    calls, [problem] = read(log)
    assert (len(calls), "expands past the limit" in problem.cause) == (1, True)


def test_problems_past_the_first_thousand_are_counted(tmp_path):
    _, problems = read(save(tmp_path / "log", claude("m1"), *["?"] * 1500))
    assert (len(problems), sum(problem.count for problem in problems)) == (1001, 1500)


def places_in(value):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield value, key
        yield from places_in(child)


@each_format
def test_no_field_of_any_type_gives_a_traceback(tmp_path, name):
    records = copy.deepcopy(SAMPLES[name])
    for holder, key in list(places_in(records)):
        kept = holder[key]
        for holder[key] in (None, -(10**30), 1e308, "é\0", [[]], {"": {}}):
            calls, _ = read(save(tmp_path / "log", *records))
            assert len(calls) <= 2
        holder[key] = kept


@settings(max_examples=200)
@given(st.sampled_from(sorted(SAMPLES)), st.floats(0, 1), st.integers(0, 40), st.binary(max_size=3))
def test_no_damage_gives_a_traceback_or_a_further_call(tmp_path, name, where, lost, noise):
    log = save(tmp_path / "log", *SAMPLES[name])
    data = log.read_bytes()
    at = int(where * len(data))
    log.write_bytes(data[:at] + noise + data[at + lost :])
    assert len(read(log)[0]) <= 2


def test_files_are_found_once_and_without_their_companions(tmp_path):
    log = save(tmp_path / "projects/app/s.jsonl")
    for name in ("s/tool-results/a.txt", "s/subagents/agent-a.meta.json", "memory/MEMORY.md"):
        save(log.parent / name)
    (log.parent / "z.jsonl").symlink_to(log)
    (log.parent / "loop").symlink_to(tmp_path)
    assert find_files([tmp_path, log]) == [log]
    with pytest.raises(InputError, match="absent: no such file"):
        find_files([tmp_path / "absent"])


def test_the_usual_places_follow_each_agents_variable(tmp_path):
    names = [".claude/projects", ".codex/sessions", ".codex/archived_sessions", ".gemini/tmp/app/chats"]
    for name in [*names, "a/projects", "b/sessions"]:
        (tmp_path / name).mkdir(parents=True)
    assert usual_places({}, tmp_path) == [tmp_path / name for name in names]
    moved = {"CLAUDE_CONFIG_DIR": str(tmp_path / "a"), "CODEX_HOME": str(tmp_path / "b")}
    assert usual_places(moved, tmp_path) == [
        tmp_path / name for name in ("a/projects", "b/sessions", names[3])
    ]


def test_claude_code_logs_need_no_other_formats_code(tmp_path):
    script = """
import pathlib, sys
from cacheeval.importers import read_file
calls = list(read_file(pathlib.Path(sys.argv[1]), []))
print(len(calls), {"yaml", "cacheeval.dialects"} & set(sys.modules))"""
    command = [sys.executable, "-c", script, save(tmp_path / "log", claude("m1"))]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "1 set()\n"
