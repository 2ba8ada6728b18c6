"""Finds a suite and reads suite.yaml and its tasks."""

import os
import re
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from cacheeval.cache.rules import Rule, RuleBook
from cacheeval.core.errors import InputError, check_utf8
from cacheeval.core.thresholds import Thresholds
from cacheeval.core.transcript import Task
from cacheeval.core.usage import Rates
from cacheeval.suite import values
from cacheeval.suite.document import Node, read_document, shown, suggestion
from cacheeval.suite.model import Judge, Limits, Provider, Route, SandboxSettings, Suite
from cacheeval.suite.origin import checked_origin
from cacheeval.suite.secrets import PROVIDER_KEY, concealed_suite
from cacheeval.suite.side_calls import read_retrievals
from cacheeval.suite.tasks import load_task
from cacheeval.suite.thresholds import parse_thresholds, read_thresholds
from cacheeval.suite.traffic import read_traffic
from cacheeval.suite.variables import read_env, read_vars
from cacheeval.suite.versions import check_spec, read_versions, resolve_version

__all__ = ["find_suite", "load_prices", "load_suite", "load_task", "parse_thresholds", "resolve_version"]

SHIPPED = Path(__file__).parents[1] / "shipped"
MAX_RULES = 100

_KEYS = (
    *("name", "versions", "old", "new", "env", "vars", "tasks_from", "thresholds", "prices", "cache_rules"),
    *("sandbox", "limits", "provider", "tasks_per_month", "judge", "traffic"),
)


def load_suite(name_or_folder: str | None, cwd: Path, *, with_tasks: bool = True) -> Suite:
    """`with_tasks=False` reads suite.yaml alone, for a suite whose tasks are still to be recorded."""
    try:
        return concealed_suite(_load(find_suite(name_or_folder, cwd), cwd, with_tasks))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", error.filename) from None


def find_suite(name_or_folder: str | None, cwd: Path) -> Path:
    """With no name: ./suite.yaml, else the only suite in ./suites, else the shipped ci-repair."""
    own = _suites_in(cwd / "suites")
    if name_or_folder is None:
        if _yaml_file(cwd, "suite"):
            return cwd.resolve()
        if len(own) > 1:
            raise InputError(f"name the suite to use: {', '.join(own)}", cwd / "suites")
        return next(iter(own.values()), SHIPPED / "ci-repair").resolve()
    path = values.host_path(cwd, name_or_folder)
    if path == _yaml_file(path.parent, "suite"):
        path = path.parent
    named = _suites_in(SHIPPED) | own
    if _is_suite(path):
        return path.resolve()
    if name_or_folder in named:
        return named[name_or_folder].resolve()
    if path.exists():
        raise InputError("not a suite: a suite is a folder with suite.yaml or tasks/", path)
    raise InputError(
        f"no suite or folder is named {shown(name_or_folder)}{suggestion(name_or_folder, named)}"
    )


def load_prices(path: Path) -> dict[str, Rates]:
    """A file that holds what `prices` does in suite.yaml, with or without that key."""
    node = _stating_something(path)
    return _prices(node.entries()["prices"] if list(node.entries()) == ["prices"] else node)


def prices_over(own: dict[str, Rates], base: dict[str, Rates]) -> dict[str, Rates]:
    """The first glob that matches wins, so `own` goes first."""
    return own | {glob: rates for glob, rates in base.items() if glob not in own}


def load_rules(path: Path) -> tuple[Rule, ...]:
    """A file that holds what `cache_rules` does in suite.yaml, with or without that key."""
    node = _stating_something(path)
    keyed = isinstance(node.value, dict) and list(node.entries()) == ["cache_rules"]
    return _rules(node.entries()["cache_rules"] if keyed else node)


def _stating_something(path: Path) -> Node:
    if (node := read_document(path)).is_null:
        raise node.error("the file is empty")
    return node


def _load(folder: Path, cwd: Path, with_tasks: bool) -> Suite:
    check_utf8(str(folder), "the suite's path")
    found = _settings(folder)
    tasks, env = _gather(folder, found, cwd, with_tasks, ())
    if with_tasks and not tasks:
        cause = (
            "the suite has no tasks: record one, write tasks/NAME/task.yaml, or set `tasks_from: ci-repair`"
        )
        raise InputError(cause, folder)
    nothing = Node("", str(folder))
    types = [task.type for task in tasks.values()] if with_tasks else None
    usual = read_vars(found.get("vars", nothing))
    suite = Suite(
        name=_name(found["name"]) if "name" in found else folder.name,
        folder=str(folder),
        tasks=tuple(replace(tasks[name], vars=usual | tasks[name].vars) for name in sorted(tasks)),
        versions=read_versions(found.get("versions", nothing), folder, cwd, env),
        old=found["old"].text() if "old" in found else None,
        new=found["new"].text() if "new" in found else None,
        env=env,
        vars=usual,
        thresholds=read_thresholds(found["thresholds"], types) if "thresholds" in found else Thresholds(),
        prices=_prices(found.get("prices", nothing)),
        cache_rules=_rules(found["cache_rules"]) if "cache_rules" in found else (),
        sandbox=values.struct(found.get("sandbox", nothing), SandboxSettings),
        limits=_limits(found.get("limits", nothing)),
        provider=values.struct(found.get("provider", nothing), Provider, upstream=_upstream, routes=_routes),
        tasks_per_month=values.whole(found["tasks_per_month"], 1) if "tasks_per_month" in found else None,
        judge=_judge(found["judge"]) if "judge" in found else None,
        retrievals=read_retrievals(folder),
        traffic=read_traffic(found["traffic"], folder, has_volume="tasks_per_month" in found)
        if "traffic" in found
        else None,
    )
    for side in ("old", "new"):
        if side in found:
            check_spec(found[side], suite)
    if suite.new is None and len(others := suite.versions.keys() - {suite.old}) == 1:
        return replace(suite, new=others.pop())
    return suite


def _settings(folder: Path) -> dict[str, Node]:
    file = _yaml_file(folder, "suite")
    return read_document(file).fields(_KEYS) if file else {}


def _gather(
    folder: Path, found: dict[str, Node], cwd: Path, with_tasks: bool, borrowers: tuple[Path, ...]
) -> tuple[dict[str, Task], dict[str, str]]:
    """A suite's tasks and variables. Borrowed tasks bring the variables that their checks rely on."""
    tasks, env = _borrowed(folder, found, cwd, with_tasks, borrowers)
    if with_tasks:
        tasks |= _own_tasks(folder / "tasks", tasks)
    return tasks, env | (read_env(found["env"]) if "env" in found else {})


def lent_tasks(folder: Path, cwd: Path) -> dict[str, Task]:
    """Those that the suite takes with `tasks_from`."""
    return _borrowed(folder, _settings(folder), cwd, True, ())[0]


def _borrowed(
    folder: Path, found: dict[str, Node], cwd: Path, with_tasks: bool, borrowers: tuple[Path, ...]
) -> tuple[dict[str, Task], dict[str, str]]:
    tasks: dict[str, Task] = {}
    env: dict[str, str] = {}
    for item in found["tasks_from"].items() if "tasks_from" in found else []:
        other = _lender(item, folder, cwd)
        if other in borrowers:
            raise item.error(f"{folder.name} and {other.name} take their tasks from each other")
        their_tasks, their_env = _gather(other, _settings(other), cwd, with_tasks, (*borrowers, folder))
        tasks |= their_tasks
        env |= {name: text.replace("{suite}", str(other)) for name, text in their_env.items()}
    return tasks, env


def _lender(node: Node, folder: Path, cwd: Path) -> Path:
    name = values.os_text(node)
    places = (folder / name, folder.parent / name, cwd / "suites" / name, SHIPPED / name)
    for place in places:
        if _is_suite(place) and place.resolve() != folder:
            return place.resolve()
    known = _suites_in(SHIPPED) | _suites_in(cwd / "suites")
    raise node.error(f"no other suite or folder is named {shown(name)}{suggestion(name, known)}")


def _own_tasks(folder: Path, lent: dict[str, Task]) -> dict[str, Task]:
    tasks = {}
    for entry in sorted(folder.iterdir()) if folder.is_dir() else []:
        if entry.name.startswith((".", "_")):
            continue
        if entry.is_dir():
            if not (file := _yaml_file(entry, "task")):
                raise InputError(
                    "a task needs task.yaml; start the folder's name with _ to leave it out", entry
                )
            tasks[entry.name] = load_task(file, lent=lent)
        elif entry.suffix.lower() in (".yaml", ".yml"):
            raise InputError(f"a task has a folder of its own: move this to {entry.stem}/task.yaml", entry)
    return tasks


def suite_file(folder: Path) -> Path | None:
    return _yaml_file(folder, "suite")


def _yaml_file(folder: Path, stem: str) -> Path | None:
    names = sorted(os.listdir(folder)) if folder.is_dir() else []  # noqa: PTH208  (no Path for each name)
    files = [name for name in names if name.lower() in (f"{stem}.yaml", f"{stem}.yml")]
    if len(files) > 1:
        raise InputError(f"{files[0]} and {files[1]} are both here; keep one", folder)
    return folder / files[0] if files else None


def _is_suite(folder: Path) -> bool:
    return bool(_yaml_file(folder, "suite")) or (folder / "tasks").is_dir()


def _suites_in(folder: Path) -> dict[str, Path]:
    return {entry.name: entry for entry in sorted(folder.glob("[!._]*")) if _is_suite(entry)}


def _name(node: Node) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", node.text()):
        raise node.error("`name` goes in file names, so it may hold only letters, digits, `.`, `_` and `-`")
    return node.text()


def _upstream(node: Node) -> str:
    try:
        return checked_origin(node.text())
    except InputError as error:
        raise node.error(error.cause) from None


def _judge(node: Node) -> Judge:
    if isinstance(node.value, str):
        return Judge(node.text())
    return values.struct(node, Judge, upstream=_upstream, key_env=_key_name)


def _routes(node: Node) -> dict[str, Route]:
    return {
        name: values.struct(item, Route, upstream=_upstream, key_env=_key_name)
        for name, item in node.entries().items()
    }


def _key_name(node: Node) -> str:
    """Its name alone keeps such a key from agents, setups and stored files."""
    if not PROVIDER_KEY.fullmatch(name := node.text()):
        raise node.error(
            "this key_env must begin with a provider's name or PROVIDER, and end with KEY or TOKEN, "
            "as OPENAI_TEAM_KEY and PROVIDER_SEARCH_KEY do"
        )
    return name


def _prices(node: Node) -> dict[str, Rates]:
    in_dollars = dict.fromkeys(Rates.__struct_fields__, values.price)
    return {model: values.struct(item, Rates, **in_dollars) for model, item in node.entries().items()}


def _rules(node: Node) -> tuple[Rule, ...]:
    items = node.items()
    if len(items) > MAX_RULES:
        raise node.key_error(f"more than {MAX_RULES} cache rules; one rule can `match` many models")
    rules = tuple(values.struct(item, Rule, ttls=_lifetimes) for item in items)
    # A rule builds only on later ones, so from the end the first to fail is the one at fault.
    for index in reversed(range(len(rules))):
        try:
            RuleBook(rules[index:])
        except InputError as error:
            raise items[index].error(error.cause) from None
    return rules


def _lifetimes(node: Node) -> list[int]:
    return [round(values.seconds(item, bare=True)) for item in node.items()]


def _limits(node: Node) -> Limits:
    def duration(item: Node) -> float:
        if not (seconds := values.seconds(item, bare=True)):
            raise item.error(f"{item.label} must be more than 0")
        return seconds

    count = partial(values.whole, least=1)
    return values.struct(
        node,
        Limits,
        trial_seconds=duration,
        start_seconds=duration,
        trial_calls=count,
        max_cost=values.dollars,
        max_tokens=count,
    )
