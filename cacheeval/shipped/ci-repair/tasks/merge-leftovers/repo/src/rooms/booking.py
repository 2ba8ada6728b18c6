"""Booking a room, and choosing one."""

from rooms.hours import CHANGEOVER, CLOSES, OPENS
from rooms.slots import Slot, gaps


class Unavailable(Exception):
    pass


class Room:
    def __init__(self, name, seats):
        self.name = name
        self.seats = seats
        self.bookings = []

    def book(self, slot, people=1):
<<<<<<<<<<<< HEAD
        if slot.start < OPENS or slot.end > CLOSES:
            raise Unavailable("the building is closed")
============
        if people > self.seats:
            raise Unavailable(f"{self.name} seats only {self.seats}")
>>>>>>>>>>>> room-capacity
        for other in self.bookings:
            if slot.overlaps(other.padded(CHANGEOVER)):
                raise Unavailable(f"{self.name} is taken {other}")
        self.bookings.append(slot)
        return self

    def free(self, at_least=15):
        taken = [slot.padded(CHANGEOVER) for slot in self.bookings]
        return [slot for slot in gaps(Slot(OPENS, CLOSES), taken) if len(slot) >= at_least]


def book_any(rooms, slot, people):
    """The smallest room that will do, so that large ones stay free for large meetings."""
    for room in sorted(rooms, key=lambda room: (room.seats, room.name)):
        try:
            return room.book(slot, people)
        except Unavailable:
            continue
    raise Unavailable(f"no room for {people} at {slot}")
