"""A version's command, worked out once for all its trials: arguments, variables and what it may see."""

import asyncio
import os
import sys
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from shutil import which

from msgspec import Struct, json
from msgspec.structs import replace

from cacheeval.core.errors import InputError, InvalidRunError
from cacheeval.processes import environment
from cacheeval.processes.command import fill, mentions, split
from cacheeval.processes.starting import INTERPRETER
from cacheeval.sandbox.mounts import ROOT, Mount, also_at, host_view, in_place_of
from cacheeval.sandbox.own_copy import OwnCopy, plan_copy
from cacheeval.suite.model import Suite, Version
from cacheeval.versions.packages.installs import (
    SCRIPTS,
    Installs,
    paths_in,
    project_of,
    too_broad,
    uncompiled,
)
from cacheeval.versions.packages.lending import install_folders
from cacheeval.versions.packages.managed import managed_project
from cacheeval.versions.packages.python_packages import LocalPackage, environment_of, sites_of
from cacheeval.versions.readiness import digest
from cacheeval.versions.redirect import lend_installs, redirect, redirect_path, way_back
from cacheeval.versions.stand_in import StandIn, foreign_code, stand_in_of


class Program(Struct, frozen=True):
    """`words`, `env` and `files` still hold placeholders; `inherited` is literal."""

    words: tuple[str, ...]
    env: dict[str, str]
    files: dict[str, str]
    inherited: dict[str, str]
    places: dict[str, str]
    """The values of {root}, {suite} and {python}."""
    mounts: tuple[Mount, ...] = ()
    bytecode: Path | None = None
    """A folder for Python's bytecode, where installed packages have none of their own."""
    helpers: dict[str, tuple[str, ...]] | None = None
    """Set for a service, which runs in {root}."""
    own_copy: OwnCopy | None = None
    """What a confined service finds there."""

    def mentions(self, name: str) -> bool:
        if name == "root" and self.helpers is not None:
            return True
        return any(mentions(text, name) for text in self.texts())

    def all_words(self) -> list[str]:
        return [*self.words, *(word for words in (self.helpers or {}).values() for word in words)]

    def texts(self) -> list[str]:
        return [*self.all_words(), *self.env.values(), *self.files.values()]

    def path(self) -> list[str]:
        own = fill(self.env["PATH"], self.places) if "PATH" in self.env else self.inherited["PATH"]
        return own.split(os.pathsep)


_known: dict[bytes, Program] = {}
_lock = threading.Lock()


async def program_for(
    suite: Suite, version: Version, words: Sequence[str], private: Path, *, confined: bool, agent: bool
) -> Program:
    """`find_program`, for the event loop."""
    return _known.get(_key(suite, version, words, private, confined, agent)) or await asyncio.to_thread(
        find_program, suite, version, words, private, confined=confined, agent=agent
    )


def _key(suite: Suite, version: Version, words: Sequence[str], private: Path, *how: bool) -> bytes:
    facts = (suite.folder, suite.sandbox, suite.provider, version, words, str(private), how)
    return json.encode(facts) + repr(sorted(os.environ.items())).encode()


def find_program(
    suite: Suite, version: Version, words: Sequence[str], private: Path, *, confined: bool, agent: bool
) -> Program:
    """Searches the disk the first time, so call it off the event loop.

    An `agent`, unlike a check, is refused unless it would run this version's code and no other's.
    """
    key = _key(suite, version, words, private, confined, agent)
    with _lock:
        if key not in _known:
            written = _as_written(suite, version, words)
            if agent and version.serve:
                helpers = {name: tuple(split(command)) for name, command in version.helpers.items()}
                written = replace(written, helpers=helpers)
            survey = _Survey(suite, version, written, private, agent)
            if written.helpers is not None and not (
                Path(version.root).is_dir() and (survey.uses_root or not confined)
            ):
                raise InputError(
                    f"version {version.name} runs in its `root`, which must be a project's folder",
                    version.root,
                )
            if agent:
                survey.refuse_other_code()
            program = survey.confined() if confined else survey.unconfined()
            if agent and survey.starts_with_uv():
                # It would install the project again, for the path that a trial sees it at.
                program = replace(program, inherited={"UV_NO_SYNC": "1"} | program.inherited)
            # Python tells sources apart by path, time and size, and in the sandbox all checkouts share
            # a path. What a confined agent wrote is also never loaded by an unconfined one.
            bytecode = bytecode_of(survey.top if confined else None, private)
            _known[key] = replace(program, bytecode=bytecode if survey.needs_bytecode else None)
        return _known[key]


def bytecode_of(top: Path | None, private: Path) -> Path:
    """For the project at `top` in the sandbox, or with None for all that run unconfined."""
    return private / "bytecode" / (digest(str(top)) if top else "host")


def surroundings(
    suite: Suite, version: Version, words: Sequence[str], private: Path
) -> tuple[list[Path], list[Path], dict[str, str]]:
    """What an agent's command brings into play, the installs that a ref borrows, and what it inherits."""
    program = _as_written(suite, version, words)
    return (survey := _Survey(suite, version, program, private, True)).used(), survey.lent, program.inherited


def _as_written(suite: Suite, version: Version, words: Sequence[str]) -> Program:
    """A ref's paths too are those of the working tree."""
    root, ref = Path(version.root).resolve(), stand_in_of(version)
    places = {"root": str(ref.root if ref else root), "suite": str(Path(suite.folder).resolve())}
    user = environment.without_provider_keys(os.environ, suite.provider.key_env)
    path = os.pathsep.join(environment.search_path(user, root if root.is_dir() else Path.cwd(), words[0]))
    env = dict(version.env)
    if "PATH" in env:  # A version extends the user's PATH the way a shell would.
        env["PATH"] = env["PATH"].replace("${PATH}", "$PATH").replace("$PATH", path)
    passed = {name: user[name] for name in suite.sandbox.pass_env if name in user}
    inherited = environment.tool_variables(user) | passed | {"PATH": path}
    managed = managed_project(version, Path(places["root"]))
    if managed and (prefix := managed.environment(ref)):
        inherited["VIRTUAL_ENV"] = str(prefix)
    return Program(tuple(words), env, version.files, inherited, places | {"python": sys.executable})


class _Survey:
    """What a program reaches on this machine."""

    def __init__(self, suite: Suite, version: Version, program: Program, private: Path, agent: bool) -> None:
        self.suite, self.version, self.program, self.private, self.agent = (
            suite,
            version,
            program,
            private,
            agent,
        )
        self.top, self.ref = project_of(Path(version.root).resolve()), stand_in_of(version)
        self.tree = self.ref.origin if self.ref else self.top
        self.folder = Path(program.places["suite"])
        self.installs = installs = Installs()

        path = [self._own(Path(folder)) for folder in program.path() if folder.startswith("/")]
        search = os.pathsep.join(map(str, path))
        named = [name for text in program.texts() for name in _named_paths(text, program.places)]
        named += filter(None, (which(word, path=search) for word in program.all_words() if "/" not in word))
        if active := program.inherited.get("VIRTUAL_ENV"):
            named.append(f"{active}/bin/python")
        self.named = [self._own(Path(name)) for name in named]
        for name in self.named:
            installs.add_named(name)
        self.started = set(installs.named)
        self.needs_bytecode = any(map(uncompiled, installs.sites))

        self.uses_root = program.mentions("root") and not too_broad(self.top) and self.top.is_dir()
        self.lent = self.ref.installs([*self.named, *(folder / "_" for folder in path)]) if self.ref else []
        root = Path(version.root).resolve()
        usual = (self.top / "node_modules", root / "node_modules", root / ".venv")
        beside = [*usual, *install_folders(self.top), *self.lent] if self.uses_root or self.ref else []
        for folder in beside:
            installs.add(folder)
            installs.add_search_folder(folder / "bin")
        _add_surroundings(installs, path, program.inherited)

        own = {folder.resolve() for folder in beside if (folder / "bin/python").exists()}
        self.has_environment = bool(own)
        # With no Python in the command, a script may start the project's or the one on PATH.
        pythons = {prefix for name in self.started if (prefix := environment_of(name))}
        if not pythons:
            found = filter(None, (which(name, path=search) for name in ("python", "python3")))
            pythons = own or {prefix for name in found if (prefix := environment_of(Path(name)))}
        if not any((prefix / "pyvenv.cfg").exists() for prefix in pythons):
            pythons.add(Path(program.inherited.get("PYTHONUSERBASE", "/")).resolve())
        self.pythons = pythons
        self.imported = [package for package in installs.local if package.prefix in pythons]

    def used(self) -> list[Path]:
        """Of all that it may see, what it is known to run or read."""
        installs, search = self.installs, os.pathsep.join(self.program.path())
        scripts = (path for path in self.started if path.suffix in SCRIPTS and not too_broad(path.parent))
        runtimes = filter(None, (which(name, path=search) for name in ("python3", "node", "ruby")))
        return [
            *self.started,
            *(script.parent for script in scripts),
            *map(Path, runtimes),
            *(site for prefix in self.pythons for site in sites_of(prefix)),
            *(package.source for package in self.imported if not package.copied),
            *(path for path in installs.paths if path.name == "node_modules"),
            *self._opened(self.suite.sandbox.read),
        ]

    def _own(self, path: Path) -> Path:
        if not self.ref:
            return path
        path = Path(os.path.normpath(path))
        # The working tree may be named through a link to it.
        for folder in () if path.is_relative_to(self.ref.origin) else reversed(path.parents):
            if self.ref.replaces(real := Path(os.path.realpath(folder))):
                self.installs.resolve(folder)
                return self.ref.own(real / path.relative_to(folder))
        return self.ref.own(path)

    def _lacked(self) -> list[Path]:
        """What the program names in the working tree, and the ref neither has nor borrows."""
        ref = self.ref
        assert ref
        named = (path for path in self.named if ref.replaces(path) and os.path.lexists(path))
        return [path for path in named if not _inside(path, self.lent)]

    def _opened(self, names: Iterable[str]) -> list[Path]:
        paths = [self.folder / Path(fill(name, self.program.places)).expanduser() for name in names]
        for index, path in enumerate(paths):
            real = Path(os.path.realpath(path.parent), path.name) if path.name != ".." else path.resolve()
            if self.ref and self.ref.replaces(real):
                paths[index] = path = real if real.exists() and self.ref.shares(real) else self.ref.twin(real)
            if not path.exists():
                raise InputError(f"the sandbox cannot open {path}: it does not exist", self.folder)
        return paths

    def starts_with_uv(self) -> bool:
        """Whether `uv run` starts it, in an environment that is installed already."""
        scripts = (path for path in self.started if path.suffix in ("", ".sh") and path.is_file())
        texts = [path.read_bytes() for path in scripts if path.stat().st_size < 1 << 16]
        return self.has_environment and any(
            b"uv run" in text for text in [os.fsencode(" ".join(self.program.words)), *texts]
        )

    def refuse_other_code(self) -> None:
        name, ref = self.version.name, self.ref
        if (self.uses_root or ref) and (cause := foreign_code(self.imported, self.top, ref, self.private)):
            raise InvalidRunError(f"Version {name} would run another version's code: {cause}.")
        if not ref:
            return
        sandbox = self.suite.sandbox
        shared = [*ref.suite_files(self.folder, self._lacked()), *self._opened(sandbox.read + sandbox.write)]
        for path in self._lacked():
            if not _inside(path, filter(ref.replaces, shared)):
                raise InputError(
                    f"version {name} names {path}, which {self.version.ref} does not have. Build it in the "
                    "version's `setup`, or let both versions share it with `sandbox: {read: [PATH]}`"
                )
        reached = [Path(os.path.realpath(path)) for path in self.started]
        reached += [package.source for package in self.installs.local]
        if not self.uses_root and not any(
            path.is_relative_to(ref.checkout) or (ref.replaces(path) and ref.own(path) != path)
            for path in reached
        ):
            cause = f"names nothing in the checkout of {self.version.ref}, so it would not run that code"
            raise InputError(f"version {name}: its command {cause}. Give the agent's path as {{root}}/...")

    def confined(self) -> Program:
        program, installs, ref, sandbox = self.program, self.installs, self.ref, self.suite.sandbox
        if self.uses_root or ref:
            installs.add(self.top)
        if program.mentions("suite"):
            installs.add(self._own(self.folder))
        if sandbox.network:
            installs.add(Path("/etc/resolv.conf"))
        read, write = self._opened(sandbox.read), self._opened(sandbox.write)
        if ref:
            mounts = self._standing_in(ref, read, write)
        else:
            mounts = host_view(installs, read=read, write=write, private=self.private)
        if not self.uses_root:
            return replace(program, mounts=tuple(mounts))
        root = ROOT / Path(program.places["root"]).relative_to(self.tree)
        program = replace(program, places=program.places | {"root": str(root)})
        checkout = also_at(mounts, self.tree, ROOT)
        if program.helpers is None:
            return replace(program, mounts=(*mounts, *checkout))
        # A service runs in its own folder, where many keep a database, a log or what they compile.
        tasks = (
            [ROOT / self.folder.relative_to(self.tree) / "tasks"] if _inside(self.folder, [self.tree]) else []
        )
        own_copy = plan_copy(checkout, root, tasks)
        return replace(program, mounts=(*mounts, *own_copy.mounts), own_copy=own_copy)

    def _standing_in(self, ref: StandIn, read: list[Path], write: list[Path]) -> list[Mount]:
        """The checkout shows at the working tree's path, so no way of starting leads to other code."""
        lacked, installs = self._lacked(), self.installs
        shared = ref.suite_files(self.folder, lacked)
        shared += [] if self.agent else [ref.first_missing(path, ref.origin) for path in lacked]
        # A repository at the top of the home folder has the user's tools inside it.
        shared += [p for p in installs.paths if too_broad(ref.origin) and ref.replaces(p) and not ref.has(p)]
        lent = ref.installs([*self.lent, *installs.paths])
        through = [*self.lent, *lent, *shared, *filter(ref.replaces, [*read, *write])]
        for path in [*lent, *shared]:
            installs.add(path)
        installs.paths = {path for path in installs.paths if not ref.replaces(path) or _inside(path, through)}
        copies = [
            file for package in installs.local if ref.replaces(package.source) for file in _copy(package)
        ]
        mounts = host_view(installs, read=read, write=write, private=self.private, hide=copies)
        return in_place_of(mounts, ref.origin, ref.checkout, through)

    def unconfined(self) -> Program:
        program, ref = self.program, self.ref
        if not ref:
            return program
        moves = lend_installs(ref, self.lent, self.installs.local)
        if self.agent:
            turned_already = [*moves, *moves.values()]
            outside = (path for path in self.started if not _inside(path, turned_already))
            if cause := way_back(ref, self.imported, [*outside, *self._lacked()], moves, self.folder):
                raise InvalidRunError(
                    f"Without a sandbox, version {self.version.name} could load the working tree: {cause}."
                )

        def turned(text: str) -> str:
            return redirect(fill(text, {"suite": str(self.folder)}), moves)

        path = {"PATH": os.pathsep.join(redirect_path(program.path(), moves, ref))}
        return Program(
            tuple(map(turned, program.words)),
            {name: turned(value) for name, value in program.env.items()} | path,
            {name: turned(text) for name, text in program.files.items()},
            {name: redirect(value, moves) for name, value in program.inherited.items()},
            {name: redirect(place, moves) for name, place in program.places.items()},
            helpers=program.helpers
            and {name: tuple(map(turned, words)) for name, words in program.helpers.items()},
        )


def _inside(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _copy(package: LocalPackage) -> set[Path]:
    """The folders and modules that an install copied from its source."""
    return {package.site / name.partition("/")[0] for name in package.copied}


def _named_paths(text: str, real: dict[str, str]) -> list[str]:
    """Paths are found before placeholders are filled, as a placeholder's value may hold spaces."""
    stand_ins = {name: f"/\0{name}\0" for name in real}
    found = paths_in(fill(text, stand_ins))
    for name, stand_in in stand_ins.items():
        found = [path.replace(stand_in, real[name]) for path in found]
    return found


def _add_surroundings(installs: Installs, path: Iterable[Path], inherited: dict[str, str]) -> None:
    """What the agent may start besides its command, and the supervisor's interpreter."""
    installs.add_named(Path(INTERPRETER))
    for folder in path:
        installs.add_search_folder(folder)
    for name, value in inherited.items():
        if name == "PYTHONUSERBASE":
            installs.add_python(Path(value))
        elif name != "PATH":
            for found in paths_in(value):
                installs.add_named(Path(found))
