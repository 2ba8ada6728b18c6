"""How often the real command blocks, against a loopback provider with random misses and latency.

Each run starts agent processes and goes through the gateway, so the counts are small.
benchmarks/gate_error_rates.py has the large ones.
"""

import argparse
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from cacheeval.core.exchange import Reply
from support.project import AGENT, Project
from support.provider import Provider, writes_the_answer

MISSES, MEDIAN_TTFT_S, TTFT_SPREAD, SUCCESS = 0.05, 0.06, 0.45, 0.8
STEPS = [*({"run": f"seq {n} 200"} for n in range(6)), {"run": "echo 42 > answer"}, {"say": "Done."}]


class Change(NamedTuple):
    mode: str = "replay"
    misses: float = MISSES
    slower: float = 1.0
    success: float = SUCCESS
    rules: int = 200


CHANGES = {
    "unchanged, replay": Change(),
    "unchanged, live": Change("live"),
    "hit rate -10 points": Change(misses=MISSES + 0.11),
    "cost per success +18%": Change(rules=275),
    "cost per success +25%": Change(rules=304),
    "TTFT +40%": Change(slower=1.4),
    "success -20 points": Change("live", success=SUCCESS - 0.2),
}


class NoisyProvider(Provider):
    """Treats the requests that carry the new version's label as `change` says."""

    def __init__(self, change: Change, seed: int) -> None:
        super().__init__(model=self.reply, latency=self.delay, seed=seed)
        self.change = self.now = change

    def answer(self, method, path, headers, body):
        self.now = self.change if b"the-new-version" in body else Change()
        self.misses = self.now.misses
        self.requests.clear()
        return super().answer(method, path, headers, body)

    def delay(self, _):
        return MEDIAN_TTFT_S * self.now.slower * self.rng.lognormvariate(0, TTFT_SPREAD)

    def reply(self, prompt, number):
        first = not any(block.role == "assistant" for block in prompt.blocks)
        gives_up = first and self.change.mode == "live" and self.rng.random() > self.now.success
        return Reply(f"r{number}", "I cannot.") if gives_up else writes_the_answer(prompt, number)


def one_run(change: Change, seed: int) -> tuple[str, int]:
    with tempfile.TemporaryDirectory() as folder, NoisyProvider(change, seed) as provider:
        new = {"command": AGENT, "env": {"LABEL": "the-new-version", "RULES": str(change.rules)}}
        project = Project(folder, tasks=12, steps=STEPS, versions={"same": new})
        options = ("--mode", change.mode, "--upstream", provider.url, "--seed", seed, "--jobs", 4)
        result = project.cacheeval("run", *options, "--unconfined")
    assert result.report, result.output
    return result.report["verdict"], result.figures("new")["trials"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4, help="of each regression; twice as many are unchanged")
    runs = parser.parse_args().runs
    print("| True change | Runs | Blocked | Inconclusive | Passed | Mean pairs |\n|---|--:|--:|--:|--:|--:|")
    for name, change in CHANGES.items():
        count = 2 * runs if name.startswith("unchanged") else runs
        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(one_run, [change] * count, range(count)))
        verdicts = Counter(verdict for verdict, _ in results)
        cells = [count, *map(verdicts.__getitem__, ("regress", "inconclusive", "pass"))]
        mean = round(sum(pairs for _, pairs in results) / count)
        print(f"| {name} | {' | '.join(map(str, cells))} | {mean} |", flush=True)


if __name__ == "__main__":
    main()
