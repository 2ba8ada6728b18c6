"""Trajectories in Harbor's Agent Trajectory Interchange Format."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import replace

from cacheeval.core.exchange import Call, Event
from cacheeval.core.usage import HOUR, Usage
from cacheeval.dialects.base import split_writes
from cacheeval.importers.formats import Reader
from cacheeval.importers.inclusive import inclusive_usage
from cacheeval.importers.source import Source
from cacheeval.importers.values import Count, seconds


class _Split(Struct):
    ephemeral_1h_input_tokens: Count | None = None


class _Extra(Struct):
    cache_creation_input_tokens: Count | None = None
    cache_write_input_tokens: Count | None = None
    cache_creation: _Split | None = None
    reasoning_output_tokens: Count | None = None


class _Metrics(Struct):
    prompt_tokens: Count | None = None
    cached_tokens: Count | None = None
    completion_tokens: Count | None = None
    extra: _Extra | None = None


class _Step(Struct):
    source: str
    step_id: int | None = None
    timestamp: str | None = None
    model_name: str | None = None
    metrics: _Metrics | None = None
    llm_call_count: int | None = None
    is_copied_context: bool | None = None
    extra: dict[str, Any] | None = None


class _Agent(Struct):
    version: str | None = None
    model_name: str | None = None


class _Totals(Struct):
    total_cached_tokens: Count | None = None


class _Trajectory(Struct):
    agent: _Agent
    steps: list[Raw]
    session_id: str | None = None
    trajectory_id: str | None = None
    final_metrics: _Totals | None = None
    subagent_trajectories: list["_Trajectory"] | None = None


class Atif(Reader):
    def calls(self, source: Source) -> Iterator[Call]:
        for number, top in source.records(_Trajectory):
            ahead = [(top, top.trajectory_id or top.session_id or source.name)]
            for trajectory, name in ahead:
                yield from _calls(source, number, trajectory, name)
                # Sub-agents share their parent's session id.
                inner = enumerate(trajectory.subagent_trajectories or (), 1)
                ahead += [(sub, f"{name}/{sub.trajectory_id or index}") for index, sub in inner]


def _calls(source: Source, number: int | None, trajectory: _Trajectory, name: str) -> Iterator[Call]:
    agent, totals = trajectory.agent, trajectory.final_metrics
    # A writer that leaves out zeros shows by its total that it does count reads.
    unstated_read = 0 if totals and totals.total_cached_tokens is not None else None
    event: Event = ""
    for _, step in source.each(trajectory.steps, _Step, number):
        if step.extra and "context_management" in step.extra:
            event = "compaction"
        if not (step.metrics or step.source == "agent") or step.is_copied_context or step.llm_call_count == 0:
            continue
        model = step.model_name or agent.model_name or ""
        usage = _usage(model, step.metrics, unstated_read) if step.metrics else None
        if usage and (step.llm_call_count or 1) > 1:
            source.problem(number, f"step {step.step_id} sums {step.llm_call_count} calls and counts as one")
            usage = replace(usage, passes=(usage,))  # A sum says nothing of one prompt's reuse.
        side = "/side" if step.extra and step.extra.get("is_sidechain") else ""
        call = Call("", model, usage=usage, at=seconds(step.timestamp), event=event)
        call.conversation, call.agent_version, event = name + side, agent.version or "", ""
        yield source.checked(call, number)


def _usage(model: str, metrics: _Metrics, unstated_read: int | None) -> Usage | None:
    extra = metrics.extra or _Extra()
    written = extra.cache_creation_input_tokens or extra.cache_write_input_tokens
    read = unstated_read if metrics.cached_tokens is None else metrics.cached_tokens
    output, reasoning = metrics.completion_tokens, extra.reasoning_output_tokens
    usage = inclusive_usage(model, metrics.prompt_tokens, read, written, output, reasoning)
    if usage and usage.writes and extra.cache_creation:
        long = {HOUR: extra.cache_creation.ephemeral_1h_input_tokens}
        return replace(usage, writes=split_writes(written, long, min(usage.writes)))
    return usage
