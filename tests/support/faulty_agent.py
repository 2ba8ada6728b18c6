"""An agent that keeps its cache in every scenario and API. faulty_agent_faults.py has the ways to spoil it.

It uses little even of the standard library, because the tests start it about a thousand times.
Usage: PROMPT INBOX [resume | plan | handoff | image PATH], with API and FAULT in the environment.
"""

# Importing pathlib would take longer than the rest of a run.
# ruff: noqa: PTH110, PTH111, PTH123

import _socket
import _thread
import binascii
import json
import os
import sys
import time

from faulty_agent_apis import APIS

FULL = 160_000  # tokens
SUMMARISE = "Write a summary of this conversation, which will replace it."
SKILLS = ["changelog", "dependencies", "flaky-tests", "lint", "migrations", "packaging"]


def tool(name, description, *arguments):
    schema = {"type": "object", "properties": {argument: {"type": "string"} for argument in arguments}}
    return {"name": name, "description": description, "parameters": schema}


TOOLS = [
    tool("bash", "Runs a shell command in the repository.", "command"),
    tool("delegate", "Gives a task to a sub-agent.", "prompt"),
    tool("edit_file", "Replaces text in a file.", "path", "old", "new"),
    tool("read_file", "Reads a file.", "path"),
    tool("search_tools", "Finds more tools by keyword.", "query"),
]
FOUND_TOOL = tool("git_history", "Shows the last commits to a path.", "path")


def user(*texts):
    return {"role": "user", "parts": [{"text": text} for text in texts]}


def text_of(parts):
    return "\n".join(part["text"] for part in parts if "text" in part)


def contents(path):
    if not os.path.exists(path):
        return ""
    with open(path, encoding="utf-8") as file:
        return file.read()


def rules():
    """Twelve tokens or so a line, and no two lines alike."""
    lines = range(int(os.environ.get("RULES", 500)))
    names = ("".join(chr(97 + int(digit)) for digit in f"{line:04d}") for line in lines)
    return "".join(f"Rule {name}: read the log before you change code.\n" for name in names)


def post(path, body, session=""):
    host, _, port = os.environ["CACHEEVAL_GATEWAY"].removeprefix("http://").partition(":")
    data = json.dumps(body).encode()
    affinity = f"x-session-id: {session}\r\n" if session else ""
    head = (
        f"POST {path} HTTP/1.0\r\nauthorization: Bearer {os.environ['OPENAI_API_KEY']}\r\n{affinity}"
        f"content-type: application/json\r\ncontent-length: {len(data)}\r\n\r\n"
    )
    connection = _socket.socket()
    connection.connect((host, int(port)))
    connection.sendall(head.encode() + data)
    answer = b"".join(iter(lambda: connection.recv(1 << 16), b""))
    connection.close()
    return int(answer[9:12]), json.loads(answer.partition(b"\r\n\r\n")[2])


def shell(command):
    out, into = os.pipe()
    redirect = [(os.POSIX_SPAWN_DUP2, into, 1), (os.POSIX_SPAWN_DUP2, into, 2)]
    process = os.posix_spawn("/bin/sh", ["sh", "-c", command], os.environ, file_actions=redirect)
    os.close(into)
    with open(out, encoding="utf-8") as output:
        text = output.read()
    os.waitpid(process, 0)
    return text or "(no output)"


def together(jobs):
    results, locks = [None] * len(jobs), [_thread.allocate_lock() for _ in jobs]

    def run(number):
        try:
            results[number] = jobs[number]()
        finally:
            locks[number].release()

    for number, lock in enumerate(locks):
        lock.acquire()
        _thread.start_new_thread(run, (number,))
    for lock in locks:
        lock.acquire()
    return results


class Agent:
    def __init__(self, prompt, inbox, via="", image=None):
        self.prompt, self.inbox, self.via, self.image = prompt, inbox, via, image
        self.api = APIS[os.environ["API"]]()
        self.saved = os.path.expanduser("~/conversation.json")

    def run(self):
        chat = self.resume() if self.via else self.start()
        if self.via == "handoff":
            self.hand_off(chat)
        self.tell(chat, *self.news(chat), self.prompt)
        if self.image:
            with open(self.image, "rb") as file:
                picture = binascii.b2a_base64(file.read(), newline=False).decode()
            chat["history"][-1]["parts"].insert(0, {"image": picture})
        self.work(chat)
        with open(self.saved, "w", encoding="utf-8") as file:
            file.write(json.dumps(chat))

    def start(self):
        return {
            "model": os.environ.get("MODEL") or self.api.model,
            "effort": "high",
            "key": "repairs",
            "extra": {},
            "tools": TOOLS,
            "system": [{"text": f"You repair builds.\nSkills: {', '.join(SKILLS)}\n{rules()}"}],
            "history": [],
            "sent": 0,
            "told": {},
        }

    def resume(self):
        return json.loads(contents(self.saved))

    def tell(self, chat, *texts):
        if texts:
            chat["history"].append(user(*texts))

    def state(self):
        return {
            "Date": time.strftime("%Y-%m-%d"),
            "Mode": "plan" if self.via == "plan" else "act",
            "AGENTS.md": contents("AGENTS.md"),
            "Inbox": contents(self.inbox),
        }

    def news(self, chat):
        state, told = self.state(), chat["told"]
        chat["told"] = state
        return [f"{topic}: {text}" for topic, text in state.items() if text != told.get(topic, "")]

    def work(self, chat):
        while True:
            parts, size = self.ask(chat)
            chat["sent"] = len(chat["history"])
            chat["history"].append({"role": "assistant", "parts": parts})
            calls = [part for part in parts if "call" in part]
            if not calls:
                return text_of(parts)
            results = [
                {"result": call["call"], "name": call["name"], "text": text}
                for call, text in zip(calls, self.run_all(chat, calls), strict=True)
            ]
            chat["history"].append({"role": "user", "parts": results})
            if size > FULL:
                self.compact(chat)
            self.tell(chat, *self.news(chat))

    def run_all(self, chat, calls):
        jobs = [lambda call=call: getattr(self, call["name"])(chat, **call["arguments"]) for call in calls]
        return together(jobs) if calls[0]["name"] == "delegate" else [job() for job in jobs]

    def view(self, chat):
        """The conversation as the model sees it. It may be changed in place, since it is a copy."""
        return chat

    def marked(self, chat, *, final):
        """The parts that a marker follows: the shared part's end, the last request's and this one's."""
        ends = {chat["sent"]} if final else {chat["sent"], len(chat["history"])}
        return [chat["system"][-1], *(chat["history"][end - 1]["parts"][-1] for end in ends if end)]

    def lifetime(self):
        return "5m"

    def ask(self, chat, *, final=False):
        for _ in range(3):
            view = self.view(json.loads(json.dumps(chat)))
            for part in self.marked(view, final=final):
                part["mark"] = self.lifetime()
            status, reply = post(*self.api.write(view), session=view["key"])
            if status == 200:
                return self.api.read(reply)
            if status < 500:
                break
            self.overloaded(chat)
        raise SystemExit(f"{status}: {reply}")

    def overloaded(self, chat):
        """The same request is sent again."""

    def summarise(self, chat):
        return text_of(self.ask(chat | {"history": [*chat["history"], user(SUMMARISE)]}, final=True)[0])

    def compact(self, chat):
        chat.update(history=[user(f"The conversation so far:\n{self.summarise(chat)}")], sent=0, told={})

    def hand_off(self, chat):
        self.compact(chat)
        chat["model"] = self.api.small_model

    def fork(self, chat):
        return chat | {"history": chat["history"][: chat["sent"]]}

    def bash(self, chat, command):
        return shell(command)

    def read_file(self, chat, path):
        return contents(path)

    def edit_file(self, chat, path, old, new):
        text = contents(path).replace(old, new)
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
        return f"Edited {path}."

    def search_tools(self, chat, query):
        return json.dumps(FOUND_TOOL)

    def delegate(self, chat, prompt):
        child = self.fork(chat)
        self.tell(child, prompt)
        return self.work(child)


def main():
    import faulty_agent_faults

    getattr(faulty_agent_faults, os.environ.get("FAULT") or "Agent")(*sys.argv[1:]).run()
