"""Estimates charge, for the older bikes that do not report it."""

CAPACITY_WATT_HOURS = 400
WATT_HOURS_PER_KM = 8
WATT_HOURS_PER_METRE_CLIMBED = 0.2
SWAP_BELOW_PERCENT = 20


def drain(trip):
    """In watt-hours. Nothing is won back downhill."""
    flat = trip.distance * WATT_HOURS_PER_KM
    return flat + trip.climb * WATT_HOURS_PER_METRE_CLIMBED


def percent_left(trips_since_swap):
    used = sum(drain(trip) for trip in trips_since_swap)
    return max(round(100 * (1 - used / CAPACITY_WATT_HOURS)), 0)


def needs_swap(trips_since_swap):
    return percent_left(trips_since_swap) < SWAP_BELOW_PERCENT
