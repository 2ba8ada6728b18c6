"""Reads the file that the docks upload each night. Its format is set by their firmware."""

from rides.trip import Trip

HEADER = "bike;start;end;km;seconds;climb"


def read_trips(text):
    """A dock that lost its connection sends its rows again, so repeats are dropped."""
    header, *rows = text.strip().splitlines()
    if header != HEADER:
        raise ValueError("not a dock upload")
    trips = []
    for row in dict.fromkeys(rows):
        bike, start, end, km, seconds, climb = row.split(";")
        trips.append(Trip(bike, start, end, float(km), int(seconds), int(climb or 0)))
    return trips
