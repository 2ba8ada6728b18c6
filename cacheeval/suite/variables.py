"""`env` and `vars`."""

import re
from collections.abc import Iterable

import msgspec

from cacheeval.core.errors import InputError
from cacheeval.core.transcript import Task, starts_process
from cacheeval.suite import values
from cacheeval.suite.document import Node, shown
from cacheeval.suite.model import Version

_USE = re.compile(r"(?<!\$)\{vars\.([\w-]+)\}")


def read_env(node: Node) -> dict[str, str]:
    for name, item in node.entries().items():
        if not re.fullmatch(r"[^=\s\0]+", name):
            raise item.key_error(f"{shown(name)} is not a variable's name; write `NAME: value`")
    return {name: _variable(item) for name, item in node.entries().items()}


def _variable(node: Node) -> str:
    is_setting = re.fullmatch(r"[\d.]+|true|false", str(node.value), re.IGNORECASE)
    return values.os_text(node if is_setting else node.uncut(), blank=True)


def read_vars(node: Node) -> dict[str, str]:
    for name, item in node.entries().items():
        if not re.fullmatch(r"[\w-]+", name):
            raise item.key_error(
                f"{shown(name)} cannot be in {{vars.NAME}}: use letters, digits, `_` and `-`"
            )
    return {name: _variable(item) for name, item in node.entries().items()}


def with_vars(task: Task, options: Iterable[str]) -> Task:
    """Each is NAME=VALUE."""
    for option in options:
        if not (stated := re.fullmatch(r"([\w-]+)=(.*)", option, re.DOTALL)):
            raise InputError(f"--var must be NAME=VALUE, not {shown(option)}")
        task = msgspec.structs.replace(task, vars=task.vars | {stated[1]: stated[2]})
    return task


def placeholders(task: Task) -> dict[str, str]:
    return {f"vars.{name}": value for name, value in task.vars.items()}


def vars_in(*settings: object) -> list[str]:
    """The names that any text in them uses."""
    return sorted(set(_USE.findall(msgspec.json.encode(settings).decode())))


def unset_vars(task: Task, version: Version) -> str:
    """Why the task lacks what the version needs of it, or nothing."""
    vias = {step.via for step in task.steps if starts_process(step)}
    later = [command for via, command in version.commands.items() if via in vias]
    settings = (version.start, later, version.helpers, version.env | task.env, version.files, version.request)
    if unset := [name for name in vars_in(*settings, task.check) if name not in task.vars]:
        return f"with version {version.name} it needs `{unset[0]}` under `vars`, for {{vars.{unset[0]}}}"
    return ""
