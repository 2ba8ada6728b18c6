"""Real recorded traffic. `pytest -s -k estimate` prints the table in docs/measurements.md."""

import re
from collections import Counter, defaultdict
from statistics import median, quantiles

import pytest

from cacheeval.core.errors import UnreadableError
from cacheeval.core.exchange import Call
from cacheeval.dialects import CallReader, Edits, Held, find_endpoint
from cacheeval.dialects.tokens import sizes_for
from support.dialects import digests, read, recorded


@pytest.fixture(scope="module")
def outcomes(shared):
    """(recording, exchange, a call or None or the refusal) for every exchange."""
    found = []
    for path in sorted((shared / "corpus" / "exchanges").glob("*/*.jsonl")):
        reader = CallReader()
        for exchange in recorded(path):
            try:
                found.append((path.stem, exchange, reader.read(exchange)))
            except UnreadableError as error:
                found.append((path.stem, exchange, error))
    return found


@pytest.fixture(scope="module")
def calls(outcomes):
    return [row for row in outcomes if isinstance(row[2], Call)]


def test_only_the_broken_exchanges_are_refused(outcomes, calls):
    assert len(outcomes) == 3092
    assert Counter(str(outcome) for _, _, outcome in outcomes if isinstance(outcome, UnreadableError)) == {
        "the request is empty": 2,
        "the request is not valid JSON": 1,
        "the response is not valid JSON": 1,
    }
    assert Counter(call.dialect for _, _, call in calls) == {
        "anthropic": 644,
        "openai-chat": 1227,
        "openai-responses": 451,
        "gemini": 440,
        "gemini-interactions": 19,
        "bedrock-converse": 197,
        "bedrock-invoke": 58,
    }
    for _, exchange, outcome in outcomes:
        if outcome is None:
            assert exchange.method != "POST" or re.search("[tT]okens|cachedContents", exchange.url)


def test_faults_are_exactly_the_failed_requests(calls):
    assert [name for name, exchange, call in calls if (call.fault is None) != (exchange.status == 200)] == []


def test_usage_is_missing_only_where_the_provider_sent_none(calls):
    silent = [exchange for _, exchange, call in calls if call.usage is None and call.status == 200]
    assert len(silent) == 21
    reported = re.compile(rb'"(prompt_tokens|promptTokenCount|inputTokens|input_tokens)": ?[1-9]')
    assert not any(reported.search(exchange.response_body) for exchange in silent)


def test_tokens_add_up_to_the_providers_own_totals(calls):
    stated_total = re.compile(rb'"(?:total_tokens|totalTokens|totalTokenCount)": ?(\d+)')
    checked, wrong = 0, []
    for name, exchange, call in calls:
        totals = set(map(int, stated_total.findall(exchange.response_body)))
        if call.usage and totals and not call.creates_object:
            checked += 1
            if call.usage.total + (call.usage.output or 0) not in totals:
                wrong.append((name, call.usage, totals))
    assert checked > 2000
    assert wrong == []


def test_a_compaction_pass_holds_writes_that_the_top_level_omits(calls):
    usages = [call.usage for name, _, call in calls if "compaction_usage_with_cache" in name]
    assert 55_096 in [usage.written for usage in usages]
    assert all(usage.total == sum(one.total for one in usage.passes) for usage in usages)


def test_claude_codes_billing_line_stays_a_block_of_its_own(calls):
    prompts = [call.prompt for name, _, call in calls if name.startswith("claude-agent-sdk")]
    lines = [b for p in prompts for b in p.blocks if b.text.startswith("x-anthropic-billing-header:")]
    assert {block.path for block in lines} == {"system[0]"}
    assert len({block.digest for block in lines}) > 1


def test_claude_streams_take_the_final_input_count_and_keep_the_hour_lifetime(calls):
    claude = [(exchange, call) for _, exchange, call in calls if call.dialect == "anthropic" and call.usage]
    revised = 0
    for exchange, call in claude:
        stated = re.findall(rb'"input_tokens": ?(\d+)', exchange.response_body)
        if call.prompt.stream and len(set(stated)) > 1 and b'"iterations"' not in exchange.response_body:
            revised += 1
            assert call.usage.plain == int(stated[-1])
    assert revised >= 4
    hour = re.compile(rb'"ephemeral_1h_input_tokens": ?[1-9]')
    assert [3600 in c.usage.writes for _, c in claude] == [
        bool(hour.search(e.response_body)) for e, _ in claude
    ]


def test_impossible_usage_is_kept_as_reported(calls):
    (usage,) = [call.usage for _, _, call in calls if call.usage and not call.usage.consistent]
    assert (usage.total, usage.read, usage.written) == (2168, 2161, 2161)


def test_reads_keep_each_providers_own_granularity(calls):
    reading = [call for _, _, call in calls if call.usage and call.usage.read]
    uneven = {call.model for call in reading if call.provider == "openai" and call.usage.read % 128}
    assert uneven and all(model.startswith("gpt-5.6") for model in uneven)
    assert {"x-ai", "deepseek", "mistral"} <= {call.provider for call in reading if call.usage.read < 1024}


def test_a_background_response_is_billed_once_however_often_it_is_fetched(calls):
    billed = [call.reply.id for name, _, call in calls if "background_mode" in name and call.usage]
    assert len(billed) == len(set(billed)) == 4


def test_every_real_request_takes_a_nonce_and_a_probe(calls):
    for name, exchange, call in calls:
        if call.status == 200 and call.prompt and not call.creates_object and not call.prompt.compacts:
            dialect = find_endpoint("POST", exchange.url).dialect
            plain = read(exchange.url, exchange.request_body)
            cold = read(*dialect.rewrite(exchange.url, exchange.request_body, Held(), Edits("NONCE")))
            assert plain.partial or any("NONCE" in block.text for block in cold.blocks[:4]), name
            probe = read(
                *dialect.rewrite(exchange.url, exchange.request_body, Held(), Edits(discard_reply=True))
            )
            assert probe.stream, name
            assert digests(probe) == [b.digest for b in plain.blocks if b.kind != "thinking"] or (
                digests(probe) == digests(plain)
            ), name


def test_token_estimates_are_close_to_reported_counts(calls):
    errors = defaultdict(dict)
    for _, _, call in calls:
        prompt, usage = call.prompt, call.usage
        if not prompt or not usage or usage.passes or prompt.partial or call.creates_object:
            continue
        kinds = Counter(block.kind for block in prompt.blocks)
        server_tools = kinds["tool"] != sum(not tool.deferred for tool in prompt.tools)
        offered = {tool.name for tool in prompt.tools}
        server_tools |= any(b.kind == "tool" and b.name not in offered for b in prompt.blocks)
        server_tools |= any(block.name.startswith("tool_search_tool_") for block in prompt.blocks)
        if not (server_tools or kinds["media"] or kinds["other"] or "mcp_servers" in prompt.settings):
            error = abs(prompt.tokens - usage.total) / usage.total
            errors[sizes_for(prompt.model).name][tuple(digests(prompt))] = usage.total, error
    for vendor, rows in sorted(errors.items()):
        long = [error for total, error in rows.values() if total >= 1024]
        overall = median(error for _, error in rows.values())
        spread = f"{median(long):.0%} | {quantiles(long)[2]:.0%}"
        print(f"| {vendor} | {len(rows)} | {overall:.0%} | {len(long)} | {spread} |")
        assert overall < 0.35 and median(long) < 0.25, vendor
