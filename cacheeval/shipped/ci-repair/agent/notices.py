"""What changes around the agent: the date, the mode, AGENTS.md and the user's messages.

None of it is in the system prompt. Each is said once in a message, and again in a new one when it changes.
"""

import base64
from datetime import date
from pathlib import Path

from conversation import AgentError, Conversation, Image
from workspace import bounded, read_file

REFUSED_WHILE_PLANNING = ("edit_file", "delete_file")
MEDIA_TYPES = {"png": "png", "jpg": "jpeg", "jpeg": "jpeg", "gif": "gif", "webp": "webp"}
WITHDRAWN = {"mode": "Plan mode is off. You may change files.", "project": "AGENTS.md has been removed."}


def current(*, planning: bool) -> dict[str, str]:
    notices = {"date": f"Today is {date.today()}."}
    if planning:
        notices["mode"] = "Plan mode is on. Investigate and propose a fix, but change no file."
    try:
        guide = bounded(read_file("AGENTS.md"))
    except ValueError:
        return notices
    return notices | {"project": f"The project's AGENTS.md now reads:\n\n{guide}"}


def untold(chat: Conversation, notices: dict[str, str]) -> list[str]:
    notices = {topic: text for topic, text in WITHDRAWN.items() if topic in chat.told} | notices
    news = [text for topic, text in notices.items() if chat.told.get(topic) != text]
    chat.told |= notices
    return news


def unread(chat: Conversation, inbox: Path | None) -> list[str]:
    """New lines of the inbox. They are for the user's own conversation, not for its sub-agents."""
    if chat.depth or not inbox or not inbox.is_file():
        return []
    lines = inbox.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    new, chat.inbox_lines = lines[chat.inbox_lines :], len(lines)
    return [line for line in new if line.strip()]


def read_image(path: Path) -> Image:
    kind = MEDIA_TYPES.get(path.suffix[1:].lower())
    if not kind:
        raise AgentError(f"{path} is not one of: {', '.join(MEDIA_TYPES)}")
    return Image(f"image/{kind}", base64.b64encode(path.read_bytes()).decode())
