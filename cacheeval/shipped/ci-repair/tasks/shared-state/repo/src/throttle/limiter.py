"""One bucket for each client, and the headers that tell a client where it stands."""

from throttle.bucket import Bucket


class Decision:
    def __init__(self, wait, remaining):
        self.wait = wait
        self.remaining = remaining

    def __bool__(self):
        return not self.wait

    def headers(self):
        """Retry-After is in whole seconds, rounded up so that a prompt retry succeeds."""
        headers = {"RateLimit-Remaining": str(self.remaining)}
        if self.wait:
            headers["Retry-After"] = str(int(-(-self.wait // 1)))
        return headers


class Limiter:
    buckets = {}

    def __init__(self, rate, burst, clock):
        self.rate = rate
        self.burst = burst
        self.clock = clock

    def admit(self, client, cost=1):
        now = self.clock()
        if client not in self.buckets:
            self.buckets[client] = Bucket(self.rate, self.burst, now)
        bucket = self.buckets[client]
        return Decision(bucket.take(cost, now), int(bucket.tokens))

    def forget_idle(self):
        """A full bucket is the same as none, so dropping it only saves memory. Returns how many went."""
        now = self.clock()
        idle = [client for client, bucket in self.buckets.items() if bucket.is_full(now)]
        for client in idle:
            del self.buckets[client]
        return len(idle)
