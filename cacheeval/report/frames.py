"""A report as pandas tables. Unknown is `<NA>`, and counts stay integers."""

from collections.abc import Iterable, Sequence
from operator import attrgetter

import pandas as pd

from cacheeval.core.report import Report

_TEXT, _COUNT, _AMOUNT, _FLAG = "string", "Int64", "Float64", "boolean"
_TOKENS = ("input_tokens", "read_tokens", "write_tokens", "output_tokens", "lost_tokens")
_TRIAL_KEY = {
    "side": _TEXT,
    "task": _TEXT,
    "task_type": _TEXT,
    "state": _TEXT,
    "pair": _COUNT,
    "counted": _FLAG,
}
_TRIAL = {"observed": _TEXT, "success": _FLAG, "failure": _TEXT, "time_s": _AMOUNT, "cost_usd": _AMOUNT}
_CALL = {
    "model": _TEXT,
    "step": _TEXT,
    "status": _COUNT,
    **dict.fromkeys(_TOKENS, _COUNT),
    "cost_usd": _AMOUNT,
    "ttft_ms": _AMOUNT,
    "cause": _TEXT,
    "where": _TEXT,
}
_FINDING = {
    **dict.fromkeys(("cause", "version", "where", "source", "detail", "fix"), _TEXT),
    "calls": _COUNT,
    "lost_tokens": _COUNT,
    **dict.fromkeys(("lost_usd", "lost_usd_per_trial", "lost_usd_per_month"), _AMOUNT),
}
_CHECK = {
    **dict.fromkeys(("metric", "state", "scope", "against", "outcome"), _TEXT),
    **dict.fromkeys(("old", "new", "change", "detectable"), _AMOUNT),
    "n": _COUNT,
    "note": _TEXT,
}


def calls(report: Report) -> pd.DataFrame:
    key, fields = attrgetter(*_TRIAL_KEY), attrgetter(*_CALL)
    rows = (
        (*key(trial), number, *fields(call))
        for trial in report.trials
        for number, call in enumerate(trial.calls, 1)
    )
    return _frame(report, rows, {**_TRIAL_KEY, "call": _COUNT, **_CALL})


def trials(report: Report) -> pd.DataFrame:
    """Token counts add up the calls that have usage; they are unknown where none has."""
    fields = attrgetter(*_TRIAL_KEY, *_TRIAL)
    rows = []
    for trial in report.trials:
        known = ([n for call in trial.calls if (n := getattr(call, kind)) is not None] for kind in _TOKENS)
        sums = (sum(counts) if counts else None for counts in known)
        rows.append((*fields(trial), len(trial.calls) + trial.calls_omitted, *sums))
    return _frame(report, rows, {**_TRIAL_KEY, **_TRIAL, "calls": _COUNT, **dict.fromkeys(_TOKENS, _COUNT)})


def checks(report: Report) -> pd.DataFrame:
    return _frame(report, map(attrgetter(*_CHECK), report.checks), _CHECK)


def findings(report: Report) -> pd.DataFrame:
    return _frame(report, map(attrgetter(*_FINDING), report.findings), _FINDING)


def _frame(report: Report, rows: Iterable[Sequence[object]], types: dict[str, str]) -> pd.DataFrame:
    # Every row names its mode, so that joined tables cannot pool simulated with measured unawares.
    types = {"mode": _TEXT, **types}
    return pd.DataFrame([(report.mode, *row) for row in rows], columns=list(types), dtype=object).astype(
        types
    )
