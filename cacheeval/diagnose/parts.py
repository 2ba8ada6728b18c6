"""A version's stable prefix as parts without text, and what differs between two versions."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from cacheeval.cache.layout import rendered
from cacheeval.cache.model import CacheModel
from cacheeval.cache.names import plain_name
from cacheeval.cache.rules import RuleBook
from cacheeval.core.exchange import Call
from cacheeval.core.findings import AssemblyDiff, Part, PartChange
from cacheeval.core.prompt import Block, Prompt, make_block, with_text
from cacheeval.core.public import PUBLIC_WORDS, shape, shown_value
from cacheeval.core.usage import Usage
from cacheeval.diagnose.align import rising
from cacheeval.diagnose.loss import reread_saving
from cacheeval.pricing import PriceBook

_Exact = tuple[Part, str]
"""A part, with whatever tells it exactly from another."""


def assembly(prompt: Prompt) -> tuple[Part, ...]:
    """Safe to publish, and equal on every machine. An edit that keeps each word's length does not show."""
    return tuple(part for part, _ in _parts(prompt, prompt.blocks))


def diff_parts(old: Sequence[Part], new: Sequence[Part]) -> tuple[PartChange, ...]:
    """By fingerprint, for when the old text is gone, as in a baseline."""
    values = {part.name: part.fingerprint for part in new if part.kind == "parameter"}
    old = [_with_value(part, values.get(part.name, "")) if part.kind == "parameter" else part for part in old]
    return _changes(*([(part, part.fingerprint) for part in parts] for parts in (old, new)))


def _with_value(part: Part, likeliest: str) -> Part:
    """A baseline in the first format has a digest in place of each setting's value."""
    for value in (likeliest, *PUBLIC_WORDS):
        if part.fingerprint in (_digest(value), _digest(f'"{value}"')):
            return replace(part, fingerprint=value)
    same_shape = part.fingerprint in (shape(likeliest), shape(f'"{likeliest}"'))
    return replace(part, fingerprint=likeliest) if same_shape else part


def note_markers(parts: Sequence[Part], models: Iterable[str], rules: RuleBook) -> None:
    """Tells the rules of the markers that a baseline's version sent, to whichever of its models it was."""
    lifetimes = [part.fingerprint.removesuffix("s") for part in parts if part.kind == "marker"]
    for model in models:
        name = plain_name(model)
        if any(Part("parameter", "model", spelt) in parts for spelt in (name, _digest(name))):
            for ttl in filter(str.isdecimal, lifetimes):
                rules.note_marker(model, int(ttl))


def diff_assembly(old: Prompt, new: Prompt, rules: RuleBook, prices: PriceBook) -> AssemblyDiff:
    """By exact text. The rewarm is what the new version's first call cannot read of the old one's entries."""
    return _priced(_changes(outline(old, rules), outline(new, rules)), old, new, rules, prices)


def outline(prompt: Prompt, rules: RuleBook) -> tuple[_Exact, ...]:
    """Its parts as the model renders them, each with a digest that any edit changes."""
    return tuple(
        (part, hashlib.sha256(exact.encode(errors="surrogatepass")).hexdigest())
        for part, exact in _parts(prompt, _as_rendered(prompt, rules))
    )


def diff_outline(
    old: Sequence[_Exact], new: Prompt, rules: RuleBook, prices: PriceBook
) -> AssemblyDiff | None:
    """As `diff_assembly`, with a changed block rewarmed whole. None where more than text has changed."""
    now = outline(new, rules)
    changes = _changes(old, now)
    if any(part and part.kind in ("marker", "parameter") for c in changes for part in (c.old, c.new)):
        return None
    head = [block for block in _as_rendered(new, rules) if block.section != "messages"]
    differing = (block for block, was, same in zip(head, old, now, strict=False) if was[1] != same[1])
    first = next(differing, head[-1] if head and changes else None)
    blocks = tuple(with_text(block, "\0") if block is first else block for block in new.blocks)
    return _priced(changes, replace(new, blocks=blocks), new, rules, prices)


def _as_rendered(prompt: Prompt, rules: RuleBook) -> Sequence[Block]:
    return rendered(prompt, family) if (family := rules.of(prompt)) else prompt.blocks


def _priced(
    changes: tuple[PartChange, ...], old: Prompt, new: Prompt, rules: RuleBook, prices: PriceBook
) -> AssemblyDiff:
    at_deploy, later = (_first_call(earlier, new, rules) for earlier in (old, new))
    if at_deploy is None or later is None:
        return AssemblyDiff(
            changes, sum(part.tokens for part, _ in outline(new, rules)) if changes else 0, None
        )
    tokens = max(0, (later.read or 0) - (at_deploy.read or 0))
    return AssemblyDiff(
        changes, tokens, reread_saving(prices, Call(new.dialect, new.model), at_deploy, tokens)
    )


def _parts(prompt: Prompt, blocks: Sequence[Block]) -> Iterator[_Exact]:
    head = [block for block in blocks if block.section != "messages"]
    for block in head:
        if block.section == "tools":
            yield Part("tool", block.name or block.path, shape(block.text), block.tokens), block.text
        else:
            yield Part("system", block.path, shape(block.text), block.tokens), block.text
    last_tool = next((block for block in reversed(head) if block.section == "tools"), None)
    last_system = next((block for block in reversed(head) if block.section == "system"), None)
    ends = {id(last_tool): "last tool", id(last_system): "end of system"}
    markers = {ends.get(id(block), block.path): block.marker for block in head}
    markers["history"] = next((b.marker for b in blocks[::-1] if b.marker and b.section == "messages"), None)
    markers["request"] = prompt.auto_marker
    yield from ((Part("marker", name, f"{ttl}s"), str(ttl)) for name, ttl in markers.items() if ttl)
    yield Part("parameter", "model", plain_name(prompt.model)), plain_name(prompt.model)
    for name, value in sorted(prompt.settings.items()):
        public = shown_value(msgspec.json.decode(value))
        yield Part("parameter", name, value.strip('"') if public else shape(value)), value


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _changes(old: Sequence[_Exact], new: Sequence[_Exact]) -> tuple[PartChange, ...]:
    # A system block is known by its text first, since one added in front renames all the rest.
    pairs = _pair(old, new, lambda part, exact: (part.kind, exact) if part.kind == "system" else None, {})
    pairs = _pair(old, new, lambda part, _: (part.kind, part.name), pairs)
    left = [at for at, (part, _) in enumerate(old) if part.kind == "system" and at not in pairs.values()]
    spare = [at for at, (part, _) in enumerate(new) if part.kind == "system" and at not in pairs]
    pairs |= dict(zip(spare, left, strict=False))
    ordered = [(was, now) for now, was in sorted(pairs.items()) if new[now][0].kind in ("tool", "system")]
    moved = {now for _, now in set(ordered) - set(rising(ordered))}
    changes = []
    for at, (part, exact) in enumerate(new):
        if at not in pairs:
            changes.append(PartChange("added", None, part))
        elif (earlier := old[pairs[at]])[1] != exact:
            changes.append(PartChange("changed", earlier[0], part))
        elif at in moved:
            changes.append(PartChange("moved", earlier[0], part, (_place(old, pairs[at]), _place(new, at))))
    kept = set(pairs.values())
    return (
        *changes,
        *(PartChange("removed", part, None) for at, (part, _) in enumerate(old) if at not in kept),
    )


def _place(parts: Sequence[_Exact], at: int) -> int:
    return sum(part.kind == parts[at][0].kind for part, _ in parts[: at + 1])


def _pair(
    old: Sequence[_Exact], new: Sequence[_Exact], key: Callable[[Part, str], object], pairs: dict[int, int]
) -> dict[int, int]:
    """Adds the old index of each new part that has the same key as an unpaired old one."""
    free: dict[object, list[int]] = {}
    taken = set(pairs.values())
    for at, item in enumerate(old):
        if at not in taken and (known := key(*item)):
            free.setdefault(known, []).append(at)
    found = {
        at: free[known].pop(0)
        for at, item in enumerate(new)
        if at not in pairs and free.get(known := key(*item))
    }
    return pairs | found


def _first_call(earlier: Prompt, prompt: Prompt, rules: RuleBook) -> Usage | None:
    """A new conversation's usage, just after a different conversation has sent `earlier`."""
    cache = CacheModel(rules)
    cache.serve(_with_task(earlier, "one task"), 0.0)
    return cache.serve(replace(_with_task(prompt, "another"), cache_key=earlier.cache_key), 0.0)


def _with_task(prompt: Prompt, text: str) -> Prompt:
    head = [block for block in prompt.blocks if block.section != "messages"]
    messages = prompt.blocks[len(head) :]
    marker = next((block.marker for block in messages if block.marker), None)
    size = max(1, sum(block.tokens for block in messages))
    return replace(
        prompt, blocks=(*head, make_block("messages", "text", "user", "", text, size, marker=marker))
    )
