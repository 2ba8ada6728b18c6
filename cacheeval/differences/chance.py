"""Whether two versions use a setting differently, or only drew differently."""

from math import comb

from cacheeval.core.differences import Seen

_UNLIKELY = 0.001
ENOUGH_TO_BE_CONSTANT = 8
"""Trials with one value only, after which another value is taken to be a change."""
_MOST_COUNTED = 500

Values = dict[str, Seen]


def differ(old: Values, new: Values, old_whole: Seen, new_whole: Seen) -> bool:
    """Trials are the unit, since an agent may draw a value once for each process."""
    return _more_often(old, new, old_whole, new_whole) or _more_often(new, old, new_whole, old_whole)


def _more_often(these: Values, those: Values, whole: Seen, other_whole: Seen) -> bool:
    for value, seen in these.items():
        other = those.get(value, Seen())
        always = seen.trials >= whole.trials
        if not other.trials and (always or (len(those) == 1 and other_whole.trials >= ENOUGH_TO_BE_CONSTANT)):
            return True
        if always and other.trials >= other_whole.trials:  # It varies within each trial, so calls count.
            counts = seen.calls, whole.calls, other.calls, other_whole.calls
        else:
            counts = seen.trials, whole.trials, other.trials, other_whole.trials
        if _chance_of_so_many(*counts) < _UNLIKELY:
            return True
    return False


def _chance_of_so_many(hits: int, draws: int, other_hits: int, other_draws: int) -> float:
    """Fisher's exact test, one-sided. A large run is scaled down, so that a slight shift stays silent."""
    scale = min(1.0, _MOST_COUNTED / max(draws, other_draws, 1))
    hits, draws, other_hits, other_draws = (round(n * scale) for n in (hits, draws, other_hits, other_draws))
    both = min(hits, draws) + min(other_hits, other_draws)
    ways = sum(
        comb(draws, n) * comb(other_draws, both - n) for n in range(min(hits, draws), min(both, draws) + 1)
    )
    return ways / comb(draws + other_draws, both)
