"""What a paid run is likely to cost, from each version's free probe."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import cycle, islice
from statistics import fmean, harmonic_mean

from cacheeval.answers.rubric import rubrics
from cacheeval.core.errors import InputError, UnreadableError
from cacheeval.core.figures import Side, State
from cacheeval.core.metrics import Metric
from cacheeval.core.prompt import Prompt
from cacheeval.core.transcript import Say, Task
from cacheeval.core.trial import Trial
from cacheeval.core.usage import Usage
from cacheeval.dialects import Edits, Held, find_endpoint, provider_of
from cacheeval.dialects.base import HIDDEN_REASONING_OUTPUT
from cacheeval.gate import Round
from cacheeval.gate.power import detectable, pairs_to_pass
from cacheeval.gateway.upstream.bounds import ENGINES, PRICE_IT, UNLISTED, at_most
from cacheeval.gateway.upstream.budget import Amount, bill
from cacheeval.gateway.upstream.hosts import stated_host
from cacheeval.judging.schedule import Pair, pairs_of
from cacheeval.judging.steps import HEADROOM
from cacheeval.judging.trials import MeasuredRun
from cacheeval.runner.context import cap_of, priming_places
from cacheeval.runner.workers import priming_tasks
from cacheeval.script.position import actions_of

_LIVE_CALLS = 10
"""Assumed for a task with no transcript."""
_LIVE_FACTOR = 1.5
"""A model reasons and wanders more than a transcript does."""
_A_JUDGEMENT = Usage(2000, output=400)
"""Assumed for each rubric."""
_CHANGES: dict[Metric, str] = {
    "success_rate": "a fall in success of {:.0f} points",
    "cost_per_success_usd": "a rise in cost of {:.0f}%",
    "token_hit_rate": "a fall in hit rate of {:.0f} points",
    "ttft_p50": "a rise in median TTFT of {:.0f}%",
}


def announce(
    run: MeasuredRun, first_round: Sequence[Pair], primings: Callable[[int], int], say: Callable[[str], None]
) -> None:
    """Says what the run will cost and can detect, and refuses a first round that is over the cap."""
    plan, estimator = run.plan, Estimator(run)
    spent, cap = Amount(*run.stored.spent()), cap_of(plan)
    whole = {pair[0].pair for pair in run.log.counted}
    left = [[pair for pair in own if pair.number not in whole] for own in (first_round, pairs_of(plan))]
    first, most = (spent.plus(estimator.of(pairs, primings(len(pairs)))) for pairs in left)
    unit = "pairs of trials" if len(plan.versions) == 2 else "trials"
    more = f", and up to {plan.max_pairs} ({_about(most)})" if plan.max_pairs > plan.first_pairs else ""
    say(f"Plan: {plan.first_pairs} {unit} ({_about(first)}){more}. The cap is ${cap.usd:.2f}.")
    if spared := sum(pair.alone for pair in first_round):
        say(f"The old version sits out {spared} of those, as {_kept(run)} of its trials were kept.")
    if any(judging := estimator.of_judge(left[0])):
        say(f"Of the first figure, the judge of the rubrics takes {_about(judging)}.")
    if first.usd > cap.usd:
        enough = max(0.01, first.usd * 1.5)
        raise InputError(
            f"the first {plan.first_pairs} {unit} would cost {_about(first)}, over the cap of "
            f"${cap.usd:.2f}, so none was run. Give --max-cost {enough:.2f}, or fewer --pairs"
        )
    free = plan.suite.limits.soft_cap or plan.suite.provider.host in ENGINES
    counted = first.usd + at_most(Usage(first.unpriced_tokens), UNLISTED)
    if counted > cap.usd and not free:
        raise InputError(
            f"a model has no known price, so it counts at ${UNLISTED.input:g} a million tokens, and the "
            f"first {plan.first_pairs} {unit} at about ${counted:.2f}, over the cap of ${cap.usd:.2f}. "
            f"{PRICE_IT}"
        )
    if first.unpriced_tokens > cap.unpriced_tokens:
        raise InputError(
            f"a model has no known price, so the cap is {cap.unpriced_tokens:,} tokens, "
            f"and the first {plan.first_pairs} {unit} would take {_about(first)}. Add the model under "
            f"`prices`, or set `limits: {{max_tokens: {int(first.unpriced_tokens * 1.5)}}}`"
        )
    if not plan.for_baseline:
        say(_what_it_detects(run, most, unit, spared))


def _what_it_detects(run: MeasuredRun, most: Amount, unit: str, spared: int) -> str:
    """`most` is what all the pairs that the plan allows would cost."""
    plan, standards = run.plan, run.standards
    shares = (cap / needed / HEADROOM for cap, needed in zip(cap_of(plan), most, strict=True) if needed)
    pairs = max(plan.first_pairs - spared, int(plan.max_pairs * min([1, *shares])))
    told = f"The cap buys about {pairs} {unit}." if pairs < plan.max_pairs else f"The cap covers all {pairs}."
    worth = float(pairs)
    if "old" not in plan.versions and standards.baseline:
        stored = sum(len(task.trials) for task in standards.baseline.tasks if task.name in run.tasks)
        worth = harmonic_mean([pairs, max(stored, 1)])
    final = Round.at(pairs, plan.first_pairs, plan.max_pairs, last=True)
    found = detectable(plan.mode, standards.thresholds, final, worth)
    if "old" not in plan.versions:
        found.pop("ttft_p50", None)
    if changes := " or ".join(_CHANGES[metric].format(100 * size) for metric, size in found.items()):
        told += f" With usual noise, they would block {changes}, four times in five."
    if spared:  # Kept trials help a pass, and never a block.
        worth = max(worth, harmonic_mean([2 * pairs, _kept(run)]))
    if plan.mode == "live" and (needed := pairs_to_pass(standards.thresholds)) > worth:
        price = _about(Amount().plus(most, HEADROOM * needed / plan.max_pairs))
        told += f" An agent that often fails may need {needed} pairs ({price}) to pass, even if unchanged."
    return told


def _kept(run: MeasuredRun) -> int:
    return sum(len(batch.trials) for batch in run.kept)


def _about(amount: Amount) -> str:
    dollars = f"about ${amount.usd:.2f}"
    if not amount.unpriced_tokens:
        return dollars
    tokens = f"about {amount.unpriced_tokens:,} tokens with no known price"
    return f"{dollars} and {tokens}" if amount.usd else tokens


class Estimator:
    def __init__(self, run: MeasuredRun) -> None:
        self._live = run.plan.mode == "live"
        self._primers = priming_tasks(run.plan.suite.tasks)
        self._run = run
        self._rates = {side: _from_probe(run, side) for side in run.plan.versions}
        self._priming_places = {  # A service finishes its turn, which may be all of the task.
            side: [] if version.serve else priming_places(run, side)
            for side, version in run.plan.versions.items()
        }

    def of(self, pairs: Sequence[Pair], primings: int = 0) -> Amount:
        """`primings` is the fewest priming trials that each version needs.

        A worker primes again whenever its cache may have cooled. Only paying shows how long trials take,
        so this plans for the dearer case: a priming trial before every warm one.
        """
        total = Amount()
        for side, (first, later) in self._rates.items():
            own = [pair for pair in pairs if side in pair.order]
            for pair in own:
                total = total.plus(first[pair.state or "cold"]).plus(later, _calls(pair.task) - 1)
            warm = [pair.task for pair in own if pair.state == "warm"]
            for task in map(self._primer, islice(cycle(warm), max(primings, len(warm)))):
                calls = min(_calls(task), 1 + max(self._priming_places[side], default=_calls(task)))
                total = total.plus(first["cold"]).plus(later, calls - 1)
        total = Amount().plus(total, _LIVE_FACTOR if self._live else 1)
        return total.plus(self.of_judge(pairs))

    def of_judge(self, pairs: Sequence[Pair]) -> Amount:
        """As if every answer got as far as its rubrics."""
        suite = self._run.plan.suite
        if not self._live or suite.judge is None:
            return Amount()
        asked = sum(len(pair.order) for pair in pairs for _ in rubrics(pair.task.assertions))
        provider = provider_of(suite.judge.reached_by(suite.provider).upstream or "")
        return Amount().plus(bill(self._run.prices, suite.judge.model, _A_JUDGEMENT, provider), asked)

    def _primer(self, task: Task) -> Task:
        return next((other for other in self._primers if other.name != task.name), task)


def _calls(task: Task) -> int:
    return sum(isinstance(step, Say) or bool(actions_of(step)) for step in task.steps) or _LIVE_CALLS


def _from_probe(run: MeasuredRun, side: Side) -> tuple[dict[State, Amount], Amount]:
    """The cost of a trial's first call in each state, and of each later call."""
    probe = run.log.probe(side)
    assert probe is not None
    rows, sent = run.measured(probe).rows, _as_replayed(run, probe)
    amounts, repeat = [], Amount()
    for call, row in zip(run.timeline(probe)[1], rows, strict=True):
        if call.prompt is not None and call.usage is not None and not call.purpose:
            total, scripted = row.input_tokens or call.prompt.tokens, call.usage.output or 0
            output = _output(sent.get((call.step, call.prompt.model), call.prompt), scripted)
            if run.plan.mode == "live":  # Nothing cuts the reply short.
                output = max(output, scripted)
            # The probe of a task with no transcript ends before it can show any reuse.
            read = total if not run.tasks[probe.task].steps else 0
            repeat, plain, as_scripted = (
                bill(run.prices, call.model, Usage(total, cached, output=written), call.provider)
                for cached, written in ((read, output), (None, output), (None, scripted))
            )
            beyond = plain.plus(as_scripted, -1)
            amounts.append(plain if row.cost_usd is None else Amount(row.cost_usd).plus(beyond))
    if len(amounts) < 2:
        first = amounts[0] if amounts else Amount()
        return {"cold": first, "warm": first}, repeat
    later = Amount(fmean(a.usd for a in amounts[1:]), round(fmean(a.unpriced_tokens for a in amounts[1:])))
    return {"cold": amounts[0], "warm": later}, later


def _as_replayed(run: MeasuredRun, probe: Trial) -> dict[tuple[str, str], Prompt]:
    """The probe's requests as `replay` would send them, by step and model."""
    edits, sent = Edits(discard_reply=True, host=stated_host(run.suite.provider)), {}
    for exchange in run.stored.exchanges(probe.tag):
        endpoint = find_endpoint(exchange.method, exchange.url)
        if endpoint is not None and endpoint.action == "generate":
            with suppress(UnreadableError):
                url, body = endpoint.dialect.rewrite(exchange.url, exchange.request_body, Held(), edits)
                prompt = endpoint.dialect.read_prompt(url, exchange.request_headers, body, Held())
                sent[exchange.step, prompt.model] = prompt
    return sent


def _output(sent: Prompt, scripted: int) -> int:
    """What the provider may bill for a discarded reply, hidden reasoning included."""
    unasked = max(scripted, HIDDEN_REASONING_OUTPUT)
    cap = unasked if sent.max_output is None else sent.max_output
    effort = sent.settings.get("reasoning_effort") or sent.settings.get("reasoning.effort")
    if effort == '"none"':
        return min(cap, scripted)
    if not (sent.thinking or effort):
        return min(cap, unasked)
    # Claude stops thinking for the rest of a turn whose tool calls come without its own thoughts.
    latest = next((block for block in reversed(sent.blocks) if block.role == "assistant"), None)
    mid_turn = "claude" in sent.model and latest is not None and latest.kind == "tool_call"
    return min(cap, scripted) if mid_turn else cap
