"""The `prompt_cache` fixture: in a user's own pytest run, and through each real SDK."""

import asyncio
import os
import time

import anthropic
import openai
import pytest

from cacheeval import InputError
from cacheeval.fixture_guard import serves_models
from support import sdk_loops
from support.provider import KEY, Provider
from support.recording import examples

RULES = "Check the order before you promise the customer anything. " * 300
BOT = f"""\
import time
import anthropic

client = anthropic.Anthropic()
MARKER = {{"cache_control": {{"type": "ephemeral"}}}}
RULES = {RULES!r}


def answer(question):
    history = [{{"role": "user", "content": question}}]
    while True:
        system = "You answer the customers of a small shop. " + RULES
        reply = client.messages.create(
            model="claude-sonnet-5-6",
            max_tokens=100,
            system=[{{"type": "text", "text": system, **MARKER}}],
            tools=[{{"name": "lookup_order", "input_schema": {{"type": "object"}}}}],
            messages=history,
            **MARKER,
        )
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        result = {{"type": "tool_result", "tool_use_id": reply.content[0].id, "content": "lost"}}
        history.append({{"role": "assistant", "content": reply.content}})
        history.append({{"role": "user", "content": [result]}})
"""


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr("cacheeval.gateway.pacing._PROBE_PAUSE_S", 0)


def test_the_documented_test_passes_and_fails_on_a_clock_with_its_cause_place_and_line(pytester):
    test = examples("reference/reports.md", "python")[0]
    clocked = BOT.replace('system = "You', "system = f\"The time is {time.strftime('%X')}. You")
    pytester.makepyfile(bot=BOT, clocked=clocked, test_good=test, test_again=test)
    pytester.makepyfile(test_clocked=test.replace("import bot", "import clocked as bot"))

    result = pytester.runpytest_subprocess("--tb=short")

    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(
        ["*could have been read*", "*dynamic-value at clocked.py:12: system[[]0[]]*", "*Fix: *"]
    )
    assert "promise the customer" not in result.stdout.str()


def test_a_client_made_on_import_needs_the_whole_session_setting(pytester):
    body = "def test_it(prompt_cache):\n    assert EARLY == prompt_cache.url"
    pytester.makepyfile(f"import os\nEARLY = os.environ.get('ANTHROPIC_BASE_URL')\n{body}")
    before = dict(os.environ)

    pytester.runpytest_inprocess().assert_outcomes(failed=1)
    pytester.runpytest_inprocess("-o", "cacheeval_whole_session=true").assert_outcomes(passed=1)
    assert os.environ.get("ANTHROPIC_BASE_URL") == before.get("ANTHROPIC_BASE_URL")


@pytest.mark.parametrize("loop", sdk_loops.LOOPS)
def test_each_sdk_reuses_its_prefix(prompt_cache, quick, loop):
    asked = prompt_cache.ask("Fix it.", [{"run": "ls", "expect": "ran ls"}, {"say": "Fixed."}])
    assert loop(prompt_cache.url, asked, False) == "Fixed."

    prompt_cache.assert_reused()
    with pytest.raises(AssertionError, match="token hit rate is"):
        prompt_cache.assert_reused(min_hit_rate=1)


def test_a_second_conversation_shows_that_the_system_text_is_not_marked(prompt_cache, quick):
    for question in ("Fix it.", "Fix that too."):
        sdk_loops.messages(prompt_cache.url, prompt_cache.ask(question, [{"run": "ls"}]), True)
    with pytest.raises(AssertionError, match="marker-missing at system"):
        prompt_cache.assert_reused()


def chat(system, question):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    assert os.environ["OPENAI_BASE_URL"].startswith("http://127.0.0.1:")
    return openai.AsyncOpenAI().chat.completions.create(model="gpt-5.5", messages=messages)


@pytest.mark.parametrize("clock", ["%H:%M:%S", "%Y-%m-%d %H:%M", "%s"])
def test_a_clock_is_caught_with_no_steps_and_no_ask_in_an_async_agent(prompt_cache, clock):
    async def agent():
        for question in ("Where is it?", "Has it shipped?"):
            await chat(f"Now: {time.strftime(clock)}. {RULES * 3}", question)

    asyncio.run(agent())
    with pytest.raises(AssertionError, match="could have been read"):
        prompt_cache.assert_reused()


def test_opening_hours_are_no_clock(prompt_cache, quick):
    for question in ("Where is it?", "Has it shipped?"):
        asyncio.run(chat(f"We open from 09:00 to 17:30:00. {RULES * 3}", question))
    prompt_cache.assert_reused()


def test_it_never_passes_without_evidence(prompt_cache, quick):
    def ask(question):
        messages = [{"role": "user", "content": question}]
        client = anthropic.Anthropic(base_url=prompt_cache.url)
        client.messages.create(model="claude-sonnet-5-6", max_tokens=9, messages=messages)

    for reason in ("no call reached", "one call cannot", "nothing was read.* tokens or more"):
        with pytest.raises(AssertionError, match=reason):
            prompt_cache.assert_reused()
        ask("Hello")
    ask(prompt_cache.ask("Hello", [{"call": {"name": "absent"}}]))
    with pytest.raises(AssertionError, match="in conversation 1 the agent stopped before step 1"):
        prompt_cache.assert_reused()
    with pytest.raises(InputError, match=r"steps: .*sya"):
        prompt_cache.ask("Hello", [{"sya": "Hi"}])


@pytest.mark.parametrize("kind", [anthropic.Anthropic, anthropic.AsyncAnthropic])
def test_a_client_made_before_the_fixture_never_reaches_its_provider(request, monkeypatch, kind):
    with Provider() as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        early, messages = kind(api_key=KEY), [{"role": "user", "content": "Hello"}]
        request.getfixturevalue("prompt_cache")
        with pytest.raises((pytest.fail.Exception, BaseExceptionGroup)) as stopped:
            asyncio.run(early.messages.create(model="claude-sonnet-5-6", max_tokens=9, messages=messages))
    assert provider.requests == []
    assert "cacheeval_whole_session" in repr(stopped.value)


def test_only_a_models_host_is_closed_to_a_test():
    models = ["api.anthropic.com", "us-east5-aiplatform.googleapis.com", "bedrock-runtime.x.amazonaws.com"]
    others = ["storage.googleapis.com", "s3.amazonaws.com", "localhost", "::1", ""]
    assert list(filter(serves_models, models + others)) == models
