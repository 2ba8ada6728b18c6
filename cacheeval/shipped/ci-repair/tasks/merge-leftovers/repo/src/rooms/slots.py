"""Stretches of one day. A slot includes its start and not its end."""


def minutes(clock):
    hours, _, rest = clock.partition(":")
    return int(hours) * 60 + int(rest or 0)


def clock(minute):
    return f"{minute // 60:02d}:{minute % 60:02d}"


class Slot:
    def __init__(self, start, end):
        if end <= start:
            raise ValueError("a slot must end after it starts")
        self.start = start
        self.end = end

    @classmethod
    def parse(cls, text):
        """From text such as 9-10:30."""
        return cls(*map(minutes, text.split("-")))

    def __len__(self):
        return self.end - self.start

    def __str__(self):
        return f"{clock(self.start)}-{clock(self.end)}"

    def overlaps(self, other):
        return self.start < other.end and other.start < self.end

    def padded(self, margin):
        return Slot(self.start - margin, self.end + margin)


def gaps(within, taken):
    """What is left of `within` once the taken slots, which may overlap, are cut out."""
    free, cursor = [], within.start
    for slot in sorted(taken, key=lambda slot: slot.start):
        if cursor < min(slot.start, within.end):
            free.append(Slot(cursor, min(slot.start, within.end)))
        cursor = max(cursor, slot.end)
    return [*free, Slot(cursor, within.end)] if cursor < within.end else free
