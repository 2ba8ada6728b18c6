import pytest

from cacheeval.suite import versions
from cacheeval.suite.load import resolve_version
from cacheeval.suite.model import ToolTemplate, Version
from support.suites import load, refusal, write

PRESET = """
    release: 1.10
    model: big
    setup: npm install robot@{release}
    command: "{root}/robot -m {model} {prompt}"
    commands: {resume: "{root}/robot -m {model} -c {prompt}"}
    env: {QUIET: 1, COLOUR: off}
    files: {~/.robot.json: '{"model": "{model}", "url": "{gateway}"}'}
    tools:
      run: {tool: sh, arguments: {line: "{{ command }}", timeout: 5}}
"""


@pytest.fixture(autouse=True)
def shipped_presets(tmp_path, monkeypatch):
    monkeypatch.setattr(versions, "PRESETS", write(tmp_path / "shipped", {"robot.yaml": PRESET}))


def test_a_version_builds_on_another_key_by_key(tmp_path):
    suite = load(
        tmp_path,
        """
        env: {A: suite, B: suite}
        versions:
          1.10: {like: base, model: small, root: ../agent, env: {C: own}}
          base: {command: "a --model {model} {other}", model: big, env: {B: base}}
        old: 1.10
        """,
    )
    assert (suite.old, suite.new) == ("1.10", "base")
    assert suite.versions["base"].root == str(tmp_path)
    assert suite.versions["1.10"] == Version(
        "1.10",
        "a --model small {other}",
        str(tmp_path / "agent"),
        env={"A": "suite", "B": "base", "C": "own"},
    )


def test_a_preset_installs_its_release_in_a_folder_of_its_own(tmp_path):
    suite = load(tmp_path, "env: {COLOUR: on}")
    assert resolve_version("robot@2.0.1", suite, tmp_path) == Version(
        "robot@2.0.1",
        "{root}/robot -m big {prompt}",
        "",
        commands={"resume": "{root}/robot -m big -c {prompt}"},
        env={"QUIET": "1", "COLOUR": "on"},
        files={".robot.json": '{"model": "big", "url": "{gateway}"}'},
        setup="npm install robot@2.0.1",
        tools={"run": (ToolTemplate("sh", {"line": "{{ command }}", "timeout": 5}),)},
    )
    assert resolve_version("robot", suite, tmp_path).setup == "npm install robot@1.10"


def test_a_suite_names_and_adjusts_presets(tmp_path):
    named = load(
        tmp_path, "versions: {a: robot@2, b: {preset: robot, model: small}, c: robot --help}"
    ).versions
    assert named["a"].setup == "npm install robot@2"
    assert named["b"].commands["resume"] == "{root}/robot -m small -c {prompt}"
    assert (named["c"].command, named["c"].setup) == ("robot --help", None)


def test_an_inherited_setting_may_go_unused(tmp_path):
    suite = load(tmp_path, "versions: {a: {preset: robot, setup: make, root: .}}")
    assert (suite.versions["a"].setup, suite.versions["a"].root) == ("make", suite.folder)


def test_a_suites_own_preset_hides_the_shipped_one(tmp_path):
    suite = load(tmp_path, **{"presets/robot.yaml": "command: mine {prompt}"})
    assert resolve_version("robot", suite, tmp_path) == Version("robot", "mine {prompt}", str(tmp_path))
    assert "uses {release} nowhere" in refusal(resolve_version, "robot@2", suite, tmp_path).cause


def test_an_error_in_a_preset_names_the_presets_file(tmp_path):
    suite = load(tmp_path, **{"presets/bad.yaml": "command: x\nsetpu: y"})
    assert str(refusal(resolve_version, "bad", suite, tmp_path)).startswith(
        f"{tmp_path}/mine/presets/bad.yaml:2:"
    )


def test_a_git_ref_copies_the_new_version(tmp_path):
    suite = load(tmp_path, "versions: {work: {command: a b, setup: make}}")
    expected = Version("git:origin/main", "a b", str(tmp_path), setup="make", ref="origin/main")
    assert resolve_version("git:origin/main", suite, tmp_path) == expected
    given = resolve_version("./agent {prompt}", suite, tmp_path)
    assert resolve_version("git:v1", suite, tmp_path, like=given).command == "./agent {prompt}"


def test_a_program_is_a_command_and_gets_the_suites_variables(tmp_path):
    suite = load(tmp_path, "env: {A: b}")
    assert resolve_version("sh", suite, tmp_path) == Version("sh", "sh", str(tmp_path), env={"A": "b"})


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("timestmap", "did you mean 'timestamp'?"),
        ("robto@1.2", "did you mean 'robot'?"),
        ("robot@1;reboot", "not a release"),
        ("robot@", "not a release"),
        ("git:", "is empty"),
        ("git:--upload-pack=x", "not a git ref"),
        (" ", "is empty"),
    ],
)
def test_a_bad_version_on_the_command_line_is_refused(spec, cause, tmp_path):
    error = refusal(resolve_version, spec, load(tmp_path, "versions: {timestamp: a b}"), tmp_path)
    assert cause in error.cause and str(error) == error.cause


def test_a_git_ref_needs_something_to_check_out(tmp_path):
    suite = load(tmp_path)
    assert "name the new version" in refusal(resolve_version, "git:main", suite, tmp_path).cause
    robot = resolve_version("robot", suite, tmp_path)
    assert "published" in refusal(resolve_version, "git:main", suite, tmp_path, like=robot).cause


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("  b: {comand: x}", "did you mean 'command'?"),
        ("  b: {env: {A: b}}", "needs `command`"),
        ("  b: {like: stabel}", "did you mean 'stable'?"),
        ("  b: {like: b}", "b -> b"),
        ("  b: {like: stable, preset: robot}", "not both"),
        ("  b: {like: stable, model: small}", "uses {model} nowhere"),
        ("  b: {like: stable, files: {../x: y}}", "inside HOME"),
        ("  b: {like: stable, tools: {edti: {tool: x}}}", "did you mean 'edit'?"),
        ("  b: {preset: robot, ref: main}", "no `ref`"),
        ("  b: agent --name 'open", "no closing quotation"),
        ("  b: {command: 'sh -c ${model}', model: small}", "uses {model} nowhere"),
        ("  b: git:main", "ref: REF"),
        ("old: stabel", "did you mean 'stable'?"),
    ],
)
def test_a_bad_version_is_refused_at_its_line(line, cause, tmp_path):
    error = refusal(load, tmp_path, f"versions:\n  stable: a b\n{line}")
    assert error.line == 3 and cause in error.cause
