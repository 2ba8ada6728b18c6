"""A probe's replies are held back only where that could show a clock."""

import asyncio

import pytest

from cacheeval.core.transcript import Invoke, Say, Task, User
from cacheeval.dialects import Held, find_endpoint
from cacheeval.gateway.pacing import Pacing
from cacheeval.script.marks import Marks
from cacheeval.script.script import Script

BODY = """{"model": "claude-sonnet-4-5", "max_tokens": 9, "system": "%s",
"tools": [{"name": "find", "input_schema": {"type": "object"}}],
"messages": [{"role": "user", "content": "Hello there."}]}"""


@pytest.mark.parametrize(
    ("steps", "system", "held"),
    [
        ((), "Open 9:00 to 17:00, since 2019.", False),
        ((Say("Hi."),), "Be kind.", False),
        ((Say("Hi."),), "It is 9:41:07.", True),
        ((), "It is 1799085600.", True),
        ((), "It is 20270104T180353.", True),
        ((Invoke("find"), Say("Hi.")), "Be kind.", True),
        ((Invoke("find"),), "Be kind.", True),
        ((Say("Hi."), User("More.")), "Be kind.", True),
        ((User("More."),), "Be kind.", True),
    ],
)
def test_the_last_reply_waits_only_if_the_prompt_may_show_the_second(monkeypatch, steps, system, held):
    async def sleep(seconds):
        slept.append(seconds)

    slept, dialect = [], find_endpoint("POST", "/v1/messages").dialect
    prompt = dialect.read_prompt("/v1/messages", {}, (BODY % system).encode(), Held())
    script = Script(steps, Marks("100000000"), {}, reasons=False, task=Task("t", "Hello there.", steps=steps))
    script.begin_turn(0, "Hello there.")
    monkeypatch.setattr(asyncio, "sleep", sleep)
    asyncio.run(Pacing(asyncio.Event(), slow_replies=True).pause(script, script.cue(prompt), prompt))
    assert bool(slept) == held
