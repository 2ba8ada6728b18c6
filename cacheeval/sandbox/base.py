"""One worker's place to run trials: a workspace, a HOME and a way to start programs in them."""

import asyncio
import os
import secrets
import shlex
import socket
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import ClassVar, Self

from msgspec.structs import replace

from cacheeval.core.transcript import Change, Interject, Task
from cacheeval.core.trial import Failure
from cacheeval.processes import environment
from cacheeval.processes.command import fill, mentions, split
from cacheeval.processes.copies import Copies
from cacheeval.processes.folders import remove, write_inside
from cacheeval.processes.process import Exit, Launch, Serve, Start, run_process
from cacheeval.processes.resident import Resident, resident
from cacheeval.processes.starting import Fork, Forkers, Started, Streams, start_anew
from cacheeval.sandbox.own_copy import make_copy
from cacheeval.sandbox.ports import reserved_ports
from cacheeval.sandbox.program import Program, program_for
from cacheeval.sandbox.protect import restore_protected
from cacheeval.suite.model import Suite, Version
from cacheeval.suite.variables import placeholders

WORKSPACE = "workspace"
OWN_COPY = "checkout"
FOLDERS = ("home", "tmp")
"""A trial's other folders, whose names never change."""


class Sandbox(ABC):
    """Runs one trial at a time. As a context manager, it removes its folders at the end."""

    confined: ClassVar[bool]

    def __init__(self, suite: Suite, private: Path) -> None:
        self._suite, self._private = suite, private.resolve()
        # Away from the user's project, whose repository and settings an agent would find by looking up.
        self._folder = Path(tempfile.gettempdir()).resolve() / f"cacheeval{secrets.token_hex(6)}"
        self._folder.mkdir(mode=0o700)
        self._written: dict[str, str] = {}
        self._copies, self._forkers = Copies(), Forkers()
        self.workspace, self.inbox = self._folder / WORKSPACE, self._folder / "inbox"
        self.alias: tuple[str, str] | None = None
        """A name that programs see and that differs between workers, and one to read in its place."""
        (self._folder / "empty").touch()
        self._clear(WORKSPACE)

    @property
    def seen_workspace(self) -> str:
        return str(self._seen / self.workspace.name)

    def seen_path(self, name: str | None) -> str:
        """Where programs find a file of the workspace."""
        return f"{self.seen_workspace}/{name}" if name else ""

    @property
    @abstractmethod
    def _seen(self) -> Path:
        """Where programs find the trial's folders."""

    @property
    @abstractmethod
    def _own_port(self) -> int:
        """The gateway's port in a network of the program's own, or 0 where it has this machine's."""

    @abstractmethod
    def _launcher(self, program: Program, bytecode: Path | None, cwd: str) -> Sequence[str]:
        """What goes in front of a command."""

    @abstractmethod
    def _fork(self, program: Program, bytecode: Path | None, cwd: str) -> Fork | None:
        """How a forker gives it the same place, if one can."""

    @abstractmethod
    def _share_bytecode(self, bytecode: Path) -> Path:
        """Readies that folder for all but the trial's own files, and says where programs find it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._forkers.close()
        remove(self._folder)

    def reset(self, task: Task, number: int | None = None) -> None:
        """A fresh workspace, HOME, TMPDIR and inbox. Only what the last trial changed is copied again.

        Each `number` gives the workspace another name, of one length so that it moves no token count.
        """
        remove(used := self._folder / "used")
        if task.repo and os.path.lexists(self.workspace):
            self.workspace.rename(used)
        self._clear(WORKSPACE if number is None else f"{WORKSPACE}-{number:07d}")
        if task.repo:
            self._copies.make(Path(task.repo), self.workspace, used)
            remove(used)

    async def refill(self, task: Task) -> None:
        """A fresh workspace for a program that goes on running, and so holds the folder itself."""

        def fill_again() -> None:
            if not task.repo:
                for entry in left:
                    remove(entry)
                return
            remove(used := self._folder / "used")
            used.mkdir()
            self._copies.make(Path(task.repo), self.workspace, used, in_place=True)
            remove(used)

        self.workspace.mkdir(exist_ok=True)
        if (left := list(self.workspace.iterdir())) or task.repo:
            await asyncio.to_thread(fill_again)

    def write(self, path: str, text: str) -> None:
        write_inside(self.workspace, path, text)

    def apply(self, direction: Change | Interject) -> None:
        """Does what the transcript says that someone other than the agent does."""
        if isinstance(direction, Change):
            self.write(direction.path, direction.text)
        else:
            with self.inbox.open("a", encoding="utf-8") as inbox:
                inbox.write(direction.text + "\n")

    async def run(
        self,
        version: Version,
        command: str,
        *,
        prompt: str,
        key: str,
        serve: Serve,
        timeout: float,  # noqa: ASYNC109
        env: Mapping[str, str] = {},
        image: str | None = None,
        values: Mapping[str, str] = {},
        stop: asyncio.Event | None = None,
    ) -> Exit:
        """Runs the agent, inside `serve(socket)` for the socket that it reaches as its gateway."""
        program = await self._find(version, split(command), agent=True)
        as_argument = any(mentions(word, "prompt") for word in program.words)
        if "\0" in prompt and as_argument:
            return Exit(
                None,
                Failure("not_started", "could not start: an argument cannot hold the prompt's NUL character"),
            )
        given = {**values, "prompt": prompt, "key": key, "image": self.seen_path(image)}
        async with self._gateway(serve) as port:
            launch = self._launch(program, given, port, env, self.seen_workspace)
            launch = replace(launch, stdin=None if as_argument else prompt.encode())
            return await run_process(launch, seconds=timeout, serve=serve, stop=stop)

    @asynccontextmanager
    async def serving(
        self, version: Version, *, key: str, values: Mapping[str, str], serve: Serve
    ) -> AsyncIterator[tuple[Resident, dict[str, int]]]:
        """A service and its helpers, not yet started, and their ports by placeholder."""
        program = await self._find(version, split(version.start), agent=True)
        if program.own_copy:
            copying = asyncio.create_task(
                asyncio.to_thread(make_copy, program.own_copy, self._folder / OWN_COPY)
            )
            try:
                await asyncio.shield(copying)
            finally:  # A stop cannot call the thread back, and the folder is removed next.
                await asyncio.wait([copying])
        root = program.places["root"]
        names = ["port", *(f"ports.{name}" for name in version.helpers)]
        async with self._gateway(serve) as gateway:
            with reserved_ports(len(names), own_network=bool(self._own_port)) as numbers:
                ports = dict(zip(names, numbers, strict=True))
                given = {**values, "key": key} | {name: str(port) for name, port in ports.items()}
                own = {"PWD": root} | ({} if "PORT" in program.env else {"PORT": given["port"]})
                launch = self._launch(program, given, gateway, own, root)
                async with resident(launch, serve) as process:
                    yield process, ports

    @asynccontextmanager
    async def _gateway(self, serve: Serve) -> AsyncIterator[int]:
        """Its port. In a network of the program's own, the supervisor makes the socket."""
        if self._own_port:
            yield self._own_port
            return
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
            port = listener.getsockname()[1]
            async with serve(listener):
                yield port

    def _launch(
        self, program: Program, given: Mapping[str, str], gateway: int, env: Mapping[str, str], cwd: str
    ) -> Launch:
        variables = environment.gateway_variables(os.environ) | (
            {} if self._suite.sandbox.network else environment.proxy_variables(program.env)
        )
        values = self._values(program) | dict(given) | {"gateway": f"http://127.0.0.1:{gateway}"}
        self._write_files(program, values)

        def filled(words: Sequence[str]) -> list[str]:
            return [fill(word, values) for word in words]

        return Launch(
            filled(program.words),
            self._environment(program, variables, values, program.bytecode) | dict(env),
            self._start(program, program.bytecode, cwd),
            self.confined,
            port=self._own_port,
            helpers=program.helpers and {name: filled(words) for name, words in program.helpers.items()},
        )

    def _start(self, program: Program, bytecode: Path | None, cwd: str) -> Start:
        async def start(streams: Streams) -> Started:
            fork = self._fork(program, bytecode, cwd) if program.helpers is None else None  # A service stays.
            return (fork and await self._forkers.start(fork, streams)) or start_anew(
                self._launcher(program, bytecode, cwd), self._folder if self.confined else Path(cwd), streams
            )

        return start

    async def check(
        self,
        task: Task,
        version: Version,
        *,
        timeout: float,  # noqa: ASYNC109
        files: Mapping[str, str] = {},
    ) -> Exit:
        """Restores the protected files and runs the task's check, with no gateway.

        Each of `files` is written outside the workspace, and a variable of that name has its path.
        """
        if task.check is None:
            return Exit(0)
        try:
            await asyncio.to_thread(restore_protected, task, self.workspace)
        except OSError as error:
            return Exit(
                None, Failure("not_started", f"could not restore the protected files: {error.strerror}")
            )
        program = await self._find(version, ["/bin/sh", "-c", task.check], agent=False)
        values = self._values(program) | placeholders(task)
        script = fill(program.words[2], {name: shlex.quote(value) for name, value in values.items()})
        # No shared bytecode and no packages under HOME: the agent could have written either.
        variables = {} if "PYTHONUSERBASE" in program.inherited else {"PYTHONNOUSERSITE": "1"}
        env = self._environment(program, variables, values, None)
        for variable, text in files.items():
            write_inside(self._folder, name := f"tmp/{variable.lower()}", text)
            env[variable] = str(self._seen / name)
        start = self._start(program, None, self.seen_workspace)
        launch = Launch(["/bin/sh", "-c", script], env, start, self.confined)
        return await run_process(launch, seconds=timeout)

    def _clear(self, workspace: str) -> None:
        remove(self.workspace)
        self.workspace = self._folder / workspace
        for name in (workspace, *FOLDERS):
            remove(self._folder / name)
            (self._folder / name).mkdir()
        remove(self.inbox)
        self.inbox.touch()
        self._written.clear()

    async def _find(self, version: Version, words: Sequence[str], *, agent: bool) -> Program:
        self.workspace.mkdir(exist_ok=True)  # An unconfined agent can remove it.
        return await program_for(
            self._suite, version, words, self._private, confined=self.confined, agent=agent
        )

    def _values(self, program: Program) -> dict[str, str]:
        own = {name: str(self._seen / name) for name in ("home", "inbox")}
        return program.places | own | {"workspace": self.seen_workspace}

    def _write_files(self, program: Program, values: Mapping[str, str]) -> None:
        """A later process of the trial keeps what the agent has added to them."""
        for name, template in program.files.items():
            if self._written.get(name) != (text := fill(template, values)):
                write_inside(self._folder / "home", name.removeprefix("~/"), text)
                self._written[name] = text

    def _environment(
        self, program: Program, variables: Mapping[str, str], values: Mapping[str, str], bytecode: Path | None
    ) -> dict[str, str]:
        own = {"LANG": "C.UTF-8", "HOME": values["home"], "TMPDIR": str(self._seen / "tmp")}
        own |= {"PWD": self.seen_workspace} | self._bytecode_variables(bytecode)
        # In a new HOME, `npm start` and `npx` would ask the registry for a newer npm every time.
        own["npm_config_update_notifier"] = "false"
        filled = {name: fill(value, values) for name, value in {**variables, **program.env}.items()}
        return program.inherited | own | filled

    def _bytecode_variables(self, bytecode: Path | None) -> dict[str, str]:
        """Python takes a source of the same size and second as unchanged, so a trial's is never cached."""
        if bytecode is None:
            return {"PYTHONDONTWRITEBYTECODE": "1"}
        return {"PYTHONPYCACHEPREFIX": str(self._share_bytecode(bytecode))}

    def _keep_out_of(self, bytecode: Path, folder: Path) -> Path:
        """With a file where the bytecode of `folder` would go, Python quietly does without."""
        barrier = bytecode / folder.relative_to("/")
        if not barrier.is_file():
            bytecode.mkdir(parents=True, exist_ok=True)
            write_inside(bytecode, str(barrier.relative_to(bytecode)), "")
        return barrier
