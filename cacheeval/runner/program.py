"""A version's command, worked out once for all its trials: arguments, variables and what it may see."""

import hashlib
import os
import re
import sys
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from shutil import which

from msgspec import Struct, json

from cacheeval.core.errors import InputError
from cacheeval.runner import environment
from cacheeval.runner.command import fill, mentions
from cacheeval.runner.installs import Installs, paths_in, project_of, too_broad, uncompiled
from cacheeval.runner.process import INTERPRETER
from cacheeval.runner.sandbox import INSIDE, Mount, host_view
from cacheeval.suite.model import Suite, Version


class Program(Struct, frozen=True):
    """`words`, `env` and `files` still hold placeholders; `inherited` is literal."""

    words: tuple[str, ...]
    env: dict[str, str]
    files: dict[str, str]
    inherited: dict[str, str]
    places: dict[str, str]
    """The values of {root}, {suite} and {python}."""
    mounts: tuple[Mount, ...]
    bytecode: Path | None
    """A folder for Python's bytecode, where installed packages have none of their own."""
    uses_checkout: bool


_known: dict[bytes, Program] = {}
_lock = threading.Lock()


def find_program(
    suite: Suite, version: Version, words: Sequence[str], private: Path, *, confined: bool
) -> Program:
    """Searches the disk the first time, so call it off the event loop."""
    facts = (suite.folder, suite.sandbox, suite.provider, version, words, str(private), confined)
    key = json.encode(facts) + repr(sorted(os.environ.items())).encode()
    with _lock:
        if key not in _known:
            _known[key] = _work_out(suite, version, words, private, confined)
        return _known[key]


def _work_out(suite: Suite, version: Version, words: Sequence[str], private: Path, confined: bool) -> Program:
    root = Path(version.root).resolve()
    top = project_of(root)
    origin = Path(version.origin) if version.origin else None
    real = {"root": str(root), "suite": str(Path(suite.folder).resolve()), "python": sys.executable}

    def redirect(text: str) -> str:
        return _redirect(fill(text, {"suite": real["suite"]}), origin, top) if origin else text

    words = [redirect(word) for word in words]
    env = {name: redirect(value) for name, value in version.env.items()}
    files = {name: redirect(text) for name, text in version.files.items()}
    texts = [*words, *env.values(), *files.values()]

    user = environment.without_provider_keys(os.environ, suite.provider.key_env)
    path = environment.search_path(user, root if origin or root.is_dir() else Path.cwd(), words[0])
    path = [redirect(folder) for folder in path]
    # A version extends the user's PATH the way a shell would.
    if "PATH" in env:
        env["PATH"] = env["PATH"].replace("${PATH}", "$PATH").replace("$PATH", os.pathsep.join(path))
        path = fill(env["PATH"], real).split(os.pathsep)
    passed = {name: user[name] for name in suite.sandbox.pass_env if name in user}
    inherited = environment.tool_variables(user) | passed | {"PATH": os.pathsep.join(path)}

    installs = Installs()
    named = [name for text in texts for name in _named_paths(text, real)]
    programs = [found for word in words if "/" not in word and (found := which(word, path=inherited["PATH"]))]
    for name in [*named, *programs]:
        installs.add_named(Path(name))
    needs_bytecode = any(map(uncompiled, installs.sites))
    _add_surroundings(installs, path, inherited)

    # An editable install would run the working tree's code in place of the ref's.
    moved = (_redirect(str(source), origin, top) for source in installs.editable) if origin else ()
    imports = list(dict.fromkeys(folder for folder in moved if Path(folder).is_relative_to(top)))
    if imports:
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), *imports]))
    uses_root = any(mentions(text, "root") for text in texts)
    inside = (Path(os.path.realpath(name)).is_relative_to(top) for name in [*named, *programs])
    uses_checkout = uses_root or bool(imports) or any(inside)

    places, mounts = dict(real), []
    if confined:
        also_at = {}
        if (uses_root or (origin and uses_checkout)) and not too_broad(top) and top.is_dir():
            for folder in (top, top / "node_modules", root / "node_modules", root / ".venv"):
                installs.add(folder)
            installs.add_search_folder(root / ".venv/bin")
            also_at[top] = INSIDE / "root"
            places["root"] = str(INSIDE / "root" / root.relative_to(top))
        if any(mentions(text, "suite") for text in texts):
            installs.add(Path(real["suite"]))
        if suite.sandbox.network:
            installs.add(Path("/etc/resolv.conf"))
        read, write = (_opened(names, real) for names in (suite.sandbox.read, suite.sandbox.write))
        mounts = host_view(installs, also_at=also_at, read=read, write=write, private=private)

    # Python tells sources apart by path, time and size, and in the sandbox all checkouts share a path.
    # What a confined agent wrote is also never loaded by an unconfined one.
    owner = hashlib.sha256(os.fsencode(top)).hexdigest()[:16] if confined else "host"
    bytecode = private / "bytecode" / owner if needs_bytecode else None
    return Program(tuple(words), env, files, inherited, places, tuple(mounts), bytecode, uses_checkout)


def _named_paths(text: str, real: dict[str, str]) -> list[str]:
    """Paths are found before placeholders are filled, as a placeholder's value may hold spaces."""
    stand_ins = {name: f"/\0{name}\0" for name in real}
    found = paths_in(fill(text, stand_ins))
    for name, stand_in in stand_ins.items():
        found = [path.replace(stand_in, real[name]) for path in found]
    return found


def _add_surroundings(installs: Installs, path: Iterable[str], inherited: dict[str, str]) -> None:
    """What the agent may start besides its command, and the supervisor's interpreter."""
    installs.add_named(Path(INTERPRETER))
    for folder in path:
        if folder.startswith("/"):
            installs.add_search_folder(Path(folder))
    for name, value in inherited.items():
        if name == "PYTHONUSERBASE":
            installs.add_python(Path(value))
        elif name != "PATH":
            for found in paths_in(value):
                installs.add_named(Path(found))


def _redirect(text: str, origin: Path, checkout: Path) -> str:
    """Points paths into the working tree at the same files in a ref's checkout, where it has them."""
    moved = {}
    for name in paths_in(text):
        path = Path(os.path.normpath(name))
        moved[name] = name
        if path.is_relative_to(origin) and not path.is_relative_to(checkout):
            twin = checkout / path.relative_to(origin)
            borrowed = path in (Path(os.path.realpath(twin)), Path(os.path.realpath(twin.parent), twin.name))
            if os.path.lexists(twin) and not borrowed:
                moved[name] = str(twin)
    # Longest first, so that a folder's name is not replaced within a path that stays.
    names = sorted((name for name in moved if os.path.lexists(name)), key=len, reverse=True)
    return re.sub("|".join(map(re.escape, names)), lambda found: moved[found[0]], text) if names else text


def _opened(names: Iterable[str], real: dict[str, str]) -> list[Path]:
    paths = [Path(real["suite"], Path(fill(name, real)).expanduser()) for name in names]
    for path in paths:
        if not path.exists():
            raise InputError(f"the sandbox cannot open {path}: it does not exist", real["suite"])
    return paths
