"""Every relative link in the project's Markdown leads to a file, and to a heading if it names one."""

import re
import subprocess
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


@cache
def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def targets(page):
    for block in parsed(page):
        for token in (block, *(block.children or ())):
            yield from filter(None, map(token.attrGet, ("href", "src")))
            if token.type in ("html_block", "html_inline"):
                yield from re.findall(r'(?:href|src)="([^"]+)"', token.content)


def anchors(page):
    """As GitHub makes them."""
    seen = Counter()
    for opening, heading in pairwise(parsed(page)):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def broken_links(page):
    for target in targets(page):
        if (url := urlsplit(target)).scheme:
            continue
        file = page.parent / unquote(url.path) if url.path else page
        shown = file / "README.md" if file.is_dir() and url.fragment else file
        if not shown.exists() or (
            url.fragment and shown.suffix == ".md" and unquote(url.fragment) not in anchors(shown)
        ):
            yield target


def test_a_missing_file_picture_or_heading_is_found(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "# The `run` command\n\n[a](#the-run-command) [b](a.md#run) [c](b.md) `[d](code.md)`\n\n"
        '<img src="a.png">\n'
    )
    assert list(broken_links(page)) == ["a.md#run", "b.md", "a.png"]


def test_no_page_has_a_broken_link():
    names = subprocess.check_output(["git", "ls-files", "-z", "*.md"], cwd=ROOT, text=True).split("\0")[:-1]
    assert "README.md" in names
    assert [f"{name}: {target}" for name in names for target in broken_links(ROOT / name)] == []
