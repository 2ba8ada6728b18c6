"""The real local engine, for tests: `from support.engine import engine`."""

import importlib.util
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SUITE = ROOT / "tools" / "local-engine"

_spec = importlib.util.spec_from_file_location("local_engine", ROOT / "tools" / "local_engine.py")
local_engine = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(local_engine)


@pytest.fixture(scope="module")
def engine():
    """The origin of a llama-server whose cache starts empty."""
    if not local_engine.is_set_up():
        pytest.skip("llama-server and its model are not set up: run `scripts/engine setup`")
    with local_engine.serving() as origin:
        yield origin
