"""Whether an agent that ran to its end got it right: the assertions, then the check, then the rubrics."""

import asyncio
from contextlib import closing
from typing import NamedTuple

from cacheeval.answers.evaluate import UndecidedError, first_failure
from cacheeval.answers.evidence import Evidence, tool_uses
from cacheeval.answers.rubric import rubrics
from cacheeval.core.assertions import Contains, NotContains, Regex
from cacheeval.core.errors import InputError
from cacheeval.core.transcript import Task
from cacheeval.core.trial import UNGRADED, Failure, Trial, Trouble
from cacheeval.runner.agent import Agent, Turn
from cacheeval.runner.context import RunContext
from cacheeval.store.runs import JUDGE

_PLAIN = Contains | NotContains
"""These need no tool call read back, and are decided sooner than a thread could be asked."""
_MIXED = (
    "the service's reply has several texts, so an assertion might match one that its user never reads. Give "
    "`request` the place of the answer, as in `answer: $.reply`, or `answer: $` for the whole reply"
)


class Marked(NamedTuple):
    failure: Failure | None = None
    output: bytes | None = None
    """What explains the failure, if not the agent's own output. It is private."""
    trouble: Trouble | None = None
    judge_exchanges: int = 0


async def mark(context: RunContext, agent: Agent, task: Task, planned: Trial, last: Turn) -> Marked:
    """The first to fail ends it, so no judge is paid for an answer that is known to be wrong."""
    stored, tag, answer = context.stored, planned.tag, last.answer
    assertions = task.assertions if stored.plan.mode == "live" else ()  # A script is not graded.
    if last.is_mixed and any(isinstance(each, _PLAIN | Regex) for each in assertions):
        if planned.state:  # A recording has none, and is worth keeping ungraded.
            stored.attach_answer(tag, answer)
            raise InputError(_MIXED, stored.answer_file(tag))
        return Marked(trouble=Trouble(UNGRADED, _MIXED))
    if task.check is None and all(isinstance(each, _PLAIN) for each in assertions):
        return Marked(first_failure(assertions, Evidence(answer)))
    evidence = Evidence(answer, await asyncio.to_thread(tool_uses, stored.exchanges(tag)))
    try:
        if assertions and (failure := await asyncio.to_thread(first_failure, assertions, evidence)):
            return Marked(failure)
    except UndecidedError as error:
        return Marked(trouble=Trouble(UNGRADED, str(error)))
    seconds = stored.plan.suite.limits.trial_seconds
    check = await agent.sandbox.check(task, agent.version, timeout=seconds, files=evidence.as_files())
    if check.failure:
        return Marked(Failure("check", f"the check {check.failure}"), check.output)
    return await _judged(context, task, tag, evidence) if any(rubrics(assertions)) else Marked()


async def _judged(context: RunContext, task: Task, tag: str, evidence: Evidence) -> Marked:
    if context.judge is None:  # Only a recording gets this far without one.
        return Marked(trouble=Trouble(UNGRADED, "the suite names no `judge` for its rubric"))
    marked = Marked()
    with closing(context.stored.recording(tag + JUDGE)) as recording:
        try:
            if failed := await context.judge.first_failure(task, evidence, recording.append):
                marked = Marked(failed[0], f"The judge said:\n{failed[1]}\n".encode(errors="replace"))
        except UndecidedError as error:
            marked = Marked(trouble=Trouble(UNGRADED, str(error)))
    return marked._replace(judge_exchanges=recording.count)
