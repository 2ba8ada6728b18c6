import json
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from cacheeval.core.prompt import make_block
from cacheeval.diagnose.align import align
from cacheeval.diagnose.text import edits
from support.conversations import CLAUDE, EVERY, GEMINI_4, OLD_CLAUDE, Traffic, prose, start

HARMLESS = [
    "step",
    "wide step",
    "user turn",
    "retry",
    "respell",
    "side call",
    "fork",
    "other task",
    "short pause",
]


@settings(max_examples=120)
@given(st.sampled_from([*EVERY, OLD_CLAUDE, GEMINI_4]), st.lists(st.sampled_from(HARMLESS), max_size=10))
def test_harmless_changes_yield_no_finding(target, moves):
    traffic = Traffic()
    chat = traffic.run(start(target), 1)
    for number, move in enumerate(moves):
        match move:
            case "step" | "wide step":
                traffic.send(
                    chat.step(25 if move == "wide step" else 1, words=40, thinking=prose(number, 20))
                )
            case "user turn":
                traffic.send(chat.say("Done.").user(f"At 10:00:0{number}: go on."), event="resume")
            case "retry":
                traffic.send(chat.step(), status=500)
                traffic.send(chat)
            case "respell":
                traffic.send(chat.step().prompt(lambda body: json.dumps(body, indent=1)))
            case "side call":
                traffic.send(
                    start(target, number, tools=[], system=["Give a title."], marks=(), system_marks=())
                )
            case "fork":
                child = chat.copy().user(prose(("fork", number), 30))
                traffic.send(child, event="fork")
                traffic.send(child.step())
            case "other task":
                traffic.run(start(target, number), 1)
            case "short pause":
                traffic.send(chat.step(), after=200)
    assert traffic.verdict() == (0, [])


@settings(max_examples=200)
@given(
    st.sampled_from(EVERY),
    st.integers(-2, 3),
    st.floats(0, 0.99),
    st.sampled_from(["insert", "replace", "cut"]),
)
def test_one_edit_is_found_at_its_character(target, place, share, how):
    traffic = Traffic()
    chat = traffic.run(start(target), 5)
    earlier = chat.prompt().blocks
    holder, key = {-2: (chat.tools[1], "text"), -1: (chat.system, 0)}.get(place) or (
        chat.history[2 * place]["texts"],
        0,
    )
    text = holder[key]
    at = int(share * len(text))
    holder[key] = text[:at] + ("" if how == "cut" else "Z") + text[at + (how != "insert") :]
    later = chat.step().prompt().blocks
    index = next(index for index, block in enumerate(earlier) if block.digest != later[index].digest)
    was, now = earlier[index].text, later[index].text
    offset = next(
        (at for at, (a, b) in enumerate(zip(was, now, strict=False)) if a != b), min(len(was), len(now))
    )

    (found,) = traffic.send(chat).breaks
    assert found.cause == {-2: "tool-schema-changed", -1: "system-changed"}.get(place, "history-edited")
    assert (found.block, found.where) == (index, f"{later[index].path}, character {offset}")


def test_each_of_many_interleaved_conversations_is_compared_with_its_own_past():
    traffic, rng = Traffic(), random.Random(1)
    chats = [start(CLAUDE, number, system=[prose("rules", 600)], tools=[]) for number in range(300)]
    for turn in range(4):
        for number in rng.sample(range(len(chats)), len(chats)):
            chat, broken = chats[number].step(words=60).user("Go on."), turn == 3 and number % 7 == 0
            if broken:
                chat.history[2]["texts"] = ["[cut]"]
            found = [(each.cause, each.where) for each in traffic.send(chat, after=0.01).breaks]
            assert found == [("history-edited", "messages[2].content[0], character 0")] * broken


letters = st.lists(st.sampled_from("abcdef"), max_size=12)


@given(letters, letters)
def test_an_alignment_accounts_for_every_block_once_and_in_order(was, now):
    old, new = (
        [make_block("messages", "text", "user", "", text, 10) for text in side] for side in (was, now)
    )
    found = align(old, range(len(old)), new, range(len(new)))
    runs = [each for each in found.differences if not each.edited]
    assert list(found.pairs.values()) == sorted(set(found.pairs.values()))
    assert len(found.pairs) + sum(len(each.old) for each in runs) == len(old)
    assert len(found.pairs) + sum(len(each.new) for each in runs) == len(new)
    assert found.tokens <= 10 * min(len(old), len(new))


texts = st.text("ab1: ,\n", max_size=20)


@given(texts, texts)
def test_the_first_edit_is_never_past_the_first_difference(was, now):
    if was != now:
        first = edits(was, now)[0]
        assert was[: first.at] == now[: first.at]
