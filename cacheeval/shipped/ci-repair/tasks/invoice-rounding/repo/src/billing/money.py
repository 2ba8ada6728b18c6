"""Amounts of money. Everything is a whole number of cents, so sums are exact."""

SYMBOLS = {"USD": "$", "CAD": "CA$", "AUD": "A$"}


class Money:
    def __init__(self, cents, currency="USD"):
        if not isinstance(cents, int):
            raise TypeError("an amount is a whole number of cents")
        self.cents = cents
        self.currency = currency

    def __eq__(self, other):
        return (self.cents, self.currency) == (other.cents, other.currency)

    def __add__(self, other):
        if self.currency != other.currency:
            raise ValueError(f"cannot add {other.currency} to {self.currency}")
        return Money(self.cents + other.cents, self.currency)

    def __neg__(self):
        return Money(-self.cents, self.currency)

    def __sub__(self, other):
        return self + -other

    def __mul__(self, count):
        return Money(self.cents * count, self.currency)

    def __repr__(self):
        units, cents = divmod(abs(self.cents), 100)
        sign = "-" if self.cents < 0 else ""
        return f"{sign}{SYMBOLS.get(self.currency, self.currency + ' ')}{units:,}.{cents:02d}"


def parse(text, currency="USD"):
    """Read an amount such as 1,299.50. More than two decimals is an error, not a rounding."""
    units, _, cents = text.replace(",", "").lstrip("-").partition(".")
    if len(cents) > 2:
        raise ValueError(f"{text} has fractions of a cent")
    total = int(units) * 100 + int(cents.ljust(2, "0"))
    return Money(-total if text.startswith("-") else total, currency)


def percent_of(amount, basis_points):
    """A share of an amount, where 825 basis points are 8.25%. Halves round away from zero."""
    return Money(amount.cents * basis_points // 10_000, amount.currency)


def split(amount, weights):
    """Divide an amount by weight without losing a cent. The largest remainders get the spare ones."""
    total = sum(weights)
    shares = [divmod(amount.cents * weight, total) for weight in weights]
    spare = amount.cents - sum(cents for cents, _ in shares)
    lucky = sorted(range(len(shares)), key=lambda index: -shares[index][1])[:spare]
    return [Money(cents + (index in lucky), amount.currency) for index, (cents, _) in enumerate(shares)]
