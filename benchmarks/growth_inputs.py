"""The inputs of growth.py, each written at any size."""

import json
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import talker

from cacheeval.core.exchange import Reply, ToolCall
from cacheeval.core.usage import Usage
from cacheeval.dialects import Held, find_endpoint

HERE = Path(__file__).resolve().parent
_START = datetime(2026, 12, 1, tzinfo=UTC).timestamp()
_POLICY = "Look the order up before you promise a refund. " * 200
_TOOLS = [{"type": "function", "function": {"name": "find_order", "parameters": {"type": "object"}}}]
_ASSERTIONS = [
    {"contains": "ok"},
    {"not_contains": "300 days"},
    {"regex": r"(ok ?)+"},
    {"not_called": "close_account"},
]
_AGENT = """import http.client, json, os, sys
import helpers

POLICY = "Look the order up before you promise a refund. " * 200
system = POLICY
system = [{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}]
body = {"model": "claude-sonnet-4-5-20250929", "max_tokens": 64, "system": system}
body["messages"] = [{"role": "user", "content": sys.argv[1]}]
line = http.client.HTTPConnection(os.environ["CACHEEVAL_GATEWAY"].removeprefix("http://"))
line.request("POST", "/v1/messages", json.dumps(body), {"content-type": "application/json"})
line.getresponse().read()
"""


def write(folder, files):
    """What is not text is written as JSON, which is YAML too."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def _lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def service_suite(folder, cases, **more):
    """Two versions of a service, and cases with customers and assertions but no transcripts."""
    shutil.copy(HERE / "answerer.py", folder)
    request = {
        "path": "/chat",
        "body": {"message": "{prompt}", "who": "{vars.customer}"},
        "answer": "$.reply",
    }
    serve = "{python} -S {root}/answerer.py {port} "
    versions = {name: {"serve": serve + name, "request": request} for name in ("v1", "v2")}
    write(folder, {"suite.yaml": {"versions": versions, "old": "v1", "new": "v2"} | more})
    for n in range(cases):
        task = {"prompt": f"Order {n} never came.", "vars": {"customer": f"c{n // 3}"}, "assert": _ASSERTIONS}
        write(folder, {f"tasks/t{n}/task.yaml": task})


def talker_suite(folder, api, turns, new_fields=None, **task):
    """One long task. The new version adds `new_fields` to each request."""
    shutil.copy(talker.__file__, folder)
    command = f"{{python}} -S {{root}}/talker.py {api} {{prompt}}"
    versions = {"v1": command, "v2": {"command": command, "env": {"FIELDS": json.dumps(new_fields or {})}}}
    steps = [{"call": {"name": "look", "arguments": {"n": n}}} for n in range(turns - 1)]
    task = {"prompt": "Go.", "steps": [*steps, {"say": "ok"}]} | task
    suite = {"versions": versions, "old": "v1", "new": "v2", "limits": {"trial_calls": turns + 1}}
    write(folder, {"suite.yaml": suite, "tasks/long/task.yaml": task})


def pull_request(folder, hunks):
    """A repository whose working tree has so many harmless hunks, and a process id in front of the prompt."""

    def helpers(step):
        return "".join(f"def step{n}(value):\n    return value + {step}\n\n\n" for n in range(hunks))

    suite = {"versions": {"mine": "{python} -S {root}/agent.py {prompt}"}, "old": "git:HEAD", "new": "mine"}
    tasks = {f"tasks/t{n}/task.yaml": {"prompt": f"Order {n}?", "steps": [{"say": "ok"}]} for n in range(3)}
    write(folder, {"agent.py": _AGENT, "helpers.py": helpers(1), "suite.yaml": suite} | tasks)
    identity = ("-c", "user.name=dev", "-c", "user.email=dev@example.com", "-c", "commit.gpgsign=false")
    for arguments in (("init",), ("add", "-A"), ("commit", "-m", "Start")):
        subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)
    faulty = _AGENT.replace("system = POLICY", 'system = f"Request {os.urandom(8).hex()}. " + POLICY')
    write(folder, {"agent.py": faulty, "helpers.py": helpers(2)})


def exchanges(file, api, conversations, turns):
    """Exchange JSONL in which the conversations take turns."""
    dialect = find_endpoint("POST", api.path).dialect
    talks = {talker.requests(api, f"question {number}"): None for number in range(conversations)}
    with file.open("w", encoding="utf-8") as lines:
        for turn in range(turns):
            for number, (talk, reply) in enumerate(talks.items()):
                body = talk.send(reply)
                prompt = dialect.read_prompt(api.path, {}, body, Held())
                name = f"{number:06d}{turn:06d}"
                said = Reply(name, calls=(ToolCall(name, "look", {"n": turn}),))
                talks[talk] = dialect.write_reply(prompt, said, Usage(prompt.tokens, output=20))[1]
                bodies = {"request_body": body.decode(), "response_body": talks[talk].decode()}
                print(json.dumps({"method": "POST", "url": api.path, "status": 200} | bodies), file=lines)


def table(count):
    rows = (f"Order {n} never came.,c{n // 3},refunded\n" for n in range(count))
    return "cases.csv", "prompt,customer,expected\n" + "".join(rows)


def promptfoo(count):
    test = "- vars: {question: Order %d never came.}\n  assert:\n  - {type: icontains, value: refunded}\n"
    return "promptfooconfig.yaml", "prompts: ['{{question}}']\ntests:\n" + "".join(
        test % n for n in range(count)
    )


def _chat(number, turns=3):
    """Each turn looks an order up, and answers."""
    messages = [{"role": "system", "content": _POLICY[:2000]}]
    for turn in range(turns):
        name, order = f"call_{number}_{turn}", json.dumps({"order": f"A-{number}-{turn}"})
        call = {"id": name, "type": "function", "function": {"name": "find_order", "arguments": order}}
        messages += [
            {"role": "user", "content": f"Where is order A-{number}-{turn}?"},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": name, "content": f"It left on day {turn}. " * 20},
            {"role": "assistant", "content": f"Order A-{number}-{turn} left on day {turn}."},
        ]
    return messages


def chats(count):
    return "chats.jsonl", _lines({"messages": _chat(number)} for number in range(count))


def _generations(count, turns=3):
    """Each model call of so many conversations: its conversation, its id, its time, its request and reply."""
    for number in range(count):
        messages = _chat(number, turns)
        for at in range(2, len(messages), 2):
            when = datetime.fromtimestamp(_START + 60 * number + at, UTC)
            yield number, f"{number}-{at}", when, messages[:at], messages[at]


def langfuse(count, session=None):
    """With `session`, all are traces of that one, as from an agent that keeps no history."""
    return "langfuse.jsonl", _lines(
        {"id": name, "traceId": f"t{number}", "sessionId": session or f"s{number}", "type": "GENERATION"}
        | {"startTime": when.isoformat(), "model": "gpt-5.5", "usageDetails": {"input": 900, "output": 20}}
        | {"input": {"messages": asked, "tools": _TOOLS}, "output": reply}
        for number, name, when, asked, reply in _generations(count, 1 if session else 3)
    )


def one_session(count):
    return langfuse(count, "shared")


def langsmith(count):
    usage = {"input_tokens": 900, "output_tokens": 20}
    return "langsmith.jsonl", _lines(
        {"id": name, "trace_id": f"t{number}", "run_type": "llm", "start_time": when.isoformat()}
        | {"inputs": {"messages": asked, "model": "gpt-5.5", "tools": _TOOLS}}
        | {"outputs": {"choices": [{"message": reply}], "usage_metadata": usage}}
        for number, name, when, asked, reply in _generations(count)
    )


def spans(count):
    def span(number, name, when, asked, reply):
        said = {"gen_ai.input.messages": json.dumps(asked), "gen_ai.output.messages": json.dumps([reply])}
        said |= {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5.5"}
        counts = {"gen_ai.usage.input_tokens": 900, "gen_ai.usage.output_tokens": 20}
        attributes = [{"key": key, "value": {"stringValue": text}} for key, text in said.items()]
        attributes += [{"key": key, "value": {"intValue": tokens}} for key, tokens in counts.items()]
        found = {"traceId": f"{number:032x}", "spanId": name, "name": "chat", "attributes": attributes}
        found["startTimeUnixNano"] = str(int(when.timestamp()) * 10**9)
        return {"resourceSpans": [{"scopeSpans": [{"spans": [found]}]}]}

    return "spans.jsonl", _lines(span(*each) for each in _generations(count))


def sessions(count):
    """Claude Code's log of so many short conversations, a minute apart. One in ten loses its cache."""

    def line(number, turn):
        read = 0 if turn == 0 or (turn == 5 and number % 10 == 0) else 10_000 + 500 * turn
        usage = {"input_tokens": 3, "cache_read_input_tokens": read, "output_tokens": 90}
        usage["cache_creation_input_tokens"] = 10_500 + 500 * turn - read
        message = {"id": f"msg_{number}_{turn}", "model": talker.CLAUDE, "usage": usage}
        when = datetime.fromtimestamp(_START + 60 * number + turn * (number % 50), UTC).isoformat()
        return {"type": "assistant", "sessionId": f"s{number}", "timestamp": when, "message": message}

    return "sessions.jsonl", _lines(line(number, turn) for number in range(count) for turn in range(10))
