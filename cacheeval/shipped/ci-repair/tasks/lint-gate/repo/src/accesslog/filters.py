"""Leaves out what would distort a summary."""


def without_paths(entries, prefixes=[]):
    """Health checks are always left out: there are more of them than of real requests."""
    unwanted = ("/health", *prefixes)
    return [entry for entry in entries if not entry.path.startswith(unwanted)]


def between(entries, start, end):
    """A window may cross midnight."""
    if start <= end:
        return [entry for entry in entries if start <= entry.second < end]
    return [entry for entry in entries if entry.second >= start or entry.second < end]
