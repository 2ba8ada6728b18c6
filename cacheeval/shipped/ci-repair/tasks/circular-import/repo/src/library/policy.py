"""The numbers that the library's board decides."""

LOAN_DAYS = {"adult": 21, "child": 28, "visitor": 7}
MOST_LOANS = {"adult": 10, "child": 5, "visitor": 2}
MOST_RENEWALS = 2
FINE_CENTS_PER_DAY = 25
FINE_CAP_CENTS = 750
FINE_LIMIT_CENTS = 1000
