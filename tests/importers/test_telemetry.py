"""OpenTelemetry spans and LiteLLM logs."""

import json

import pytest

from cacheeval.importers import otel
from support.logs import (
    CHAT_USAGE,
    SPAN_USAGE,
    START,
    claude_usage,
    clean,
    counts,
    litellm,
    otlp,
    read,
    save,
    span,
    when,
)

ONE = (1000, 800, 0, 50)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.json"


class TestSpans:
    @pytest.mark.parametrize(
        "names",
        [
            "gen_ai.usage. input_tokens cache_read.input_tokens cache_creation.input_tokens output_tokens",
            "gen_ai.usage. input_tokens cache_read.input_tokens cache_write.input_tokens output_tokens",
            "gen_ai.usage. prompt_tokens cache_read_input_tokens cache_creation_input_tokens"
            " completion_tokens",
            "llm.token_count. prompt prompt_details.cache_read prompt_details.cache_write completion",
        ],
    )
    def test_each_spelling_is_read(self, log, names):
        prefix, *endings = names.split()
        attributes = {prefix + end: n for end, n in zip(endings, (1000, 800, 190, 50), strict=True)}
        assert counts(clean(save(log, otlp(span("01", operation=None, **attributes))))) == [
            (1000, 800, 190, 50)
        ]

    def test_a_span_gives_its_identity_and_times(self, log):
        named = {
            "gen_ai.provider.name": "aws.bedrock",
            "gen_ai.conversation.id": "c",
            "gen_ai.response.model": "m",
        }
        first_chunk = {"gen_ai.response.time_to_first_chunk": 0.25}
        [call] = clean(save(log, otlp(span("01", usage=SPAN_USAGE, **named, **first_chunk))))
        assert (call.provider, call.conversation, call.model, call.agent_version) == ("aws", "c", "m", "1.2")
        assert (call.at, call.duration_s) == pytest.approx((START, 2))
        assert (call.first_event_s, call.ttft_s) == (0.25, None)

    def test_an_agents_totals_and_embeddings_are_no_calls(self, log):
        others = [
            span("0a", operation="invoke_agent", usage=SPAN_USAGE),
            span("0b", operation="embeddings", usage=SPAN_USAGE),
        ]
        assert counts(clean(save(log, otlp(span("01", "0a", usage=SPAN_USAGE), *others)))) == [ONE]
        calls, [problem] = read(save(log, otlp(*others)))
        assert (calls, "totals" in problem.cause) == ([], True)

    @pytest.mark.parametrize(
        ("inner", "outer"),
        [(SPAN_USAGE, {"input_tokens": 1000}), ({"input_tokens": 1000}, SPAN_USAGE), (None, SPAN_USAGE)],
    )
    def test_a_call_reported_by_two_layers_counts_once_with_its_cache_use(self, log, inner, outer):
        lines = [
            otlp(span("03", "0B", usage=inner)),
            otlp(span("0b", "01", operation=None), span("01", usage=outer)),
        ]
        assert counts(clean(save(log, *lines))) == [ONE]

    def test_a_sub_agent_under_a_calls_tool_does_not_replace_that_call(self, log):
        spans = [span("03", "02", usage=SPAN_USAGE, start=1), span("02", "01", operation="execute_tool")]
        calls = clean(save(log, otlp(*spans, span("01", usage={"input_tokens": 7}))))
        assert counts(calls) == [(7, None, 0, None), ONE]

    def test_a_span_exported_twice_counts_once(self, tmp_path):
        for name in ("a.json", "b.json"):
            save(tmp_path / name, otlp(span("01", usage=SPAN_USAGE)))
        assert counts(clean(tmp_path)) == [ONE]

    def test_an_input_without_its_cache_is_flagged_unless_the_sum_proves_it(self, log):
        usage = SPAN_USAGE | {"input_tokens": 200}
        calls, [problem] = read(
            save(log, otlp(span("01", usage=usage)), otlp(span("02", usage=usage | {"total_tokens": 1050})))
        )
        assert counts(calls) == [(200, 800, 0, 50), ONE]
        assert (problem.line, "impossible usage" in problem.cause) == (1, True)

    def test_a_failed_call_has_a_fault_and_no_usage(self, log):
        [call] = clean(
            save(log, otlp(span("01", **{"error.type": "RateLimitError"}) | {"status": {"code": 2}}))
        )
        assert (call.fault, call.usage) == ("rate_limit", None)

    def test_the_console_exporters_objects_are_read(self, log):
        def printed(name):
            attributes = {f"gen_ai.usage.{key}": value for key, value in SPAN_USAGE.items()}
            context = {"trace_id": "0x1", "span_id": name}
            return json.dumps({"context": context, "start_time": when(0), "attributes": attributes}, indent=4)

        assert counts(clean(save(log, printed("0x1"), printed("0x2")))) == [ONE, ONE]

    def test_a_long_export_is_given_out_as_it_is_read(self, log, monkeypatch):
        monkeypatch.setattr(otel, "_OPEN_SPANS", 5)
        traces = [
            [span(*ids, usage=SPAN_USAGE, trace=str(n), start=n) for ids in (("02", "01"), ("01",))]
            for n in range(20)
        ]
        calls = clean(save(log, *(otlp(*spans) for spans in traces)))
        assert [round(call.at - START) for call in calls] == list(range(20))


class TestLiteLlm:
    @pytest.mark.parametrize(
        "fields",
        [
            {},
            {"call_type": "a_new_kind", "startTime": START * 1000},
            {
                "metadata": json.dumps({"usage_object": CHAT_USAGE}),
                "cache_hit": "False",
                "startTime": when(0),
            },
            {
                "metadata": None,
                "hidden_params": {"usage_object": CHAT_USAGE},
                "response": "redacted-by-litellm",
            },
            {"metadata": {"usage_object": {"prompt_tokens": 1000}}, "response": {"usage": CHAT_USAGE}},
            {
                "metadata": {},
                "response": {"usage": claude_usage(200, 800, 0)},
                "call_type": "anthropic_messages",
            },
        ],
    )
    def test_cache_counts_are_found_wherever_they_are(self, log, fields):
        [call] = clean(save(log, litellm("a", **fields)))
        assert (counts([call]), call.at) == ([ONE], START)

    def test_mirrored_write_counts_are_one_count_within_the_input(self, log):
        details = {"cached_tokens": 800, "cache_write_tokens": 190, "cache_creation_tokens": 190}
        row = litellm("a", metadata={"usage_object": CHAT_USAGE | {"prompt_tokens_details": details}})
        assert counts(clean(save(log, row))) == [(1000, 800, 190, 50)]

    def test_without_a_usage_object_reads_are_unknown(self, log):
        assert counts(clean(save(log, litellm("a", metadata={})))) == [(1000, None, 0, 50)]

    def test_its_own_response_cache_and_embeddings_are_no_calls(self, log):
        rows = [
            litellm("a", cache_hit=True),
            litellm("b", cache_hit="True"),
            litellm("c", call_type="aembedding", completion_tokens=0),
        ]
        assert clean(save(log, *rows)) == []

    def test_a_repeated_row_counts_once_and_a_retry_again(self, log):
        failed = litellm(
            "a", status="failure", metadata={}, error_information={"error_code": "429"}, error_str="PRIVATE"
        )
        calls = clean(save(log, json.dumps([failed, litellm("a"), litellm("a")], indent=2)))
        assert [(call.status, call.fault) for call in calls] == [(429, "rate_limit"), (200, None)]
        assert counts(calls) == [None, ONE]

    def test_a_first_chunk_at_the_very_end_is_unknown(self, log):
        rows = [litellm("a", stream=True), litellm("b", stream=True, completionStartTime=START + 0.5)]
        assert [(c.first_event_s, c.duration_s) for c in clean(save(log, *rows))] == [(None, 2), (0.5, 2)]
