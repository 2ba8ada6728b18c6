"""What the harnesses share: seeds, and a mutator that keeps JSON valid so that it gets past the decoder."""

import json
import random
import re
import sys
import tempfile
from pathlib import Path

import atheris

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

_ODD = (
    *(None, True, 0, -1, 0.5, 2**52, 2**63, 10**400, 1e308, float("nan"), "", "x", "\ud83d", "\0", "1h"),
    *("9999-12-31T23:59:59-23:00", "0001-01-01", "[/red]", [], {}, [None], [[]], [{}], {"type": "text"}),
)
_JSON_TEXT = re.compile(rb"[{\[].*[}\]]")


def run(try_one, seeds, folder=None):
    """The first byte of an input chooses among the harness's cases."""
    corpus = Path(folder or tempfile.mkdtemp(prefix="cacheeval-fuzz-"), "corpus")
    corpus.mkdir()
    for number, (case, data) in enumerate(seeds):
        (corpus / str(number)).write_bytes(bytes([case]) + data)
    replaying = any(not word.startswith("-") for word in sys.argv[1:])
    arguments = [
        sys.argv[0],
        "-timeout=60",
        "-max_len=16384",
        *sys.argv[1:],
        *[str(corpus)] * (not replaying),
    ]
    atheris.Setup(arguments, lambda data: data and try_one(data[0], data[1:]), custom_mutator=_mutate)
    atheris.Fuzz()


def recorded(most=300):
    """Small exchanges from the corpus beside the project, where there is one."""
    from support.dialects import recorded

    files = sorted((ROOT.parent / "shared/corpus/exchanges").rglob("*.jsonl"))
    for file in random.Random(0).sample(files, min(most, len(files))):
        yield from (e for e in recorded(file) if len(e.request_body) + len(e.response_body) < 8000)


def _mutate(data, most, seed):
    chance, lines = random.Random(seed), list(_JSON_TEXT.finditer(data, 1))
    if lines and chance.random() < 0.8:
        line = chance.choice(lines)
        try:
            changed = json.dumps(_changed(json.loads(line[0]), chance)).encode()
        except (ValueError, RecursionError):
            pass
        else:
            return (data[: line.start()] + changed + data[line.end() :])[:most]
    return atheris.Mutate(data, most)


def _changed(value, chance):
    places, ahead = [], [value]
    for parent in ahead:
        for key in list(parent) if isinstance(parent, dict) else range(len(parent)):
            places.append((parent, key))
            ahead += [parent[key]] * isinstance(parent[key], dict | list)
    if places:
        (parent, key), (other, other_key), draw = (
            chance.choice(places),
            chance.choice(places),
            chance.random(),
        )
        if draw < 0.2:
            del parent[key]
        else:
            parent[key] = json.loads(json.dumps(other[other_key])) if draw < 0.4 else chance.choice(_ODD)
    return value
