"""An invoice: lines, one discount, and tax by category."""

from billing.money import Money, percent_of, split

TAX_BASIS_POINTS = {"standard": 825, "food": 250, "exempt": 0}


class Line:
    def __init__(self, description, price, quantity=1, category="standard"):
        if category not in TAX_BASIS_POINTS:
            raise ValueError(f"unknown tax category {category}")
        self.description = description
        self.price = price
        self.quantity = quantity
        self.category = category

    @property
    def amount(self):
        return self.price * self.quantity


class Invoice:
    def __init__(self, lines, discount_basis_points=0):
        self.lines = list(lines)
        self.discount_basis_points = discount_basis_points

    def subtotal(self, category=None):
        amounts = [line.amount for line in self.lines if category in (None, line.category)]
        return sum(amounts, Money(0))

    def discount(self, category=None):
        return percent_of(self.subtotal(category), self.discount_basis_points)

    def tax(self):
        """Rounded once for each category, after the discount, and never line by line."""
        total = Money(0)
        for category, rate in TAX_BASIS_POINTS.items():
            total += percent_of(self.subtotal(category) - self.discount(category), rate)
        return total

    def total(self):
        return self.subtotal() - self.discount() + self.tax()

    def instalments(self, count):
        return split(self.total(), [1] * count)

    def refund(self):
        lines = [Line(line.description, line.price, -line.quantity, line.category) for line in self.lines]
        return Invoice(lines, self.discount_basis_points)

    def render(self):
        rows = [(f"{line.quantity} x {line.description}", line.amount) for line in self.lines]
        rows += [("Discount", -self.discount()), ("Tax", self.tax()), ("Total", self.total())]
        return [f"{label:<30}{amount!r:>12}" for label, amount in rows]
