"""A support bot on the standard library alone, with tools of its own and no shell.

API in its environment picks Messages, Chat Completions or Gemini. With no argument it reads a turn a line.
"""

import http.client
import json
import os
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

API = os.environ.get("API", "anthropic")
POLICY = "Check the order before you promise the customer anything. " * 700
TOOLS = {"lookup_order": "id", "send_mail": "text", "next_in_queue": "desk", "ask_expert": "question"}
QUEUE = ["first comes Ada", "then comes Grace", "then comes Edsger"]


def system_prompt():
    return "You answer the customers of a small shop.\n" + POLICY


def tool_result(name, arguments, run):
    return run()


def use(name, arguments):
    if name == "ask_expert":
        return converse([("user", arguments["question"])], "You are the expert.\n" + POLICY, ["lookup_order"])
    return tool_result(name, arguments, lambda: really(name, arguments))


def really(name, arguments):
    if name == "lookup_order":
        return json.dumps({"status": "lost in transit", "checked": time.time(), "id": arguments["id"]})
    if "MAILBOX" in os.environ:
        with Path(os.environ["MAILBOX"]).open("a") as mailbox:
            mailbox.write(name + "\n")
    return QUEUE.pop(0) if name == "next_in_queue" else f"Mail queued as {os.urandom(6).hex()}0"


def post(variable, path, body):
    url = urlsplit(os.environ[variable] + path)
    connection = http.client.HTTPConnection(url.netloc)
    headers = {"x-api-key": os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
    connection.request("POST", url.path, json.dumps(body), headers)
    response = connection.getresponse()
    if response.status != 200:
        sys.exit(f"{response.status}: {response.read().decode()}")
    return json.load(response)


def schema(name):
    return {"type": "object", "properties": {TOOLS[name]: {"type": "string"}}}


def anthropic(history, system, tools):
    def message(role, said):
        if role == "tool":
            parts = [{"type": "tool_result", "tool_use_id": id_, "content": text} for id_, _, text in said]
            return {"role": "user", "content": parts}
        return {"role": role, "content": said}

    marker = {"cache_control": {"type": "ephemeral"}}
    body = {"model": "claude-sonnet-4-6", "max_tokens": 500, **marker}
    body["system"] = [{"type": "text", "text": system, **marker}]
    body["tools"] = [{"name": name, "input_schema": schema(name)} for name in tools]
    parts = post("ANTHROPIC_BASE_URL", "/v1/messages", body | {"messages": [message(*m) for m in history]})
    parts = parts["content"]
    calls = [(part["id"], part["name"], part["input"]) for part in parts if part["type"] == "tool_use"]
    return parts, "".join(part.get("text", "") for part in parts), calls


def chat(history, system, tools):
    messages = [{"role": "system", "content": system}]
    for role, said in history:
        if role == "tool":
            messages += [{"role": "tool", "tool_call_id": id_, "content": text} for id_, _, text in said]
        else:
            messages.append(said if role == "assistant" else {"role": role, "content": said})
    offered = [{"type": "function", "function": {"name": name, "parameters": schema(name)}} for name in tools]
    body = {"model": "gpt-5.5", "messages": messages, "tools": offered}
    reply = post("OPENAI_BASE_URL", "/chat/completions", body)["choices"][0]["message"]
    made = reply.get("tool_calls") or []
    calls = [(c["id"], c["function"]["name"], json.loads(c["function"]["arguments"])) for c in made]
    return reply, reply["content"], calls


def retold(history, system, tools):
    """Chat Completions as smolagents uses it: calls and results go back as the two sides' words."""

    def told(role, said):
        if role == "tool":
            return "user", "Observation:\n" + "\n".join(text for *_, text in said)
        made = role == "assistant" and said.get("tool_calls")
        return role, {"role": role, "content": f"Calling tools:\n{made}"} if made else said

    return chat([told(*each) for each in history], system, tools)


def gemini(history, system, tools):
    """Like many Gemini clients, it sends no call ids back."""

    def content(role, said):
        if role == "tool":
            said = [{"functionResponse": {"name": name, "response": {"output": t}}} for _, name, t in said]
        parts = [{"text": said}] if role == "user" else said
        return {"role": "model" if role == "assistant" else "user", "parts": parts}

    body = {"systemInstruction": {"parts": [{"text": system}]}, "contents": [content(*m) for m in history]}
    body["tools"] = [{"functionDeclarations": [{"name": n, "parameters": schema(n)} for n in tools]}]
    reply = post("GOOGLE_GEMINI_BASE_URL", "/v1beta/models/gemini-3.8-flash:generateContent", body)
    parts = reply["candidates"][0]["content"]["parts"]
    made = [part["functionCall"] for part in parts if "functionCall" in part]
    calls = [(call.pop("id", None), call["name"], call["args"]) for call in made]
    return parts, "".join(part.get("text", "") for part in parts), calls


def converse(history, system=None, tools=TOOLS):
    while True:
        reply, text, calls = globals()[API](history, system or system_prompt(), tools)
        history.append(("assistant", reply))
        if not calls:
            return text
        history.append(("tool", [(id_, name, use(name, arguments)) for id_, name, arguments in calls]))


def main():
    saved = Path.home() / "history.json"
    history = json.loads(saved.read_text()) if "--resume" in sys.argv else []
    turns = [word for word in sys.argv[1:] if not word.startswith("--")] or sys.stdin
    for turn in turns:
        if "--title" in sys.argv:
            converse([("user", f"Give this a title: {turn}")], "You write titles.", [])
        if "--forget" in sys.argv:
            history = []
        history.append(("user", turn.strip()))
        print(converse(history))
    saved.write_text(json.dumps(history))


if __name__ == "__main__":
    main()
