"""List prices that are kept between runs must be those that genai-prices would give."""

import itertools
import sys
from datetime import UTC, datetime, timedelta

import pytest
from genai_prices import data_snapshot
from genai_prices.data import providers

from cacheeval.pricing import catalogue, compiled

MODEL = "claude-sonnet-4-6"


@pytest.fixture
def next_run(tmp_path, monkeypatch):
    """Looks a model up as a new process would, in which genai-prices is not yet imported."""
    monkeypatch.setattr(compiled, "FOLDER", tmp_path)
    monkeypatch.setattr(compiled, "_written", itertools.repeat(0))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    compiled._sources()

    def find(model, provider=""):
        with monkeypatch.context() as patch:
            patch.delitem(sys.modules, "genai_prices")
            patch.setattr(catalogue, "is_bundled", lambda: True)
            return compiled.find(model, provider)

    return find


def test_every_kept_price_is_the_listed_one_on_any_day_and_tier(next_run):
    moments = [datetime(2025, 1, 1, 3, tzinfo=UTC) + timedelta(days=23 * n, hours=5 * n) for n in range(36)]
    kinds = set()
    for provider in providers:
        if provider.id in ("anthropic", "openai", "google", "deepseek"):
            for model in provider.models:
                listed, kept = next_run(model.id, provider.id), next_run(model.id, provider.id)
                kinds.add(type(kept))
                if listed is None:
                    assert kept is None
                    continue
                assert (kept.context_window, kept.steady_s) == (listed.context_window, listed.steady_s)
                asked = [(moment, "", False) for moment in moments] + [(moments[-1], "batch", True)]
                assert [kept.card(*each) for each in asked] == [listed.card(*each) for each in asked]
    assert kinds >= {compiled.Schedule, catalogue.Listing}  # Prices by the hour are never kept.


def test_a_price_is_looked_up_again_after_an_upgrade_or_damage(next_run, tmp_path, monkeypatch):
    next_run(MODEL)
    assert isinstance(next_run(MODEL), compiled.Schedule)
    monkeypatch.setattr(compiled, "_sources", lambda: [(1, 1)])
    assert isinstance(next_run(MODEL), catalogue.Listing)
    (saved,) = tmp_path.iterdir()
    saved.write_bytes(saved.read_bytes()[:-9])
    assert isinstance(next_run(MODEL), catalogue.Listing)


def test_a_programs_own_price_data_is_used_and_never_kept(next_run, tmp_path):
    next_run(MODEL)
    data_snapshot.set_custom_snapshot(data_snapshot.DataSnapshot([], from_auto_update=False))
    try:
        assert compiled.find(MODEL, "") is None
    finally:
        data_snapshot.set_custom_snapshot(None)
    assert isinstance(next_run(MODEL), compiled.Schedule)
