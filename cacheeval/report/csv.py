"""`calls.csv` and `trials.csv`. Unknown is an empty cell."""

import re
from typing import TYPE_CHECKING

from cacheeval.core.report import Report
from cacheeval.report import frames
from cacheeval.report.document import printable

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"""(?:^|(?<=;))(?=[ "]*[-+=@])""")


def render_calls(report: Report) -> str:
    return _written(frames.calls(report))


def render_trials(report: Report) -> str:
    return _written(frames.trials(report))


def _written(frame: "pd.DataFrame") -> str:
    for column in [name for name in frame.columns if frame[name].dtype == "string"]:
        safe = {text: _inert(text) for text in frame[column].dropna().unique()}
        frame[column] = frame[column].map(safe)
    return frame.to_csv(index=False, lineterminator="\n", float_format="%.10g")


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that opens like a formula, and some split cells at semicolons too."""
    return _FORMULA.sub("'", printable(text))
