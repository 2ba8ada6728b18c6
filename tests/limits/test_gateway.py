"""A gateway against an agent that sends too much, or junk."""

import asyncio
import gzip
import json
import socket
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.dialects import encoded, request, scripted
from support.gateway import gateway

from cacheeval.core.exchange import Reply
from cacheeval.core.prompt import MAX_MODEL_NAME, Tool
from cacheeval.core.transcript import Run, Say
from cacheeval.dialects import drop_usage_chunk
from cacheeval.dialects.wire import MAX_MARKS, MAX_NESTING
from cacheeval.gateway.binding import bind
from cacheeval.gateway.schemas import least_answer
from cacheeval.gateway.server import MAX_REQUEST_BYTES
from cacheeval.gateway.usage_chunk import WithoutUsageChunk


def post(body, *headers, path=b"/v1/messages"):
    head = [b"POST %b HTTP/1.1" % path, b"host: x", b"content-length: %d" % len(body), *headers]
    return b"\r\n".join([*head, b"", body])


def claude(**fields):
    return encoded(request("anthropic", **fields)[1])


def nested(levels):
    """A request whose one message is that deep."""
    value = "[" * (levels - 3) + "]" * (levels - 3)
    return claude(messages=[{"role": "user", "content": [{"type": "x", "a": "@"}]}]).replace(
        b'"@"', value.encode()
    )


@pytest.fixture
def send(caplog):
    """Gives the status, and the reason that the trial would give. Nothing may crash or be logged."""

    def to_a_new_gateway(data):
        with gateway((Say("Done."),)) as opened, socket.create_connection(
            ("127.0.0.1", int(opened.url.rpartition(":")[2])), 60
        ) as connection:
            connection.sendall(data)
            status = int(connection.recv(4096).split()[1])
        assert opened.trial.seen.error is None
        assert not [record for record in caplog.records if record.name != "asyncio"]
        msgspec.msgpack.encode([opened.exchanges, opened.trial.seen.dialled, opened.trial.seen.unserved])
        return status, opened.trial.seen.rejected

    return to_a_new_gateway


TOO_LONG = b"POST /v1/messages HTTP/1.1\r\nhost: x\r\ncontent-length: %d\r\n\r\n{" % (MAX_REQUEST_BYTES + 1)
GZIP = b"content-encoding: gzip"
REFUSED = {
    "size": (lambda: TOO_LONG, 413, "over the limit of 128 MB"),
    "expanded size": (lambda: post(gzip.compress(b" " * (MAX_REQUEST_BYTES + 1), 1), GZIP), 413, "128 MB"),
    "bad gzip": (lambda: post(claude(), GZIP), 400, ""),
    "nesting": (lambda: post(nested(MAX_NESTING + 1)), 400, "nests deeper than 128"),
    "endless nesting": (lambda: post(b'{"a":' + b"[" * 10**6), 400, "nests deeper"),
    "values": (lambda: post(claude(system="," * MAX_MARKS)), 400, "2,000,000 brackets and commas"),
    "model name": (lambda: post(claude(model=":" * (MAX_MODEL_NAME + 1))), 400, "name is longer"),
    "digits": (lambda: post(claude(max_tokens="@").replace(b'"@"', b"9" * 10**5)), 400, "cannot be read"),
    "half an emoji": (lambda: post(claude(system="\ud83d")), 400, "not valid JSON"),
    "lifetime": (lambda: post(claude(cache_control={"ttl": "1e300s"})), 400, "wrong type"),
    "no HTTP": (lambda: b"\x16\x03\x01 hello\r\n\r\n", 400, ""),
    "header": (lambda: post(claude(), b"x: " + b"a" * 70_000), 400, ""),
    "proxy address": (lambda: post(b"", path=b"http://a:b@trial.invalid:\xff/"), 400, ""),
    "tool result": (lambda: post(b'{"name":"\xff"}', path=b"/cacheeval/result"), 400, ""),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_request_is_refused_with_its_reason(send, case):
    make, status, reason = REFUSED[case]
    answered, rejected = send(make())
    assert answered == status
    assert reason in rejected


@pytest.mark.parametrize(
    "data",
    [post(nested(MAX_NESTING)), post(claude(), b"user-agent: caf\xe9"), post(gzip.compress(claude()), GZIP)],
    ids=["nesting", "latin-1 header", "gzip"],
)
def test_a_request_within_the_limits_is_answered(send, data):
    assert send(data) == (200, "")


KEYWORDS = st.sampled_from(
    "type properties required items enum anyOf $ref $defs minItems minimum maximum const command a".split()  # noqa: SIM905
)
LEAVES = st.sampled_from([None, True, 2, 1.5, "a", "#/$defs/a", "object", "array", "integer", "command"])
JUNK = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYWORDS, inner))


@given(schema=st.dictionaries(KEYWORDS, JUNK), argument=JUNK)
@settings(max_examples=60)
def test_a_tool_binds_whatever_else_its_schema_says(schema, argument):
    json.dumps(least_answer(schema))
    tool = Tool("bash", schema=schema | {"properties": {"command": argument}})
    assert bind(Run("ls"), [tool], {}).arguments["command"] in ("ls", ["sh", "-c", "ls"])


def test_a_schema_that_requires_itself_many_times_over_gives_a_small_answer():
    names = [f"n{number}" for number in range(60)]
    node = {"type": "object", "required": names, "properties": dict.fromkeys(names, {"$ref": "#/$defs/a"})}  # noqa: RUF024
    assert len(json.dumps(least_answer(node | {"$defs": {"a": node}}))) < 500_000


def filtered(pieces):
    received = []

    async def take(chunk, _headers=None):
        received.append(chunk)

    async def play():
        answer = WithoutUsageChunk(SimpleNamespace(start=take, write=take, whole=None, cut=None))
        await answer.start(200, {"content-type": "text/event-stream"})
        for piece in pieces:
            await answer.write(piece)

    asyncio.run(play())
    return b"".join(received[1:])


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
@pytest.mark.parametrize("closed", [True, False])
@given(cuts=st.sets(st.integers(1, 2000), max_size=8))
@settings(max_examples=15)
def test_the_usage_filter_gives_the_same_bytes_however_the_stream_is_split(ending, closed, cuts):
    body = scripted("openai-chat", True, Reply("r", "data: [DONE] é")).response_body.replace(b"\n", ending)
    body = body if closed else body.rstrip()
    expected = drop_usage_chunk(body)
    assert b"prompt_tokens" not in expected
    for ends in (sorted(cuts), range(1, len(body))):
        assert filtered(body[a:b] for a, b in zip([0, *ends], [*ends, None], strict=True)) == expected
