"""Changes that an agent's author could make, applied to its recorded requests."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from cacheeval.cache.assume import prompt_markers
from cacheeval.cache.model import invalid_markers, well_marked
from cacheeval.cache.rules import Family, RuleBook
from cacheeval.core.forecast import AdviceKind
from cacheeval.core.prompt import Block, Prompt, make_block, with_text
from cacheeval.forecast.advice import LONGER, SHORTER, drop_tools, halve_results
from cacheeval.forecast.conversation import Conversation, family_of

Edit = Callable[[Prompt, Family], Prompt]


class Change(NamedTuple):
    kind: AdviceKind
    words: str
    edit: Edit


def edited(conversation: Conversation, edit: Edit, rules: RuleBook) -> Conversation:
    calls = [
        replace(call, prompt=edit(call.prompt, family))
        if (family := family_of(call, rules)) and call.prompt
        else call
        for call in conversation.calls
    ]
    return replace(conversation, calls=calls, reuses=())


def best_markers(prompt: Prompt, family: Family) -> Prompt:
    return well_marked(prompt, family, min(prompt_markers(prompt) & {*family.ttls}, default=None))


def longer_lifetime(prompt: Prompt, family: Family) -> Prompt:
    return _at_lifetimes(prompt, family, max(family.ttls), max(family.ttls))


def shorter_lifetime(prompt: Prompt, family: Family) -> Prompt:
    return (
        _at_lifetimes(prompt, family, min(family.ttls), min(family.ttls))
        if prompt_markers(prompt)
        else prompt
    )


def longer_for_the_head(prompt: Prompt, family: Family) -> Prompt:
    """OpenAI takes one lifetime for the whole request."""
    return (
        _at_lifetimes(prompt, family, max(family.ttls), min(family.ttls)) if family.needs_markers else prompt
    )


def _at_lifetimes(prompt: Prompt, family: Family, head: int, history: int) -> Prompt:
    if not family.uses_markers:
        return prompt
    blocks = tuple(
        replace(block, marker=history if block.section == "messages" else head) if block.marker else block
        for block in prompt.blocks
    )
    automatic = prompt.auto_marker or not family.needs_markers
    changed = replace(prompt, blocks=blocks, auto_marker=history if automatic else None)
    return prompt if invalid_markers(changed, family) else changed


MARKERS = Change(
    "markers",
    "Put cache markers after the tools, the system text, the previous request and the newest message",
    best_markers,
)
LIFETIMES = (
    Change("lifetime", LONGER, longer_lifetime),
    Change("lifetime", SHORTER, shorter_lifetime),
    Change(
        "lifetime",
        f"{LONGER} for the tools and system text, and the shorter for the conversation",
        longer_for_the_head,
    ),
)


class Survey:
    """What the changes to a prompt's content have to know of all the conversations."""

    def __init__(self) -> None:
        self._lines: defaultdict[str | None, list[set[str]]] = defaultdict(list)
        self._offered: set[str] = set()
        self._results: defaultdict[str, float] = defaultdict(float)

    def add(self, conversation: Conversation) -> None:
        texts: set[str] = set()
        for prompt in (call.prompt for call in conversation.calls if call.prompt and not call.purpose):
            texts.update(block.text for block in prompt.blocks if _is_system(block))
            self._offered.update(
                {t.name for t in prompt.tools} & {b.name for b in prompt.blocks if b.kind == "tool"}
            )
            for name, block in _results(prompt):
                self._results[name] += conversation.weight * block.tokens
        self._lines[conversation.customer].append({line for text in texts for line in text.split("\n")})

    def changes(self, called: Set[str]) -> Iterator[Change]:
        """`called` names the tools that any task of the run calls."""
        if lines := self._customers_lines():
            words = "Move the system text that differs between customers behind the text that they share"
            yield Change("customer text", words, partial(_moved_back, lines=lines))
        if called and (unused := sorted(self._offered - called)):
            words = drop_tools(unused, "no task calls")
            yield Change("unused tools", words, partial(_without_tools, names=frozenset(unused)))
        if largest := max(sorted(self._results), key=self._results.__getitem__, default=""):
            yield Change("tool results", halve_results(largest), partial(_halved, tool=largest))

    def _customers_lines(self) -> frozenset[str]:
        """Those that one customer has in every conversation, and no other has."""
        customers = Counter(line for own in self._lines.values() for line in set().union(*own))
        steady = (line for own in self._lines.values() for line in set.intersection(*own))
        return frozenset(line for line in steady if customers[line] == 1 and len(self._lines) > 1)


def _is_system(block: Block) -> bool:
    return block.section == "system" and block.kind == "text"


def _results(prompt: Prompt) -> Iterator[tuple[str, Block]]:
    names = {block.call_id: block.name for block in prompt.blocks if block.kind == "tool_call"}
    return ((b.name or names.get(b.call_id, ""), b) for b in prompt.blocks if b.kind == "tool_result")


def _moved_back(prompt: Prompt, family: Family, lines: Set[str]) -> Prompt:
    blocks: list[Block | None] = list(prompt.blocks)
    moved: list[str] = []
    tokens = end = 0
    for index, block in enumerate(prompt.blocks):
        if _is_system(block):
            end, written = index + 1, block.text.split("\n")
            if own := [line for line in written if line in lines]:
                rest = "\n".join(line for line in written if line not in lines)
                size = block.tokens * len(rest) // max(len(block.text), 1)
                blocks[index] = replace(with_text(block, rest), tokens=size) if rest.strip() else None
                moved, tokens = moved + own, tokens + block.tokens - size
    if not moved:
        return prompt
    own_block = make_block("system", "text", "system", "system[customer]", "\n".join(moved), tokens)
    shared, rest_of_it = _kept(prompt.blocks[:end], blocks[:end]), prompt.blocks[end:]
    if not family.uses_markers and shared and _is_system(last := shared[-1]):
        # Such a cache reads into a block, so a new one would gain only by how the forecast rounds.
        joined = replace(with_text(last, f"{last.text}\n{own_block.text}"), tokens=last.tokens + tokens)
        return replace(prompt, blocks=(*shared[:-1], joined, *rest_of_it))
    return replace(prompt, blocks=(*shared, own_block, *rest_of_it))


def _without_tools(prompt: Prompt, family: Family, names: Set[str]) -> Prompt:
    left = (None if block.kind == "tool" and block.name in names else block for block in prompt.blocks)
    return replace(prompt, blocks=_kept(prompt.blocks, left))


def _kept(before: Sequence[Block], after: Iterable[Block | None]) -> tuple[Block, ...]:
    """The marker of a block that goes passes to the one in front of it."""
    kept: list[Block] = []
    for was, now in zip(before, after, strict=True):
        if now is not None:
            kept.append(now)
        elif was.marker and kept and not kept[-1].marker:
            kept[-1] = replace(kept[-1], marker=was.marker)
    return tuple(kept)


def _halved(prompt: Prompt, family: Family, tool: str) -> Prompt:
    chosen = {id(block) for name, block in _results(prompt) if name == tool}
    blocks = (replace(b, tokens=b.tokens // 2) if id(b) in chosen else b for b in prompt.blocks)
    return replace(prompt, blocks=tuple(blocks))
