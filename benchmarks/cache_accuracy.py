"""Runs recorded requests through the cache model and compares its reads with the provider's.

python benchmarks/cache_accuracy.py ../shared/corpus/exchanges [--write]
"""

import argparse
import math
import statistics
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import msgspec

from cacheeval.cache.accuracy import DATA, Accuracy
from cacheeval.cache.model import rendered
from cacheeval.cache.names import plain_name
from cacheeval.cache.predict import Predictor
from cacheeval.cache.rules import Family, RuleBook
from cacheeval.core.exchange import Call
from cacheeval.core.usage import Usage
from cacheeval.importers import read_file

HOSTED, LLAMA_CPP = RuleBook(), RuleBook(host="llama.cpp")


class Compared(NamedTuple):
    predicted: Usage
    reported: Usage
    first: bool
    """The recording's first call to this model: a miss that is too easy to count."""
    outside: bool

    @property
    def counts(self) -> bool:
        in_play = any(usage.read or usage.written for usage in (self.predicted, self.reported))
        return in_play and not self.first and not self.outside


def opening(call: Call, family: Family) -> tuple[int, ...]:
    """The tool definitions, or the first block where there are none."""
    blocks = rendered(call.prompt, family)
    return tuple(b.digest for b in [block for block in blocks if block.section == "tools"] or blocks[:1])


def written_outside(call: Call, family: Family, earlier: list[Call]) -> bool:
    """Whether no earlier call can have stored what this one read. The cache model has no say in this."""
    read = call.usage.read
    if not read or call.prompt.cache_object:
        return False
    if not family.needs_markers:
        return all(read > other.usage.total + (other.usage.output or 0) for other in earlier)
    for other in earlier:
        cached = other.usage.read + other.usage.written
        if read in (cached, other.usage.read) or (
            read < cached and opening(other, family) == opening(call, family)
        ):
            return False
    return True


def provider_row(call: Call, family: Family) -> str:
    if call.prompt.cache_object:
        return "Gemini explicit cache"
    on_bedrock = family.provider == "Anthropic" and call.dialect.startswith("bedrock")
    return "Bedrock Claude" if on_bedrock else family.provider


def compare(file: Path) -> dict[str, list[Compared]]:
    rules = LLAMA_CPP if b"cache_n\\" in file.read_bytes() else HOSTED  # No other server reports this field.
    predictor, rows, earlier = Predictor(rules), defaultdict(list), defaultdict(list)
    for call in read_file(file, []):
        predicted = predictor.observe(call)
        family = rules.find(call.model)
        if call.creates_object or not (predicted and family and call.usage) or call.usage.read is None:
            continue
        before = earlier[plain_name(call.model)]
        first = not before and not call.prompt.cache_object
        row = Compared(predicted, call.usage, first, written_outside(call, family, before))
        rows[provider_row(call, family)].append(row)
        before.append(call)
    return rows


def score(recordings: list[list[Compared]]) -> Accuracy | None:
    counted = [row for rows in recordings for row in rows if row.counts]
    errors = []
    for rows in recordings:
        if any(row.counts for row in rows):
            kept = [row for row in rows if not row.outside]
            excess = sum(row.predicted.read - row.reported.read for row in kept)
            errors.append(100 * abs(excess) / sum(row.reported.total for row in kept))
    if not errors:
        return None
    return Accuracy(
        calls=len(counted),
        right=sum(bool(row.predicted.read) == bool(row.reported.read) for row in counted),
        recordings=len(errors),
        median_points=round(statistics.median(errors), 1),
        p90_points=round(sorted(errors)[math.ceil(0.9 * len(errors)) - 1], 1),
        left_out=sum(row.outside for rows in recordings for row in rows),
    )


def measure(folder: Path) -> dict[str, Accuracy]:
    by_provider = defaultdict(list)
    for file in sorted(folder.rglob("*.jsonl")):
        for provider, rows in compare(file).items():
            by_provider[provider].append(rows)
    names = sorted(filter(None, by_provider), key=str.lower)
    return {name: accuracy for name in names if (accuracy := score(by_provider[name]))}


def table(results: dict[str, Accuracy]) -> str:
    lines = [
        "| Provider | Calls | Hit or miss right | Recordings | Median error | p90 error | Calls left out |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    lines += [
        f"| {name} | {row.calls} | {row.right / row.calls:.1%} | {row.recordings} "
        f"| {row.median_points:.1f} | {row.p90_points:.1f} | {row.left_out} |"
        for name, row in results.items()
    ]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="recordings, one JSONL file of exchanges each")
    parser.add_argument("--write", action="store_true", help="update the figures that reports quote")
    arguments = parser.parse_args()
    results = measure(arguments.folder)
    if not results:
        parser.error(f"no recording in {arguments.folder} uses a cache")
    print(table(results))
    if arguments.write:
        DATA.write_bytes(msgspec.json.format(msgspec.json.encode(results)) + b"\n")


if __name__ == "__main__":
    main()
