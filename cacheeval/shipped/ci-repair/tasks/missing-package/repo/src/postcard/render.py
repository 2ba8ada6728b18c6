"""Fills a template's two forms. Values are escaped for HTML and wrapped for text."""

import os

from postcard.text.wrap import wrap

TEMPLATES = os.path.join(os.path.dirname(__file__), "templates")
ESCAPES = {ord("&"): "&amp;", ord("<"): "&lt;", ord(">"): "&gt;", ord('"'): "&quot;"}


def template(name, form):
    if not name.isidentifier():
        raise ValueError(f"{name} is not a template's name")
    with open(os.path.join(TEMPLATES, f"{name}.{form}"), encoding="utf-8") as file:
        return file.read()


def render(name, **values):
    """The subject, the text and the HTML. The subject is the text template's first line."""
    one_line = {key: " ".join(str(value).split()) for key, value in values.items()}
    subject, _, body = template(name, "txt").format_map(one_line).partition("\n\n")
    escaped = {key: value.translate(ESCAPES) for key, value in one_line.items()}
    return subject, wrap(body), template(name, "html").format_map(escaped)
