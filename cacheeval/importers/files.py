"""Where logs are."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from cacheeval.core.errors import InputError

# What is known to lie beside logs. Any other file is read, and named if it is no log.
_OTHER_FOLDERS = (".git", "node_modules", "__pycache__", "tool-results")
_OTHER_FILES = (".DS_Store", ".gitignore", ".meta.json", "sessions-index.json")


def find_files(paths: Iterable[Path | str]) -> list[Path]:
    """The files named, and those in the folders named, each once."""
    found: dict[tuple[int, int], Path] = {}
    for path in map(Path, paths):
        try:
            for file in _files_in(path) if path.is_dir() else [path]:
                status = file.stat()
                if not file.is_file():
                    raise InputError("a log is read more than once, so save this stream to a file", file)
                found.setdefault((status.st_dev, status.st_ino), file)
        except OSError as error:
            raise InputError(str(error.strerror).lower(), error.filename) from None
    # Codex leaves both for a while as it compresses a log.
    files = set(found.values())
    return [f for f in found.values() if f.suffix not in (".zst", ".gz") or f.with_suffix("") not in files]


def _files_in(top: Path) -> Iterator[Path]:
    unlisted: list[OSError] = []
    for folder, folders, names in os.walk(top, onerror=unlisted.append):
        notes = "memory" if Path(folder).parent.name == "projects" else None  # Claude Code's
        folders[:] = sorted(name for name in folders if name not in (*_OTHER_FOLDERS, notes))
        if "run.json" in names and Path(folder).parent.name == "runs":  # A stored run of cacheeval's
            names[:] = [name for name in names if name.endswith(".exchanges.zst")]
        files = (Path(folder, name) for name in sorted(names) if not name.endswith(_OTHER_FILES))
        yield from filter(os.path.isfile, files)
    if unlisted:
        raise unlisted[0]


def usual_places(environ: Mapping[str, str], home: Path) -> list[Path]:
    """The folders in which Claude Code, Codex and Gemini CLI keep this user's sessions."""
    claude = environ.get("CLAUDE_CONFIG_DIR")
    roots = [Path(claude)] if claude else [home / ".claude", home / ".config/claude"]
    codex = Path(environ.get("CODEX_HOME") or home / ".codex")
    gemini = Path(environ.get("GEMINI_CLI_HOME") or home) / ".gemini/tmp"
    places = [*(root / "projects" for root in roots), codex / "sessions", codex / "archived_sessions"]
    return [place for place in (*places, *sorted(gemini.glob("*/chats"))) if place.is_dir()]
