"""Stops an agent release from silently getting dearer, slower or worse."""

TYPE_CHECKING = False  # Every command and every pytest run imports this file, so it imports nothing.
if TYPE_CHECKING:
    from cacheeval.api import (
        Audit,
        InputError,
        PromptCache,
        Report,
        Run,
        audit,
        compare_traffic,
        load_run,
        run,
    )

__all__ = [
    "Audit",
    "InputError",
    "PromptCache",
    "Report",
    "Run",
    "audit",
    "compare_traffic",
    "load_run",
    "run",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'cacheeval' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("cacheeval.api"), name)


def __dir__() -> list[str]:
    return __all__
