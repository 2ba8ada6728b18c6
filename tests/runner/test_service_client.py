"""When a connection to a service is kept, and when a request is sent again."""

import asyncio
import socket
from types import SimpleNamespace

import pytest

from cacheeval.runner.service.client import Client

pytestmark = pytest.mark.skipif(not hasattr(socket, "TCP_QUICKACK"), reason="no connection is kept here")


def talk(moves, sends, *, acted_on=False):
    """Each send's outcome, and each request's connection. The server answers or drops by `moves`."""
    moves, connections, heard = iter(moves), [], []

    async def serve(reader, writer):
        connections.append(writer)
        number = len(connections)
        while line := await reader.readline():
            if line == b"\r\n":
                heard.append(number)
                if (move := next(moves)) != "drop":
                    writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\no" + b"k" * (move == "answer"))
                if move != "answer":
                    break
        writer.close()

    async def new_socket(family):
        made = socket.socket(family)
        made.setblocking(False)
        return made

    async def send(client):
        try:
            return (await client.send("POST", "/", {}, b"", lambda: acted_on)).body.decode()
        except ConnectionError:
            return "lost"

    async def run():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            port = server.sockets[0].getsockname()[1]
            client = Client(SimpleNamespace(socket=new_socket), socket.AF_INET, port)
            outcomes = [await send(client) for _ in range(sends)]
            await client.close()
            for writer in connections:
                writer.close()
            return outcomes

    return asyncio.run(run()), heard


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    monkeypatch.setattr("cacheeval.runner.service.client._IDLE_S", 60)


def test_requests_in_a_row_share_a_connection():
    assert talk(["answer"] * 3, 3) == (["ok"] * 3, [1, 1, 1])


def test_a_kept_connection_that_closes_fails_no_request_and_is_the_last_to_be_kept():
    assert talk(["answer", "drop", "answer", "drop"], 3) == (["ok", "ok", "lost"], [1, 1, 2, 3])


@pytest.mark.parametrize(("move", "acted_on"), [("drop", True), ("cut", False)])
def test_a_request_that_the_service_has_begun_on_is_never_sent_again(move, acted_on):
    assert talk(["answer", move], 2, acted_on=acted_on) == (["ok", "lost"], [1, 1])


def test_a_request_dropped_on_a_new_connection_is_lost():
    assert talk(["drop"], 1) == (["lost"], [1])
