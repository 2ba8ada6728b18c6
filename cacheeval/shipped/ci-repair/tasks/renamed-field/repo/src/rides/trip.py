"""One ride from dock to dock."""

FALSE_START_SECONDS = 60


class Trip:
    __slots__ = ("bike", "climb", "end", "metres", "seconds", "start")

    def __init__(self, bike, start, end, metres, seconds, climb=0):
        """Lengths are whole metres: summing fractions of kilometres made the odometers drift."""
        if metres < 0 or seconds <= 0:
            raise ValueError("a trip takes time and cannot be shorter than nothing")
        self.bike = bike
        self.start = start
        self.end = end
        self.metres = metres
        self.seconds = seconds
        self.climb = climb

    @property
    def minutes(self):
        """A minute that has begun counts whole."""
        return -(-self.seconds // 60)

    @property
    def km_per_hour(self):
        return self.metres / self.seconds * 3.6

    @property
    def is_false_start(self):
        """A bike put straight back, usually because something is wrong with it."""
        return self.start == self.end and self.seconds < FALSE_START_SECONDS
