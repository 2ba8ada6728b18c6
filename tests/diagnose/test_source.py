import subprocess

import pytest
from msgspec.structs import replace

from cacheeval.diagnose import Sighting, Terms, group_faults, trace_source
from support.conversations import CLAUDE, RULES_TEXT, Traffic, start, tool

CLOCK = 'system = f"Current time: {datetime.now()}\\n" + RULES'


def finding(change, versions=("new",), **options):
    traffic = Traffic()
    chat = traffic.run(start(CLAUDE, **options))
    change(chat)
    found = traffic.send(chat.step()).breaks[0]
    found = replace(found, where="", detail="")  # The wording decides nothing.
    return group_faults([Sighting(version, "", found) for version in versions], Terms())[0]


def rewritten(was, now, **options):
    def change(chat):
        chat.system = [f"{now}\n{RULES_TEXT}"]

    return finding(change, system=[f"{was}\n{RULES_TEXT}"], **options)


def clock(label="Current time: ", **options):
    return rewritten(f"{label}10:00:01", f"{label}10:00:06", **options)


def checkout(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text.encode())
    return root


@pytest.mark.parametrize(
    ("label", "path", "line"),
    [
        ("Current time: ", "prompt.py", CLOCK),
        ("Current time: ", "prompt.ts", "const system = `Current time: ${new Date().toISOString()}`;"),
        ("Current time: ", "main.go", 'fmt.Sprintf("Current time: %s", time.Now())'),
        ("Current time: ", "prompts/system.j2", "Current time: {{ now }}"),
        ('The "wall" clock isn\'t stopped: ', "a.py", 'f"The \\"wall\\" clock isn\'t stopped: {now}"'),
        ("Heure à Paris, environ: ", "a.py", '"Heure \\u00e0 Paris, environ: " + now'),
        ("Time now: ", "a.py", 'system += "\\nTime now: " + time.strftime("%X %Z")'),
        ("Now: ", "a.py", 'f"Now: {datetime.now()}"'),
    ],
)
def test_a_value_is_traced_through_the_text_beside_it(tmp_path, label, path, line):
    files = {path: f"\ufefffirst\r\n{line}\r\n", "rules.md": RULES_TEXT}
    assert trace_source(clock(label), checkout(tmp_path, files), {}) == f"{path}:2"


def test_of_two_likely_lines_only_a_changed_one_is_given(tmp_path):
    root = checkout(tmp_path, {"a.py": CLOCK, "b.py": CLOCK})
    assert trace_source(clock(), root, {}) is None
    assert trace_source(clock(), root, {"b.py": {1}}) == "b.py:1"
    assert trace_source(clock(versions=("old", "new")), root, {"b.py": {1}}) is None


def test_with_a_diff_a_line_that_it_did_not_touch_is_never_given(tmp_path):
    root = checkout(tmp_path, {"a.py": f"{CLOCK}\nsteps = 9"})
    assert trace_source(clock(), root, {"a.py": {2}}) is None


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("node_modules/x/index.js", CLOCK),
        (".venv/lib/x.py", CLOCK),
        ("tests/check.py", CLOCK),
        ("suites/mine/tasks/one/repo/clock.py", CLOCK),
        ("ignored.py", CLOCK),
        ("binary.bin", CLOCK + "\0"),
        ("huge.py", CLOCK + "\n" * 600_000),
        ("comment.py", f"# {CLOCK}"),
        ("fixed.md", "Current time: is never given."),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_not_the_agents_own_code_is_never_given(tmp_path, path, text):
    root = checkout(tmp_path, {path: text, ".gitignore": "ignored.py"})
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    assert trace_source(clock(), root, {}) is None


def test_the_unchanged_line_that_only_names_a_model_is_not_blamed(tmp_path):
    switched = finding(lambda chat: setattr(chat, "model", "claude-haiku-5-5"))
    assert trace_source(switched, checkout(tmp_path, {"a.py": 'SMALL = "claude-haiku-5-5"'}), {}) is None


def test_text_from_elsewhere_is_traced_to_its_label_and_not_to_its_neighbours(tmp_path):
    changed = rewritten("Project notes: none", "Project notes: likes tabs")
    assert trace_source(changed, checkout(tmp_path, {"rules.md": RULES_TEXT}), {}) is None
    assert trace_source(changed, checkout(tmp_path, {"a.py": 'f"Project notes: {notes}"'}), {}) == "a.py:1"


@pytest.mark.parametrize(
    ("change", "line"),
    [
        (lambda chat: chat.tools.append(tool("deploy")), 'tools.append(load("deploy"))'),
        (lambda chat: chat.fields.update(output_config={"effort": "low"}), 'config = {"effort": level}'),
        (lambda chat: setattr(chat, "model", "claude-haiku-5-5"), 'model = "claude-haiku-5-5"'),
        (
            lambda chat: chat.history[2].update(texts=["[older output removed]"]),
            'x = "[older output removed]"',
        ),
    ],
)
def test_tools_parameters_and_placeholders_are_traced(tmp_path, change, line):
    root = checkout(tmp_path, {"agent.py": f'tools = [load("edit"), load("read")]\n{line}\nsteps = 9\n'})
    assert trace_source(finding(change), root, {"agent.py": {2, 3}}) == "agent.py:2"


def test_tools_that_change_places_are_traced_to_the_changed_line_that_collects_them(tmp_path):
    moved = finding(lambda chat: chat.tools.reverse())
    name = moved.finding.excerpt.now
    lines = [f"from tools import {name}, other", f"def {name}(path):", f'ENABLED = {{"{name}", "other"}}']
    root = checkout(tmp_path, {"a.py": "\n".join(lines)})
    assert trace_source(moved, root, {"a.py": {1, 2, 3}}) == "a.py:3"
    assert trace_source(moved, root, {}) is None
