"""Gets a version ready to run: its git ref checked out, and its setup command run once."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import which

from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.runner.changes import changed_lines
from cacheeval.runner.git import ask, commit_of, export, git
from cacheeval.runner.setup import run_setup
from cacheeval.runner.workspace import remove
from cacheeval.suite.model import Version

__all__ = ["changed_lines", "prepare"]

_INSTALL_FOLDERS = (".venv", "venv", "node_modules")
_DEPENDENCY_FILES = (
    *("*requirements*.txt", "requirements/*.txt", "constraints*.txt", "pyproject.toml", "setup.py"),
    *("setup.cfg", "Pipfile", "environment.y*ml", "package.json", "*.lock", "*.lockb", "*-lock.*"),
    *("go.mod", "go.sum", "Cargo.toml", "Gemfile", "pom.xml", "build.gradle*", ".python-version", ".nvmrc"),
)


def prepare(version: Version, private: Path, *, key_env: str | None = None) -> Version:
    """The version with `root` and `commit` filled in. `key_env` names a key to keep from its setup."""
    private = private.resolve()
    if version.origin:
        return version
    if not version.root:
        return _published(version, private, key_env)
    root = Path(version.root).resolve()
    if not root.is_dir():
        raise InputError(f"the root of version {version.name} is not a folder", root)
    if version.ref:
        return _from_ref(version, version.ref, root, private, key_env)
    commit = commit_of(root, "HEAD")
    if version.setup:
        # One record for the tree, since each setup overwrites what the last one installed there.
        with _record(private / "setups" / _digest(str(root))) as record:
            if _recorded(record) != _tree_state(root, commit, version.setup):
                record.unlink(missing_ok=True)
                run_setup(version, root, record.with_suffix(".log"), key_env)
                record.write_text(_tree_state(root, commit, version.setup))
    return replace(version, root=str(root), commit=commit)


def _published(version: Version, private: Path, key_env: str | None) -> Version:
    setup = version.setup or ""
    # npm checks a package against the Node that installs it, so another Node installs afresh.
    node = [os.path.realpath(which("node") or "/")] if "npm" in setup.split() else []
    folder = private / "packages" / _digest(setup, *node)
    with _record(folder) as record:
        if not (_recorded(record) and folder.is_dir()):
            record.unlink(missing_ok=True)
            remove(folder)
            folder.mkdir()
            run_setup(version, folder, record.with_suffix(".log"), key_env)
            record.write_text("ready")
    return replace(version, root=str(folder))


def _from_ref(version: Version, ref: str, root: Path, private: Path, key_env: str | None) -> Version:
    try:
        top = Path(git(root, "rev-parse", "--show-toplevel")).resolve()
    except InputError as error:
        if "not a git repository" not in error.cause:
            raise
        advice = "run cacheeval in the agent's repository, or set the version's `root` to it"
        raise InputError(f"git:{ref} needs a git repository, and this is none; {advice}", root) from None
    commit, inner = _find_commit(top, ref), root.relative_to(top)
    folder = private / "checkouts" / f"{commit[:12]}-{_digest(str(root), version.setup or '')}"
    with _record(folder) as record:
        if not (_recorded(record) and folder.is_dir()):
            # Built in place, as a virtual environment cannot be moved. The record says that it is whole.
            record.unlink(missing_ok=True)
            remove(folder)
            export(top, commit, folder)
            if not (folder / inner).is_dir():
                raise InputError(f"git:{ref} has no folder {inner}; choose a ref that has the agent", top)
            run_setup(version, folder / inner, record.with_suffix(".log"), key_env)
            record.write_text("ready")
        if not version.setup:
            _lend_installs(top, folder, inner)
    return replace(version, root=str(folder / inner), commit=commit, origin=str(top))


def _find_commit(top: Path, ref: str) -> str:
    # A CI clone has the base branch only as a remote one.
    if commit := commit_of(top, ref) or commit_of(top, f"origin/{ref}"):
        return commit
    name = ref.removeprefix("origin/")
    fetch = f"`git fetch origin {name}:refs/remotes/origin/{name}`"
    if ask(top, "rev-parse", "--is-shallow-repository") == "true":
        raise InputError(
            f"this clone is shallow and lacks {ref}. Run `git fetch --unshallow`, or for a branch {fetch}; "
            "in GitHub Actions, give actions/checkout `fetch-depth: 0`",
            top,
        )
    raise InputError(f"git knows no commit {ref!r}. Check its spelling, or fetch it: {fetch}", top)


def _lend_installs(top: Path, checkout: Path, inner: Path) -> None:
    """With no setup of its own, a ref runs on the packages that the working tree has installed."""
    for place in {folder / name for folder in (Path(), inner) for name in _INSTALL_FOLDERS}:
        installed = top / place
        if not installed.is_dir() or os.path.lexists(checkout / place):
            continue
        linked = (p.resolve() for glob in ("*", "@*/*") for p in installed.glob(glob) if p.is_symlink())
        # The packages of a monorepo link back to the working tree, whose code the ref must not run.
        if not any(p.is_relative_to(top) and not p.is_relative_to(installed) for p in linked):
            (checkout / place).symlink_to(installed)


def _tree_state(root: Path, commit: str | None, setup: str) -> str:
    """What a setup depends on. Uncommitted changes count, since a setup may be a build."""
    files = {file for glob in _DEPENDENCY_FILES for file in root.glob(glob) if file.is_file()}
    changed = ask(root, "diff", "--name-only", "--relative", "-z", "HEAD") if commit else None
    files |= {root / name for name in (changed or "").split("\0") if (root / name).is_file()}
    contents = [f"{file} {hashlib.sha256(file.read_bytes()).hexdigest()}" for file in sorted(files)]
    installed = [name for name in _INSTALL_FOLDERS if (root / name).exists()]
    return _digest(commit or "", setup, *contents, *installed)


def _digest(*parts: str) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:16]


def _recorded(record: Path) -> str:
    return record.read_text() if record.exists() else ""


@contextmanager
def _record(subject: Path) -> Iterator[Path]:
    """The file that says `subject` is ready, held against other runs."""
    subject.parent.mkdir(parents=True, exist_ok=True)
    with subject.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield subject.with_suffix(".ready")
