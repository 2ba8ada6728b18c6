"""Reaching a scheduler, and making sure that its workers would give this machine's figures."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from importlib.metadata import version

from distributed import Client

from cacheeval.core.errors import InputError

CONNECT_S = 10
NO_WORKERS_S = 120
"""Long enough for a lost worker's replacement to start."""


@contextmanager
def reaching(address: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None


@contextmanager
def executor(address: str) -> Iterator[Executor]:
    with reaching(address):
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    with client:
        try:
            client.wait_for_workers(1, timeout=NO_WORKERS_S)
        except TimeoutError:
            raise InputError(f"no worker joined the cluster at {address} in {NO_WORKERS_S} s") from None
        # The function is the standard library's, so a worker without cacheeval can still answer.
        ours = version("cacheeval")
        for worker, theirs in client.run(version, "cacheeval", on_error="return").items():
            if theirs != ours:
                has = f"cacheeval {theirs}" if isinstance(theirs, str) else "no cacheeval"
                raise InputError(f"the worker at {worker} has {has}; it needs {ours}, with the dask extra")
        yield client.get_executor(pure=False)
