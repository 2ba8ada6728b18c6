"""What passes between an agent and its provider, and what never does."""

import http.client
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import patch

import openai
import pytest
from google import genai

from cacheeval.core.transcript import Invoke, Say
from cacheeval.dialects.faults import retry_after
from cacheeval.gateway.upstream.budget import Amount
from cacheeval.gateway.upstream.cold import Isolation, cold_method
from cacheeval.gateway.upstream.waits import covered
from cacheeval.suite import model
from support.gateway import DUMMY, TAG, gateway
from support.provider import KEY, Provider

BODY = {"model": "claude-sonnet-4-6", "max_tokens": 1000, "messages": [{"role": "user", "content": "Hello"}]}


def send(opened, body=BODY, path="/v1/messages", method="POST", key=DUMMY):
    connection = http.client.HTTPConnection(opened.url.removeprefix("http://"), timeout=60)
    connection.request(method, path, json.dumps(body), {"x-api-key": key, "x-team-secret": "hunter2"})
    return connection.getresponse()


def test_unknown_fields_and_headers_reach_the_provider_but_unknown_headers_are_not_stored():
    with Provider() as provider, gateway(None, provider.url) as opened:
        send(opened, BODY | {"next_years_field": [1]}).read()
    _, _, headers, body = provider.requests[0]
    assert (body["next_years_field"], headers["x-team-secret"], headers["x-api-key"]) == ([1], "hunter2", KEY)
    assert "hunter2" not in repr(opened.exchanges)


def test_an_error_body_passes_through_without_the_key_that_it_quotes():
    with Provider(fault=lambda *_: 400) as provider, gateway(None, provider.url) as opened:
        response = send(opened)
        message = json.load(response)["error"]["message"]
    assert (response.status, message) == (400, "fault for " + "*" * len(KEY))
    assert len(provider.requests) == 1
    assert KEY not in repr(opened.exchanges)
    assert opened.budget.spent.usd == pytest.approx(0)
    assert (bool(opened.trial.seen.rejected), opened.trial.seen.trouble) == (True, None)


def test_a_stream_is_relayed_before_it_ends_and_ttft_waits_for_the_token():
    """The provider sends its token only once the agent has seen the first event."""
    seen_first, listener = threading.Event(), socket.create_server(("127.0.0.1", 0))
    events = [
        {
            "type": "message_start",
            "message": {"content": [], "usage": {"input_tokens": 5, "output_tokens": 1}},
        },
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi"}},
        {"type": "message_stop"},
    ]
    wire = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]

    def provide():
        with listener, listener.accept()[0] as connection:
            while b"Hello" not in connection.recv(65536):
                pass
            connection.sendall(
                b"HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\n" + wire[0] + wire[1]
            )
            assert seen_first.wait(30)
            time.sleep(0.05)
            connection.sendall(wire[2] + wire[3])

    threading.Thread(target=provide).start()
    with gateway(None, f"http://127.0.0.1:{listener.getsockname()[1]}") as opened:
        response = send(opened, BODY | {"stream": True})
        first = response.readline()
        seen_first.set()
        assert first + response.read() == b"".join(wire)
    (call,) = opened.calls()
    assert call.ttft_s >= call.first_event_s + 0.05


@pytest.mark.parametrize("cut", [1, 10, len(KEY) - 1])
def test_a_key_that_a_success_quotes_across_two_chunks_does_not_reach_the_agent(cut):
    class Quoting(Provider):
        def answer(self, *_):
            return 200, "text/plain", [f"your {KEY[:cut]}".encode(), f"{KEY[cut:]} is".encode()], 0.05

    with Quoting() as provider, gateway(None, provider.url) as opened:
        assert send(opened).read().decode() == f"your {'*' * len(KEY)} is"


@pytest.mark.parametrize("status", [429, 500, 529])
def test_provider_trouble_is_retried_out_of_the_agents_sight(status):
    with (
        Provider(fault=lambda n, _: status if n < 2 else None) as provider,
        gateway(None, provider.url) as opened,
    ):
        assert send(opened).status == 200
    assert [exchange.status for exchange in opened.exchanges] == [status, status, 200]
    assert opened.trial.seen.trouble is None
    if status == 429:
        assert provider.requests[1][0] - provider.requests[0][0] >= 0.2, "retry-after is respected"


def test_calls_that_wait_side_by_side_hold_the_agent_up_once():
    assert covered([(10, 14), (11, 12), (13, 15), (20, 25)], until=21) == 6


def test_lasting_trouble_reaches_the_agent_and_marks_the_trial():
    with Provider(fault=lambda *_: 529) as provider, gateway(None, provider.url) as opened:
        assert send(opened).status == 529
    assert (len(provider.requests), opened.trial.seen.trouble) == (4, ("outage", "HTTP 529"))


def test_a_refused_key_stops_the_run_without_a_retry():
    with Provider() as provider, gateway(None, provider.url, real_key="sk-wrong-0123456789") as opened:
        with pytest.raises(ConnectionError):
            send(opened)
        assert opened.trial.stop.is_set()
    assert (len(provider.requests), opened.trial.seen.error.kind) == (1, "credentials")


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Thu, 01 Jan 1970 00:01:40 GMT"}, 40),
        ({"retry-after": "soon"}, None),
    ],
)
def test_retry_after_in_each_spelling(headers, seconds):
    assert retry_after(headers, now=60) == seconds


def test_calls_in_flight_count_towards_the_cap():
    """Each call could cost 3.3 cents and gets no refund, so a cap of 11 cents admits three of twelve."""
    slow = Provider(fault=lambda *_: "no usage", latency=lambda _: 0.1)
    with slow, gateway(None, slow.url, cap=Amount(0.11, 0)) as opened, ThreadPoolExecutor(12) as pool:
        for sent in [pool.submit(lambda: send(opened).read()) for _ in range(12)]:
            with suppress(ConnectionError):
                sent.result()
    assert (len(slow.requests), opened.trial.seen.error.kind) == (3, "budget")
    assert 0.09 < opened.budget.spent.usd <= 0.11


def test_a_model_with_no_price_is_capped_by_tokens():
    body = BODY | {"model": "claude-sonnet-4-6"}
    with Provider() as provider, gateway(None, provider.url, cap=Amount(25, 500)) as opened:
        assert send(opened, body).status == 200
        with pytest.raises(ConnectionError):
            send(opened, body | {"model": "homemade-1"})
    assert (len(provider.requests), opened.trial.seen.error.kind) == (1, "budget")


def test_a_request_with_no_output_limit_gets_one_only_when_the_cap_needs_it():
    body = {"model": "gpt-6.2-sol", "input": "Hello"}
    for dollars, limit in ((25, None), (0.4, 16_000)):
        with Provider() as provider, gateway(None, provider.url, cap=Amount(dollars, 0)) as opened:
            assert send(opened, body, "/v1/responses").status == 200
        assert provider.requests[0][3].get("max_output_tokens") == limit


def test_only_the_trials_agent_can_spend_and_only_on_model_calls():
    with Provider() as provider, gateway(None, provider.url, key=DUMMY) as opened:
        assert send(opened, key="a guess").status == 401
        assert send(opened, path="/v1/messages/batches").status == 404
        assert send(opened, path="/v1/organizations/api_keys", method="GET").status == 404
    assert provider.requests == []


def test_attempts_to_dial_out_are_refused_and_listed():
    with gateway(()) as opened:
        assert send(opened, path="telemetry.example:443", method="CONNECT").status == 403
        assert send(opened, path="http://updates.example/latest", method="GET").status == 403
    assert opened.trial.seen.dialled == ["telemetry.example:443", "updates.example"]


def test_a_recorded_result_is_served_for_its_own_call_alone():
    steps = (Invoke("send_mail", {"to": "a", "subject": "b"}, result="sent"), Say("Done."))
    with gateway(steps) as opened:
        prompt = [{"role": "user", "content": opened.script.begin_turn(0, "Mail them.")}]
        send(opened, BODY | {"messages": prompt, "tools": [{"name": "send_mail", "input_schema": {}}]}).read()
        same = send(
            opened, {"name": "send_mail", "arguments": {"subject": "b", "to": "a"}}, "/cacheeval/result"
        )
        assert (same.status, same.read()) == (200, b"sent")
        assert send(opened, {"name": "send_mail", "arguments": {}}, "/cacheeval/result").status == 404


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        ({}, "nonce"),
        ({"cold": "off"}, None),
        ({"host": "vllm", "cold": "off"}, "cache_salt"),
        ({"host": "llama.cpp"}, "cache_prompt"),
        ({"host": "llama.cpp", "cold": "nonce"}, "nonce"),
        ({"upstream": "https://api.deepseek.com"}, "user_id"),
    ],
)
def test_cold_prefers_the_hosts_own_isolation(settings, method):
    assert cold_method(model.Provider(**settings)) == method


def test_llama_cpp_is_told_to_skip_its_cache_only_until_the_conversation_has_begun():
    tools = {"tools": [{"name": "bash", "input_schema": {}}]}
    with Provider() as provider, gateway(None, provider.url, isolation=Isolation("cache_prompt")) as opened:
        for _ in range(2):
            send(opened, BODY | tools).read()
    assert [body.get("cache_prompt") for *_, body in provider.requests] == [False, None]


def test_llama_cpp_reads_its_cache_again_after_the_first_step_of_an_agent_without_tools():
    asked = BODY | {"messages": [{"role": "user", "content": "Hello."}]}
    isolation = Isolation("cache_prompt")
    with Provider() as provider, gateway([Say("Hi.")], provider.url, isolation=isolation) as opened:
        for _ in range(2):
            send(opened, asked).read()
    assert [body.get("cache_prompt") for *_, body in provider.requests] == [False, None]


@pytest.mark.parametrize("steps", [None, [Say("Hi.")]], ids=["live", "replay"])
@pytest.mark.parametrize("method", [None, "nonce"], ids=["warm", "cold"])
def test_a_cache_object_can_be_fetched_and_deleted(steps, method):
    """These requests have no body. An object that is not deleted is billed until it expires."""
    with Provider() as provider, gateway(steps, provider.url, isolation=Isolation(method, TAG)) as opened:
        client = genai.Client(api_key=DUMMY, http_options={"base_url": opened.url})
        made = client.caches.create(model="gemini-3.8-flash", config={"system_instruction": "Rules. " * 5000})
        assert client.caches.get(name=made.name).name == made.name
        client.caches.delete(name=made.name)
    assert [(exchange.method, exchange.status) for exchange in opened.exchanges] == [
        ("POST", 200),
        ("GET", 200),
        ("DELETE", 200),
    ]
    assert (len(provider.requests), opened.trial.seen.rejected) == (3, None)


class AllAtOnce(Provider):
    """Sends headers and body in one write, with a length."""

    def __init__(self, content_type, body):
        super().__init__()
        head = f"HTTP/1.1 200 OK\r\ncontent-type: {content_type}\r\ncontent-length: {len(body)}\r\n\r\n"

        class Handler(self.server.RequestHandlerClass):
            def do_POST(self):
                self.rfile.read(int(self.headers.get("content-length", 0)))
                self.wfile.write((head + body).encode())

            do_GET = do_POST

        self.server.RequestHandlerClass = Handler


def test_a_background_response_can_be_fetched():
    done = json.dumps({"id": "resp_1", "object": "response", "status": "completed", "output": []})
    with AllAtOnce("application/json", done) as provider, gateway(None, provider.url) as opened:
        fetched = openai.OpenAI(base_url=f"{opened.url}/v1", api_key=DUMMY).responses.retrieve("resp_1")
    assert (fetched.status, opened.trial.seen.rejected) == ("completed", None)


def test_a_stream_that_comes_all_at_once_still_loses_the_key_and_the_unasked_usage():
    said = f'data: {{"choices":[{{"index":0,"delta":{{"content":"{KEY}"}},"finish_reason":"stop"}}]}}\n\n'
    usage = 'data: {"choices":[],"usage":{"prompt_tokens":5,"completion_tokens":1}}\n\n'
    end = "data: [DONE]\n\n"
    with (
        AllAtOnce("text/event-stream", said + usage + end) as provider,
        gateway(None, provider.url) as opened,
    ):
        response = send(opened, BODY | {"stream": True}, "/v1/chat/completions")
        assert response.read().decode() == said.replace(KEY, "*" * len(KEY)) + end
    assert response.headers["content-length"]
    assert opened.calls()[0].usage.total == 5


def test_an_agent_that_leaves_in_mid_stream_is_no_fault_of_the_provider():
    class Endless(Provider):
        def answer(self, *_):
            pings = (time.sleep(0.002) or b'data: {"type":"ping"}\n\n' for _ in range(15_000))
            return 200, "text/event-stream", pings, 0

    with Endless() as provider, gateway(None, provider.url) as opened:
        with send(opened, BODY | {"stream": True}) as response:
            response.read1()
        while not opened.exchanges:
            time.sleep(0.01)
    assert opened.exchanges[0].response_body.count(b"ping") < 15_000
    assert (opened.trial.seen.trouble, opened.trial.seen.error) == (None, None)
    assert opened.budget.spent.usd > 0


def test_a_repeated_or_long_response_header_reaches_the_agent():
    with Provider() as provider, gateway(None, provider.url) as opened:
        provider.extra_headers = [("link", "<a>"), ("Link", "<b>"), *((f"x-{n}", "v") for n in range(200))]
        provider.extra_headers.append(("x-long", "v" * 70_000))
        with patch.multiple(http.client, _MAXLINE=1 << 20, _MAXHEADERS=1000):
            response = send(opened)
        response.read()
    assert (response.headers.get_all("link"), len(response.headers["x-long"])) == (["<a>", "<b>"], 70_000)
