"""The reference pages say what the code does."""

import ast
import importlib
import re
import runpy
from pathlib import Path

from cacheeval.cli.status import BAD_INPUT, EXIT_STATUS, INTERRUPTED

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "docs/reference"


def quoted_words(page):
    text = re.sub(r"(?s)```.*?```", "", (REFERENCE / page).read_text(encoding="utf-8"))
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", text))))


def accepted_keys():
    """Every mapping with fixed keys is read by `node.fields(KEYS)` or `values.struct(node, TYPE)`."""
    for file in (ROOT / "cacheeval/suite").glob("*.py"):
        names = vars(importlib.import_module(f"cacheeval.suite.{file.stem}"))
        for call in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            method = getattr(call.func, "attr", "") if isinstance(call, ast.Call) else ""
            if method == "struct":
                yield from eval(ast.unparse(call.args[1]), names).__struct_fields__
            # The two left out are `struct` itself, and one kind of step's part of `_STEP_KEYS`.
            elif method == "fields" and not re.search(r"\b(known|kind)\b", ast.unparse(call.args[0])):
                yield from eval(ast.unparse(call.args[0]), names)


def test_the_generated_parts_are_up_to_date():
    for page, text in runpy.run_path(str(ROOT / "tools/reference.py"))["pages"]().items():
        assert page.read_text(encoding="utf-8") == text, "run `python tools/reference.py`"


def test_every_key_that_a_suite_may_hold_is_on_its_page():
    keys = set(accepted_keys())
    assert {"tasks_from", "pass_env", "deltas", "next_day", "in_order", "write_long", "misses"} < keys
    assert keys - quoted_words("suite.md") == set()


def test_every_exit_status_has_its_row():
    rows = re.findall(r"^\| (\d+) \| ?(\w*) \|", (REFERENCE / "commands.md").read_text(), re.MULTILINE)
    verdicts = {status: verdict for verdict, status in EXIT_STATUS.items()}
    assert {int(status): verdict for status, verdict in rows} == verdicts | {BAD_INPUT: "", INTERRUPTED: ""}


def test_every_variable_that_the_code_names_is_in_the_docs():
    def named(files):
        texts = (file.read_text(encoding="utf-8") for file in files)
        return set(re.findall(r"\bCACHEEVAL_[A-Z_]*[A-Z]\b", " ".join(texts)))

    undocumented = named((ROOT / "cacheeval").rglob("*.py")) - named((ROOT / "docs").rglob("*.md"))
    assert undocumented == set()
