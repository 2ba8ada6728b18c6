"""Regressions that someone chose to ship, each excused at its recorded size and no further."""

import datetime
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.core.thresholds import Metric
from cacheeval.core.verdict import Check
from cacheeval.gate.files import FORMAT, read_json, write_json
from cacheeval.gate.scale import RATES, worsening
from cacheeval.gate.wording import MAYBE_LARGER

Figure = Annotated[float, Meta(ge=0)]

# Half a point or 1%: room for an edit that moves a few tokens.
_RATE_TOLERANCE, _RATIO_TOLERANCE = 0.005, 0.01


class Accepted(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    metric: Metric
    state: Literal["all", "cold", "warm"]
    scope: str = ""
    against: Literal["old", "baseline", "limit"] = "old"
    old: Figure
    """For `limit`, the floor or ceiling."""
    new: Figure
    noise: Figure = 0.0
    """The standard error of the change: a difference between rates, or else a log ratio."""
    reason: Annotated[str, Meta(pattern=r"\S")]
    date: datetime.date


class _File(Struct, forbid_unknown_fields=True):
    format: int
    accepted: tuple[Accepted, ...]


def accepted_path(baseline: Path) -> Path:
    return baseline.with_suffix(".accepted.json")


def read_accepted(path: Path) -> tuple[Accepted, ...]:
    """Nothing is accepted where there is no file."""
    return read_json(path, _File).accepted if path.exists() else ()


def accept(
    checks: Sequence[Check], reason: str, path: Path, *, on: datetime.date | None = None
) -> tuple[Accepted, ...]:
    """Record the regressions among `checks`, in place of earlier entries for the same checks."""
    if not reason.strip():
        raise InputError("the reason is empty; say why the regression is worth it")
    if any(check.metric == "success_rate" and check.new == 0 and not check.scope for check in checks):
        raise InputError("a version that solves no task cannot be accepted")
    added = tuple(
        Accepted(
            metric=check.metric,
            state=check.state,
            scope=check.scope,
            against=check.against,
            old=_rounded(old),
            new=_rounded(check.new),
            noise=_rounded(_noise(check)),
            reason=" ".join(reason.split()),
            date=on or datetime.date.today(),
        )
        for check in checks
        if check.outcome == "regress" and check.new is not None and (old := _reference(check)) is not None
    )
    if not added:
        raise InputError("the last run has no regression to accept")
    replaced = {(*_subject(entry), entry.against) for entry in added}
    kept = tuple(entry for entry in read_accepted(path) if (*_subject(entry), entry.against) not in replaced)
    write_json(_File(FORMAT, kept + added), path, depths={"accepted": 2})
    return added


def excuse(check: Check, accepted: Sequence[Accepted], *, error: float = 0.0) -> Check:
    """The check as the accepted regressions leave it. `error` is the standard error of its change."""
    old, new = _reference(check), check.new
    if check.outcome not in ("regress", "inconclusive") or old is None or new is None:
        return check
    if check.outcome == "inconclusive" and not error:
        return check  # Missing figures hold it up, and no entry supplies those.
    metric = check.metric
    tolerance = _RATE_TOLERANCE if metric in RATES else _RATIO_TOLERANCE
    result = check
    for entry in accepted:
        # Noise decides which types stand out in a run, so there an entry for the whole run covers each.
        whole = bool(error) and _subject(entry) == (metric, check.state, "", check.against == "limit")
        if not whole and _subject(entry) != _subject(check):
            continue
        size = worsening(metric, entry.old, entry.new)
        # The level is held as well as the size: otherwise the same drop could be taken again and again.
        excess = worsening(metric, entry.new, new)
        if check.against != "limit" and math.isfinite(size):
            further = worsening(metric, old, new) - size
            excess = further if _subject(entry) != _subject(check) else max(excess, further)
        noise = 2 * math.hypot(error, entry.noise) if error else 0.0
        if excess <= min(tolerance + noise, size / 2) and excess + error <= size:
            return replace(check, outcome="accepted", note=entry.reason)
        if error and excess <= tolerance + noise:
            result = replace(check, outcome="inconclusive", note=MAYBE_LARGER)
        elif result.outcome == "regress":
            result = replace(check, note=f"It goes beyond the regression accepted on {entry.date}.")
    return result


def _subject(item: Accepted | Check) -> tuple[Metric, str, str, bool]:
    return item.metric, item.state, item.scope, item.against == "limit"


def _reference(check: Check) -> float | None:
    if check.against != "limit":
        return check.old
    return check.limit.floor if check.limit.floor is not None else check.limit.ceiling


def _noise(check: Check) -> float:
    """The standard error behind a check's 95% interval."""
    if check.interval is None or check.old is None:
        return 0.0
    low, high = (check.old + end * (check.old if check.limit.relative else 1) for end in check.interval)
    width = abs(worsening(check.metric, low, high))
    return width / 4 if math.isfinite(width) else 0.0


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")
