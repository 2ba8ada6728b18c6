"""Recordings and other programs' logs, as calls."""

from cacheeval.importers.files import find_files, usual_places
from cacheeval.importers.reading import Log, groups, read_exchanges, read_file, read_group
from cacheeval.importers.source import Problem

__all__ = [
    "Log",
    "Problem",
    "find_files",
    "groups",
    "read_exchanges",
    "read_file",
    "read_group",
    "usual_places",
]
