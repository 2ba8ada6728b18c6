"""Which bikes the workshop should see, and which docks the van should visit."""

SERVICE_EVERY_METRES = 500_000
SUSPICIOUS_FALSE_STARTS = 3


def odometers(trips):
    """Metres by bike."""
    totals = {}
    for trip in trips:
        totals[trip.bike] = totals.get(trip.bike, 0) + round(trip.distance * 1000)
    return totals


def due_for_service(trips):
    """Bikes that have gone far, and those that riders keep putting back."""
    worn = {bike for bike, total in odometers(trips).items() if total >= SERVICE_EVERY_METRES}
    rejected = [trip.bike for trip in trips if trip.is_false_start]
    return sorted(worn | {bike for bike in rejected if rejected.count(bike) >= SUSPICIOUS_FALSE_STARTS})


def net_flow(trips):
    """Bikes gained by each dock. The van takes from the top of this list and brings to the bottom."""
    flow = {}
    for trip in trips:
        flow[trip.start] = flow.get(trip.start, 0) - 1
        flow[trip.end] = flow.get(trip.end, 0) + 1
    return sorted(flow.items(), key=lambda item: (-item[1], item[0]))
