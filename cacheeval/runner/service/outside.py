"""The gateway for a service's calls outside any conversation, such as to embed its documents as it starts.

They are answered, capped and stored, and are in no trial's figures.
"""

import secrets
from contextlib import AsyncExitStack, closing

from cacheeval.core.prompt import Prompt
from cacheeval.gateway.handler import TrialGateway
from cacheeval.runner.context import RunContext
from cacheeval.script.marks import Marks
from cacheeval.script.retrieval import Retrievals
from cacheeval.script.script import Cue, Script
from cacheeval.script.side_calls import stock_reply
from cacheeval.store.runs import OUTSIDE

_MOST_CALLS = 20_000


class _StockReplies(Script):
    """But for embeddings: a task's recorded query finds the right document only among recorded vectors."""

    def __init__(self, tag: str, retrievals: Retrievals) -> None:
        super().__init__((), Marks(f"{tag}0"), {}, reasons=False)
        self._retrievals = retrievals

    def cue(self, prompt: Prompt) -> Cue:
        reply_id = f"ce{secrets.token_hex(6)}"
        return Cue(
            self._retrievals.reply(reply_id, prompt) if prompt.purpose else stock_reply(prompt, reply_id)
        )


def outside_gateway(context: RunContext, tag: str, key: str, held: AsyncExitStack) -> TrialGateway:
    """In a paid run they reach the provider, even ahead of a free probe, since later trials rely on them."""
    plan, provider = context.stored.plan, context.provider
    recording = held.enter_context(closing(context.stored.recording(tag + OUTSIDE)))
    is_reachable = not plan.confined or plan.suite.sandbox.network
    return TrialGateway(
        recording.append,
        None if provider else _StockReplies(tag, context.retrievals),
        provider,
        key=key if provider and is_reachable else None,
        max_calls=_MOST_CALLS,
    )
