"""Two versions' traits to classified differences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, get_args

from msgspec.structs import replace

from cacheeval.core.differences import CHANGED, CallTraits, Difference, DifferenceKind, Seen, Traits
from cacheeval.core.figures import Mode
from cacheeval.core.findings import Break
from cacheeval.core.usage import Usage
from cacheeval.differences.chance import Values, differ
from cacheeval.differences.lifetimes import OPENAI_DEFAULT, is_openais, lifetime_detail, lifetimes_in
from cacheeval.differences.table import DEFERRED, LIFETIME, SIDE_CALL, Row, plain_field, row_of
from cacheeval.differences.traits import LONG, LONG_OUTPUT, SHORT, VARIES, as_varying, values_of
from cacheeval.differences.wording import reworded
from cacheeval.pricing import PriceBook

_GRAVEST_FIRST = ("may_cost", "unknown", "priced", "answers", "harmless")
_MODES = get_args(Mode)
"""Each measures all that those before it do."""
_UNSET = "none"


class _Setting(NamedTuple):
    name: str
    row: Row
    values: Values


def differences(
    old: Traits, new: Traits, mode: Mode, prices: PriceBook | None = None, provider: str = ""
) -> tuple[Difference, ...]:
    """The gravest first. Nothing where either version's requests are unknown.

    With `prices`, a tier counts as priced only if they have rates of its own.
    """
    if not (old.trials and new.trials):
        return ()
    found = [*_of_settings(old.main, new.main, mode, side=False), *_of_side_calls(old, new)]
    found += _of_settings(old.side, new.side, mode, side=True)
    if prices is not None:
        model = _commonest(values_of(new.main, "model"))
        found = [_unless_unpriced(each, model, prices, provider) for each in found]
    measured = (_in_mode(each, mode) for each in found)
    return tuple(sorted(measured, key=lambda each: (_GRAVEST_FIRST.index(each.kind), each.name)))


def compaction_lost(old: Sequence[bool], new: Sequence[bool]) -> tuple[Difference, ...]:
    """Each has, for the trials that were told of a full context, whether they compacted."""
    if not (old and new and all(old)) or any(new):
        return ()
    detail = "long conversations grow on, and a transcript only says that the context is full"
    return (Difference("compaction", "may_cost", "at a full context", _UNSET, detail),)


def with_known_cause(found: Break, changed: Iterable[Difference]) -> Break:
    """A miss of the new version's that its own requests do not explain, but the old version's do."""
    dropped = (each.name for each in changed if row_of("", each.name).steers and each.new == _UNSET)
    if found.cause != "unknown" or (name := next(dropped, None)) is None:
        return found
    detail = f"an intact prefix is missed, and the {name} that the old version sent is gone"
    return replace(found, cause="cache-key-missing", where=name, detail=detail)


def _unless_unpriced(found: Difference, model: str, prices: PriceBook, provider: str) -> Difference:
    """A suite's own rates are the same for every tier."""
    if not row_of("", found.name).is_tier:
        return found
    tiers = ("" if value == _UNSET else value for value in (found.old, found.new))
    was, now = (prices.cost(model, Usage(1000, tier=tier), provider=provider) for tier in tiers)
    if was is not None and now is not None and was != now:
        return found
    return replace(found, kind="may_cost", detail="no price is known for that tier", settled_by="")


def _in_mode(found: Difference, mode: Mode) -> Difference:
    if found.kind == "unknown":
        return replace(found, settled_by="") if mode == "live" else found
    if found.kind in ("priced", "harmless"):
        return replace(found, settled_by="")
    if found.settled_by in _MODES[: _MODES.index(mode) + 1]:
        return replace(found, kind="priced", detail="", settled_by="")
    return found


def _of_settings(old: CallTraits, new: CallTraits, mode: Mode, *, side: bool) -> Iterator[Difference]:
    if not new.seen.calls:
        return
    before, after = _settings(old), _settings(new)
    for key in before | after:
        name, row, _ = after.get(key) or before[key]
        # A first side call has nothing to be compared with, but for what it has the provider run.
        if name == SIDE_CALL or (side and row.main_only) or not (old.seen.calls or name.startswith("tool ")):
            continue
        old_whole = old.seen if old.seen.calls else new.seen
        was = _resolved(before[key].values if key in before else {"": old_whole}, row, old)
        now = _resolved(after[key].values if key in after else {"": new.seen}, row, new)
        if name == LIFETIME:
            was, now = _comparable_lifetimes(was, now), _comparable_lifetimes(now, was)
        if (VARIES in was or VARIES in now) and all(len(v) > 1 or VARIES in v for v in (was, now)):
            was, now = as_varying(was, old_whole), as_varying(now, new.seen)
        if not (was and now and (differ(was, now, old_whole, new.seen) or reworded(name, old, new))):
            continue
        kind = _kind(row, was, now, mode)
        detail = _detail(name, was, now, old, new) or (row.detail if kind != row.less else "")
        settled_by = "live" if kind == "answers" else "" if row.only_simulated else row.settled_by
        shown = _shown(was, ""), _shown(now, _shown(was, ""))
        yield Difference(f"{name} in side calls" if side else name, kind, *shown, detail, settled_by)


def _settings(calls: CallTraits) -> dict[str, _Setting]:
    """By what each is, whatever its spelling."""
    dialect, found = _commonest(values_of(calls, "api")), dict[str, _Setting]()
    for name, values in calls.settings.items():
        row = row_of(dialect, name)
        key = row.fields["any"][0] if row.one_setting else plain_field(name)
        if key not in found or _unset_calls(values) < _unset_calls(found[key].values):
            found[key] = _Setting(name, row, values)
    return found


def _unset_calls(values: Values) -> int:
    return values.get("", Seen()).calls


def _commonest(values: Values) -> str:
    return max(values, key=lambda value: values[value].calls, default="")


def _resolved(values: Values, row: Row, calls: CallTraits) -> Values:
    """Stating the default is the same as leaving it out."""
    default = row.default_for(_commonest(values_of(calls, "model")))
    resolved: defaultdict[str, Seen] = defaultdict(Seen)
    for value, seen in values.items():
        resolved[value or default] += seen
    return dict(resolved)


def _comparable_lifetimes(these: Values, those: Values) -> Values:
    """Markers that come or go, or that are another vendor's, are priced by the cache model."""
    openais = {is_openais(ttl) for value in those for ttl in lifetimes_in(value)}
    if set(these) == {""} and openais == {True}:
        return {OPENAI_DEFAULT: these[""]}
    marked = {value: seen for value, seen in these.items() if lifetimes_in(value)}
    return {v: seen for v, seen in marked.items() if not openais or is_openais(lifetimes_in(v)[0]) in openais}


def _kind(row: Row, was: Values, now: Values, mode: Mode) -> DifferenceKind:
    if row.only_simulated and set(now) == {row.default}:
        return row.less or row.kind
    if row.only_simulated and mode != "simulate":
        return "may_cost"
    return row.less if row.less and _never_higher(row, was, now) else row.kind


def _never_higher(row: Row, was: Values, now: Values) -> bool:
    """Whether, at each level, no greater share of the calls reaches it than before."""
    if row.order and set(now) == {row.order[0]}:
        return True  # Nothing is lower, whatever it was.
    if row.order and set(was) == {row.order[-1]}:
        return set(now) <= {"", *row.order}
    ranks = {value: rank for value in (*was, *now) if (rank := row.rank(value)) is not None}
    if ranks.keys() != was.keys() | now.keys():
        return False

    def share(values: Values, level: float) -> float:
        reaching = sum(seen.calls for value, seen in values.items() if ranks[value] >= level)
        return reaching / sum(seen.calls for seen in values.values())

    return all(share(now, level) <= share(was, level) for level in ranks.values())


def _detail(name: str, was: Values, now: Values, old: CallTraits, new: CallTraits) -> str:
    if name == LIFETIME:
        return lifetime_detail(max(ttl for value in (*was, *now) for ttl in lifetimes_in(value)), new)
    if name != DEFERRED:
        return ""
    before, after = (int(most) if (most := _commonest(each)).isdecimal() else 0 for each in (was, now))
    added = round(new.tool_tokens / new.seen.calls - old.tool_tokens / old.seen.calls)
    if before <= after or added <= 0:
        return "a deferred tool is billed only once it is loaded"
    tools = "1 tool is" if before - after == 1 else f"{before - after:,} tools are"
    return f"{tools} no longer deferred, which adds {added:,} tokens to each call"


def _shown(values: Values, other: str) -> str:
    texts = {value: value.partition("#")[0] or _UNSET for value in values}
    calls = sum(seen.calls for seen in values.values())
    if len(set(texts.values())) == 1:
        text = next(iter(texts.values()))
        return CHANGED if text == other else text
    shares: defaultdict[str, int] = defaultdict(int)
    for value, seen in values.items():
        shares[texts[value]] += seen.calls
    return ", ".join(f"{text} in {times / calls:.0%} of calls" for text, times in sorted(shares.items()))


def _of_side_calls(old: Traits, new: Traits) -> Iterator[Difference]:
    row = row_of("", SIDE_CALL)
    for limit in (LONG, SHORT):
        was, now = (each.side.settings.get(SIDE_CALL, {}).get(limit, Seen()) for each in (old, new))
        before, after = was.calls / old.trials, now.calls / new.trials
        if was.trials == old.trials and now.trials == new.trials:
            changed = abs(after - before) >= max(1, min(before, after) / 2)
        else:
            wholes = Seen(old.trials, old.trials), Seen(new.trials, new.trials)
            changed = differ(_having(was.trials, old.trials), _having(now.trials, new.trials), *wholes)
        if not changed:
            continue
        shown = (f"{round(each, 1):g} a task" if each else _UNSET for each in (before, after))
        if limit == LONG and after > before:
            detail = f"it may write more than {LONG_OUTPUT:,} tokens, and its scripted reply has only a few"
            yield Difference(SIDE_CALL, row.kind, next(shown), next(shown), detail, row.settled_by)
        else:
            name = SIDE_CALL if limit == LONG else f"short {SIDE_CALL}"
            yield Difference(name, "priced", next(shown), next(shown), "each call is counted")


def _having(trials: int, whole: int) -> Values:
    return {value: Seen(n, n) for value, n in (("some", trials), ("", whole - trials)) if n}
