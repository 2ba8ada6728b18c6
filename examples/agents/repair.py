"""The instructions and tools that both programs share. Nothing here knows of cacheeval."""

import subprocess
from pathlib import Path

INSTRUCTIONS = (
    "You repair failing builds. Reproduce the failure, read a file before you change it, make the smallest "
    "fix, and run the build again. Never edit a test to make it pass."
)
HISTORY = Path.home() / ".repair-history.json"


def run_command(command: str) -> str:
    """Run a shell command in the repository and return what it printed."""
    done = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=120, check=False)
    return f"{done.stdout}{done.stderr}exit status {done.returncode}"


def read_file(path: str) -> str:
    """Return a file's text."""
    return Path(path).read_text()


def edit_file(path: str, old: str, new: str) -> str:
    """Replace text that occurs exactly once in a file."""
    text = Path(path).read_text()
    if text.count(old) != 1:
        return f"The old text occurs {text.count(old)} times in {path}, so nothing changed."
    Path(path).write_text(text.replace(old, new))
    return f"Edited {path}."


TOOLS = (run_command, read_file, edit_file)
