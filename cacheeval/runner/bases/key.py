"""A digest of all that could change a version's figures.

It does not cover system tools that the agent or a transcript starts, or what an agent without a sandbox
reads by itself. `--fresh-base` is for a change in those.
"""

import hashlib
import os
import platform
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.core.figures import Side
from cacheeval.core.git import ask, git
from cacheeval.processes.command import fill, split
from cacheeval.sandbox.program import surroundings
from cacheeval.store.runs import Plan
from cacheeval.suite.digest import suite_digest
from cacheeval.suite.model import Suite, Version
from cacheeval.versions.changes import is_published, sources_digest
from cacheeval.versions.contents import TooMuchError, contents_digest
from cacheeval.versions.packages.installs import project_of
from cacheeval.versions.secrets import version_for, versions_with_secrets
from cacheeval.versions.stand_in import stand_in_of, working_root

_OWN_CODE = Path(__file__).resolve().parents[2]


def key_of(plan: Plan, private: Path) -> str | None:
    """None where the figures depend on what no digest can cover, or the run needs the old requests."""
    old, suite = plan.versions.get("old"), plan.suite
    if plan.mode != "simulate" or old is None or not (old.origin or is_published(old, private)):
        return None
    if suite.traffic or suite.sandbox.network or suite.sandbox.write:
        return None
    try:
        old = versions_with_secrets(plan)["old"]
        envs = [version_for(task, old, suite).env for task in suite.tasks]
        facts = (
            replace(old, name="", ref=None),
            envs,
            _code_and_data(suite, old, {value for env in envs for value in env.values()}, private),
            # No figure depends on the thresholds, or on the suite's other versions.
            replace(suite, versions={}, old=None, new=None, thresholds=Suite("", "", ()).thresholds),
            list(suite_digest(suite).items()),
            (plan.first_pairs, plan.seed, plan.confined),
            (plan.price_date, date.today()),  # Prices and rules have dates, and so have many prompts.
            (sys.version, platform.system(), platform.machine()),
            _own_code(),
        )
    except (InputError, OSError, TooMuchError):  # If it matters to the run, the run will say so.
        return None
    return _digest(facts)


def live_key(plan: Plan, side: Side, private: Path) -> str | None:
    """The same for a working tree as for a commit of it, so that a release's trials are the next one's base.

    It leaves out the tasks, which are matched one by one, and what git ignores in the repository, such as
    builds and installs. Fresh pairs guard against a change in those.
    """
    suite = plan.suite
    try:
        version = versions_with_secrets(plan)[side]
        root, words = working_root(version).resolve(), _words(version, version.env.values())
        paths, _, inherited = surroundings(suite, version, words, private)
        tracked = None if is_published(version, private) else sources_digest(version)
        own = (project_of(root), private.resolve()) if tracked else ()
        outside = [path for path in paths if not any(map(path.is_relative_to, own))]
        facts = (
            replace(version, name="", root=str(root), ref=None, commit=None, origin=None),
            tracked or contents_digest([root]),
            contents_digest({*outside, *_shared(suite, root, words)} - {_OWN_CODE.parent}, in_outline=True),
            _own_code(),
            {name: inherited.get(name) for name in suite.sandbox.pass_env},
            (suite.provider, suite.judge, suite.sandbox, suite.cache_rules, plan.confined),
            (suite.traffic, suite.tasks_per_month, suite.limits.trial_seconds, suite.limits.trial_calls),
        )
    except (InputError, OSError, TooMuchError):
        return None
    return _digest(facts)


@cache
def _own_code() -> str:
    return contents_digest([_OWN_CODE])


def _shared(suite: Suite, root: Path, words: Sequence[str]) -> Iterator[Path]:
    """What every version reads from the working tree: the suite's own files, and data that git ignores."""
    if any("{suite}" in word for word in words) and not root.is_relative_to(suite.folder):
        yield Path(suite.folder)
    for name in suite.sandbox.read:
        path = Path(suite.folder, fill(name, {"root": str(root), "suite": suite.folder}))
        if ask(root, "check-ignore", str(path)):
            yield path


def _digest(facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts, order="deterministic")).hexdigest()[:32]


def _words(version: Version, values: Iterable[str]) -> list[str]:
    commands = (version.start, *version.commands.values(), *version.helpers.values())
    return [*(word for command in commands for word in split(command)), *sorted(values)]


def _code_and_data(suite: Suite, old: Version, values: set[str], private: Path) -> object:
    """What it runs on besides its commit: packages, programs, opened files, and what its setup made."""
    paths, lent, inherited = surroundings(suite, old, _words(old, values), private)
    paths = [path for path in paths if path != _OWN_CODE.parent]  # cacheeval itself, installed as editable.
    if (ref := stand_in_of(old)) is None:
        return inherited, contents_digest([Path(old.root), *paths])
    names = git(ref.checkout, "ls-files", "-z", "--others", "--directory").split("\0")
    made = {ref.checkout / name for name in names if name} - set(map(ref.twin, lent))

    def committed(path: Path) -> bool:
        inside = ref.own(path).is_relative_to(ref.checkout) or path == ref.origin
        return inside and made.isdisjoint((path, *path.parents)) and os.path.lexists(ref.twin(path))

    return inherited, contents_digest([*paths, *lent, *made], committed)
