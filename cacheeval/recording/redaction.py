"""Takes keys out of a transcript, which is written to be committed."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from cacheeval.core.transcript import Task

_RECORDED = ("prompt", "steps", "side_calls", "retrievals")


def redacted(task: Task, redact: Callable[[str], str]) -> Task:
    def within(value: Any) -> Any:
        if isinstance(value, str):
            return redact(value)
        if isinstance(value, Struct):
            fields = {name: within(item) for name, item in asdict(value).items()}
            if expected := getattr(value, "expect", None):  # No real result would hold the stand-in.
                fields["expect"] = tuple(text for text in expected if redact(text) == text)
            return replace(value, **fields)
        if isinstance(value, dict):
            return {key: within(item) for key, item in value.items()}
        return type(value)(map(within, value)) if isinstance(value, list | tuple) else value

    return replace(task, **{name: within(getattr(task, name)) for name in _RECORDED})
