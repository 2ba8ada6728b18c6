"""The gateway of one endless `live` trial, for proxy.py: `python benchmarks/gateway.py PORT UPSTREAM`.

It charges each call to a cap and a ledger, and records it, as in a run.
"""

import asyncio
import gc
import os
import socket
import sys
import tempfile
from pathlib import Path

import runner
import uvloop

from cacheeval.cli import COLLECT_AFTER
from cacheeval.gateway.handler import TrialGateway
from cacheeval.gateway.http.server import serving
from cacheeval.judging.trials import MeasuredRun
from cacheeval.runner.context import equipped
from cacheeval.runner.options import Options
from cacheeval.runner.plan import new_plan, store_plan


async def serve(folder, port, upstream):
    runner.write_suite(folder, 1, 1)
    os.chdir(folder)
    options = Options(mode="live", upstream=upstream, max_cost=1e6, unconfined=True)
    run = store_plan(*new_plan(options, folder, print), folder)
    async with equipped(MeasuredRun(run), workers=0) as (context, _):
        gateway = TrialGateway(run.recording("1").append, provider=context.provider, max_calls=sys.maxsize)
        async with serving(socket.create_server(("127.0.0.1", port)), gateway.handle):
            await asyncio.Event().wait()


if __name__ == "__main__":
    gc.set_threshold(COLLECT_AFTER)  # As the command line does.
    uvloop.run(serve(Path(tempfile.mkdtemp(dir=Path.home())), int(sys.argv[1]), sys.argv[2]))
