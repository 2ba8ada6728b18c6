"""A run's change in cost, with what is behind each part."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from cacheeval.core.cost_change import CostPart, CostPartName
from cacheeval.core.figures import SIDES, Side, Tally, TrialFigures
from cacheeval.core.findings import Finding, PartChange
from cacheeval.core.report import Report
from cacheeval.differences.table import DEFERRED, LIFETIME, SIDE_CALL, row_of
from cacheeval.gate.groups import at_traffic, evenly_weighted, is_in
from cacheeval.judging.trials import MeasuredTrial
from cacheeval.measure.cost_change import Bill, mean_bills, split_change, total
from cacheeval.measure.metrics import add_tallies

Weighted = Mapping[Side, Sequence[tuple[float, Mapping[str, Tally]]]]
"""Each version's tasks: a weight, and the tallies by model."""
_Growth = tuple[float, str]
"""Tokens a call, and the words for them."""
_MOST_NAMED, _MINOR = 3, 0.1


def task_tallies(figures: Sequence[TrialFigures], *, evenly: bool) -> Weighted:
    """The forecast's, where both versions have one, and else the warm trials'."""
    figures = evenly_weighted(figures) if evenly else figures
    chosen = at_traffic(figures)
    if not any(trial.side == "old" for trial in chosen):
        chosen = [trial for trial in figures if is_in(trial, "warm")]
    return {side: [(t.weight, t.by_model) for t in chosen if t.side == side] for side in SIDES}


def cost_change(report: Report, tallies: Weighted, counted: Sequence[MeasuredTrial]) -> tuple[CostPart, ...]:
    """Empty where either version's cost is unknown."""
    old, new = (mean_bills(tallies[side]) for side in SIDES)
    if old is None or new is None:
        return ()
    parts, before, after = split_change(old, new), total(old), total(new)
    causes: dict[CostPartName, str] = {
        "prompt": _prompt(report, counted, before, after, parts["prompt"]),
        "lost_reuse": _reuse(report.findings, before, after, parts["lost_reuse"]),
        "price": _price(report),
        "output": _moved("output tokens a task", before.tokens.output, after.tokens.output),
        "calls": _calls(report, before, after),
        "fees": _fees(tallies, before, after),
    }
    return tuple(CostPart(name, usd, causes[name] if usd else "") for name, usd in parts.items())


def named(findings: Sequence[Finding]) -> str:
    first, more = findings[0], len(findings) - 1
    return f"`{first.cause}` at `{first.source or first.where}`" + (f", and {more} more" if more else "")


def _moved(what: str, old: float, new: float) -> str:
    before, after = (
        f"{size:,.1f}".removesuffix(".0") if size < 100 else f"{size:,.0f}" for size in (old, new)
    )
    return f"{what} went from {before} to {after}"


def _prompt(report: Report, counted: Sequence[MeasuredTrial], old: Bill, new: Bill, usd: float) -> str:
    """The blocks that moved most in the direction of the dollars."""
    sizes = [bill.tokens.input / (bill.calls or 1) for bill in (old, new)]
    growths, sign = list(_in_the_prefix(report)), 1 if usd > 0 else -1
    growths += _in_the_messages(counted)
    ranked = sorted(((sign * tokens, words) for tokens, words in growths), reverse=True)
    least = max(1, _MINOR * abs(sizes[1] - sizes[0]))
    said = [words for tokens, words in ranked[:_MOST_NAMED] if tokens >= least]
    if report.about["old"].models != report.about["new"].models:
        return "; ".join([_moved("input tokens a call, as each model counts them,", *sizes), *said])
    return "; ".join(said) or _moved("input tokens a call", *sizes)


def _in_the_prefix(report: Report) -> Iterator[_Growth]:
    changes = report.assembly.changes if report.assembly else ()
    tools = []
    for change in changes:
        part = change.new or change.old
        if part and part.kind == "system":
            yield _grown(change), _part_words(f"`{part.name}`", change)
        elif part and part.kind == "tool" and _grown(change):
            tools.append((_grown(change), _part_words(f"the tool `{part.name}`", change)))
    tokens = sum(size for size, _ in tools)
    if deferred := next((each for each in report.differences if each.name == DEFERRED), None):
        yield tokens, deferred.detail
    elif len(tools) > _MOST_NAMED:
        most = max(tools)[1] if tokens > 0 else min(tools)[1]
        yield tokens, f"{len(tools):,} tool definitions {_by(tokens)} in all, and {most}"
    else:
        yield from tools


def _grown(change: PartChange) -> int:
    return (change.new.tokens if change.new else 0) - (change.old.tokens if change.old else 0)


def _part_words(name: str, change: PartChange) -> str:
    if change.old and change.new:
        return f"{name} {_by(_grown(change))}, from {change.old.tokens:,} to {change.new.tokens:,}"
    return f"{name} was {change.change}, with {abs(_grown(change)):,} tokens"


def _by(tokens: float) -> str:
    return f"{'grew' if tokens > 0 else 'shrank'} by {abs(tokens):,.0f} tokens"


def _in_the_messages(counted: Sequence[MeasuredTrial]) -> Iterator[_Growth]:
    """A baseline keeps no sizes of messages."""
    means: dict[Side, defaultdict[str, float]] = {}
    for side in SIDES:
        own = [each for each in counted if each.trial.side == side and each.state == "warm"]
        plays = Counter(each.trial.task for each in own)
        weights = [each.figures.task_weight / plays[each.trial.task] for each in own]
        weighted = list(zip(weights, (each.measured for each in own), strict=True))
        if not (calls := sum(weight * len(measured.rows) for weight, measured in weighted)):
            return
        means[side] = defaultdict(float)
        for weight, measured in weighted:
            for piece, size in measured.pieces.items():
                means[side][piece] += size * weight / calls
    for piece in means["old"] | means["new"]:
        tokens = means["new"][piece] - means["old"][piece]
        yield tokens, f"{piece} {_by(tokens)} a call"


def _reuse(findings: Sequence[Finding], old: Bill, new: Bill, usd: float) -> str:
    if own := [found for found in findings if found.version == ("new" if usd > 0 else "old")]:
        return named(own) if usd > 0 else f"no more {named(own)}"
    shared = [found for found in findings if found.version == "both"]
    if shared and usd * (new.lost_tokens - old.lost_tokens) > 0:
        return f"{'more' if usd > 0 else 'less'} is lost to {named(shared)}"
    was, now = (
        f"{bill.tokens.read / whole:.1%} read and {bill.tokens.write / whole:.1%} written"
        for bill in (old, new)
        for whole in [bill.tokens.input or 1]
    )
    return f"the input went from {was} to {now}"


def _price(report: Report) -> str:
    old, new = (set(report.about[side].models) for side in SIDES)
    was, now = (", ".join(sorted(models)[:_MOST_NAMED]) for models in (old - new or old, new - old or new))
    said = [f"the model went from `{was}` to `{now}`"] if old != new else []
    said += [
        f"`{each.name}` went from {each.old} to {each.new}"
        for each in report.differences
        if each.name in (LIFETIME, "inference_geo", "region") or row_of("", each.name).is_tier
    ]
    return "; ".join(said) or "the calls pay other rates, as for a long context or another mix of models"


def _calls(report: Report, old: Bill, new: Bill) -> str:
    sides = (
        f"{each.name}s went from {each.old} to {each.new}"
        for each in report.differences
        if each.name in (SIDE_CALL, f"short {SIDE_CALL}")
    )
    return "; ".join([_moved("calls a task", old.calls, new.calls), *sides])


def _fees(tallies: Weighted, old: Bill, new: Bill) -> str:
    uses: dict[Side, defaultdict[str, float]] = {side: defaultdict(float) for side in SIDES}
    for side, trials in tallies.items():
        whole = sum(weight for weight, _ in trials)
        for weight, by_model in trials:
            for fee, times in add_tallies(by_model.values()).uses.items():
                uses[side][fee] += times * weight / whole
    said = [
        _moved(f"uses of `{fee}` a task", uses["old"][fee], uses["new"][fee])
        for fee in sorted(uses["old"] | uses["new"])
        if round(uses["new"][fee] - uses["old"][fee], 2)
    ]
    if new.storage_usd != old.storage_usd:
        said.append("the storage of cache objects")
    return "; ".join(said) or "the provider's own tools"
