"""Trials and audits on a Dask cluster. Only the modules inside import Dask, which is an optional extra."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from cacheeval.core.errors import InputError

if TYPE_CHECKING:
    from concurrent.futures import Executor
    from contextlib import AbstractContextManager


class ClusterError(Exception):
    """The cluster cannot go on with the run, which can be resumed."""


def check_cluster(address: str) -> None:
    """Refuse a cluster that cannot do the work, before anything is planned or spent."""
    with executor(address):
        pass


def executor(address: str) -> "AbstractContextManager[Executor]":
    if find_spec("distributed") is None:
        raise InputError("a cluster needs Dask, here and on each worker: add the extra cacheeval[dask]")
    from cacheeval.runner.cluster import connection

    return connection.executor(address)
