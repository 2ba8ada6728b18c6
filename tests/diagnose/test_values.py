import re

from hypothesis import example, given
from hypothesis import strategies as st

from cacheeval.diagnose.text import MAY_BE_A_VALUE, VALUE

UNGUARDED = re.compile(VALUE.pattern.replace(MAY_BE_A_VALUE, ""))
PIECES = [
    "Mon",
    "day",
    "May",
    "Sept",
    "deadBEEF",
    "abcd",
    "req_",
    "order",
    "2027",
    "01",
    "4",
    "th",
    "pm",
    "é",
    "٣",
]


@given(st.lists(st.sampled_from([*PIECES, *" -:,./T_"]), max_size=30).map("".join))
@example("Monday, May 4th 2027 at 4:01 pm: deadBEEF-abcd-abcd-abcd-deadBEEFabcd req_4 abcdabcd")
def test_the_quick_check_passes_over_no_value(text):
    assert UNGUARDED.pattern != VALUE.pattern
    found, expected = ([(m.span(), m.lastgroup) for m in each.finditer(text)] for each in (VALUE, UNGUARDED))
    assert found == expected
