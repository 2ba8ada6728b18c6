"""The service of service.py: `python answerer.py PORT VERSION [UPSTREAM]`. One model call for each question.

It imports no SDK. Each call says how much CPU this process has used, which is not the runner's.
"""

import http.client
import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Empty, SimpleQueue

PORT, VERSION = sys.argv[1:3]
UPSTREAM = (sys.argv[3:] or [os.environ.get("ANTHROPIC_BASE_URL")])[0].removeprefix("http://")
POLICY = "Look the order up before you promise a refund. " * 200 + f"You are {VERSION}."
SYSTEM = [{"type": "text", "text": POLICY, "cache_control": {"type": "ephemeral"}}]
NAME = os.urandom(8).hex()
idle = SimpleQueue()


def ask(question):
    try:
        line = idle.get_nowait()
    except Empty:
        line = http.client.HTTPConnection(UPSTREAM)
    body = {"model": "claude-sonnet-4-5-20250929", "max_tokens": 64, "system": SYSTEM}
    body["messages"] = [{"role": "user", "content": question}]
    headers = {"content-type": "application/json", "x-api-key": os.environ["ANTHROPIC_API_KEY"]}
    headers["user-agent"] = f"answerer {NAME} {time.process_time():.3f}"
    line.request("POST", "/v1/messages", json.dumps(body).encode(), headers)
    reply = json.load(line.getresponse())
    idle.put(line)
    return reply["content"][0]["text"]


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def do_POST(self):
        question = json.loads(self.rfile.read(int(self.headers["content-length"])))["message"]
        body = json.dumps({"reply": ask(question)}).encode()
        self.send_response_only(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


ThreadingHTTPServer.request_queue_size = 64
ThreadingHTTPServer(("127.0.0.1", int(PORT)), Handler).serve_forever()
