"""One trial's calls, through a cache model of their own, to figures."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

from msgspec import Struct
from msgspec.structs import replace

from cacheeval.cache.predict import Predictor
from cacheeval.cache.rules import RuleBook
from cacheeval.core.exchange import Call
from cacheeval.core.figures import State, Tally
from cacheeval.core.findings import BlockSpan, Break, Reuse
from cacheeval.core.prompt import Prompt
from cacheeval.core.report import CallRow
from cacheeval.core.usage import Usage
from cacheeval.diagnose import Diagnoser
from cacheeval.measure.metrics import count_call, note_missing_rates
from cacheeval.measure.pieces import piece_sizes
from cacheeval.pricing import PriceBook

_MOST_SPANS = 8
_TEMPLATE_TOKENS = 64
"""A chat template's opening is shared by every request, however isolated."""


class Prediction(Struct, frozen=True):
    predicted: Usage
    measured: Usage


class Measured(Struct, frozen=True):
    by_model: dict[str, Tally]
    rows: tuple[CallRow, ...]
    reuses: tuple[Reuse, ...]
    breaks: tuple[Break, ...]
    observed: State | None
    """Warm when it read what only an earlier trial can have written."""
    predictions: tuple[Prediction, ...]
    tool_errors: int
    compacted: bool
    called_tools: bool
    pieces: dict[str, int] = {}
    """The tokens of its messages over all calls, by what they are."""
    usages: tuple[Usage | None, ...] = ()
    """What each call was billed for."""
    without_rules: bool = False
    """Some request went to a model whose cache is not known."""
    snapshots: frozenset[tuple[str, str]] = frozenset()
    """Each model that answered, as it was asked for and as it named itself."""


def measure(
    calls: Sequence[Call], priming: Iterable[Call], rules: RuleBook, prices: PriceBook, *, simulated: bool
) -> Measured:
    """When `simulated`, each call's usage holds only its output, and the cache model supplies the input."""
    diagnoser, predictor = Diagnoser(rules, prices), Predictor(rules)

    def observe(call: Call) -> tuple[Reuse, Usage | None]:
        if simulated:
            return diagnoser.observe(replace(call, usage=None)), None
        return diagnoser.observe(call), predictor.observe(call)

    for call in priming:
        observe(call)
    diagnoser.finish()

    by_model: defaultdict[str, Tally] = defaultdict(Tally)
    rows, predictions = [], []
    billed, reuses = list[Call](), list[Reuse]()
    for call in calls:
        (reuse, predicted), usage = observe(call), call.usage
        if usage is not None and call.creates_object is None and not call.purpose:
            if simulated:
                usage = reuse.predicted and replace(
                    reuse.predicted, output=usage.output, tier=usage.tier, region=usage.region
                )
            elif predicted is not None and usage.read is not None:
                predictions.append(Prediction(predicted, usage))
        call = replace(
            call, usage=usage, cost=usage and prices.cost(call.model, usage, provider=call.provider)
        )
        billed.append(call)
        reuses.append(reuse)
        count_call(by_model[call.model], call, reuse)
        note_missing_rates(by_model[call.model], call, prices)
        rows.append(call_row(call, reuse))
    return Measured(
        dict(by_model),
        tuple(rows),
        tuple(reuses),
        (*(found for reuse in reuses for found in reuse.breaks), *diagnoser.finish()),
        _observed_state(call for call in billed if not call.purpose),
        tuple(predictions),
        tool_errors=sum(map(_calls_to_unoffered_tools, calls)),
        compacted=any(call.event == "compaction" for call in calls) or _shrank(calls),
        called_tools=any(call.reply and call.reply.calls for call in calls),
        pieces=piece_sizes(calls),
        usages=tuple(call.usage for call in billed),
        snapshots=frozenset((call.model, call.snapshot or call.model) for call in calls if call.usage),
        without_rules=any(c.prompt and c.usage and not (c.purpose or rules.of(c.prompt)) for c in calls),
    )


def _observed_state(calls: Iterable[Call]) -> State | None:
    """A side call may come first, so each call that opens a conversation is held to what came before it."""
    longest: defaultdict[str, int] = defaultdict(int)
    observed: State | None = None
    for call in calls:
        usage = call.usage
        if usage is None:
            if call.status in (0, 200):  # Nobody knows what it wrote.
                break
            continue
        opens = call.prompt is None or not any(block.role == "assistant" for block in call.prompt.blocks)
        if usage.read is not None and (opens or observed is None):
            if usage.read > longest[call.model] + _TEMPLATE_TOKENS:
                return "warm"
            observed = "cold"
        longest[call.model] = max(longest[call.model], usage.total)
    return observed


def call_row(call: Call, reuse: Reuse) -> CallRow:
    usage, first = call.usage, next(iter(reuse.breaks), None)
    return CallRow(
        model=call.model,
        step=call.step,
        status=call.status,
        input_tokens=usage.total if usage else None,
        read_tokens=usage.read if usage else None,
        write_tokens=usage.written if usage and usage.read is not None else None,
        output_tokens=usage.output if usage else None,
        lost_tokens=reuse.lost_tokens,
        cost_usd=call.cost.usd if call.cost else None,
        ttft_ms=None if call.ttft_s is None else call.ttft_s * 1000,
        cause=first.cause if first else None,
        where=first.where if first else None,
        blocks=prompt_map(call.prompt) if call.prompt else (),
    )


def prompt_map(prompt: Prompt) -> tuple[BlockSpan, ...]:
    """The tools as one span, and each other section in a few."""
    spans = []
    for section, members in groupby(prompt.blocks, lambda block: block.section):
        blocks = list(members)
        size = len(blocks) if section == "tools" else -(-len(blocks) // _MOST_SPANS)
        for start in range(0, len(blocks), size):
            run = blocks[start : start + size]
            path = run[0].path if len(run) == 1 else f"{run[0].path} to {run[-1].path}"
            spans.append(BlockSpan(section, path, sum(block.tokens for block in run)))
    return tuple(spans)


def _calls_to_unoffered_tools(call: Call) -> int:
    if call.reply is None or call.prompt is None or call.prompt.partial:
        return 0
    offered = {tool.name for tool in call.prompt.tools}
    return sum(made.name not in offered for made in call.reply.calls)


def _shrank(calls: Sequence[Call]) -> bool:
    """Some agents compact by blanking old results, with no call for a summary."""
    sizes = [call.prompt.tokens for call in calls if call.prompt and call.step.isdecimal()]
    return any(later < earlier for earlier, later in pairwise(sizes))
