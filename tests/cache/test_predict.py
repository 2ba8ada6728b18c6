import http.client
import json
from urllib.parse import urlsplit

import pytest

from cacheeval.cache.predict import Predictor
from cacheeval.cache.rules import RuleBook
from cacheeval.core.exchange import Call, Exchange, Reply
from cacheeval.core.usage import Usage
from cacheeval.dialects import CallReader
from support.engine import engine  # noqa: F401
from support.prompts import SONNET, answer, prompt, said, system

FIRST = prompt(system("rules", 2000, 300), said("q", 100), auto_marker=300)
SECOND = prompt(*FIRST.blocks, answer("a"), said("more"), auto_marker=300)
WROTE = Usage(2735, 0, {300: 2730})


def call(request, usage=None, **fields):
    return Call(request.dialect, request.model, prompt=request, usage=usage, **fields)


def last_prediction(*calls, host=None):
    predictor = Predictor(RuleBook(host=host))
    return [predictor.observe(each) for each in calls][-1]


def test_a_read_is_predicted_in_the_provider_s_tokens():
    assert last_prediction(call(FIRST, WROTE), call(SECOND)).read == 2730


def test_a_shorter_prefix_gets_its_share_of_what_was_reported():
    other = prompt(FIRST.blocks[0], said("other"))
    assert last_prediction(call(FIRST, WROTE), call(other)).read == 2600


def test_a_call_s_own_usage_and_reply_have_no_say_in_its_prediction():
    outcomes = [{}, {"usage": Usage(9000)}, {"usage": Usage(9000, 8000, output=5), "reply": Reply(text="a")}]
    for host in (None, "vllm"):
        found = [last_prediction(call(FIRST, WROTE), call(SECOND, **each), host=host) for each in outcomes]
        assert found[0] == found[1] == found[2]


def test_the_minimum_is_judged_by_the_reported_size():
    small, large = (prompt(system("rules", tokens, 300)) for tokens in (480, 540))
    assert last_prediction(call(small, Usage(530, 0, {300: 525})), call(small)).read == 525
    assert last_prediction(call(large, Usage(500)), call(large)).read == 0


def test_a_refused_request_stores_nothing():
    assert last_prediction(call(FIRST, status=529, fault="outage"), call(FIRST)).read == 0


def test_entries_expire_only_where_calls_have_times():
    assert last_prediction(call(FIRST, WROTE, at=0), call(FIRST, at=301)).read == 0
    assert last_prediction(call(FIRST, WROTE, first_event_s=2), call(FIRST)).read == 2730


@pytest.mark.parametrize(
    "unknown", [Call("anthropic", SONNET), call(prompt(said("q"), partial=True)), call(prompt(model="m"))]
)
def test_no_prediction_without_a_whole_prompt_and_rules(unknown):
    assert last_prediction(unknown) is None


@pytest.mark.parametrize(("generated", "step", "read"), [("a", "", 2149), ("b", "", 2100), ("a", "1", 2100)])
def test_an_engine_reads_its_own_reply_when_it_comes_back_unchanged(generated, step, read):
    first = call(FIRST, Usage(2100, output=50), reply=Reply(text=generated), step=step)
    assert last_prediction(first, call(SECOND), host="llama.cpp").read == read


def test_predicts_llama_server_within_two_points(engine):  # noqa: F811
    rules = " ".join(f"Rule {n}: answer briefly and name the file that you changed." for n in range(12))
    reader, predictor = CallReader(), Predictor(RuleBook(host="llama.cpp"))
    predicted = reported = total = 0
    for clock, questions in [("10:02", ["Why?", "Where?", "Sure?"]), ("10:07", ["What broke?", "And then?"])]:
        messages = [{"role": "system", "content": f"{rules} It is {clock}."}]
        for question in questions:
            messages.append({"role": "user", "content": question})
            body = json.dumps({"model": "m", "messages": messages, "max_tokens": 6, "temperature": 0})
            connection = http.client.HTTPConnection(urlsplit(engine).netloc, timeout=300)
            connection.request("POST", "/v1/chat/completions", body, {"content-type": "application/json"})
            response = connection.getresponse().read()
            connection.close()
            real = reader.read(Exchange("POST", "/v1/chat/completions", {}, body.encode(), 200, {}, response))
            predicted += predictor.observe(real).read
            reported, total = reported + real.usage.read, total + real.usage.total
            messages.append({"role": "assistant", "content": real.reply.text})
    assert reported / total > 0.7
    assert predicted / total == pytest.approx(reported / total, abs=0.02)
