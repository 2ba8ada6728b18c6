"""The front desk: lending, renewing, holding and taking back."""

from library.members import Refused
from library.policy import FINE_CAP_CENTS, FINE_CENTS_PER_DAY, FINE_LIMIT_CENTS, MOST_RENEWALS


class Loan:
    def __init__(self, book, member, day):
        self.book = book
        self.member = member
        self.due = day + member.loan_days
        self.renewals = 0

    def fine(self, day):
        return min(max(day - self.due, 0) * FINE_CENTS_PER_DAY, FINE_CAP_CENTS)


class Desk:
    def __init__(self):
        self.loans = {}
        self.holds = {}

    def lend(self, book, member, day):
        member.may_borrow()
        if book in self.loans:
            raise Refused("already on loan")
        queue = self.holds.get(book, [])
        if queue and queue[0] is not member:
            raise Refused("held for another member")
        self.holds[book] = queue[1:]
        loan = self.loans[book] = Loan(book, member, day)
        member.loans.append(loan)
        return loan

    def hold(self, book, member):
        """Returns the member's place in the queue, from 1."""
        if member.owes_cents >= FINE_LIMIT_CENTS:
            raise Refused("fines must be paid first")
        queue = self.holds.setdefault(book, [])
        if member not in queue:
            queue.append(member)
        return queue.index(member) + 1

    def renew(self, book):
        loan = self.loans[book]
        if self.holds.get(book):
            raise Refused("someone is waiting for it")
        if loan.renewals == MOST_RENEWALS:
            raise Refused("renewed too often")
        loan.renewals += 1
        loan.due += loan.member.loan_days
        return loan.due

    def take_back(self, book, day):
        loan = self.loans.pop(book)
        loan.member.loans.remove(loan)
        loan.member.charge(loan.fine(day))
