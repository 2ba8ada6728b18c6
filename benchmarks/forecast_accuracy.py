"""The forecast against the timing of real conversations, and its speed.

    python benchmarks/forecast_accuracy.py sessions.csv

Each row is one request: session, call, second, model, after, input_tokens, output_tokens, and `extends`
with `carried_tokens`, the earlier call that it shares most with and how much. The truth is each conversation
on its real clock with a cache of its own, worked out here without the cache model.
"""

import csv
import random
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from cacheeval.cache.rules import RuleBook
from cacheeval.core.exchange import Call
from cacheeval.core.forecast import Traffic
from cacheeval.core.prompt import Block, Kind, Own, Prompt, make_block, owned
from cacheeval.core.usage import Usage
from cacheeval.forecast.conversation import Conversation
from cacheeval.forecast.expected import SharedCache
from cacheeval.forecast.learn import learn
from cacheeval.forecast.pauses import Pauses
from cacheeval.forecast.trace import trace
from cacheeval.pricing import PriceBook
from cacheeval.traffic.audit.lifetimes import OtherLifetimes

Row = dict[str, str]
RULES, PRICES, LIFETIMES = RuleBook(), PriceBook(), (300, 3600)
MODEL = "claude-opus-4-5"
SESSIONS: defaultdict[str, list[Row]] = defaultdict(list)


@cache
def billed(name: str, ttl: int) -> list[Call]:
    """As a log without requests would have it."""
    rows, calls = SESSIONS[name], []
    for row in rows:
        at, total = float(row["second"]), int(row["input_tokens"])
        alive = row["extends"] and at - float(rows[int(row["extends"])]["second"]) < ttl
        read = min(int(row["carried_tokens"]), total) if alive else 0
        usage = Usage(total, read, {ttl: total - read}, int(row["output_tokens"]))
        call = Call("anthropic", MODEL, usage=usage, at=at + 7200 * int(name), conversation=name)
        calls.append(
            replace(call, after="user" if row["after"] == "user" else "tool", cost=PRICES.cost(MODEL, usage))
        )
    return calls


def usd(name: str, ttl: int) -> float:
    return sum(call.cost.usd for call in billed(name, ttl) if call.cost)


@cache
def untimed(name: str, ttl: int) -> Conversation:
    return Conversation(list(_requests(name, ttl)))


def _requests(name: str, ttl: int) -> Iterator[Call]:
    """Requests of the rows' sizes, each going on from the one that it extends."""
    prompts: list[list[Block]] = []
    for number, row in enumerate(SESSIONS[name]):
        total = int(row["input_tokens"])
        carried = min(int(row["carried_tokens"]), total) if row["extends"] else 0
        blocks = list(prompts[int(row["extends"])]) if carried else []
        # The carried part may stop short of the earlier prompt's end, or shed most of it.
        excess = sum(block.tokens for block in blocks) - carried
        for place in reversed(range(len(blocks))):
            if cut := min(excess, blocks[place].tokens):
                blocks[place], excess = (
                    replace(blocks[place], tokens=blocks[place].tokens - cut),
                    excess - cut,
                )
        kind: Kind = "text" if row["after"] == "user" else "tool_call"
        said = make_block("messages", kind, "assistant", "", f"{number}", 0)
        heard = make_block("messages", "text", "user", "", f"{number}", total - carried)
        blocks += [said, owned(heard, Own(name, 0))]
        prompts.append(blocks)
        prompt = Prompt("anthropic", MODEL, tuple(blocks), auto_marker=ttl)
        yield Call("anthropic", MODEL, prompt=prompt, usage=Usage(total, output=int(row["output_tokens"])))


def forecast_usd(conversations: list[Conversation], traffic: Traffic) -> float:
    pauses = Pauses(traffic)
    traces = [trace(each, RULES, pauses) for each in conversations]
    shared = SharedCache(traces, traffic, PRICES)
    return sum(tally.cost.usd for each in traces for tally in shared.tallies(each).values())


def splits(count: int) -> None:
    errors: dict[int, list[float]] = {ttl: [] for ttl in LIFETIMES}
    right = 0
    for seed in range(count):
        names = random.Random(seed).sample(sorted(SESSIONS), len(SESSIONS))
        taught, held_out = names[::2], names[1::2]
        traffic = learn((billed(name, 300) for name in taught), RULES)
        assert traffic
        said = {
            ttl: forecast_usd([untimed(n, ttl) for n in held_out], traffic.in_effect()) for ttl in LIFETIMES
        }
        true = {ttl: sum(usd(name, ttl) for name in held_out) for ttl in LIFETIMES}
        for ttl in LIFETIMES:
            errors[ttl].append(said[ttl] / true[ttl] - 1)
        right += min(said, key=said.__getitem__) == min(true, key=true.__getitem__)
    for ttl, each in errors.items():
        median = statistics.median(map(abs, each))
        print(f"forecast at {ttl} s: median error {median:.1%}, from {min(each):+.1%} to {max(each):+.1%}")
    print(f"the cheaper lifetime was named in {right} of {count} splits")


def from_usage() -> None:
    for ttl, other in (LIFETIMES, LIFETIMES[::-1]):
        lifetimes = OtherLifetimes(RULES)
        for call in (call for name in SESSIONS for call in billed(name, ttl)):
            assert call.usage
            cost, rates = PRICES.bill(call.model, call.usage, call.provider, call.at)
            assert cost and rates
            lifetimes.observe(call, call.usage, cost, rates, call.conversation)
        shift = lifetimes.longer if other > ttl else lifetimes.shorter
        paid, true = (sum(usd(name, each) for name in SESSIONS) for each in (ttl, other))
        print(
            f"audit of logs at {ttl} s prices {other} s with an error of {(paid + shift.usd) / true - 1:+.1%}"
        )


def speed() -> None:
    """200 tasks of 15 calls, with 30 tools, for two versions."""
    tools = [make_block("tools", "tool", "", f"tools[{n}]", f"tool {n}", 200) for n in range(30)]
    rules = make_block("system", "text", "system", "system[0]", "A rule. " * 4000, 8000, marker=300)
    spread = tuple((float(seconds), 0.01) for seconds in range(5, 1000, 10))
    for model in (MODEL, "gemini-2.5-flash"):
        conversations = []
        for task in range(200):
            blocks = [
                *tools,
                rules,
                owned(make_block("messages", "text", "user", "", "Go.", 9), Own(str(task), 0)),
            ]
            calls = []
            for step in map(str, range(15)):
                prompt = Prompt("anthropic", model, tuple(blocks), auto_marker=300)
                calls.append(Call("anthropic", model, prompt=prompt, usage=Usage(prompt.tokens, output=50)))
                blocks.append(make_block("messages", "tool_call", "assistant", "", step, 50))
                blocks.append(make_block("messages", "tool_result", "tool", "", step, 500))
            conversations.append(Conversation(calls, customer=str(task % 20)))
        for per_day in (100, 1_000_000):
            began = time.process_time()
            for _ in ("old", "new"):
                forecast_usd(conversations, Traffic(per_day / 24, ((10_000, 1.0),), spread, spread))
            print(f"{model}, {per_day:,} conversations a day: {time.process_time() - began:.2f} s of CPU")


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8-sig", newline="") as file:  # noqa: PTH123
        for each_row in csv.DictReader(file):
            SESSIONS[each_row["session"]].append(each_row)
    from_usage()
    speed()
    splits(int(sys.argv[2]) if sys.argv[2:] else 10)
