"""Small logs in each format that the importers read."""

import json

from cacheeval.importers import find_files, groups, read_group

MODEL = "claude-sonnet-4-6"
MESSAGES = "https://api.anthropic.com/v1/messages"
REQUEST = {"model": MODEL, "max_tokens": 9, "messages": [{"role": "user", "content": "PRIVATE é"}]}
START = 1_798_884_000  # 2027-01-02T10:00:00Z


def when(second):
    return f"2027-01-02T10:{second // 60:02}:{second % 60:02}.000Z"


def save(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join((r if isinstance(r, str) else json.dumps(r)) + "\n" for r in records))
    return path


def read(*paths):
    problems = []
    calls = [call for group in groups(find_files(paths)) for call in read_group(group, problems)]
    return calls, problems


def clean(*paths):
    calls, problems = read(*paths)
    assert problems == []
    return calls


def counts(calls):
    """Input, read, written and output tokens of each call."""
    return [c.usage and (c.usage.total, c.usage.read, c.usage.written, c.usage.output) for c in calls]


def claude_usage(plain=10, read=800, written=190, output=50, **more):
    named = {"input_tokens": plain, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    return named | {"output_tokens": output} | more


def claude(name, usage=None, *, second=0, session="s1", model=MODEL, **fields):
    message = {"id": name, "model": model, "content": [], "usage": usage or claude_usage()}
    line = {"type": "assistant", "sessionId": session, "version": "2.1.0", "timestamp": when(second)}
    return line | {"parentUuid": None, "message": message} | fields


def codex(kind, second=0, ordinal=None, /, **payload):
    line = {"timestamp": when(second), "type": kind, "payload": payload}
    return line if ordinal is None else line | {"ordinal": ordinal}


def codex_count(total, last, second=0, ordinal=None, **more):
    """Each call reads half of its input and puts out a tenth as much."""

    def tokens(n):
        return {"input_tokens": n, "cached_input_tokens": n // 2, "output_tokens": n // 10} | more

    info = {"total_token_usage": tokens(total), "last_token_usage": last and tokens(last)}
    return codex("event_msg", second, ordinal, type="token_count", info=info)


def codex_opening(name, second=0, **meta):
    opening = codex("session_meta", second, id=name, cli_version="0.177.4", model_provider="openai", **meta)
    return [opening, codex("turn_context", second, model="gpt-5.5")]


GEMINI_OPENING = {"sessionId": "g1", "projectHash": "p", "startTime": when(0), "kind": "main"}


def gemini(name, total=1000, **fields):
    tokens = {"input": total, "cached": total // 2, "output": 20, "thoughts": 5, "tool": 0}
    message = {"id": name, "timestamp": when(1), "type": "gemini", "content": "", "tokens": tokens}
    return message | {"model": "gemini-3.8-flash"} | fields


def span(name, parent="", *, start=0, operation="chat", usage=None, trace="ab" * 16, **attributes):
    named = {"gen_ai.operation.name": operation, "gen_ai.request.model": MODEL} | attributes
    named |= {f"gen_ai.usage.{key}": value for key, value in (usage or {}).items()}
    kinds = {int: "intValue", float: "doubleValue", str: "stringValue"}
    return {
        "traceId": trace,
        "spanId": name,
        "parentSpanId": parent,
        "startTimeUnixNano": str((START + start) * 10**9),
        "endTimeUnixNano": (START + start + 2) * 10**9,
        "attributes": [
            {"key": key, "value": {kinds[type(value)]: str(value) if type(value) is int else value}}
            for key, value in named.items()
            if value is not None
        ],
    }


def otlp(*spans):
    resource = {"attributes": [{"key": "service.version", "value": {"stringValue": "1.2"}}]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


SPAN_USAGE = {"input_tokens": 1000, "cache_read.input_tokens": 800, "output_tokens": 50}
CHAT_USAGE = {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 800}}


def litellm(name, **fields):
    row = {"id": name, "call_type": "acompletion", "status": "success", "model": MODEL, "cache_hit": None}
    row |= {"startTime": START, "completionStartTime": START + 2.0, "endTime": START + 2.0}
    return (
        row
        | {"prompt_tokens": 1000, "completion_tokens": 50, "metadata": {"usage_object": CHAT_USAGE}}
        | fields
    )


def atif_step(**fields):
    metrics = {"prompt_tokens": 1000, "cached_tokens": 800, "completion_tokens": 50}
    return {"step_id": 1, "source": "agent", "message": "", "metrics": metrics} | fields


def atif(*steps, **fields):
    agent = {"name": "a", "version": "3", "model_name": MODEL}
    return {"schema_version": "ATIF-v1.8", "session_id": "t1", "agent": agent, "steps": list(steps)} | fields


def answer(usage=None):
    return json.dumps({"type": "message", "model": MODEL, "content": [], "usage": usage or claude_usage()})


def exchange(**fields):
    line = {"method": "POST", "url": MESSAGES, "request_headers": {}, "request_body": json.dumps(REQUEST)}
    return line | {"status": 200, "response_content_type": "", "response_body": answer()} | fields


def har_entry(second=0, *, status=200, content=None, url=MESSAGES):
    headers = [{"name": "X-Api-Key", "value": "SECRET"}, {"name": "Anthropic-Version", "value": "1"}]
    request = {"method": "POST", "url": url, "headers": headers, "postData": {"text": json.dumps(REQUEST)}}
    response = {
        "status": status,
        "headers": [],
        "content": {"text": answer()} if content is None else content,
    }
    timing = {"startedDateTime": when(second), "time": 1500, "timings": {"wait": 300, "dns": -1}}
    return timing | {"request": request, "response": response}


def har(*entries):
    return {"log": {"version": "1.2", "entries": list(entries)}}


def cassette(**response):
    request = {
        "method": "POST",
        "uri": MESSAGES,
        "headers": {"X-Api-Key": ["SECRET"]},
        "body": json.dumps(REQUEST),
    }
    response = response or {"status": {"code": 200}, "headers": {}, "body": {"string": answer()}}
    return {"interactions": [{"request": request, "response": response}], "version": 1}


SAMPLES = {
    "claude-code": [claude("m1"), claude("m2", second=9)],
    "codex": [*codex_opening("c1"), codex_count(1000, 1000), codex_count(3000, 2000)],
    "gemini-cli": [GEMINI_OPENING, gemini("a"), gemini("b")],
    "otel": [otlp(span("01", usage=SPAN_USAGE)), otlp(span("02", usage=SPAN_USAGE, start=5))],
    "litellm": [litellm("a"), litellm("b")],
    "atif": [atif(atif_step(), atif_step())],
    "exchanges": [exchange(), exchange()],
    "har": [har(har_entry(), har_entry(5))],
    "vcr": [{"interactions": cassette()["interactions"] * 2}],
}
"""The records of a file with two calls."""
