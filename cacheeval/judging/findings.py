"""A run's findings, traced to source, and what changed between the versions' prompts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from cacheeval import diagnose
from cacheeval.core.exchange import Call
from cacheeval.core.figures import Side
from cacheeval.core.findings import AssemblyDiff, Break, BreakSum, Finding
from cacheeval.core.usage import Usage
from cacheeval.diagnose.clocks import unseen
from cacheeval.diagnose.loss import reread_saving
from cacheeval.differences import with_known_cause
from cacheeval.forecast.advice import with_lifetime_priced
from cacheeval.gate.baseline import incomparable
from cacheeval.judging.forecasts import Dollars
from cacheeval.judging.gathering import differences_of, results_of
from cacheeval.judging.results import Comparison
from cacheeval.judging.trials import MeasuredRun, MeasuredTrial
from cacheeval.measure.clock import start_times
from cacheeval.store.sources import Sources, key_of, write_sources
from cacheeval.versions.changes import changed_lines, is_published

_CONCURRENT = "concurrent-cold-start"
_MOST_TRACED = 12


def findings(
    run: MeasuredRun, counted: Sequence[MeasuredTrial], sources: Sources, dollars: Dollars
) -> tuple[Finding, ...]:
    proved = bool(sources.culprit and sources.culprit.reverted)
    lines = (
        (_on_basis(f, dollars), sources.lines.get(key_of(f))) for f, _ in faults_of(run, counted, dollars)
    )
    return tuple(replace(found, source=line, proved=proved and bool(line)) for found, line in lines)


def guess_sources(run: MeasuredRun) -> None:
    """Matches the findings' text in the source, while that is as the run saw it, and stores the lines."""
    left_out = Comparison(results_of(run), run.standards).unfollowed
    faults = faults_of(run, [each for each in run.counted() if each.trial.task not in left_out])
    with suppress(OSError):  # No verdict depends on them.
        write_sources(run.stored, Sources(dict(_guesses(run, faults[:_MOST_TRACED]))))


def break_sums(run: MeasuredRun, counted: Sequence[MeasuredTrial]) -> list[BreakSum]:
    """What a baseline keeps of its version's breaks."""
    tallies: defaultdict[str, diagnose.FindingTally] = defaultdict(diagnose.FindingTally)
    for sighting in _all_sightings(run, counted, None):
        tallies[sighting.task].add(sighting)
    trials = Counter(each.trial.task for each in _once(run, counted))
    return [each for task in sorted(tallies) for each in tallies[task].stored(task, trials[task])]


def faults_of(
    run: MeasuredRun, counted: Sequence[MeasuredTrial], dollars: Dollars | None = None
) -> list[diagnose.Fault]:
    """A break is neither new nor old where a baseline does not say what its version had."""
    baseline, plan = run.standards.baseline, run.plan
    if "old" in plan.versions or baseline is None:
        return _grouped(run, counted, dollars)
    untold = run.tasks if baseline.breaks is None else incomparable(baseline, plan.mode, plan.task_digests)
    told = _grouped(run, [s for s in counted if s.trial.task not in untold], dollars, baseline.breaks or ())
    said = {found.cause for found, _ in told if found.version != "old"}
    others = _grouped(run, [s for s in counted if s.trial.task in untold], dollars)
    return told + [
        diagnose.Fault(replace(found, version=None), facts)
        for found, facts in others
        if found.cause not in said
    ]


def _grouped(
    run: MeasuredRun,
    counted: Sequence[MeasuredTrial],
    dollars: Dollars | None,
    stored: Sequence[BreakSum] = (),
) -> list[diagnose.Fault]:
    """`stored` stands in for the old version's breaks."""
    once, tally = _once(run, counted), diagnose.FindingTally()
    for sighting in _all_sightings(run, counted, dollars):
        tally.add(sighting)
    trials, played = Counter(each.trial.side for each in once), Counter(each.trial.task for each in once)
    for each in stored:
        if played[each.task]:
            tally.add_stored(each, played[each.task])
            trials["old"] = trials["new"]
    old = (reuse for each in once if each.trial.side == "old" for reuse in each.measured.reuses)
    new = (each.trial for each in once if each.trial.side == "new")
    terms = diagnose.Terms(
        trials,
        dollars.tasks_per_month if dollars else None,
        scripted=run.plan.mode != "live",
        shielded_in_old={cause for reuse in old for cause in reuse.shielded},
        unfinished={trial.task for trial in new if trial.failure or not trial.finished},
    )
    return tally.faults(terms)


def _once(run: MeasuredRun, counted: Sequence[MeasuredTrial]) -> list[MeasuredTrial]:
    """A simulated trial appears in both states, and the warm one stands for production."""
    return [each for each in counted if each.state == "warm" or not run.simulated]


def _all_sightings(
    run: MeasuredRun, counted: Sequence[MeasuredTrial], dollars: Dollars | None
) -> Iterator[diagnose.Sighting]:
    for side in run.plan.versions:
        if own := [each for each in _once(run, counted) if each.trial.side == side]:
            yield from _sightings(run, side, own, dollars)
    if run.simulated:
        yield from _cold_starts(counted)


def _sightings(
    run: MeasuredRun, side: Side, counted: Sequence[MeasuredTrial], dollars: Dollars | None
) -> Iterator[diagnose.Sighting]:
    """The breaks of one cause count for as much, together, as mending them would save."""
    shares, worth = (dollars.shares(side), dollars.worth(side)) if dollars else ({}, {})
    lost: defaultdict[str, float] = defaultdict(float)
    for each in counted:
        for found in each.measured.breaks:
            lost[found.cause] += shares.get(each.trial.tag, 0) * (found.lost_usd or 0) * (not found.hidden)
    changed = differences_of(run) if side == "new" else ()
    for each, found, happened in _breaks(run, side, counted):
        counts = shares.get(each.trial.tag, 0) * len(counted)
        if happened and found.cause in worth and lost[found.cause]:
            counts *= worth[found.cause] / lost[found.cause]
        found = with_known_cause(found, changed) if happened else found
        yield diagnose.Sighting(side, each.trial.task, found, counts)


def _on_basis(finding: Finding, dollars: Dollars) -> Finding:
    finding = with_lifetime_priced(finding, dollars.alternatives("new"))
    # A break in cold trials or scenarios alone is in no figure for a task.
    if not finding.lost_usd_per_trial and (dollars.basis == "warm" or not dollars.covers(finding.tasks)):
        return replace(finding, lost_usd_per_trial=None, lost_usd_per_month=None)
    return replace(finding, basis=dollars.basis)


def _cold_starts(counted: Sequence[MeasuredTrial]) -> Iterator[diagnose.Sighting]:
    """Requests that start together on a prefix which priming had warmed. Only the cold state shows them."""
    raced = [(s, found) for s in counted for found in s.measured.breaks if found.cause == _CONCURRENT]
    when_warm = {each.trial.tag for each, _ in raced if each.state == "warm"}
    for each, found in raced:
        if each.trial.tag not in when_warm:
            yield diagnose.Sighting(each.trial.side, each.trial.task, found, 0.0)


def _breaks(
    run: MeasuredRun, side: Side, counted: Sequence[MeasuredTrial]
) -> Iterator[tuple[MeasuredTrial, Break, bool]]:
    """Those that happened, and a clock that would cause one if the run had lasted longer."""
    happened = [(each, found) for each in counted for found in each.measured.breaks]
    yield from ((each, found, True) for each, found in happened)
    for latent in unseen(latent_clocks(run, side), (found for _, found in happened)):
        yield from ((each, latent, False) for each in counted)


def latent_clocks(run: MeasuredRun, side: Side) -> Sequence[Break]:
    if run.base and side == "old":
        return run.base.latent_clocks
    prompt, probe = run.first_prompt(side), run.log.probe(side)
    if prompt is None or probe is None:
        return ()
    early = partial(start_times, clocks=run.clocks(side), service_start=probe.service_start)
    return diagnose.latent_clocks(prompt, probe.started, run.rules, run.prices, start_times=early)


def _guesses(run: MeasuredRun, faults: Sequence[diagnose.Fault]) -> Iterator[tuple[str, str]]:
    versions = run.plan.versions
    # A published package is nobody's checkout.
    own = {
        side: version for side, version in versions.items() if not is_published(version, run.stored.private)
    }
    changed = changed_lines(own["old"], own["new"]) if faults and len(own) == 2 else {}
    for fault in faults:
        version = own.get("old" if fault.finding.version == "old" else "new")
        if version and (line := diagnose.trace_source(fault, Path(version.root), changed)):
            yield key_of(fault.finding), line


def assembly_diff(run: MeasuredRun) -> AssemblyDiff | None:
    baseline = run.standards.baseline
    old, new = run.first_prompt("old"), run.first_prompt("new")
    if old is not None and new is not None:
        return diagnose.diff_assembly(old, new, run.rules, run.prices)
    if run.base and new is not None:
        return diagnose.diff_outline(run.base.outline, new, run.rules, run.prices)
    if new is None or baseline is None:
        return None
    parts = diagnose.assembly(new)
    changes = diagnose.diff_parts(baseline.prefix, parts)
    # Without the old text, the most that a deploy could have to write again is all that can be said.
    tokens, family = sum(part.tokens for part in parts) if changes else 0, run.rules.of(new)
    written = Usage(tokens, writes={family.ttls[0]: tokens} if family and family.uses_markers else {})
    call = Call(new.dialect, new.model, run.provider)
    return AssemblyDiff(changes, tokens, reread_saving(run.prices, call, written, tokens))
