"""One pass over some files: each call is priced, diagnosed, predicted and added up."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cacheeval.cache.rules import RuleBook
from cacheeval.core.exchange import Call
from cacheeval.core.figures import Side, Tally
from cacheeval.core.findings import Break, Reuse
from cacheeval.core.usage import Cost, Rates, Usage
from cacheeval.diagnose.diagnoser import Diagnoser
from cacheeval.diagnose.grouping import Sighting
from cacheeval.importers import Log, Problem, read_group
from cacheeval.measure.metrics import count_call, note_missing_rates
from cacheeval.pricing import PriceBook
from cacheeval.traffic.audit.lifetimes import OtherLifetimes
from cacheeval.traffic.audit.options import Settings
from cacheeval.traffic.audit.sums import MAX_NAMES, Scan, Sums
from cacheeval.traffic.audit.timeline import SHORTEST_S

if TYPE_CHECKING:
    from cacheeval.cache.predict import Predictor

Write = Callable[[bytes], object]

_OPEN_BUCKETS = 20_000
_encode = msgspec.json.Encoder().encode


class Stream(Struct, frozen=True):
    """Files whose calls share one cache, or repeat each other."""

    logs: Sequence[Log]
    side: Side | None = None


class CallLine(Struct, frozen=True):
    """A line of `--calls`."""

    file: str
    dialect: str | None
    model: str | None
    input_tokens: int | None
    read_tokens: int | None
    write_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    predicted_read_tokens: int | None
    status: int
    started: float | None
    ttft_ms: float | None
    conversation: str
    agent_version: str | None
    version: Side | None
    cause: str | None
    where: str | None
    lost_tokens: int | None
    lost_usd: float | None


def scan(streams: Iterable[Stream], settings: Settings, write: Write | None = None) -> Scan:
    """`write` takes a line of JSON for each call that counts."""
    scanner = _Scanner(settings, write)
    for stream in streams:
        scanner.read(stream)
    return scanner.finish()


class _Scanner:
    def __init__(self, settings: Settings, write: Write | None) -> None:
        self._settings, self._write = settings, write
        self._rules, self._prices = (
            RuleBook(settings.rules, host=settings.host),
            PriceBook(settings.prices, on=settings.price_date),
        )
        self._scan = Scan()
        self._buckets: dict[tuple[Side | None, str, str, str], dict[int | None, Sums]] = {}
        """By side, model, agent version and conversation, then by period: a call is added to one sum only."""
        self._open = 0
        self._predictor: Predictor | None = None

    def read(self, stream: Stream) -> None:
        scan, settings = self._scan, self._settings
        diagnoser, bill = Diagnoser(self._rules, self._prices), self._prices.bill
        problems: list[Problem] = []
        lifetimes = OtherLifetimes(self._rules)
        selects = settings.needs_times or bool(settings.versions)
        side: Side | Literal["neither"] | None = stream.side
        key, sums, self._predictor = None, None, None
        first, last, origin, newest = math.inf, -math.inf, "", 0
        for call in read_group(stream.logs, problems):
            usage, at, counted = call.usage, call.at, call
            if selects and (chosen := settings.side_of(call, stream.side)) != side:
                self._count_hindsight(diagnoser.finish(), side, sums)
                side, sums = chosen, None
            # A call that does not count is still seen, since the next one may read what it wrote.
            reuse = call.reuse or diagnoser.observe(call)
            predicted = self._predict(call) if call.prompt else None
            if reuse.conversation > newest:
                newest = reuse.conversation
                scan.coverage.unlinked += side != "neither" and _has_history(call)
            if side == "neither":
                self._count_unselected(call)
                continue
            conversation = call.conversation or _conversation(call, reuse, origin := origin or call.file)
            bucket = side, call.model, call.agent_version, conversation, at and at // SHORTEST_S
            if sums is None or bucket != key:
                key, sums = bucket, self._bucket(side, call, conversation)
            if usage is None:
                sums.silent += 1
            else:
                if usage.read is None:
                    sums.uncounted += 1
                cost, rates = bill(call.model, usage, call.provider, at)
                call.cost = cost
                # Pricing has checked the usual call already.
                if (cost is None or usage.passes or not usage.billed) and not _is_possible(usage):
                    sums.impossible, call.cost = sums.impossible + 1, None
                    counted = replace(call, usage=_without_cache_counts(usage))
                elif cost is not None:
                    sums.uncached_usd += self._uncached(call, usage, cost, rates)
                    if rates is not None:
                        lifetimes.observe(call, usage, cost, rates, conversation)
                    if call.prompt:
                        scan.tools.add(call.prompt, usage, cost)
                        scan.tools.called.update(
                            made.name for made in (call.reply.calls if call.reply else ())
                        )
                if reuse.predicted is None and not call.purpose:
                    if call.prompt is None and call.reuse is None:
                        scan.coverage.usage_only += 1
                    else:
                        self._count_unmodelled(call)
                if predicted is not None and usage.read is not None and call.creates_object is None:
                    scan.accuracy.add(predicted, usage)
            count_call(sums.tally, counted, reuse)
            if call.cost is None:
                note_missing_rates(sums.tally, call, self._prices, at)
            for found in reuse.breaks:
                sums.count_break(found)
                scan.findings.add(Sighting(side, conversation, found))
            if at is not None:
                first, last = at if at < first else first, at if at > last else last
            if self._write:
                self._write(_encode(_line(call, reuse, predicted, conversation, side)) + b"\n")
        self._count_hindsight(diagnoser.finish(), side, sums)
        if first <= last:
            scan.note_span(first, last)
        scan.note_lifetimes(lifetimes)
        scan.files += len(stream.logs)
        scan.note_problems(problems, sum(problem.count for problem in problems))

    def finish(self) -> Scan:
        self._flush()
        return self._scan

    def _bucket(self, side: Side | None, call: Call, conversation: str) -> Sums:
        if self._open >= _OPEN_BUCKETS:
            self._flush()
        periods = self._buckets.setdefault((side, call.model, call.agent_version, conversation), {})
        start = None if call.at is None else int(call.at // SHORTEST_S) * SHORTEST_S
        if start not in periods:
            periods[start], self._open = Sums(call.file, Tally()), self._open + 1
        return periods[start]

    def _predict(self, call: Call) -> Usage | None:
        if self._predictor is None:
            from cacheeval.cache.predict import Predictor  # Logs without requests never need it.

            self._predictor = Predictor(self._rules)
        return self._predictor.observe(call)

    def _uncached(self, call: Call, usage: Usage, cost: Cost, rates: Rates | None) -> float:
        """What a priced call would have cost with no cache."""
        if call.creates_object is not None:
            return 0.0
        if rates is not None:
            return usage.total * rates.input / 1e6 + cost.output + cost.fees
        plain = self._prices.cost(call.model, _all_plain(usage), provider=call.provider, at=call.at)
        return (plain or cost).usd

    def _count_unmodelled(self, call: Call) -> None:
        coverage = self._scan.coverage
        if self._rules.of(call.prompt) if call.prompt else self._rules.find(call.model):
            coverage.usage_only += 1
        elif call.model in coverage.without_rules or len(coverage.without_rules) < MAX_NAMES:
            coverage.without_rules[call.model] = coverage.without_rules.get(call.model, 0) + 1

    def _count_unselected(self, call: Call) -> None:
        if call.at is None and self._settings.needs_times:
            self._scan.coverage.without_time += 1
        else:
            self._scan.coverage.not_selected += 1
        if call.agent_version and len(self._scan.versions_seen) < MAX_NAMES:
            self._scan.versions_seen.add(call.agent_version)

    def _count_hindsight(
        self, breaks: list[Break], side: Side | Literal["neither"] | None, latest: Sums | None
    ) -> None:
        """These belong to no one call, so the splits have them where they came to light."""
        if latest is not None and side != "neither":
            for found in breaks:
                latest.count_break(found)
                self._scan.findings.add(Sighting(side, latest.file, found))

    def _flush(self) -> None:
        for (side, model, version, conversation), periods in self._buckets.items():
            self._scan.ledger(side).add(model, version, conversation, periods)
        self._buckets.clear()
        self._open = 0


def _conversation(call: Call, reuse: Reuse, first_file: str) -> str:
    """Where the log names none: the file, with the number of the request that began the conversation."""
    return f"{first_file}#{reuse.conversation}" if reuse.conversation else call.file


def _has_history(call: Call) -> bool:
    return call.prompt is not None and any(block.role == "assistant" for block in call.prompt.blocks)


def _is_possible(usage: Usage) -> bool:
    return usage.consistent and all(map(_is_possible, usage.passes))


def _without_cache_counts(usage: Usage) -> Usage:
    """All that a total takes from counts that contradict each other."""
    return Usage(max(usage.total, 0), None, output=usage.output and max(usage.output, 0))


def _all_plain(usage: Usage) -> Usage:
    return replace(usage, read=0, writes={}, passes=tuple(map(_all_plain, usage.passes)))


def _line(
    call: Call, reuse: Reuse, predicted: Usage | None, conversation: str, side: Side | None
) -> CallLine:
    usage, found = call.usage, next(iter(reuse.breaks), None)
    losses = Sums("", Tally())
    for each in reuse.breaks:
        losses.count_break(each)
    judged = found is not None or reuse.lost_tokens is not None
    return CallLine(
        file=call.file,
        dialect=call.dialect or None,
        model=call.model or None,
        input_tokens=usage.total if usage else None,
        read_tokens=usage.read if usage else None,
        write_tokens=usage.written if usage and usage.read is not None else None,
        output_tokens=usage.output if usage else None,
        cost_usd=call.cost.usd if call.cost else None,
        predicted_read_tokens=predicted.read if predicted else None,
        status=call.status,
        started=call.at,
        ttft_ms=None if call.ttft_s is None else call.ttft_s * 1000,
        conversation=conversation,
        agent_version=call.agent_version or None,
        version=side,
        cause=found.cause if found else None,
        where=found.where if found else None,
        lost_tokens=sum(losses.causes.values()) if judged else None,
        lost_usd=losses.lost_usd if judged else None,
    )
