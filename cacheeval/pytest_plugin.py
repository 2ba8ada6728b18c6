"""The `prompt_cache` fixture. Every pytest run loads this file, so the rest is imported on first use."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from cacheeval.fixture import LocalGateway, PromptCache

_GATEWAY = pytest.StashKey["LocalGateway"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        "cacheeval_whole_session",
        "Point the SDKs at cacheeval's gateway before tests are collected, for clients made on import.",
        type="bool",
        default=False,
    )
    parser.addini("cacheeval_suite", "The suite whose cache_rules, prices and tools `prompt_cache` uses.")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if early_config.getini("cacheeval_whole_session"):
        patch = pytest.MonkeyPatch()
        early_config.add_cleanup(patch.undo)
        _point_at(_gateway(early_config), patch)


@pytest.fixture
def prompt_cache(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator["PromptCache"]:
    """Points the SDKs' variables at a simulated provider. Run the agent, then call `assert_reused()`."""
    from cacheeval.fixture import PromptCache
    from cacheeval.fixture_guard import guard

    config = request.config
    gateway = _gateway(config)
    guard(monkeypatch, gateway.url)
    _point_at(gateway, monkeypatch)
    with PromptCache(gateway, config.rootpath, config.getini("cacheeval_suite") or None) as cache:
        yield cache


def _gateway(config: pytest.Config) -> "LocalGateway":
    """One address for the whole session, as a client may outlive the test that made it."""
    from cacheeval.fixture import LocalGateway

    if _GATEWAY not in config.stash:
        config.stash[_GATEWAY] = LocalGateway()
        config.add_cleanup(config.stash[_GATEWAY].close)
    return config.stash[_GATEWAY]


def _point_at(gateway: "LocalGateway", patch: pytest.MonkeyPatch) -> None:
    for name, value in gateway.variables().items():
        patch.setenv(name, value)
