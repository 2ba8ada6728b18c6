"""The causes. Each one's page in causes/ is the only copy of its summary and its fix."""

from difflib import get_close_matches
from pathlib import Path

from msgspec import Struct

from cacheeval.core.errors import InputError

_PAGES = Path(__file__).with_name("causes")


class Cause(Struct, frozen=True):
    summary: str
    fix: str


def _read(page: Path) -> Cause:
    """A page opens with its title, its summary and its fix, a paragraph each."""
    _, summary, fix, _ = page.read_text(encoding="utf-8").split("\n\n", 3)
    return Cause(summary, fix.removeprefix("**Fix:** "))


CAUSES = {page.stem: _read(page) for page in sorted(_PAGES.glob("*.md"))}


def explain(cause: str) -> str:
    """The cause's page, in Markdown."""
    name = cause.strip().lower().replace("_", "-")
    if name not in CAUSES:
        close = get_close_matches(name, CAUSES, n=1)
        hint = f"Did you mean {close[0]}?" if close else "`cacheeval explain` lists them."
        raise InputError(f"there is no cause named {cause!r}. {hint}")
    return (_PAGES / f"{name}.md").read_text(encoding="utf-8")
