import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cacheeval.cache.automatic import common_length
from support.prompts import GEMINI, answer, new_cache, prompt, reads, said, system, tool

TEXT = "Keep every test green. " * 2000


def gemini(*blocks, model=GEMINI, **fields):
    return prompt(*blocks, model=model, **fields)


def test_a_timestamp_loses_only_what_follows_it():
    late = [gemini(system(TEXT + time, 10_000), said("q")) for time in ("10:02:11", "10:02:19")]
    early = [gemini(system(time + TEXT, 10_000), said("q")) for time in ("10:02:11", "10:02:19")]
    assert (reads(*late), reads(*early)) == ([0, 9999], [0, 0])


def test_the_closest_text_is_found_among_many_interleaved_ones():
    def version(name, time):
        return gemini(system(f"{TEXT}{name} {TEXT}{time}", 20_000))

    rounds = [version(name, time) for time in "12" for name in range(100, 150)]
    assert min(reads(*rounds)[50:]) >= 19_998


def test_a_similar_text_that_expired_is_not_read():
    assert reads(*(gemini(system(TEXT + time, 10_000)) for time in "12"), gap=301) == [0, 0]


def test_reading_keeps_every_shorter_prefix_alive():
    same = gemini(system("rules", 5000), said("q"))
    assert reads(same, same, same, gemini(system("rules", 5000), said("other")), gap=200)[-1] == 5000


def test_gemini_renders_system_text_before_tools():
    assert reads(*(gemini(tool(name), system("rules", 5000)) for name in ("grep", "edit"))) == [0, 5000]


def test_a_shared_prefix_under_the_minimum_is_explained():
    cache = new_cache()
    assert [cache.serve(gemini(system("rules", 4095), said(text)), 0).read for text in "ab"] == [0, 0]
    assert cache.explain().miss.reason == "minimum"


@pytest.mark.parametrize(("added", "read"), [(500, 17_950), (2049, 17_950), (2050, 20_000)])
def test_gemini_4_reads_the_end_of_the_last_request_only_after_enough_is_added(added, read):
    first = gemini(system("rules", 19_000), said("q", 1000), model="gemini-4-neon")
    assert reads(first, gemini(*first.blocks, answer("a", added), model="gemini-4-neon")) == [0, read]


def test_a_model_without_an_implicit_cache_reads_nothing():
    same = gemini(system("rules", 50_000), model="gemini-2.0-flash")
    assert reads(same, same) == [0, 0]


def test_an_explicit_object_is_read_whole_never_grows_and_is_not_renewed():
    cache, held = new_cache(), system("rules", 5000)
    assert cache.hold("c/1", gemini(held), 0, 600).total == 5000
    request = gemini(held, said("q", 9000), cache_object="c/1", object_blocks=1)
    assert [cache.serve(request, at).read for at in (1, 599, 600)] == [5000, 5000, 0]
    assert cache.explain().miss.reason == "expired"


def test_extending_an_object_bills_only_the_extra_storage():
    cache, held = new_cache(), gemini(system("rules", 5000))
    cache.hold("c/1", held, 0, 3600)
    extended = cache.hold("c/1", held, 1800, 3600)
    assert (extended.total, extended.stored_token_hours) == (0, 2500)


def test_deepseek_stores_a_common_prefix_once_it_has_seen_it_twice():
    blocks = [prompt(system("A", 6400), said(text), model="deepseek-flash") for text in "BCD"]
    inside = [prompt(said(TEXT + text, 6401), model="deepseek-flash") for text in "BCD"]
    assert reads(*blocks) == reads(*inside) == [0, 0, 6400]


def test_deepseek_reads_a_whole_earlier_request():
    first = prompt(system("A", 6400), said("q", 128), model="deepseek-flash")
    assert reads(first, prompt(*first.blocks, answer("a"), model="deepseek-flash")) == [0, 6528]


@pytest.mark.parametrize(("host", "read"), [("llama.cpp", 161), ("sglang", 161), ("vllm", 160)])
def test_engines_have_no_minimum_and_recompute_the_last_token(host, read):
    same = prompt(system("rules", 150), said("q", 12), model="smol")
    assert reads(same, same, host=host) == [0, read]


@given(st.text("ab", max_size=40), st.text("ab", max_size=40))
def test_common_length_agrees_with_the_standard_library(a, b):
    assert common_length(a, b) == len(os.path.commonprefix([a, b]))  # noqa: RUF071


def test_turning_gemini_s_cache_off_stops_writes_but_not_reads():
    on = gemini(system("rules", 5000))
    off = gemini(*on.blocks, settings={"cacheControl": '{"mode":"OFF"}'})
    assert reads(off, on, off) == [0, 0, 5000]


@pytest.mark.parametrize(("retention", "read"), [('"24h"', 2048), ('"in_memory"', 0)])
def test_in_memory_retention_is_shorter(retention, read):
    same = prompt(system("rules", 2048), model="gpt-5.4", settings={"prompt_cache_retention": retention})
    assert reads(same, same, gap=700) == [0, read]
