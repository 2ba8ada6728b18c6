"""One case on its way from a file to a task."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.core.transcript import Task
from cacheeval.suite.document import shown

Expected = Literal["contains", "equals", "rubric"]


class Choices(Struct, frozen=True):
    """What the command line says about files that leave it open."""

    prompt: str | None = None
    """A template over a case's fields."""
    expected: Expected = "contains"


class Place(Struct, frozen=True):
    file: Path
    line: int | None = None
    item: str = ""
    """Which case, where the line does not say."""

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.item}: {cause}" if self.item else cause, self.file, self.line)

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}{f', {self.item}' if self.item else ''}"

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives this place to an error that has none."""
        try:
            yield
        except InputError as error:
            raise (error if error.file else self.error(error.cause)) from None
        except RecursionError:
            raise self.error("it nests too deeply") from None


class Case(Struct, frozen=True):
    task: Task
    """Without its name."""
    place: Place
    id: str = ""
    """What its file calls it."""
    is_trace: bool = False
    """Then its id is the same in any file."""
    notes: tuple[str, ...] = ()
    """What was left out or made up, in words that many cases can share."""


def with_customer(cases: Sequence[Case], field: str) -> list[Case]:
    """`field` keeps its own name too, as the request may use that."""
    name = var_name(field)
    if not any(name in case.task.vars for case in cases):
        known = ", ".join(sorted({each for case in cases for each in case.task.vars})) or "none"
        raise InputError(f"--customer names {shown(field)}, which no case has; their fields are: {known}")
    return [
        replace(case, task=replace(case.task, vars=case.task.vars | {"customer": who}))
        if (who := case.task.vars.get(name))
        else case
        for case in cases
    ]


def var_name(field: str) -> str:
    return re.sub(r"[^\w-]+", "_", field)
