"""The figures on the morning report."""

import math
import os


def percentile(values, percent):
    """By nearest rank, so the answer is always a value that occurred. None for no values."""
    ordered = sorted(values)
    return ordered[max(math.ceil(len(ordered) * percent / 100) - 1, 0)] if ordered else None


def group(entries, key):
    groups = {}
    for entry in entries:
        groups.setdefault(key(entry), []).append(entry)
    return groups


def error_rate(entries):
    """Only the server's own failures count. A 404 is the client's."""
    return sum(entry.status >= 500 for entry in entries) / len(entries) if entries else None


def slowest_paths(entries, count=3):
    groups = group(entries, lambda entry: entry.path)
    times = {path: percentile([entry.elapsed for entry in own], 95) for path, own in groups.items()}
    return sorted(times, key=lambda path: (-times[path], path))[:count]


def busiest_minute(entries):
    groups = group(entries, lambda entry: entry.second // 60)
    minute = max(sorted(groups), key=lambda start: len(groups[start]))
    return f"{minute // 60:02d}:{minute % 60:02d}"
