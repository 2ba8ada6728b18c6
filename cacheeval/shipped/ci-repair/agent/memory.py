"""Working memory: a line that keeps the state of the repair in view. It changes often, so it goes last."""

import json

from conversation import Conversation, ToolCall

MAX_FILES = 8


def update(chat: Conversation, calls: list[ToolCall], results: list[str]) -> bool:
    """Note what these calls did, and say whether that is news."""
    before = render(chat)
    for call, result in zip(calls, results, strict=True):
        if result.startswith("Error: "):
            continue
        if call.name == "run_tests":
            chat.memory["last command"] = result.rpartition("\n")[2].strip("[]")
        elif call.name in ("read_file", "edit_file"):
            path = json.loads(call.arguments)["path"]
            edited = chat.memory.pop(path, "") == "edited" or call.name == "edit_file"
            chat.memory[path] = "edited" if edited else "read"
    return render(chat) != before


def render(chat: Conversation) -> str:
    latest = list(chat.memory.items())[-MAX_FILES:]
    return f"<memory>{'; '.join(f'{subject}: {state}' for subject, state in latest)}</memory>"
