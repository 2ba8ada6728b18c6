"""Real recordings, against the providers' counts as plain JSON reading finds them."""

import json
import re

from support.logs import clean, counts, read


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def anthropic(usage):
    passes = usage.get("iterations") or [usage]
    names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    plain, cached, written, output = (sum(one.get(name) or 0 for one in passes) for name in names)
    return plain + cached + written, cached, written, output


def reported(body):
    """The input and read tokens of an unstreamed response, or None."""
    usage = body.get("usage") or body.get("usageMetadata") or {}
    if "prompt_tokens" in usage:
        details = usage.get("prompt_tokens_details") or {}
        audio = details["audio_tokens"] if usage.get("prompt_audio_seconds") else 0  # Mistral's lie outside.
        return usage["prompt_tokens"] + audio, details.get("cached_tokens") or usage.get(
            "num_cached_tokens"
        ) or 0
    if "promptTokenCount" in usage:
        total = usage["promptTokenCount"] + usage.get("toolUsePromptTokenCount", 0)
        return total, usage.get("cachedContentTokenCount", 0)
    if "inputTokens" in usage:
        names = [(f"cache{way}InputTokens", f"cache{way}InputTokenCount") for way in ("Read", "Write")]
        cached, written = (usage.get(converse) or usage.get(nova) or 0 for converse, nova in names)
        return usage["inputTokens"] + cached + written, cached
    if body.get("type") == "message" and usage:
        return anthropic(usage)[:2]
    if "input_tokens" in usage:
        return usage["input_tokens"], (usage.get("input_tokens_details") or {}).get("cached_tokens") or 0
    return None


def test_every_exchange_file_is_read_with_the_providers_counts(shared):
    compared, causes = 0, []
    for path in sorted((shared / "corpus/exchanges").glob("*/*.jsonl")):
        calls, problems = read(path)
        causes += [problem.cause.partition(":")[0] for problem in problems]
        found = iter([(call.usage.total, call.usage.read or 0) for call in calls if call.usage])
        for line in lines(path):
            body = line.get("response_body") or ""
            if line["method"] == "POST" and line["status"] == 200 and body.startswith("{"):
                expected = reported(json.loads(body))
                if expected and expected[0]:
                    assert expected in found, path  # This also advances, so the order is checked.
                    compared += 1
    assert compared > 2000
    assert sorted(causes) == [
        "impossible usage",
        "the request is empty",
        "the request is empty",
        "the request is not valid JSON",
        "the response is not valid JSON",
    ]


def test_every_native_cassette_is_read(shared):
    totals = {}
    for path in sorted((shared / "corpus/native").iterdir()):
        calls, problems = read(path)
        assert [p.cause[:16] for p in problems] == (["impossible usage"] if "openrouter" in path.name else [])
        assert all(call.usage and call.prompt for call in calls)
        totals[path.name] = counts(calls)
    assert (len(totals), sum(map(len, totals.values()))) == (13, 27)
    assert totals["pydantic-ai--test_anthropic_cache_real_api.yaml"][-1][:3] == (1532, 1111, 418)
    assert totals["pydantic-ai--test_bedrock_cache_write_and_read.yaml"][-1][:2] == (1324, 1322)


def test_claude_code_logs(shared):
    calls = 0
    for path in (shared / "corpus/logs").glob("claude-code--*"):
        replies = {x["message"]["id"]: x["message"]["usage"] for x in lines(path) if x["type"] == "assistant"}
        assert counts(clean(path)) == [anthropic(usage) for usage in replies.values()]
        calls += len(replies)
    assert calls == 62


def test_codex_calls_add_up_to_the_logs_own_totals(shared):
    paths = list((shared / "corpus/logs").glob("codex--*"))
    for path in paths:
        totals = [x["payload"]["info"]["total_token_usage"] for x in lines(path) if x["payload"].get("info")]
        last = max(totals, key=lambda total: total["input_tokens"])
        total, cached, _, output = map(sum, zip(*counts(clean(path)), strict=True))
        assert (total, cached, output) == (
            last["input_tokens"],
            last["cached_input_tokens"],
            last["output_tokens"],
        )
    assert len(paths) == 3


def test_gemini_cli_logs(shared):
    paths = list((shared / "corpus/logs").glob("gemini-cli--*"))
    for path in paths:
        tokens = [json.loads(found) for found in re.findall(r'"tokens": ?(\{[^}]*\})', path.read_text())]
        expected = [
            (t["input"], t["cached"], 0, t["total"] - t["input"]) if t["total"] else None for t in tokens
        ]
        assert counts(clean(path)) == expected
    assert len(paths) == 3


def test_spans_and_trajectories(shared):
    expected = {
        "otel--agentevals-jaeger": [(1820, 0, 0, 13), (1956, 1792, 0, 117)],
        "otel--agentevals-otlp": [(2256, 0, 0, 13), (2392, 0, 0, 116)],
        "otel--any-agent": [(269, None, 0, 16), (359, None, 0, 14), (392, None, 0, 46)],
        "atif--inspect_scout-openhands": [(100, None, 0, 50), (120, None, 0, 30)],
        "atif--inspect_scout-terminus": [
            (1700, 0, 0, 420),
            (850, 0, 0, 40),
            (850, 0, 0, 40),
            (850, 0, 0, 30),
        ],
    }
    assert {name: counts(clean(shared / f"corpus/logs/{name}.json")) for name in expected} == expected
