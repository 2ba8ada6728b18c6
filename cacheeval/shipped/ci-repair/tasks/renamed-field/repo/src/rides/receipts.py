"""The text that a rider gets after docking."""

from rides.fares import fare_cents

WIDTH = 32


def duration(minutes):
    hours, rest = divmod(minutes, 60)
    return f"{hours} h {rest:02d} min" if hours else f"{rest} min"


def receipt(trip, plan="casual"):
    cents = fare_cents(trip, plan)
    rows = [
        ("From", trip.start),
        ("To", trip.end),
        ("Distance", f"{trip.distance:.1f} km"),
        ("Time", duration(trip.minutes)),
        ("Fare", f"${cents // 100}.{cents % 100:02d}" if cents else "free"),
    ]
    return [label + value.rjust(WIDTH - len(label)) for label, value in rows]
