"""Exit statuses."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cacheeval.core.verdict import Verdict

EXIT_STATUS: "dict[Verdict, int]" = {"pass": 0, "regress": 1, "inconclusive": 3, "invalid": 4}
BAD_INPUT = 2
INTERRUPTED = 130
