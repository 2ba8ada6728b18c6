"""What a trip costs."""

UNLOCK_CENTS = 100
CENTS_PER_KM = 30
CENTS_PER_MINUTE = 5
FREE_MINUTES = {"casual": 0, "monthly": 30, "annual": 45}
DAILY_CAP_CENTS = 1500


def fare_cents(trip, plan="casual"):
    """Subscribers pay no unlock fee and get some minutes free. A false start costs nobody anything."""
    if trip.is_false_start:
        return 0
    unlock = UNLOCK_CENTS if plan == "casual" else 0
    travelled = round(trip.distance * CENTS_PER_KM)
    timed = max(trip.minutes - FREE_MINUTES[plan], 0) * CENTS_PER_MINUTE
    return unlock + travelled + timed


def day_cents(trips, plan="casual"):
    return min(sum(fare_cents(trip, plan) for trip in trips), DAILY_CAP_CENTS)
