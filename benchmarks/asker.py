"""The agent of runner.py: it asks CALLS questions of 100 KB, 8 at a time, and wants `ok` in each answer.

The figure is for the runner, so this imports next to nothing: an SDK would take a second for each trial.
"""

import _socket
import os
import sys

SENTENCE = "Read the log of the failing step before you change any code. "
TEXT = (SENTENCE * (100_000 // len(SENTENCE) + 1))[:100_000]
REQUEST = '{"model":"%s","max_tokens":64,"messages":[{"role":"user","content":"%s %s"}]}'


def connect():
    line = _socket.socket()
    line.connect(("127.0.0.1", int(os.environ["ANTHROPIC_BASE_URL"].rpartition(":")[2])))
    return line, open(line.fileno(), "rb", closefd=False)


def ask(line, question):
    body = REQUEST % (os.environ["MODEL"], TEXT, question)
    line.sendall(
        f"POST /v1/messages HTTP/1.1\r\nhost: gateway\r\nx-api-key: {os.environ['ANTHROPIC_API_KEY']}\r\n"
        f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
    )


def answer(replies):
    headers = dict(line.lower().partition(b":")[::2] for line in iter(replies.readline, b"\r\n"))
    if b"content-length" in headers:
        return replies.read(int(headers[b"content-length"]))
    body = b""
    while size := int(replies.readline(), 16):
        body += replies.read(size + 2)[:-2]
    replies.readline()
    return body


def main():
    calls = int(os.environ["CALLS"])
    lines = [connect() for _ in range(min(calls, 8))]
    for number in range(calls + len(lines)):
        line, replies = lines[number % len(lines)]
        if number >= len(lines) and b'"ok' not in answer(replies):
            sys.exit("an answer lacks `ok`")
        if number < calls:
            ask(line, f"question {number} of {sys.argv[1]}")


if __name__ == "__main__":
    main()
