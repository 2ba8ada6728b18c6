"""When and how a long history is replaced: rarely and all at once, so the cache is rebuilt only once."""

from conversation import Conversation

CONTEXT_BUDGET = 200_000
COMPACT_AT = 0.8

REQUEST = (
    "Write a summary of this conversation, which will replace it. Quote the user's requests in full, then"
    " give what was found, what was changed and what is left to do. Answer in text and call no tools."
)
PREFACE = "The conversation so far, condensed. Carry on from here.\n\n"


def is_due(chat: Conversation) -> bool:
    return chat.input_tokens > COMPACT_AT * CONTEXT_BUDGET


def clear(chat: Conversation) -> None:
    """Tools and system text stay, and so does their cache entry. Notices are given again."""
    chat.history, chat.told = [], {}
    chat.sent = chat.input_tokens = 0
