"""Many requests' settings, counted."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from cacheeval.core.differences import CallTraits, Seen, Traits
from cacheeval.core.exchange import Call
from cacheeval.core.prompt import Prompt
from cacheeval.differences.table import CACHE_KEY, KEYS, SIDE_CALL
from cacheeval.differences.wording import merged_sentences, sentences_of

VARIES = "varies"
LONG, SHORT = "long", "short"
LONG_OUTPUT = 1024
"""A side call that may write more tokens than this can cost far more than its scripted reply."""
_MOST_VALUES = 8

_Sent = tuple[Prompt, dict[str, str]]


def trial_traits(calls: Sequence[tuple[Call, dict[str, str]]]) -> Traits:
    """Each call comes with its `request_settings`, in the order in which they began."""
    sent = [(call.step, call.prompt, settings) for call, settings in calls if call.prompt]
    if not sent:
        return Traits()
    in_main = [bool(step) for step, _, _ in sent]
    if not any(in_main):
        in_main = _main_loop([prompt for _, prompt, _ in sent])
    keys = _keys([prompt for (_, prompt, _), is_main in zip(sent, in_main, strict=True) if is_main])
    main, side = list[_Sent](), list[_Sent]()
    for (_, prompt, settings), is_main in zip(sent, in_main, strict=True):
        if is_main:
            main.append((prompt, settings | keys))
        else:
            long = prompt.max_output is None or prompt.max_output > LONG_OUTPUT
            side.append((prompt, settings | {SIDE_CALL: LONG if long else SHORT}))
    sentences = sentences_of(main[0][0]) if main else {}
    return Traits(1, replace(_counted(main), sentences=sentences), _counted(side))


def merge_traits(traits: Iterable[Traits]) -> Traits:
    each = list(traits)
    return Traits(
        sum(one.trials for one in each), _merged([t.main for t in each]), _merged([t.side for t in each])
    )


def _keys(prompts: Sequence[Prompt]) -> dict[str, str]:
    """What only shows across a trial's calls."""
    settings = {KEYS: "several"} if len({prompt.account for prompt in prompts}) > 1 else {}
    if len({prompt.cache_key for prompt in prompts}) == len(prompts) > 2:
        settings[CACHE_KEY] = "new at each call"
    return settings


def _main_loop(prompts: Sequence[Prompt]) -> list[bool]:
    """With no transcript to say: the calls that offer tools, or else those like the largest."""
    if any(prompt.tools for prompt in prompts):
        return [bool(prompt.tools) for prompt in prompts]
    largest = max(prompts, key=lambda prompt: prompt.tokens)
    return [(prompt.model, prompt.max_output) == (largest.model, largest.max_output) for prompt in prompts]


def _counted(sent: Sequence[_Sent]) -> CallTraits:
    if not sent:
        return CallTraits()
    seen, settings = Seen(1, len(sent)), {}
    for name in sorted({name for _, stated in sent for name in stated}):
        counts = Counter(stated.get(name, "") for _, stated in sent)
        never_repeats = len(counts) == len(sent) > 2
        values = {value: Seen(1, calls) for value, calls in sorted(counts.items())}
        settings[name] = as_varying(values, seen) if never_repeats or len(values) > _MOST_VALUES else values
    sizes = [prompt.tokens for prompt, _ in sent]
    carried = sum(map(min, sizes, sizes[1:]))
    tools = sum(block.tokens for prompt, _ in sent for block in prompt.blocks if block.section == "tools")
    return CallTraits(seen, settings, tools, carried, sum(sizes) - carried)


def _merged(groups: Sequence[CallTraits]) -> CallTraits:
    seen, settings = sum((group.seen for group in groups), Seen()), {}
    for name in sorted({name for group in groups for name in group.settings}):
        values: defaultdict[str, Seen] = defaultdict(Seen)
        for group in groups:
            for value, times in values_of(group, name).items():
                values[value] += times
        many = len(values) > _MOST_VALUES or VARIES in values
        settings[name] = as_varying(values, seen) if many else dict(sorted(values.items()))
    return CallTraits(
        seen,
        settings,
        sum(group.tool_tokens for group in groups),
        sum(group.carried_tokens for group in groups),
        sum(group.added_tokens for group in groups),
        merged_sentences(groups),
    )


def values_of(group: CallTraits, name: str) -> dict[str, Seen]:
    return group.settings.get(name) or ({"": group.seen} if group.seen.calls else {})


def as_varying(values: dict[str, Seen], whole: Seen) -> dict[str, Seen]:
    """Keeps only whether the setting was sent."""
    stated = sum((times for value, times in values.items() if value), Seen())
    unset = {"": values[""]} if "" in values else {}
    return unset | {VARIES: Seen(min(stated.trials, whole.trials), stated.calls)}
