"""Tools that are seldom needed, loaded without touching the tool list.

The list is the front of the prompt, so adding to it loses the whole cache. Here a search returns definitions
as an ordinary result and one fixed tool calls them, which works alike on every API.
"""

import re
import shlex
from collections.abc import Callable

from conversation import Json
from workspace import inside, run_tests, tool

SKIPPED = (".git", ".venv", "__pycache__", "node_modules")


def list_files(folder: str = ".") -> str:
    inside(folder)
    skipped = " -o ".join(f"-name {name}" for name in SKIPPED)
    start = shlex.quote(folder if folder.startswith((".", "/")) else f"./{folder}")
    return run_tests(f"find {start} \\( {skipped} \\) -prune -o -type f -print | sort")


def search_text(pattern: str) -> str:
    skipped = " ".join(f"--exclude-dir={name}" for name in SKIPPED)
    return run_tests(f"grep -rnIE {skipped} -e {shlex.quote(pattern)} . | sort")


def git_history(path: str = ".") -> str:
    inside(path)
    return run_tests(f"git log --max-count=5 --patch -- {shlex.quote(path)}")


def delete_file(path: str) -> str:
    inside(path).unlink()
    return f"Deleted {path}."


CATALOGUE = [
    tool("delete_file", "Delete or remove one file.", path="string"),
    tool("git_history", "Show the last commits to a path, with diffs.", path="string", optional=("path",)),
    tool("list_files", "List the files under a folder or directory.", folder="string", optional=("folder",)),
    tool("search_text", "Search or grep the code for a regular expression.", pattern="string"),
]
FUNCTIONS: dict[str, Callable[..., str]] = {
    f.__name__: f for f in (delete_file, git_history, list_files, search_text)
}
TOOLS = [
    tool("search_tools", "Find more tools by keyword.", query="string"),
    tool("call_tool", "Use a tool that search_tools found.", name="string", arguments="object"),
]


def search(query: str) -> list[Json]:
    """The tools that share a word with the query, or all of them when none does."""
    words = re.findall(r"[a-z]{4,}", query.lower())
    found = [t for t in CATALOGUE if any(word in f"{t['name']} {t['description']}".lower() for word in words)]
    return found or CATALOGUE


def unwrap(name: str, arguments: Json | None = None) -> tuple[str, Json]:
    if name not in FUNCTIONS:
        raise ValueError(f"search_tools has no tool named {name}")
    return name, arguments or {}
