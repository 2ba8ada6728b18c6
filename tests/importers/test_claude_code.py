import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cacheeval.dialects import DIALECTS
from cacheeval.importers import claude_code, find_files, groups
from support.logs import MODEL, START, claude, claude_usage, clean, counts, read, save, when


@pytest.fixture
def log(tmp_path):
    return tmp_path / "projects/app/s1.jsonl"


def user(**fields):
    return {"type": "user", "sessionId": "s1", "timestamp": when(0), "message": {"content": "hi"}} | fields


def test_the_input_is_plain_plus_read_plus_written(log):
    split = {"ephemeral_5m_input_tokens": 90, "ephemeral_1h_input_tokens": 100}
    [call] = clean(save(log, user(), claude("m1", claude_usage(cache_creation=split), second=7)))
    assert counts([call]) == [(1000, 800, 190, 50)]
    assert call.usage.writes == {300: 90, 3600: 100}
    assert (call.model, call.at, call.conversation, call.agent_version) == (MODEL, START + 7, "s1", "2.1.0")
    assert call.file == str(log)


def test_a_reply_on_several_lines_counts_once_with_its_final_output(log):
    first, last = claude("m1", claude_usage(output=1)), claude("m1", claude_usage(output=70), second=30)
    calls = clean(save(log, first, user(), claude("m2"), last, first))
    assert counts(calls) == [(1000, 800, 190, 70), (1000, 800, 190, 50)]
    assert calls[0].at == START


def test_a_null_count_is_unknown_and_erases_nothing(log):
    lines = [claude("m1"), claude("m1", claude_usage(None, None, None, 60))]
    lines += [claude("m2", claude_usage(output=None)), claude("m3", claude_usage(5, None, None))]
    lines += [claude("m4", claude_usage(None, None, None, None)), claude("m5", claude_usage(0, 0, 0, 0))]
    expected = [(1000, 800, 190, 60), (1000, 800, 190, None), (5, None, 0, 50), None, None]
    assert counts(clean(save(log, *lines))) == expected


def test_a_negative_count_is_flagged(log):
    calls, [problem] = read(save(log, claude("m1", claude_usage(plain=-10))))
    assert (counts(calls), problem.line) == ([(980, 800, 190, 50)], 1)


def test_messages_made_locally_are_no_calls(log):
    lines = [claude("m1", model="<synthetic>"), claude("m2", isApiErrorMessage=True)]
    assert clean(save(log, {"type": "summary", "leafUuid": "x"}, *lines)) == []


def test_a_compaction_pass_is_counted_where_the_top_level_omits_it(log):
    passes = [claude_usage(5, 0, 55_096, 100, type="compaction"), claude_usage(20, 0, 0, 9, type="message")]
    calls = clean(save(log, claude("m1", claude_usage(20, 0, 0, 9, iterations=passes))))
    assert counts(calls) == [(55_121, 0, 55_096, 109)]


def test_the_first_call_after_a_compaction_is_marked_once(log):
    boundary = {"type": "system", "subtype": "compact_boundary", "sessionId": "s1", "uuid": "b"}
    summary = user(isCompactSummary=True, uuid="c")
    lines = [claude("m1"), boundary, summary, claude("m2"), boundary, summary, claude("m2"), claude("m3")]
    assert [call.event for call in clean(save(log, *lines))] == ["", "compaction", ""]


def test_each_sub_agent_is_a_conversation(log):
    inline = [user(isSidechain=True, uuid=name) for name in "ab"]
    inline += [claude(f"m{p}", isSidechain=True, parentUuid=p, uuid=p + "1") for p in ("a", "b", "a1")]
    save(log, claude("m1"), *inline, claude("m2"))
    save(log.parent / "s1/subagents/agent-x.jsonl", claude("m3", isSidechain=True, agentId="x"))
    assert [call.conversation for call in clean(log.parent)] == ["s1", "s1/a", "s1/b", "s1/a", "s1", "s1/x"]


def test_a_side_file_does_not_take_its_parents_reply(log):
    side = {"isSidechain": True, "agentId": "btw", "requestId": "new"}
    copy = claude("m2", claude_usage(read=7), **side)
    side_file = save(log.parent / "s1/subagents/agent-btw.jsonl", copy, claude("m3", **side))
    save(log, claude("m1", second=1), claude("m2"))
    calls = clean(side_file, log)
    assert counts(calls) == [(1000, 800, 190, 50)] * 3
    assert [(call.conversation, call.event) for call in calls] == [("s1", ""), ("s1", ""), ("s1/btw", "fork")]


def test_a_resumed_session_goes_on_and_a_fork_stands_apart(log):
    def session(name, *replies):
        return save(log.with_stem(name), *(claude(reply, session=name) for reply in replies))

    files = [session("s1", "m1", "m2"), session("b", "m1", "m2", "m3"), session("a", "m1", "m2", "m4")]
    for age, file in enumerate(files):
        os.utime(file, (age, age))
    seen = [(call.conversation, call.event) for call in clean(log.parent)]
    assert seen == [("s1", ""), ("s1", ""), ("s1", "resume"), ("a", "fork")]


def test_projects_are_read_apart_unless_one_holds_a_copy(log, tmp_path):
    save(log, claude("m1"))
    save(tmp_path / "backup/s1.jsonl", claude("m1"))
    save(tmp_path / "projects/other/s2.jsonl", claude("m2", session="s2"))
    assert sorted(map(len, groups(find_files([tmp_path])))) == [1, 2]
    assert len(clean(tmp_path)) == 2


def test_a_streams_output_comes_from_its_result_or_is_unknown(log):
    def streamed(name):
        return {
            "type": "assistant",
            "session_id": "s",
            "message": claude(name, claude_usage(output=1))["message"],
        }

    opening = {"type": "system", "subtype": "init", "session_id": "s"}
    result = {"type": "result", "session_id": "s", "usage": claude_usage(20, 1600, 380, 300)}
    calls = clean(save(log, opening, streamed("m1"), streamed("m2"), result, streamed("m3")))
    assert [call.usage.output for call in calls] == [1, 299, None]


def test_a_long_session_is_given_out_as_it_is_read(log, monkeypatch):
    monkeypatch.setattr(claude_code, "_OPEN_REPLIES", 2)
    lines = [claude(f"m{n}", claude_usage(output=out), second=n) for n in range(20) for out in (1, 9)]
    calls = clean(save(log, *lines, lines[0]))
    assert [(call.at - START, call.usage.output) for call in calls] == [(n, 9) for n in range(20)]


def test_half_an_emoji_costs_no_call(log):
    assert len(clean(save(log, claude("m1", cut="\ud83d")))) == 1


maybe_count = st.none() | st.integers(0, 3)
passes = st.builds(
    claude_usage,
    st.integers(1, 3),
    maybe_count,
    maybe_count,
    maybe_count,
    cache_creation=st.none()
    | st.fixed_dictionaries({f"ephemeral_{ttl}_input_tokens": maybe_count for ttl in ("5m", "1h")}),
)
extras = st.fixed_dictionaries(
    {},
    optional={
        "service_tier": st.sampled_from(["standard", "batch"]),
        "speed": st.sampled_from(["standard", "fast"]),
        "inference_geo": st.sampled_from(["", "us", "not_available"]),
    },
)


@given(passes, extras, st.booleans(), st.sampled_from(["end_turn", "refusal"]))
def test_usage_is_read_as_the_dialect_reads_it(tmp_path, usage, extra, iterated, stop):
    line = claude("m1", usage | extra | ({"iterations": [usage | {"type": "message"}]} if iterated else {}))
    line["message"]["stop_reason"] = stop
    [call], _ = read(save(tmp_path / "s.jsonl", line))
    assert call.usage == DIALECTS["anthropic"].response(line["message"]).usage
