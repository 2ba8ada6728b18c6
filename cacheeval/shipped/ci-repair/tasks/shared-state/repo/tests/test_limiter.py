from throttle.limiter import Limiter


class Clock:
    def __init__(self):
        self.now = 0

    def __call__(self):
        return self.now


def admitted(limiter, count, client="app"):
    return sum(bool(limiter.admit(client)) for _ in range(count))


def test_a_burst_is_allowed_at_once():
    allowed = admitted(Limiter(1, 5, Clock()), 8)
    assert allowed == 5


def test_tokens_come_back_with_time():
    clock = Clock()
    limiter = Limiter(2, 5, clock)
    admitted(limiter, 5)
    clock.now = 1
    allowed = admitted(limiter, 5)
    assert allowed == 2


def test_clients_do_not_affect_each_other():
    limiter = Limiter(1, 2, Clock())
    allowed = admitted(limiter, 9, "noisy"), admitted(limiter, 9, "quiet")
    assert allowed == (2, 2)


def test_a_refusal_says_when_to_retry():
    limiter = Limiter(0.4, 1, Clock())
    limiter.admit("app")
    headers = limiter.admit("app").headers()
    assert headers == {"RateLimit-Remaining": "0", "Retry-After": "3"}


def test_an_impossible_cost_is_an_error():
    try:
        Limiter(1, 5, Clock()).admit("bulk", cost=6)
    except ValueError:
        pass
    else:
        raise AssertionError("no ValueError")


def test_idle_clients_are_forgotten():
    clock = Clock()
    limiter = Limiter(1, 5, clock)
    limiter.admit("app")
    clock.now = 60
    forgotten = limiter.forget_idle()
    assert forgotten == 1


def test_limiters_do_not_share_clients():
    logins, searches = Limiter(1, 1, Clock()), Limiter(1, 3, Clock())
    allowed = admitted(logins, 5), admitted(searches, 5)
    assert allowed == (1, 3)
