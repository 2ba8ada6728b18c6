"""Who may borrow, and what they owe."""

from library.loans import FINE_LIMIT_CENTS
from library.policy import LOAN_DAYS, MOST_LOANS


class Refused(Exception):
    """The message is shown at the desk."""


class Member:
    def __init__(self, card, kind="adult"):
        if kind not in LOAN_DAYS:
            raise ValueError(f"no such membership: {kind}")
        self.card = card
        self.kind = kind
        self.loans = []
        self.owes_cents = 0

    @property
    def loan_days(self):
        return LOAN_DAYS[self.kind]

    def may_borrow(self):
        """Raises Refused with the first reason that applies."""
        if self.owes_cents >= FINE_LIMIT_CENTS:
            raise Refused("fines must be paid first")
        if len(self.loans) >= MOST_LOANS[self.kind]:
            raise Refused("too many loans")

    def charge(self, cents):
        """Children are never fined."""
        if self.kind != "child":
            self.owes_cents += cents

    def pay(self, cents):
        """Returns the change."""
        taken = min(cents, self.owes_cents)
        self.owes_cents -= taken
        return cents - taken
