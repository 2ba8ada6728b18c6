"""A token bucket. It is topped up when it is looked at, so it needs no timer."""


class Bucket:
    def __init__(self, rate, size, now):
        if rate <= 0 or size < 1:
            raise ValueError("a bucket needs a rate and room for a token")
        self.rate = rate
        self.size = size
        self.tokens = size
        self.checked = now

    def refill(self, now):
        """A clock that steps back gives nothing and takes nothing."""
        if now > self.checked:
            self.tokens = min(self.tokens + (now - self.checked) * self.rate, self.size)
            self.checked = now

    def take(self, cost, now):
        """0 if the tokens were taken, or else the seconds until there will be enough."""
        if cost > self.size:
            raise ValueError(f"a cost of {cost} can never be met")
        self.refill(now)
        if self.tokens < cost:
            return (cost - self.tokens) / self.rate
        self.tokens -= cost
        return 0

    def is_full(self, now):
        self.refill(now)
        return self.tokens == self.size
