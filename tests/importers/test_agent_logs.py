"""Codex, Gemini CLI and ATIF."""

import json

import pytest
import zstandard

from support.logs import (
    GEMINI_OPENING,
    START,
    atif,
    atif_step,
    clean,
    codex,
    codex_count,
    codex_opening,
    counts,
    gemini,
    read,
    save,
)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.jsonl"


def totals(calls):
    return [call.usage and call.usage.total for call in calls]


class TestCodex:
    def test_a_call_counts_only_when_the_total_moves(self, log):
        empty = codex("event_msg", type="token_count", info=None)
        events = [codex_count(1000, 1000), codex_count(1000, 1000, 5), empty, codex_count(2000, 1000, 9)]
        calls = clean(save(log, *codex_opening("c1"), empty, *events))
        assert counts(calls) == [(1000, 500, 0, 100)] * 2
        assert {(c.model, c.provider, c.conversation, c.agent_version) for c in calls} == {
            ("gpt-5.5", "openai", "c1", "0.177.4")
        }

    def test_writes_and_reasoning_are_parts_of_the_input_and_output(self, log):
        event = codex_count(1000, 1000, cache_write_input_tokens=300, reasoning_output_tokens=60)
        [call] = clean(save(log, *codex_opening("c1"), event))
        assert (call.usage.plain, call.usage.writes, call.usage.output) == (200, {1800: 300}, 100)

    def test_totals_alone_give_each_calls_share(self, log):
        events = [codex_count(1000, None), codex_count(3000, None), codex_count(500, None)]
        assert totals(clean(save(log, *codex_opening("c1"), *events))) == [1000, 2000, 500]

    def test_the_model_in_force_and_compactions_are_followed(self, log):
        between = [codex("turn_context", model="gpt-6"), codex("compacted"), codex_count(1000, 30)]
        events = [codex_count(1000, 1000), *between, codex_count(1200, 200), codex_count(1500, 300)]
        seen = [(call.model, call.event) for call in clean(save(log, *codex_opening("c1"), *events))]
        assert seen == [("gpt-5.5", ""), ("gpt-6", "compaction"), ("gpt-6", "")]

    def test_a_slow_tool_delays_the_next_call_and_not_its_own(self, log):
        lines = [
            codex("response_item", 3, type="function_call"),
            codex("response_item", 900, type="function_call_output"),
        ]
        lines += [codex_count(1000, 1000, 900), codex_count(2000, 1000, 905)]
        assert [call.at - START for call in clean(save(log, *codex_opening("c1"), *lines))] == [3, 905]

    @pytest.mark.parametrize(
        "meta",
        [
            {"forked_from_id": "parent"},
            {"source": {"subagent": {"thread_spawn": {"parent_thread_id": "parent"}}}},
        ],
    )
    def test_a_childs_copy_of_its_parent_is_dropped(self, tmp_path, meta):
        shared = [codex_count(1000, 1000), codex_count(3000, 2000)]
        save(tmp_path / "b/parent.jsonl", *codex_opening("parent"), *shared, codex_count(6000, 3000))
        save(
            tmp_path / "a/child.jsonl", *codex_opening("child", 60, **meta), *shared, codex_count(7000, 4000)
        )
        calls = clean(tmp_path)
        assert totals(calls) == [1000, 2000, 3000, 4000]
        assert (calls[-1].conversation, calls[-1].event) == ("child", "fork")

    def test_ordinals_mark_a_copy_without_the_parents_file(self, log):
        opening = codex_opening("child", forked_from_id="gone", subagent_history_start_ordinal=5)
        assert totals(
            clean(save(log, *opening, codex_count(1000, 1000, 0, 4), codex_count(3000, 2000, 0, 5)))
        ) == [2000]

    def test_forks_of_an_absent_parent_count_its_calls_once(self, tmp_path):
        copied = [*codex_opening("gone"), codex_count(1000, 1000)]
        for name, last in (("a", 2000), ("b", 3000)):
            save(
                tmp_path / name,
                *codex_opening(name, forked_from_id="gone"),
                *copied,
                codex_count(1000 + last, last),
            )
        assert totals(clean(tmp_path)) == [1000, 2000, 3000]

    def test_unrelated_sessions_with_equal_counts_both_count(self, tmp_path):
        for name in "ab":
            save(tmp_path / name, *codex_opening(name), codex_count(1000, 1000))
        assert totals(clean(tmp_path)) == [1000, 1000]

    def test_a_compressed_rollout_is_read_unless_the_plain_one_is_there(self, log):
        save(log, *codex_opening("c1"), codex_count(1000, 1000))
        log.with_suffix(".jsonl.zst").write_bytes(zstandard.compress(log.read_bytes()))
        save(log, *codex_opening("c1"), codex_count(2000, 2000))
        assert totals(clean(log.parent)) == [2000]
        log.unlink()
        assert totals(clean(log.parent)) == [1000]


class TestGeminiCli:
    def test_thoughts_are_output_and_tool_prompts_are_input(self, log):
        tokens = {"input": 1000, "cached": 800, "output": 20, "thoughts": 5, "tool": 7, "total": 1032}
        [call] = clean(save(log, GEMINI_OPENING, gemini("a", tokens=tokens)))
        assert counts([call]) == [(1007, 800, 0, 25)]
        assert (call.model, call.conversation, call.at) == ("gemini-3.8-flash", "g1", START + 1)

    def test_the_last_copy_of_a_message_wins(self, log):
        lines = [
            gemini("a", tokens=None),
            gemini("b", 5),
            gemini("a", 1),
            gemini("a", 2),
            gemini("b", tokens=None),
        ]
        assert totals(clean(save(log, GEMINI_OPENING, *lines))) == [2, 5]

    def test_calls_dropped_from_the_history_were_still_paid_for(self, log):
        replaced = {"$set": {"messages": [gemini("a", 1), gemini("d", 4)]}}
        lines = [
            gemini("a", 1),
            gemini("b", 2),
            {"$rewindTo": "b"},
            gemini("c", 3),
            replaced,
            {"$set": {"summary": ""}},
        ]
        assert totals(clean(save(log, GEMINI_OPENING, *lines))) == [1, 2, 3, 4]

    def test_null_or_zero_tokens_are_missing_usage(self, log):
        zeros = dict.fromkeys(("input", "cached", "output", "thoughts", "tool", "total"), 0)
        lines = [gemini("a", tokens=None), gemini("b", tokens=zeros), {"id": "c", "type": "info"}]
        assert counts(clean(save(log, GEMINI_OPENING, *lines))) == [None, None]

    def test_a_session_in_both_the_older_and_newer_form_counts_once(self, log):
        save(log.with_suffix(".json"), json.dumps(GEMINI_OPENING | {"messages": [gemini("a", 1)]}, indent=2))
        save(log, GEMINI_OPENING, gemini("a", 1), gemini("b", 2))
        assert totals(clean(log.parent)) == [1, 2]


class TestAtif:
    @pytest.mark.parametrize("name", ["cache_creation_input_tokens", "cache_write_input_tokens"])
    def test_writes_come_from_extra_and_lie_within_the_input(self, log, name):
        step = atif_step()
        step["metrics"]["extra"] = {name: 190, "cache_creation": {"ephemeral_1h_input_tokens": 100}}
        [call] = clean(save(log, atif({"step_id": 1, "source": "user", "message": ""}, step)))
        assert (call.usage.plain, call.usage.writes) == (10, {300: 90, 3600: 100})
        assert (call.conversation, call.agent_version) == ("t1", "3")

    def test_copied_steps_and_steps_without_a_call_are_left_out(self, log):
        steps = [atif_step(is_copied_context=True), atif_step(llm_call_count=0), atif_step(metrics=None)]
        assert counts(clean(save(log, atif(*steps)))) == [None]

    def test_a_step_that_sums_calls_keeps_its_tokens_and_is_named(self, log):
        calls, [problem] = read(save(log, atif(atif_step(llm_call_count=3))))
        assert counts(calls) == [(1000, 800, 0, 50)]
        assert "sums 3 calls" in problem.cause

    def test_absent_reads_are_unknown_unless_the_totals_count_them(self, log):
        step = atif_step(metrics={"prompt_tokens": 9})
        records = [atif(step), atif(step, final_metrics={"total_cached_tokens": 0})]
        assert [call.usage.read for call in clean(save(log, *records))] == [None, 0]

    def test_a_sub_agent_is_a_conversation_of_its_own(self, log):
        trajectory = atif(atif_step(), subagent_trajectories=[atif(atif_step(model_name="small"))])
        assert [(call.conversation, call.model[:5]) for call in clean(save(log, trajectory))] == [
            ("t1", "claud"),
            ("t1/1", "small"),
        ]
