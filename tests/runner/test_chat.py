"""What is posted to a service, and what is read from its replies."""

import asyncio
import email.policy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cacheeval.core.errors import InputError
from cacheeval.runner.service.chat import Chat, Reply
from cacheeval.runner.service.replies import BadReplyError
from cacheeval.suite.model import Opening, Request

JSON, SSE, LINES = "application/json", "text/event-stream", "application/x-ndjson"


def reply(body, kind=JSON, headers=None, cookies=None):
    return Reply(200, {"content-type": kind} | (headers or {}), cookies or {}, body.encode(), [])


def sse(*events):
    return "".join(f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in events)


AI_SDK = sse(
    {"type": "start"},
    {"type": "reasoning-delta", "id": "0", "delta": "Hmm."},
    {"type": "text-delta", "id": "1", "delta": "Hi"},
    {"type": "text-delta", "id": "1", "delta": " é"},
    "[DONE]",
)
CHUNKS = sse(*({"choices": [{"delta": {"content": text}}]} for text in (None, "Hi", " é")), "[DONE]")
TYPED = '{"type": "tool", "text": "x"}\n{"type": "token", "text": "Hi"}\r\n\n{"type": "token", "text": " é"}'


@pytest.mark.parametrize(
    ("kind", "body", "fields", "expected"),
    [
        (JSON, '\ufeff{\n"reply": "Hi é"}', {"answer": "$.reply"}, "Hi é"),
        (JSON, '{"a b": [1, {"c": {"d": 2}}]}', {"answer": "$['a b'][-1].c"}, '{"d":2}'),
        (JSON, '{"reply": "\\u00e9"}', {}, '{"reply":"é"}'),
        (JSON, '"Hi é"', {}, "Hi é"),
        ("text/plain", 'data: "Hi"\n', {}, 'data: "Hi"\n'),
        (SSE, AI_SDK, {}, "Hi é"),
        (SSE, CHUNKS.replace("\n", "\r\n"), {}, "Hi é"),
        (SSE, ": ping\n\n" + sse("It is", " 42", "[1]", "\ndata: ."), {}, "It is 42[1]\n."),
        (SSE, sse({"reply": "H"}, {"reply": "Hi"}, {"usage": 1}), {"answer": "$.reply"}, "Hi"),
        (SSE, "event: step\ndata: x\n\nevent: token\ndata: Hi\n\n", {"where": {"event": "token"}}, "Hi"),
        ("", sse({"t": "H"}, {"t": "i"}), {"deltas": "$.t"}, "Hi"),
        (LINES, TYPED, {"deltas": "$.text", "where": {"$.type": "token"}}, "Hi é"),
        ("", TYPED, {"answer": "$.text"}, " é"),
        (LINES, '{"a": 1}\n{"a": 2}\n', {}, '{"a":1}\n{"a":2}\n'),
    ],
)
def test_the_answer_is_read(kind, body, fields, expected):
    assert Chat(Request(**fields), {}).hear(reply(body, kind)).text == expected


def test_the_ai_sdks_older_stream_is_read():
    stream = reply(
        'f:{"messageId":"m"}\n0:"Hi"\n0:" é"\nd:{}\n', "text/plain", {"x-vercel-ai-data-stream": "v1"}
    )
    assert Chat(Request(), {}).hear(stream).text == "Hi é"


def test_the_first_output_is_the_answers_first_text():
    first = Chat(Request(), {}).hear(reply(AI_SDK, SSE)).first
    assert AI_SDK[:first].endswith('"Hi"}\n\n')


@pytest.mark.parametrize(
    ("got", "fields", "why"),
    [
        (reply('{"text": "Hi"}'), {"answer": "$.reply"}, r"nothing at \$.reply"),
        (reply(AI_SDK + sse({"type": "error", "errorText": "x"}), SSE), {}, "an error event"),
        (reply("{}")._replace(status=307), {}, "HTTP 307"),
        (reply("{}"), {"session": "header:X-Id"}, "no session id at header:X-Id"),
    ],
)
def test_a_bad_reply_is_a_failure(got, fields, why):
    with pytest.raises(BadReplyError, match=why):
        Chat(Request(**fields), {}).hear(got)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(['"', "\\", "\n", "\0", "é", "{prompt}", "{messages}", "{session}", "7"])).map(
        "".join
    )
)
def test_any_text_goes_into_json_as_text(text):
    body = {"message": "{prompt}", "user": ["id {vars.customer}", 7], "stream": True}
    post = Chat(Request(body=body), {"vars.customer": text}).ask(text)
    assert json.loads(post.body) == {"message": text, "user": [f"id {text}", 7], "stream": True}


def test_our_session_is_one_conversations():
    request = Request("/{vars.customer}/{session}", "{prompt}")
    one, other = (Chat(request, {"vars.customer": "a/b c"}) for _ in range(2))
    assert one.ask("a").path == one.ask("b").path != other.ask("a").path
    assert one.ask("a").path.startswith("/a%2Fb%20c/")


@pytest.mark.parametrize("place", ["$.id", "header:X-Id", "cookie:id"])
def test_a_session_that_the_service_chose_is_sent_back_with_its_cookies(place):
    chat = Chat(
        Request(body={"id": "{session}", "q": "{prompt}"}, headers={"X-Id": "{session}"}, session=place), {}
    )
    first = chat.ask("a")
    assert (json.loads(first.body), first.headers) == ({"q": "a"}, {"content-type": JSON})
    chat.hear(reply('{"id": "s1"}', headers={"x-id": "s1"}, cookies={"id": "s1"}))
    second = chat.ask("b")
    assert (json.loads(second.body)["id"], second.headers["x-id"], second.headers["cookie"]) == (
        "s1",
        "s1",
        "id=s1",
    )


def test_a_conversation_is_opened_once():
    chat = Chat(Request("/threads/{session}/runs", session="$.thread_id", open=Opening("/threads")), {})
    assert chat.opening().path == "/threads"
    chat.opened(reply('{"thread_id": "t1"}'))
    assert (chat.ask("a").path, chat.opening()) == ("/threads/t1/runs", None)


def test_a_stateless_endpoint_gets_the_whole_history():
    system = {"role": "system", "content": "Be kind."}
    chat = Chat(
        Request(body={"messages": [system, "{messages}"], "ui": "{ui_messages}"}, answer="$.reply"), {}
    )
    chat.ask("a")
    chat.hear(reply('{"reply": "b"}'))
    sent = json.loads(chat.ask("c").body)
    turns = [("user", "a"), ("assistant", "b"), ("user", "c")]
    assert sent["messages"] == [system, *({"role": role, "content": text} for role, text in turns)]
    assert [(each["role"], each["parts"][0]["text"]) for each in sent["ui"]] == turns


def test_a_form_is_encoded_and_a_header_holds_no_line_break():
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert Chat(Request(body={"Body": "{prompt}"}, headers=form), {}).ask("a&b").body.decode() == "Body=a%26b"
    with pytest.raises(InputError, match="x-user"):
        Chat(Request(headers={"X-User": "{vars.customer}"}), {"vars.customer": "a\nb"}).ask("a")


def test_a_multipart_form_names_its_boundary_and_keeps_its_text():
    request = Request(body={"the text": "{prompt}", "n": 1}, headers={"Content-Type": "Multipart/Form-Data"})
    post = Chat(request, {}).ask('é\r\n--"x"')
    head = f"Content-Type: {post.headers['content-type']}\r\n\r\n".encode()
    form = email.message_from_bytes(head + asyncio.run(post.body.as_bytes()), policy=email.policy.HTTP)
    parts = {p.get_param("name", header="content-disposition"): p.get_content() for p in form.iter_parts()}
    assert (parts, form.defects) == ({"the text": 'é\r\n--"x"', "n": "1"}, [])


def test_a_turns_own_id_does_not_replace_that_of_the_opening():
    chat = Chat(Request("/chats/{session}", session="$.id", open=Opening("/chats")), {})
    chat.opened(reply('{"id": "c1"}'))
    chat.ask("a")
    chat.hear(reply('{"id": "m1"}'))
    assert chat.ask("b").path == "/chats/c1"


@pytest.mark.parametrize(
    ("kind", "body", "fields", "expected"),
    [
        (JSON, '{"id": "a-1", "reply": "It is 5."}', {}, False),
        (JSON, '{"reply": "It is hidden.", "steps": [{"result": "It is 5."}]}', {}, True),
        (JSON, '{"reply": "It is hidden.", "steps": ["It is 5."]}', {"answer": "$"}, False),
        (SSE, sse({"tool": "It is 5."}, {"text": "It is hidden."}), {}, True),
        (SSE, sse("It is", "5 now."), {}, False),
        (SSE, AI_SDK, {}, False),
    ],
)
def test_a_reply_with_several_texts_is_no_plain_answer(kind, body, fields, expected):
    assert Chat(Request(**fields), {}).hear(reply(body, kind)).is_mixed == expected
