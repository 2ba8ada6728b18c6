"""One conversation with a service: each turn is a POST."""

import asyncio
import time
from typing import Any

from msgspec.structs import replace

from cacheeval.core.transcript import Task, User
from cacheeval.core.trial import Failure
from cacheeval.gateway.handler import TrialGateway
from cacheeval.processes.process import Exit
from cacheeval.runner.agent import Turn
from cacheeval.runner.service.chat import Chat, Post, Reply
from cacheeval.runner.service.instance import Service
from cacheeval.runner.service.replies import BadReplyError
from cacheeval.runner.stopwatch import Stopwatch
from cacheeval.suite.variables import placeholders, vars_in

_GRACE_S = 1.0
"""For one that was stopped to finish its turn, which saves a restart; and for one that is dying to die."""
_QUOTED_BYTES = 2000


class ServiceAgent:
    def __init__(self, service: Service, task: Task) -> None:
        self.version, self.sandbox, self.key = service.version, service.sandbox, service.key
        assert self.version.request
        values = placeholders(task) | {"key": self.key, "workspace": self.sandbox.seen_workspace}
        self._service, self._chat = service, Chat(self.version.request, values)
        self._question = *task.said, *map(task.vars.get, vars_in(self.version.request))
        self._seconds, self._log = 0.0, b""
        self._answered: float | None = None
        self._exchanged = b""
        """The last POST and its reply, for the log."""

    @property
    def service_start(self) -> tuple[float, float] | None:
        service = self._service
        return (service.launched, service.first_answered) if service.first_answered else None

    async def turn(self, user: User, prompt: str, gateway: TrialGateway, stopwatch: Stopwatch) -> Turn:
        service = self._service
        if service.process.over and not service.ended:
            await service.end(when="after its previous answer")
        if service.ended:
            _blame_start(service.calls.outside, gateway)
            return Turn(service.ended)
        gateway.next_process()
        began, self._answered = time.time(), None
        with service.calls.going_to(gateway):
            try:
                async with stopwatch.running():
                    turn = await self._watched(user, prompt, gateway, stopwatch.longest_s)
            finally:
                await service.calls.drop()
        gateway.seen.error = gateway.seen.error or service.calls.outside.seen.error
        seconds = (self._answered or time.time()) - began
        self._seconds += seconds
        service.first_answered = service.first_answered or began + seconds
        self._log += (
            service.ended.output if service.ended else service.process.output.take()
        ) + self._exchanged
        return turn._replace(ended=replace(turn.ended, output=self._log, seconds=seconds, cpu_s=0.0))

    async def end_if_remembering(self, last: Exit, *, asked_model: bool) -> bool:
        """One with a response cache, as DSPy has by default, ends a repeated task as before with no model.

        A new instance has forgotten it. Any other conversation with no model is the service's own fault.
        """
        service = self._service
        if asked_model:
            service.endings[self._question] = last.failure
        elif not service.ended and (self._question, last.failure) in service.endings.items():
            await service.end(Failure("exited", "was stopped"))
            return True
        return False

    async def _watched(self, user: User, prompt: str, gateway: TrialGateway, longest_s: float) -> Turn:
        """A service that is still at work on this conversation cannot be given the next, so it is ended."""
        service = self._service
        talking = asyncio.create_task(self._talk(user, prompt, gateway))
        stopped, died = (asyncio.create_task(event.wait()) for event in (gateway.stop, service.process.gone))
        tasks: list[asyncio.Task[Any]] = [talking, stopped, died]
        try:
            first, _ = await asyncio.wait(
                tasks, timeout=longest_s - self._seconds, return_when="FIRST_COMPLETED"
            )
            if first and not talking.done():
                await asyncio.wait([talking], timeout=_GRACE_S)
            if talking.done() and not isinstance(talking.exception(), ConnectionError):
                turn = talking.result()
                if not service.process.over:
                    return turn
            elif talking.done():
                await asyncio.wait([died], timeout=_GRACE_S)
        finally:
            was_cut = talking.done()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        if service.process.over:
            why = None
        elif was_cut:
            why = Failure("bad_reply", "closed the connection before its reply was whole")
        else:
            why = (
                Failure("exited", "was stopped")
                if first
                else Failure("timed_out", f"timed out after {longest_s:g} s")
            )
        return Turn(await service.end(why))

    async def _talk(self, user: User, prompt: str, gateway: TrialGateway) -> Turn:
        chat, waits = self._chat, gateway.waits
        try:
            if opening := chat.opening():
                chat.opened(await self._send(opening, gateway))
            asked = time.time()
            reply = await self._send(chat.ask(prompt, self.sandbox.seen_path(user.image)), gateway)
            said = chat.hear(reply)
        except BadReplyError as error:
            turn = Turn(Exit(None, error.failure))
        else:
            turn = Turn(Exit(0), said.text, is_mixed=said.is_mixed)
            came = next((when for size, when in reply.arrivals if size >= said.first), None)
            if came and said.text and gateway.provider is not None:
                held_s = waits.held_up_s(came) - waits.held_up_s(asked)
                turn = turn._replace(first_output_s=max(0.0, came - asked - held_s))
        self._answered = time.time()
        await self._service.calls.settle()
        return turn

    async def _send(self, post: Post, gateway: TrialGateway) -> Reply:
        self._exchanged, calls = b"", gateway.seen.calls
        reply = await self._service.client.send("POST", *post, lambda: gateway.seen.calls > calls)
        heading = f"POST {post.path.partition('?')[0]} got HTTP {reply.status}: "
        self._exchanged = heading.encode() + reply.body[-_QUOTED_BYTES:] + b"\n"
        return reply


def _blame_start(outside: TrialGateway, gateway: TrialGateway) -> None:
    """What a service met with outside any conversation may be why it has ended."""
    met, seen = outside.seen, gateway.seen
    seen.error, seen.trouble, seen.strangers = met.error, met.trouble, met.strangers
    seen.dialled, seen.unserved = met.dialled, met.unserved
