from datetime import date

import msgspec
import pytest

from cacheeval.cache.names import plain_name
from cacheeval.cache.rules import Family, Rule, RuleBook, shipped_rules
from cacheeval.core.errors import InputError
from support.prompts import new_cache, prompt, system


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("claude-sonnet-4-5-20250929", "claude-sonnet-4-5"),
        ("anthropic/claude-sonnet-4.5", "claude-sonnet-4-5"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1%3A0", "claude-sonnet-4-5"),
        ("us-gov.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
        ("arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-sonnet-5", "claude-sonnet-5"),
        ("claude-opus-4-5@20251101", "claude-opus-4-5"),
        ("claude-3-5-sonnet-v2@20241022", "claude-3-5-sonnet"),
        ("Claude-Opus-5[1m]", "claude-opus-5"),
        ("claude-3-5-haiku-latest", "claude-3-5-haiku"),
        ("models/gemini-3.8-flash", "gemini-3.8-flash"),
        ("projects/p/locations/global/publishers/google/models/gemini-4-neon", "gemini-4-neon"),
        ("openai/gpt-6.2-sol:nitro", "gpt-6.2-sol"),
        ("global.openai.gpt-6.2-sol", "gpt-6.2-sol"),
        ("gpt-4o-mini-2024-07-18", "gpt-4o-mini"),
        ("us.amazon.nova-lite-v1:0", "nova-lite"),
        ("deepseek-ai/DeepSeek-V4-Flash", "deepseek-v4-flash"),
    ],
)
def test_every_host_s_spelling_finds_the_same_rules(spelling, name):
    assert plain_name(spelling) == name
    assert RuleBook().require(spelling) == RuleBook().require(name)


@pytest.mark.parametrize(
    ("minimum", "models"),
    [
        (512, "claude-fable-5-2 claude-mythos-5 claude-opus-5 claude-sonnet-5-5 claude-haiku-5-5"),
        (1024, "claude-opus-4-8 claude-sonnet-5 claude-sonnet-4-6 claude-sonnet-4-5 gpt-6-astra"),
        (2048, "claude-opus-4-7 claude-3-5-haiku gemini-2.5-pro"),
        (4096, "claude-opus-4-6 claude-opus-4-5 claude-haiku-4-5 gemini-4-neon gemini-3.1-pro-preview"),
    ],
)
def test_minimum_lengths(minimum, models):
    assert {RuleBook().require(model).minimum for model in models.split()} == {minimum}


@pytest.mark.parametrize(
    "model", ["my-model", "claude-sonnet-5-7", "claude-opus-6", "gpt-6.4-sol", "gemini-5", ""]
)
def test_an_unknown_model_or_release_is_never_guessed(model):
    assert new_cache().serve(prompt(system("rules"), model=model), 0) is None
    with pytest.raises(InputError, match="cache_rules"):
        RuleBook().require(model)


def test_a_user_s_rule_starts_from_a_known_model():
    rules = RuleBook([Rule(match="My-Model*", like="claude-sonnet-5-6", minimum=2048)])
    family = rules.require("my-model-2")
    assert (family.minimum, family.lookback, family.ttls) == (2048, 20, (300, 3600))


def test_a_user_s_rule_can_correct_the_model_that_it_is_like():
    rules = RuleBook([Rule(match="claude-opus-5", like="claude-opus-5", lookback=40)])
    assert (rules.require("claude-opus-5").lookback, rules.require("claude-opus-5").minimum) == (40, 512)


def test_a_rule_applies_from_its_date():
    rule = Rule(match="claude-opus-5", like="claude-opus-5", minimum=256, since=date(2027, 3, 1))
    days = date(2027, 2, 28), date(2027, 3, 1)
    assert [RuleBook([rule], on=day).require("claude-opus-5").minimum for day in days] == [512, 256]


def test_a_host_overrides_the_model_s_family():
    assert RuleBook(host="vllm").require("claude-opus-5").granularity == 16


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        (Rule(match="m", like="nothing"), "not known"),
        (Rule(match="m", like="m"), "not known"),
        (Rule(match="m", minimum=1), "needs `like` or `style`"),
        (Rule(like="vllm"), "needs `match`"),
        (Rule(match="m", style="markers"), "max_markers"),
    ],
)
def test_a_bad_rule_is_refused_at_once(rule, complaint):
    with pytest.raises(InputError, match=complaint):
        RuleBook([rule])


@pytest.mark.parametrize("field", [{"granularity": 0}, {"ttls": []}, {"minimum": -1}, {"minimun": 1}])
def test_impossible_values_and_misspelt_keys_do_not_load(field):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert({"match": "m", "like": "vllm", **field}, Rule)


def test_every_shipped_rule_resolves_and_is_dated():
    for rule in shipped_rules():
        for like in [rule.name] if rule.name else [glob for glob in rule.globs if "[" not in glob]:
            assert RuleBook(host=like).require("m").as_of


def test_users_can_set_every_field_of_a_family():
    assert set(Family.__struct_fields__) <= set(Rule.__struct_fields__)
