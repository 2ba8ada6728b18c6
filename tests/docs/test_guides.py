"""The README and each guide, followed from top to bottom in a project like the one that it describes."""

import json
import os
import shutil
import sys
import sysconfig
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import pytest

from cacheeval.core.exchange import Reply, ToolCall
from support.guides import Reader, program
from support.provider import Provider
from support.recording import support_model

ROOT = Path(__file__).parents[2]
SUPPORT = ROOT / "tests/support"
CODING_AGENT = (SUPPORT / "plain_agent.py").read_text()


def start_with(reader, files):
    for name, text in files.items():
        (reader.project / name).write_text(text)
    reader.run("git init -q && git add . && git commit -q --allow-empty -m Start")


def one_short_task(reader):
    """Runs play this in place of the shipped tasks that the suite also has."""
    (folder := reader.project / "suites/agent/tasks/count").mkdir(parents=True)
    (folder / "task.yaml").write_text("prompt: Count.\nsteps: [run: seq 2000, say: Done.]\n")
    reader.env["TASK"] = "count"


def coding_agent(reader):
    start_with(reader, {"agent.py": CODING_AGENT})
    one_short_task(reader)


def readme(reader):
    """An agent with an uncommitted fault, and a clone whose dependencies are installed already."""
    coding_agent(reader)
    broken = CODING_AGENT.replace("heading + RULES", 'f"It is {time.ctime()}. " + RULES')
    (reader.project / "agent.py").write_text(broken)
    reader.env["CACHEEVAL_SEARCH_SECONDS"] = "300"

    clone = reader.home / "clone"
    reader.elsewhere = {"uv tool": clone, "scripts/": clone}
    for name in ("cacheeval", "scripts"):
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    program(clone / ".venv/bin/python", f'exec "{sys.executable}" "$@"')
    shutil.copy(reader.bin / "cacheeval", clone / ".venv/bin")
    shutil.copy(ROOT / "README.md", clone)
    for name in ("pyproject.toml", ".venv/installed-plain", ".venv/installed-test"):
        shutil.copy(ROOT / "pyproject.toml", clone / name)
    (clone / "tests").mkdir()
    (clone / "tests/test_import.py").write_text("def test_import():\n    import cacheeval\n")
    reader.env["PYTEST_XDIST_AUTO_NUM_WORKERS"] = "0"

    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (installed := reader.home / "installed.txt").write_text("\n".join(needs))
    offline = f"UV_OFFLINE=1 UV_NO_BUILD_ISOLATION=1 UV_EXCLUDE={installed} UV_PYTHON={sys.executable}"
    reader.swaps["uv tool"] = f"{offline} PYTHONPATH={sysconfig.get_path('purelib')} uv tool"


def command_line_agent(reader):
    start_with(reader, {"bot.py": (SUPPORT / "support_bot.py").read_text()})
    reader.provider.model = support_model


def service(reader):
    if not (installs := os.environ.get("CACHEEVAL_TEST_EXAMPLES")):
        pytest.skip("FastAPI is needed: set CACHEEVAL_TEST_EXAMPLES to what tools/install_examples filled")
    (reader.project / ".venv").symlink_to(Path(installs, "langgraph").resolve())
    files = {"app.py": "fastapi_service.py", "agent.py": "chat_service.py"}
    start_with(reader, {name: (SUPPORT / file).read_text() for name, file in files.items()})

    def model(prompt, number):
        if prompt.blocks[-1].kind == "tool_result":
            return Reply(f"r{number}", "I have refunded it.")
        if "Refund" in prompt.blocks[-1].text:
            return Reply(f"r{number}", calls=(ToolCall(f"c{number}", "find_order", {"id": "A-7"}),))
        return Reply(f"r{number}", "You are welcome.")

    reader.provider.model = model


def published_agent(reader):
    """An npm whose later release marks nothing for the cache. `tests/agents` compares the real releases."""
    start_with(reader, {})
    one_short_task(reader)
    agent = "#!/usr/bin/env python3\n" + CODING_AGENT.replace("sys.argv[1]", "sys.argv[-1]")
    (reader.bin / "2.1.68").write_text(agent)
    (reader.bin / "2.1.69").write_text(agent.replace('"FAULT", ""', '"FAULT", "no-markers"'))
    install = f'for last; do :; done; install -D "{reader.bin}/${{last##*@}}" node_modules/.bin/claude'
    program(reader.bin / "npm", install)


def ci(reader):
    coding_agent(reader)
    # With no commit between, bisecting runs nothing, and the blocked run is still the last one.
    reader.env["GOOD"] = "HEAD~1"


def production(reader):
    coding_agent(reader)
    usage = {"input_tokens": 9, "cache_read_input_tokens": 4000, "cache_creation_input_tokens": 0}
    message = {"id": "m", "role": "assistant", "model": "claude-sonnet-4-6", "content": []}
    line = {"type": "assistant", "sessionId": "s", "timestamp": datetime.now(UTC).isoformat()}
    (logs := reader.home / ".claude/projects/shop").mkdir(parents=True)
    message["usage"] = usage | {"output_tokens": 5}
    (logs / "s.jsonl").write_text(json.dumps(line | {"message": message}) + "\n")


PROJECTS = {
    "README": readme,
    "command-line-agent": command_line_agent,
    "service": service,
    "published-agent": published_agent,
    "ci": ci,
    "production": production,
}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/guides/*.md"))], ids=lambda page: page.stem
)
def test_every_block_does_what_the_page_says(page, tmp_path):
    with Provider() as provider:
        reader = Reader(tmp_path, provider)
        PROJECTS[page.stem](reader)
        reader.follow(page)
    assert "REGRESSION" in reader.printed, "each page leads to a blocked change"
