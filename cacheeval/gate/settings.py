"""Changed settings that may cost more than the figures show."""

from collections.abc import Sequence

from cacheeval.core.differences import Difference

_WAYS = {
    "replay": "`{command} --mode replay` measures it",
    "live": "`{command} --mode live` measures it",
    "traffic": "`traffic` in the suite settles it",
    "customers": "Asking as a second customer settles it",
}


def unsettled(differences: Sequence[Difference]) -> list[Difference]:
    return [each for each in differences if each.kind == "may_cost" and not each.accepted]


def why_unsettled(differences: Sequence[Difference], command: str) -> str:
    """Empty where none holds up a pass. `command` is the run's own."""
    if not (open_ones := unsettled(differences)):
        return ""
    first, more = open_ones[0], len(open_ones) - 1
    changed = f"`{first.name}` changed ({first.old} → {first.new})" + (f", and {more} more" if more else "")
    way = _WAYS[first.settled_by].format(command=command) + ", and " if first.settled_by else ""
    return (
        f"{changed}, and this run cannot tell what that costs{f': {first.detail}' if first.detail else ''}. "
        f'{way}`cacheeval accept --reason "…"` lets it through.'
    )
