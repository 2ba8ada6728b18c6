"""One version doing one task once."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import cache, partial
from typing import get_args

from msgspec.structs import replace

from cacheeval.core.exchange import Exchange
from cacheeval.core.transcript import SCENARIO, Task, User, starts_process
from cacheeval.core.trial import Failure, Role, Trial, Trouble
from cacheeval.gateway.handler import TrialGateway
from cacheeval.gateway.upstream.cold import Isolation, accepted_method
from cacheeval.gateway.upstream.hosts import stated_host
from cacheeval.runner.agent import Agent, ProcessAgent, Turn
from cacheeval.runner.context import RunContext
from cacheeval.runner.grade import grade
from cacheeval.runner.marking import Marked, mark
from cacheeval.runner.minute import let_the_minute_turn
from cacheeval.runner.service.agent import ServiceAgent
from cacheeval.runner.service.outside import outside_gateway
from cacheeval.runner.stopwatch import Stopwatch
from cacheeval.sandbox import Sandbox
from cacheeval.script.marks import Marks
from cacheeval.script.renames import signatures
from cacheeval.script.script import Script
from cacheeval.versions.secrets import version_for


async def play(
    context: RunContext, sandbox: Sandbox, task: Task, planned: Trial, on_stored: Callable[[Trial], None]
) -> Trial:
    """Run and store the trial. Raises, storing only its exchanges, when the whole run must stop."""
    limits = context.stored.plan.suite.limits
    agent = await _agent(context, sandbox, task, planned)
    started = time.time()
    with closing(context.stored.recording(planned.tag)) as recording:
        gateway = _open_gateway(context, agent.sandbox, task, planned, agent.key, recording.append)
        stopwatch = Stopwatch(gateway, task, limits)
        pause = partial(let_the_minute_turn, context.stored, planned, started)
        turns, shortfall = await _converse(agent, gateway, stopwatch, task, pause)

    seen, last, answer = gateway.seen, turns[-1].ended, turns[-1].answer
    if isinstance(agent, ServiceAgent) and await agent.end_if_remembering(
        last, asked_model=recording.count > 0
    ):
        context.stored.recording_file(planned.tag).unlink()
        return await play(context, sandbox, task, replace(planned, restarted=True), on_stored)
    failure, output = grade(seen, last, shortfall), last.output
    if failure and seen.calls and not task.has_transcript and context.stored.plan.mode != "live":
        failure = seen.rejected  # It had a stock reply, which it need not be able to use.
    if gateway.primed:  # It was ended on purpose.
        failure = None
    trouble = stopwatch.trouble(failed=bool(failure)) or Trouble("")
    marked = Marked()
    if not (failure or trouble.kind) and planned.role in ("measured", "repeat"):
        marked = await mark(context, agent, task, planned, turns[-1])
        trouble, output = marked.trouble or trouble, output if marked.output is None else marked.output
        failure = marked.failure and grade(seen, last, shortfall, marked.failure)
    trial = replace(
        planned,
        started=started,
        time_s=max(0.0, sum(turn.ended.seconds for turn in turns) - stopwatch.held_up_s()),
        calls=seen.calls,
        exchanges=recording.count,
        judge_exchanges=marked.judge_exchanges,
        failure=failure.text if failure else "",
        failure_kind=failure.kind if failure else None,
        ending=str(seen.failure or last.failure or ""),
        finished=gateway.script is None or (not shortfall and len(turns) == len(_turns(task))),
        trouble=trouble.kind,
        trouble_cause=trouble.cause,
        dialled=tuple(seen.dialled),
        unserved=tuple(seen.unserved),
        verbatim=True,
        alias=agent.sandbox.alias,
        service_start=agent.service_start if isinstance(agent, ServiceAgent) else None,
        agent_cpu_s=sum(turn.ended.cpu_s for turn in turns),
        first_output_s=tuple(turn.first_output_s for turn in turns if turn.first_output_s is not None),
    )
    stored = context.stored
    if trial.failure:
        stored.attach(stored.log(trial.tag).name, output)
    if answer:
        stored.attach_answer(trial.tag, answer)
    stored.add(trial)
    on_stored(trial)
    return trial


async def _agent(context: RunContext, sandbox: Sandbox, task: Task, planned: Trial) -> Agent:
    version = version_for(task, context.versions[planned.side], context.stored.plan.suite)
    if version.serve:
        outside = partial(outside_gateway, context, planned.tag)
        service = await context.services.of(sandbox, planned.side, version, task, outside)
        await service.sandbox.refill(task)
        return ServiceAgent(service, task)
    await asyncio.to_thread(sandbox.reset, task, _folder_number(planned))
    return ProcessAgent(version, sandbox, task)


def _folder_number(trial: Trial) -> int:
    """Shared by the two trials of a pair, and never by a trial and the one that warms its cache."""
    return trial.pair * 10 + get_args(Role).index(trial.role)


def _open_gateway(
    context: RunContext,
    sandbox: Sandbox,
    task: Task,
    planned: Trial,
    key: str,
    record: Callable[[Exchange], None],
) -> TrialGateway:
    """A probe is scripted and free in every mode."""
    plan, probe = context.stored.plan, planned.role == "probe"
    suite, provider = plan.suite, None if probe else context.provider
    script, isolation = None, Isolation()
    if probe or plan.mode != "live":
        templates = context.versions[planned.side].tools
        openings = (prompt for side in plan.versions if (prompt := context.opening(side)))
        versions = cache(lambda: [signatures(prompt.tools) for prompt in openings])
        marks, reasons = Marks(planned.tag), provider is None
        script = Script(
            task.steps,
            marks,
            templates,
            reasons=reasons,
            task=task,
            versions=versions,
            others=context.retrievals,
        )
    if provider is not None and (planned.state or planned.role == "priming"):  # A recording is neither.
        cold = planned.state == "cold"
        method = accepted_method(suite.provider, provider.lessons.refused_cold) if cold else None
        isolation = Isolation(method, planned.tag, task.said)
    # An agent that cannot do a scenario may wait for ever, for a person or a sub-agent.
    may_hang = provider is None and task.type == SCENARIO
    return TrialGateway(
        record,
        script,
        provider,
        rules=context.rules if plan.mode == "simulate" else None,
        isolation=isolation,
        key=key if provider is not None and (not plan.confined or suite.sandbox.network) else None,
        openings=context.openings(planned.side) if planned.role == "priming" else 0,
        cuts=not context.versions[planned.side].serve,
        max_calls=suite.limits.trial_calls,
        slow_replies=probe and plan.mode == "simulate",
        patience_s=max(60, suite.limits.trial_seconds / 10) if may_hang else None,
        act=sandbox.apply,
        context_window=context.prices.context_window,
        host=stated_host(plan.suite.provider) or plan.suite.provider.upstream or "",
    )


async def _converse(
    agent: Agent,
    gateway: TrialGateway,
    stopwatch: Stopwatch,
    task: Task,
    before_second_turn: Callable[[], Awaitable[None]],
) -> tuple[list[Turn], Failure | None]:
    """Takes the user's turns until one fails, and gives what the agent then lacked of the transcript."""
    script, turns, shortfall = gateway.script, [], None
    for number, (first_step, user) in enumerate(_turns(task)):
        if number == 1:
            gateway.rest()
            await before_second_turn()
        for change in script.changes_before(first_step) if script else ():
            gateway.act(change)
        prompt = script.begin_turn(first_step, user.text) if script else user.text
        turns.append(await agent.turn(user, prompt, gateway, stopwatch))
        if gateway.seen.error is not None:
            raise gateway.seen.error
        shortfall = script.shortfall() if script else None
        if gateway.primed or grade(gateway.seen, turns[-1].ended, shortfall):
            break
    return turns, shortfall


def _turns(task: Task) -> list[tuple[int, User]]:
    """Each user turn that the agent must be given, with the index of the step that follows it."""
    later = [(index + 1, step) for index, step in enumerate(task.steps) if starts_process(step)]
    return [(0, User(task.prompt)), *later]
