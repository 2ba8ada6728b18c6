"""The size on disk of a stored conversation of 200 turns, which must read back byte for byte."""

import json
import sys
import tempfile
from pathlib import Path

import harness

from cacheeval.core.exchange import Exchange
from cacheeval.store.exchanges import Recording, read_exchanges


def exchanges(path):
    with path.open(encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            request = row["method"], row["url"], row["request_headers"], row["request_body"].encode()
            headers = {"content-type": row["response_content_type"]}
            yield Exchange(*request, row["status"], headers, row["response_body"].encode())


def measure(folder):
    source, stored = folder / "conversation.jsonl", folder / "stored"
    if harness.workload("conversation", source) is None:
        return {}
    recording, raw = Recording(stored), 0
    for exchange in exchanges(source):
        recording.append(exchange)
        raw += len(exchange.request_body) + len(exchange.response_body)
    recording.close()
    if any(was != now for was, now in zip(exchanges(source), read_exchanges(stored), strict=True)):
        sys.exit("an exchange did not read back as it was stored")
    return {"raw_bytes": raw, "stored_bytes": stored.stat().st_size}


def main():
    options = harness.parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        found = measure(Path(folder))
    if options.json:
        print(json.dumps(found))
    elif found:
        print("{raw_bytes:,} bytes of requests and responses are stored in {stored_bytes:,}".format(**found))


if __name__ == "__main__":
    main()
