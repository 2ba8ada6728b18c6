"""Lends the working tree's installed packages to a ref's checkout, without the working tree's own code."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from cacheeval.core.git import ask
from cacheeval.processes.folders import remove
from cacheeval.versions.readiness import digest, held

_MARK = ".cacheeval-lent"
_LINKS = ("*", "@*/*", ".bin/*", ".pnpm/node_modules/*", ".pnpm/node_modules/@*/*", "bin/*")
_POINTERS = ("*.pth", "*.egg-link", "__editable__*.py", "_*_editable*.py", "*.dist-info/direct_url.json")
_SITES = "lib/python*/*-packages"


def untracked_folders(top: Path) -> list[Path]:
    """The outermost ones, ignored or not."""
    names = (ask(top, "ls-files", "-z", "--others", "--directory") or "").split("\0")
    return [top / name for name in names if name and (top / name).is_dir()]


def is_environment(folder: Path) -> bool:
    """Whether it holds an interpreter."""
    signs = ("pyvenv.cfg", "conda-meta", "bin/python3", "bin/node")
    return any(os.path.exists(folder / sign) for sign in signs)  # noqa: PTH110


def is_install(folder: Path) -> bool:
    return folder.name == "node_modules" or is_environment(folder)


def install_folders(top: Path) -> list[Path]:
    """Python environments and `node_modules`, under any name and at any depth of a repository."""
    return [path for path in untracked_folders(top) if is_install(path)]


def has_own(twin: Path, original: Path) -> bool:
    """Whether a checkout has this of itself, from git or its setup, and not on loan."""
    if twin.is_symlink() and is_install(twin):
        return os.path.realpath(twin) != os.path.realpath(original)
    return os.path.lexists(twin) and not os.path.lexists(twin / _MARK)


def lend(folder: Path, twin: Path, origin: Path, checkout: Path) -> None:
    """Makes `twin` the same install as `folder`, with whatever led into `origin` leading into `checkout`.

    Its files are hard links, so it takes little time and no space.
    """
    real = folder.resolve()
    links = (link.resolve() for name in _LINKS for link in real.glob(name) if link.is_symlink())
    leads_back = any(os.fsencode(origin) in file.read_bytes() for file in _pointers(real)) or any(
        link.is_relative_to(origin) and not link.is_relative_to(real) for link in links
    )
    with held(checkout):
        twin.parent.mkdir(parents=True, exist_ok=True)
        # A conda environment has its own path compiled into it.
        if not leads_back or (real / "conda-meta").exists():
            if twin.resolve() != real:
                remove(twin)
                twin.symlink_to(real)
            return
        state, mark = digest(*_stamps(real)), twin / _MARK
        if mark.exists() and mark.read_text() == state:
            return
        remove(twin)
        twin.mkdir()
        mark.touch()
        _copy(real, twin, {folder: twin, real: twin, origin: checkout}, _link)
        mark.write_text(state)


def copy_node_modules(top: Path, other: Path) -> bool:
    """Gives `other` those that `top` has installed, if any. No file is shared: a build may write there."""
    found = [folder for folder in install_folders(top) if folder.name == "node_modules"]
    if not found or any(folder.is_symlink() or (folder / _MARK).exists() for folder in found):
        return False
    for folder in found:
        _copy(folder, other / folder.relative_to(top), {top: other}, shutil.copy2)
    return True


def _copy(real: Path, twin: Path, moves: Mapping[Path, Path], copy: Callable[[str, str], object]) -> None:
    shutil.copytree(
        real, twin, symlinks=True, ignore=partial(_caches, real), copy_function=copy, dirs_exist_ok=True
    )
    for file in [*_pointers(real), *real.glob("bin/*"), *real.glob(".bin/*")]:
        _retarget_text(twin / file.relative_to(real), moves)
    for link in (link for name in _LINKS for link in twin.glob(name) if link.is_symlink()):
        if (target := moved(link.readlink(), moves)) != link.readlink():
            link.unlink()
            link.symlink_to(target)


def _pointers(folder: Path) -> set[Path]:
    return {file for name in _POINTERS for file in folder.glob(f"{_SITES}/{name}")}


def copy_install(folder: Path, twin: Path) -> None:
    """A published agent's folder, as hard links, with its scripts starting from the copy."""
    shutil.copytree(folder, twin, symlinks=True, copy_function=_link)
    for file in twin.glob("*/bin/*"):
        _retarget_text(file, {folder: twin})


def moved(path: Path, moves: Mapping[Path, Path]) -> Path:
    """Where the path is once each folder has moved. The first move that applies counts."""
    if not any(path.is_relative_to(there) for there in moves.values()):
        for here, there in moves.items():
            if path.is_relative_to(here):
                return there / path.relative_to(here)
    return path


def _stamps(folder: Path) -> Iterator[str]:
    """An installer replaces a package's folder, or its own records beside it."""
    for place in (folder, *folder.glob(_SITES)):
        for entry in sorted(os.scandir(place), key=lambda entry: entry.name):
            if entry.name not in (".cache", "__pycache__"):
                yield f"{entry.path} {entry.stat(follow_symlinks=False).st_mtime_ns}"


def _caches(top: Path, folder: str, _: list[str]) -> list[str]:
    """Compilers keep what they made of the working tree here."""
    return [".cache", ".vite"] if Path(folder) == top else []


def _link(source: str, copy: str) -> None:
    try:
        os.link(source, copy)
    except OSError:  # Another file system, or another user's file.
        shutil.copy2(source, copy)


def _retarget_text(file: Path, moves: Mapping[Path, Path]) -> None:
    with suppress(IsADirectoryError):
        if file.is_symlink() or b"\0" in (text := file.read_bytes()):
            return
        names = {os.fsencode(here): os.fsencode(there) for here, there in moves.items()}
        pattern = rb"(?<![\w.-])(%s)(?![\w.-])" % b"|".join(map(re.escape, names))
        if (changed := re.sub(pattern, lambda found: names[found[0]], text)) != text:
            mode = file.stat().st_mode
            file.unlink()  # Writing through the hard link would change the user's own file.
            file.write_bytes(changed)
            file.chmod(mode)
