"""The environment that Poetry or Pipenv keeps for a project, outside the project's folder.

Each finds it by HOME and the project's path. A trial has neither of the user's, so it is told where it is.
"""

import os
import re
import sys
from functools import cache
from pathlib import Path
from shutil import which
from typing import NamedTuple

from cacheeval.processes.command import fill, split
from cacheeval.processes.environment import answer_of, without_provider_keys
from cacheeval.suite.model import Version
from cacheeval.versions.packages.installs import paths_in
from cacheeval.versions.stand_in import StandIn

# Each one's manifest, and the arguments that print the environment's path without making one.
_MANAGERS = {
    "poetry": ("pyproject.toml", ("env", "info", "--path")),
    "pipenv": ("Pipfile", ("--venv",)),
}
_RUNS = re.compile(rf"(?<![^\s;&(])((?:\S*/)?(?:{'|'.join(_MANAGERS)}))\s(?:[^;&|]*\s)?run\s")


class Managed(NamedTuple):
    """A project whose manager starts the agent."""

    program: str
    folder: Path
    """In the working tree, for a ref too."""
    has_setup: bool

    @property
    def tool(self) -> str:
        return Path(self.program).name

    def environment(self, ref: StandIn | None = None) -> Path | None:
        """What the ref installed for itself, or else the working tree's. None if there is neither."""
        own = self.folder / ".venv"
        if (ref and ref.has(own)) or (own / "pyvenv.cfg").exists():
            return own
        # As in its setup, a ref is not in the environment that the user has activated.
        theirs = _asked(self.program, ref.twin(self.folder), "") if ref and self.has_setup else None
        return theirs or _asked(self.program, self.folder, os.environ.get("VIRTUAL_ENV", ""))


def managed_project(version: Version, root: Path) -> Managed | None:
    """`root` is the version's, in the working tree. None where the version names an environment itself."""
    words = split(version.start)
    if "VIRTUAL_ENV" in version.env or not (found := _RUNS.search(line := " ".join(words))):
        return None
    places = {"root": str(root), "python": sys.executable}
    if not (program := which(fill(found[1], places))):
        return None
    # What follows `run` is the agent's, and may name any folder.
    texts = [*line[: found.end()].split(), *(v for n, v in version.env.items() if n == "PIPENV_PIPFILE")]
    named = (Path(os.path.normpath(name)) for text in texts for name in paths_in(fill(text, places)))
    around = (folder for path in (*named, root) if str(path) != program for folder in (path, *path.parents))
    manifest = _MANAGERS[Path(program).name][0]
    folder = next((folder for folder in around if os.path.lexists(folder / manifest)), None)
    return Managed(program, folder, bool(version.setup)) if folder else None


@cache
def _asked(program: str, folder: Path, active: str) -> Path | None:
    env = {name: text for name, text in without_provider_keys(os.environ).items() if name != "VIRTUAL_ENV"}
    env |= {"VIRTUAL_ENV": active} if active else {}
    answer = answer_of([program, *_MANAGERS[Path(program).name][1]], folder, env, 60)
    prefix = Path(answer.rpartition("\n")[2])
    return prefix if prefix.is_absolute() and (prefix / "bin/python").exists() else None
