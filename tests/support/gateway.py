"""One trial's gateway in a thread, so that a test can be the agent."""

import asyncio
import json
import socket
import threading
import urllib.request
from contextlib import contextmanager
from types import SimpleNamespace

from cacheeval.dialects import CallReader
from cacheeval.gateway.handler import TrialGateway
from cacheeval.gateway.http.relay import client
from cacheeval.gateway.http.server import serving
from cacheeval.gateway.upstream.budget import Amount, Budget
from cacheeval.gateway.upstream.credentials import Credentials
from cacheeval.gateway.upstream.provider import PaidProvider
from cacheeval.pricing import PriceBook
from cacheeval.script.marks import Marks
from cacheeval.script.script import Script
from cacheeval.suite.model import Provider
from support.provider import KEY

TAG = "123456789"
DUMMY = "sk-cacheeval-dummy"
CAP = Amount(25, 10**7)


def post(url, path, **body):
    asked = urllib.request.Request(
        url + path, json.dumps(body).encode(), {"authorization": f"Bearer {DUMMY}"}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(asked) as response:
        return json.load(response)


@contextmanager
def gateway(
    steps=None,
    upstream=None,
    *,
    cap=CAP,
    real_key=KEY,
    host=None,
    keys=None,
    routes=None,
    soft=False,
    **settings,
):
    """With `steps` it scripts, and with `upstream` it forwards."""
    listener = socket.create_server(("127.0.0.1", 0))
    script = None if steps is None else Script(steps, Marks(TAG), {}, reasons=upstream is None)
    opened = SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}", exchanges=[], script=script)
    opened.calls = lambda: list(filter(None, map(CallReader().read, opened.exchanges)))
    ready, loop = threading.Event(), asyncio.new_event_loop()
    done = asyncio.Event()

    async def serve():
        usual = dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"), real_key)
        credentials = Credentials(
            Provider(upstream, host, routes=routes or {}), usual if keys is None else keys
        )
        async with client() as session:
            opened.budget = Budget(cap, PriceBook(), soft=soft)
            paid = upstream and PaidProvider(session, credentials, opened.budget)
            opened.trial = TrialGateway(opened.exchanges.append, script, paid, **settings)
            async with serving(listener, opened.trial.handle):
                ready.set()
                await done.wait()

    thread = threading.Thread(target=loop.run_until_complete, args=(serve(),))
    thread.start()
    assert ready.wait(30)
    try:
        yield opened
    finally:
        loop.call_soon_threadsafe(done.set)
        thread.join()
        loop.close()
