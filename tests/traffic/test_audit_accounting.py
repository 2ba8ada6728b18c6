"""Thirteen ways to miscount a cache, one test each, through `audit` itself."""

import json

import pytest

from support.audits import audit, audited, tokens, with_calls
from support.logs import (
    MODEL,
    REQUEST,
    answer,
    claude,
    claude_usage,
    codex_count,
    codex_opening,
    exchange,
    litellm,
    save,
)

OPENAI = "https://api.openai.com/v1/chat/completions"


def chat(usage, url=OPENAI, model="gpt-4.1", **fields):
    request, response = REQUEST | {"model": model}, {"model": model, "choices": [], "usage": usage}
    return exchange(url=url, request_body=json.dumps(request), response_body=json.dumps(response), **fields)


def message(usage, model=MODEL):
    return exchange(request_body=json.dumps(REQUEST | {"model": model}), response_body=answer(usage))


def stream(opening, *deltas, ended=True):
    events = [{"type": "message_start", "message": {"model": MODEL, "content": [], "usage": opening}}]
    events += [{"type": "message_delta", "delta": {}, "usage": usage} for usage in deltas]
    events += [{"type": "message_stop"}] * ended
    return exchange(response_body="".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events))


@pytest.fixture
def log(tmp_path):
    return lambda *records: save(tmp_path / "log.jsonl", *records)


def millionths(dollars):
    return pytest.approx(dollars / 1e6)


def test_cached_tokens_are_not_added_to_an_input_that_holds_them(log):
    usage = {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 800}}
    totals = audited(log(chat(usage)))["totals"]
    assert tokens(totals) == (1000, 800, 0, 50)
    assert totals["cost_usd"] == millionths(200 * 2 + 800 * 0.5 + 50 * 8)


def test_cached_tokens_are_added_to_an_input_that_leaves_them_out(log):
    assert tokens(audited(log(message(claude_usage(200, 800, 300))))["totals"]) == (1300, 800, 300, 50)


def test_a_providers_own_cache_field_is_read_and_an_absent_one_is_unknown(log, tmp_path):
    plain = {"prompt_tokens": 1000, "completion_tokens": 5}
    own = chat(plain | {"prompt_cache_hit_tokens": 640}, "https://api.deepseek.com/chat/completions")
    result, calls = with_calls(tmp_path, log(own, chat(plain, "http://127.0.0.1:9/v1/chat/completions")))
    assert [tokens(call) for call in calls] == [(1000, 640, 0, 5), (1000, None, None, 5)]
    assert (result["totals"]["token_hit_rate"], result["coverage"]["without_cache_counts"]) == (0.64, 1)


def test_reads_are_priced_at_their_own_rate(log):
    result = audited(log(message(claude_usage(100, 9000, 0, 10))))
    assert result["totals"]["cost_usd"] == millionths(100 * 3 + 9000 * 0.3 + 10 * 15)
    assert result["bill"]["saved_usd"] == millionths(9000 * 2.7)


@pytest.mark.parametrize("output", [50, None])
def test_a_missing_price_is_unknown_and_passes_no_cost_gate(log, output):
    path = log(claude("a"), claude("b", claude_usage(output=output), model="house-model"))
    result = audited(path)
    assert result["totals"]["cost_usd"] is None
    assert result["bill"]["unpriced_models"] == {"house-model": 1}
    assert result["bill"]["priced_usd"] == millionths(10 * 3 + 800 * 0.3 + 190 * 3.75 + 50 * 15)
    gated = audit(path, "--threshold", "cost_per_success_usd.max=100")
    assert gated.status == 3
    assert "Cost unknown: the 1 call with a price cost $0.00173" in gated.text
    assert "house-model (1 call)" in gated.text


def test_each_write_is_priced_by_its_lifetime(log):
    split = {"ephemeral_5m_input_tokens": 400, "ephemeral_1h_input_tokens": 600}
    result = audited(log(message(claude_usage(0, 0, 1000, 0, cache_creation=split))))
    assert tokens(result["totals"]) == (1000, 0, 1000, 0)
    assert result["totals"]["cost_usd"] == millionths(400 * 3.75 + 600 * 6)
    assert result["bill"]["saved_usd"] == millionths(-(400 * 0.75 + 600 * 3))


@pytest.mark.parametrize("plain", [0, 1000])
def test_the_whole_prompt_picks_the_long_context_tier_for_every_bucket(log, plain):
    result = audited(log(message(claude_usage(plain, 240_000, 9000, 100), "claude-sonnet-4-5")))
    assert result["totals"]["cost_usd"] == millionths(plain * 6 + 240_000 * 0.6 + 9000 * 7.5 + 100 * 22.5)
    assert result["bill"]["uncached_usd"] == millionths((plain + 249_000) * 6 + 100 * 22.5)


def test_a_streams_running_totals_are_not_summed(log):
    running = stream(claude_usage(output=1), claude_usage(output=20), claude_usage(output=50))
    assert tokens(audited(log(running))["totals"]) == (1000, 800, 190, 50)


def test_a_streams_usage_is_merged_field_by_field(log):
    scattered = stream(claude_usage(output=1), {"output_tokens": 50, "cache_read_input_tokens": None})
    assert tokens(audited(log(scattered))["totals"]) == (1000, 800, 190, 50)


def test_absent_usage_is_counted_and_not_taken_for_free(log, tmp_path):
    path = log(stream(claude_usage(output=1), ended=False), chat(None))
    result, calls = with_calls(tmp_path, path)
    assert [tokens(call) for call in calls] == [(1000, 800, 190, None), (None,) * 4]
    assert calls[1]["cost_usd"] is None
    assert (result["totals"]["calls_missing_usage"], result["bill"]["incomplete"]) == (2, True)
    assert "as reported" in audit(path).text
    assert audited(log(chat(None)))["totals"]["cost_usd"] is None


def test_each_upstream_call_counts_once_and_a_retry_again(tmp_path):
    save(tmp_path / "claude/first.jsonl", claude("a"), claude("a"), claude("b", second=1))
    save(tmp_path / "claude/fork.jsonl", claude("a", session="s2"), claude("c", second=2, session="s2"))
    save(tmp_path / "codex.jsonl", *codex_opening("c"), *[codex_count(1000, 1000)] * 2)
    save(tmp_path / "retried.jsonl", exchange(), exchange())
    totals = audited(tmp_path, tmp_path / "claude")["totals"]
    assert (totals["calls"], totals["input_tokens"]) == (6, 6000)


def test_the_hit_rate_is_reads_over_the_whole_input(log):
    totals = audited(log(claude("a", claude_usage(1, 0, 999)), claude("b", claude_usage(1, 999, 8000))))[
        "totals"
    ]
    assert (totals["token_hit_rate"], totals["request_hit_rate"]) == (0.0999, 0.5)


def test_a_replayed_response_is_no_provider_use(tmp_path):
    usage = {"prompt_tokens": 1000, "completion_tokens": 50}
    replayed = chat(usage, response_headers={"X-OpenRouter-Cache-Status": "HIT"})
    save(tmp_path / "proxy.jsonl", litellm("a"), litellm("b", cache_hit=True))
    save(tmp_path / "router.jsonl", replayed)
    totals = audited(tmp_path)["totals"]
    assert (totals["calls"], totals["input_tokens"], totals["ttft_ms"]["n"]) == (1, 1000, 0)
