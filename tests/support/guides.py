"""A reader who does all that a page of the manual says, block by block.

| Block | The reader |
|---|---|
| `sh` | runs it. It must exit 0, or as a comment `# exits N` says. |
| `sh` with `# runs until Ctrl-C` | leaves it running until the next block has ended. |
| `diff` | replaces the `-` text with the `+` text, in the file after `---`. |
| a language and a path | adds the text to that file. |
| `text` | finds each line in what the commands printed. `[...]` is anything, and numbers may differ. |

A block of any other kind is an error, so none goes untested.
"""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from support.project import QUICK
from support.provider import KEY

# Keeps every command on loopback, and small. Two pairs cannot pass a paid run, only not block it.
_CACHEEVAL = """\
case "$*" in
    record*) set -- "$@" --upstream "$PROVIDER" --unconfined ;;
    run*--mode*) set -- "$@" --upstream "$PROVIDER" --unconfined --pairs 2 --max-pairs 2 --measure-anyway
        "{python}" -m cacheeval "$@"
        status=$?; exit $((status == 3 ? 0 : status)) ;;
    "run ci-repair") set -- "$@" --task lint-gate ;;
    run*) set -- "$@" --max-pairs 2 ${{TASK:+--task "$TASK"}} ;;
    baseline*) set -- "$@" --trials 1 ${{TASK:+--task "$TASK"}} ;;
esac
exec "{python}" -m cacheeval "$@"
"""


class Block(NamedTuple):
    info: list[str]
    text: str
    place: str


def blocks(page):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    code = [token for token in tokens if token.type in ("fence", "code_block")]
    return [Block(token.info.split(), token.content, f"{page.name}:{token.map[0] + 1}") for token in code]


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


class Reader:
    """Works in `project`, except for a block that has a key of `elsewhere` in it."""

    def __init__(self, folder, provider):
        self.project, self.home, self.bin = (folder / name for name in ("project", "home", "bin"))
        self.project.mkdir()
        self.home.mkdir()
        (self.home / ".gitconfig").write_text("[user]\nname = test\nemail = test@example.invalid\n")
        program(self.bin / "cacheeval", _CACHEEVAL.format(python=sys.executable))
        path = os.pathsep.join(map(str, (self.bin, Path(sys.executable).parent, os.environ["PATH"])))
        self.env = QUICK | {"PATH": path, "HOME": str(self.home), "TMPDIR": str(folder)}
        # The proxy refuses to connect, so a command that names a hosted provider cannot reach it.
        self.env |= {"PROVIDER": provider.url, "HTTPS_PROXY": provider.url, "ANTHROPIC_API_KEY": KEY}
        self.swaps = {"https://api.anthropic.com": provider.url}
        self.provider, self.elsewhere, self.printed = provider, {}, ""

    def follow(self, page):
        shown = []
        with ExitStack() as servers:
            for block in blocks(page):
                match block.info:
                    case ["sh"] if "# runs until Ctrl-C" in block.text:
                        servers.enter_context(self._serving(block))
                    case ["sh"]:
                        self.run(block.text, block.place)
                        servers.close()
                    case ["diff"]:
                        self._edit(block)
                    case ["text"]:
                        shown.append(block)
                    case [_, path]:
                        self._add(self.project / path, block.text)
                    case _:
                        raise AssertionError(f"{block.place}: no test would run this block")
        for block in shown:
            self._find(block)

    def run(self, script, place="preparing"):
        with self._start(script) as process:
            output = process.communicate(timeout=600)[0]
        self.printed += output
        stated = re.search(r"# exits (\d+)", script)
        assert process.returncode == (int(stated[1]) if stated else 0), f"{place}\n{output}"
        return output

    def _start(self, script):
        for written, used in self.swaps.items():
            script = script.replace(written, used)
        folder = next((there for word, there in self.elsewhere.items() if word in script), self.project)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(["sh", "-ec", script], cwd=folder, env=self.env, text=True, **pipes)

    @contextmanager
    def _serving(self, block):
        """It takes a free port, which later blocks get in place of the one that the page names."""
        port = re.search(r"--port (\d+)", block.text)[1]
        with self._start("exec " + block.text.replace(f"--port {port}", "--port 0")) as process:
            try:
                address = re.search(r"127\.0\.0\.1:\d+", greeting := process.stdout.readline())
                assert address, f"{block.place}\n{greeting}"
                self.swaps[f"127.0.0.1:{port}"] = address[0]
                yield
            finally:
                process.send_signal(signal.SIGINT)
                self.printed += process.communicate(timeout=60)[0]
        assert process.returncode == 0, block.place

    def _edit(self, block):
        header, *lines = block.text.splitlines()
        old, new = ("\n".join(line[1:] for line in lines if line[0] == sign) for sign in "-+")
        file = self.project / header.removeprefix("--- ")
        assert file.read_text().count(old) == 1, f"{block.place}: not once in {file.name}"
        file.write_text(file.read_text().replace(old, new))

    def _add(self, file, text):
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a") as opened:
            opened.write(text)

    def _find(self, block):
        for line in block.text.splitlines():
            pattern = ".*".join(re.escape(_plain(part)) for part in line.split("[...]"))
            assert re.search(pattern, _plain(self.printed)), f"{block.place}: {line}\n{self.printed}"


def _plain(text):
    return " ".join(re.sub(r"\d+([.,]\d+)*", "0", text).split())
