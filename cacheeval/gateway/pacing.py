"""How long a scripted reply is held back, since an instant one would hide what takes time to show."""

import asyncio
import re

from cacheeval.core.prompt import Prompt
from cacheeval.script.script import Cue, Script

_PROBE_PAUSE_S, _PROBE_PAUSES = 1.05, 2
_FORK_PAUSE_S = 0.3
"""Long enough to see whether sibling sub-agents wait for the first one's reply."""
_SUB_AGENT_LOOKS = 50
_SECONDS = re.compile(r"\d(?:\d{5}|[:.]\d\d[:.]\d\d)")
"""Whatever could be a time to the second."""


class Pacing:
    def __init__(self, stop: asyncio.Event, *, slow_replies: bool) -> None:
        self._stop, self._pauses = stop, _PROBE_PAUSES if slow_replies else 0

    async def pause(self, script: Script, cue: Cue, prompt: Prompt) -> None:
        if cue.hopeless:  # The trial is ending, and would take this call with it.
            return
        if cue.step and self._pauses:
            self._pauses -= 1
            # After the last reply, all that is left to learn is whether a later trial shows another time.
            if not script.ends_with(cue) or any(_SECONDS.search(block.text) for block in prompt.blocks):
                await asyncio.sleep(_PROBE_PAUSE_S)
        elif cue.event == "fork":
            await asyncio.sleep(_FORK_PAUSE_S)

    async def await_sub_agents(self, script: Script, cue: Cue) -> None:
        """A scripted parent would otherwise finish before those in the background had begun."""
        for _ in range(_SUB_AGENT_LOOKS if cue.awaits else 0):
            ended = script.ended.issuperset(cue.awaits)
            await asyncio.sleep(_FORK_PAUSE_S)  # Once more after they end, for their reports to arrive.
            if ended or self._stop.is_set():
                break
