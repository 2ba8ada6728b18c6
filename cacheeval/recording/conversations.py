"""Sorts a recording's calls into conversations, each with its tool results and its sub-agents."""

import re
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import pairwise, takewhile

import msgspec

from cacheeval.core.errors import UnreadableError
from cacheeval.core.exchange import Exchange, Reply, ToolCall
from cacheeval.core.prompt import Block, Prompt, newest_user_texts
from cacheeval.core.summaries import asks_for_summary
from cacheeval.core.tag import TAG, without_tags
from cacheeval.core.words import find_words
from cacheeval.dialects import CallReader
from cacheeval.recording.transcribe import Round, user_words
from cacheeval.script.demands import form_of

Conversation = list[Round]

_QUOTED = 80
"""Characters of a text that must turn up in another for it to count as quoted."""
_TELLING = 8
"""A shorter argument could turn up in any prompt."""
_MAY_BE_AN_ID = re.compile(rf"[\w-]{{{_TELLING},}}")
_NEARBY = 200
"""Later conversations that are searched for a sub-agent or for the sequel of a summary."""


def read_rounds(exchanges: Iterable[Exchange]) -> Iterator[tuple[Round, Exchange]]:
    """The calls that got an answer."""
    reader = CallReader()
    for number, exchange in enumerate(exchanges):
        try:
            call = reader.read(exchange)
        except UnreadableError:
            continue
        if call and call.prompt and call.reply and call.fault is None:
            yield Round(number, call.prompt, call.reply, usage=call.usage), exchange


def conversations(rounds: Sequence[Round]) -> list[Conversation]:
    """Those that are no sub-agent's, in the order that they began. A side call is a conversation of one."""
    return _without_sub_agents(_across_compaction(_chains([e for e in rounds if not e.prompt.purpose])))


def main_line(found: Sequence[Conversation], said: Sequence[str]) -> Conversation:
    """What one run of an agent did, in order. It may begin afresh for a turn, or hand on to another.

    `said` are the user's turns.
    """
    if not found:
        return []

    def rank(each: Conversation) -> tuple[int, ...]:
        prompt, acts = each[0].prompt, _uses_tools(each)
        free = form_of(prompt) is None
        # A side call may have rewritten the user's words for the main one, which then has the tools.
        is_asked = _holds_any(prompt, said) or (free and bool(prompt.tools))
        return is_asked, acts, len(each), free and bool(prompt.tools), free, prompt.tokens

    principal = max(found, key=rank)
    begun = min(each[0].number for each in found if rank(each)[0] == rank(principal)[0])
    line: Conversation = []
    for each in found:
        alike = each[0].number >= begun and _setting(each[0].prompt) == _setting(principal[0].prompt)
        if not (alike or _uses_tools(each)):
            continue
        if line and line[-1].number > each[0].number:  # They overlap, and a transcript is one sequence.
            if each is not principal:
                continue
            line = [earlier for earlier in line if earlier.number < each[0].number]
        if len(line) == 1 and line[0].prompt.blocks == each[0].prompt.blocks:
            line = []  # The agent gave up on its first try.
        line += each
    return line


def _chains(rounds: Sequence[Round]) -> list[Conversation]:
    """Where several requests go on from one reply, the line that ends last is the conversation."""
    replies: dict[Hashable, Round] = {}
    parents: dict[int, Round] = {}
    for each in rounds:
        before, spoken = _last_reply(each.prompt.blocks)
        carried = _carried_keys(spoken)
        # Two customers may get the same answer, so the history before it is tried first.
        keys = [*((_history(before), key) for key in carried), *carried]
        if parent := next((replies[key] for key in keys if key in replies), None):
            parents[each.number] = parent
        history = _history(each.prompt.blocks)
        for key in _reply_keys(each.reply):
            replies[history, key] = replies[key] = each

    lines: dict[int, Conversation] = {}
    chains = []
    for each in reversed(rounds):
        line = lines.pop(each.number, [])
        if line:
            each.results = _results(each.reply, line[-1].prompt.blocks)
        line.append(each)
        if (parent := parents.get(each.number)) is None or _is_aside(each, parent):
            chains.append(line)
        elif (other := lines.setdefault(parent.number, line)) is not line:
            lines[parent.number], branch = (
                (line, other) if line[0].number > other[0].number else (other, line)
            )
            chains.append(branch)
    return sorted((line[::-1] for line in chains), key=lambda line: line[0].number)


def _is_aside(each: Round, parent: Round) -> bool:
    """It carries the conversation, and takes the tools away, as for a title, or demands a form of its own."""
    toolless = bool(parent.prompt.tools) and not each.prompt.tools
    return not parent.reply.calls and (toolless or form_of(each.prompt) not in (None, form_of(parent.prompt)))


def _last_reply(blocks: Sequence[Block]) -> tuple[Sequence[Block], Sequence[Block]]:
    """The blocks before the model's latest reply, and that reply's own."""
    end = len(blocks) - sum(1 for _ in takewhile(lambda b: b.role != "assistant", reversed(blocks)))
    start = end - sum(1 for _ in takewhile(lambda b: b.role == "assistant", reversed(blocks[:end])))
    return blocks[:start], blocks[start:end]


def _history(blocks: Sequence[Block]) -> int:
    return hash(tuple(b.digest for b in blocks if b.section == "messages" and b.kind != "thinking"))


def _reply_keys(reply: Reply) -> list[Hashable]:
    ids: list[Hashable] = [("id", call.id) for call in reply.calls if call.id]
    made: list[Hashable] = [_call_key(call.name, call.arguments) for call in reply.calls]
    return [*ids, *made, *_text_keys(reply.text)]


def _carried_keys(spoken: Sequence[Block]) -> list[Hashable]:
    calls = [block for block in reversed(spoken) if block.kind == "tool_call"]
    ids: list[Hashable] = [("id", block.call_id) for block in calls if block.call_id]
    made: list[Hashable] = [_call_key(block.name, block.text) for block in calls]
    text = "".join(block.text for block in spoken if block.kind == "text")
    retold: list[Hashable] = [] if calls else [("id", word) for word in _MAY_BE_AN_ID.findall(text)]
    return [*ids, *made, *_text_keys(text), *retold]


def _text_keys(text: str) -> list[Hashable]:
    return [("text", squeezed)] if (squeezed := "".join(text.split())) else []


def _call_key(name: str, arguments: object) -> Hashable:
    if isinstance(arguments, str):
        try:
            arguments = msgspec.json.decode(arguments)
        except (msgspec.DecodeError, RecursionError):
            return name, arguments
    return name, msgspec.json.encode(arguments, order="sorted")


def _results(reply: Reply, later: Sequence[Block]) -> dict[int, str]:
    """By id, and for an API or agent that has none, in order."""
    by_id = {block.call_id: block.text for block in later if block.kind == "tool_result" and block.call_id}
    ids = [call.id for call in reply.calls]
    if len(set(ids)) == len(ids) and any(name in by_id for name in ids):
        return {index: by_id[name] for index, name in enumerate(ids) if name in by_id}
    before, spoken = _last_reply(later)
    texts = [block.text for block in later[len(before) + len(spoken) :] if block.kind == "tool_result"]
    if not any(block.kind == "tool_call" for block in spoken):  # The calls are retold as words.
        texts = texts or newest_user_texts(later)
    return dict(enumerate(texts)) if len(texts) == len(ids) else {}


def _across_compaction(chains: list[Conversation]) -> list[Conversation]:
    """A conversation that opens with another's summary is its sequel, and the summary is a side call."""
    joined: set[int] = set()
    summaries = []
    for index, line in enumerate(chains):
        while index not in joined and len(line) > 1 and _is_summary(line[-1]):
            summary = line[-1]
            sequel = next(
                (
                    later
                    for later, other in enumerate(chains[index + 1 :][:_NEARBY], index + 1)
                    if later not in joined
                    and other[0].number > summary.number
                    and _quotes(_words(other[0].prompt), summary.reply.text)
                ),
                None,
            )
            if sequel is None:
                break
            joined.add(sequel)
            summaries.append([line.pop()])
            line += chains[sequel]
    kept = [line for index, line in enumerate(chains) if index not in joined]
    return sorted(kept + summaries, key=lambda line: line[0].number)


def _is_summary(each: Round) -> bool:
    asked = "\n".join(newest_user_texts(each.prompt.blocks))
    return not each.reply.calls and asks_for_summary(asked) and not TAG.search(asked)


def _without_sub_agents(chains: list[Conversation]) -> list[Conversation]:
    """A sub-agent runs between a tool call and its result, and takes its task from one or gives the other."""
    starts = [line[0].number for line in chains]
    claims = []
    for line in chains:
        for each, following in pairwise(line):
            first = bisect_right(starts, each.number)
            for at in range(first, min(bisect_right(starts, following.number), first + _NEARBY)):
                if chains[at] is line or chains[at][-1].number > following.number:
                    continue
                for index, call in enumerate(each.reply.calls):
                    if evidence := _evidence(call, each.results.get(index, ""), chains[at]):
                        claims.append(((*evidence, each.number, -at, -index), at, each, index))
    adopted: set[int] = set()
    for _, at, each, index in sorted(claims, key=lambda claim: claim[0], reverse=True):
        if at not in adopted and index not in each.sub_agents:
            adopted.add(at)
            each.sub_agents[index] = chains[at]
    return [line for at, line in enumerate(chains) if at not in adopted]


def _evidence(call: ToolCall, result: str, inner: Conversation) -> tuple[bool, int] | None:
    """Whether `inner` gave the call's result, and how much of the call's arguments it was given."""
    values = call.arguments.values() if isinstance(call.arguments, dict) else [call.arguments]
    texts = [without_tags(value) for value in values if isinstance(value, str)]
    opening, answer = without_tags(user_words(inner[0].prompt)), inner[-1].reply.text
    given = max((len(text) for text in texts if text.strip() and text.strip() in opening), default=0)
    # A check of the call, such as whether a command is safe, repeats its arguments.
    answered = _quotes(result, answer) and not any(_quotes(text, answer) for text in texts)
    return (answered, given) if answered or (given >= _TELLING and _uses_tools(inner)) else None


def _quotes(text: str, source: str) -> bool:
    """Agents take a text out of its tags or put it in JSON, so one long line of it has to do."""
    line = max(source.splitlines(), key=len, default="").strip()[:_QUOTED]
    return bool(line) and (line in text or msgspec.json.encode(line).decode()[1:-1] in text)


def _words(prompt: Prompt) -> str:
    return "\n".join(block.text for block in prompt.blocks if block.kind == "text")


def _holds_any(prompt: Prompt, said: Sequence[str]) -> bool:
    texts = [_words(prompt)]
    return any(find_words(turn, texts) for turn in said)


def _uses_tools(line: Conversation) -> bool:
    """A forced call that gets no result is only structured output."""
    return any(each.reply.calls and (each.results or form_of(each.prompt) is None) for each in line)


def _setting(prompt: Prompt) -> object:
    """What tells one part of an agent from another, though its system text may hold a clock."""
    system = "".join(block.text for block in prompt.blocks if block.section == "system")
    names = {tool.name for tool in prompt.tools}
    return names or ([letter for letter in system if letter.isalpha()], prompt.response_schema)
