type: merge-conflict
prompt: A merge went in with a conflict still in it and CI is red. Resolve it properly.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
scenarios:
  - state-change
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - SyntaxError
      - CI FAILED
  - run: grep -n '^[<=>]\{7\}' src/rooms/*.py
    note: Python stops at the first marker, so I will look for all of them.
    expect: room-capacity
  - parallel:
      - read: requests/march.csv
        expect: asked_by
      - read: requests/april.csv
        expect: asked_by
      - read: requests/may.csv
        expect: asked_by
      - read: tests/test_rooms.py
        expect: def test_a_crowd_is_refused
    note: One conflict. The tests and the real requests will show whether both sides are wanted.
  - change:
      path: AGENTS.md
      text: |
        # Working here

        - Run `sh ci.sh` before you finish.
        - Times are minutes since midnight, and a slot's end is not part of it.
        - When you resolve a conflict, keep the intent of both sides, and say what each was.
        - Opening hours live in `src/rooms/hours.py` and nowhere else.
  - change:
      path: CLAUDE.md
      text: |
        # Working here

        - Run `sh ci.sh` before you finish.
        - Times are minutes since midnight, and a slot's end is not part of it.
        - When you resolve a conflict, keep the intent of both sides, and say what each was.
        - Opening hours live in `src/rooms/hours.py` and nowhere else.
  - change:
      path: GEMINI.md
      text: |
        # Working here

        - Run `sh ci.sh` before you finish.
        - Times are minutes since midnight, and a slot's end is not part of it.
        - When you resolve a conflict, keep the intent of both sides, and say what each was.
        - Opening hours live in `src/rooms/hours.py` and nowhere else.
  - change:
      path: src/rooms/hours.py
      text: |
        """When the building is open, in minutes since midnight."""

        OPENS = 8 * 60
        CLOSES = 20 * 60  # Evening opening, agreed with the caretaker.
        CHANGEOVER = 10
        """Minutes kept free after each booking, for airing the room."""
  - read: src/rooms/slots.py
    expect: class Slot
  - read: ci/run.py
    note: No test ran at all. I will check how a failed import is counted.
    expect: def run_tests
  - read: src/rooms/hours.py
    note: One side uses the opening hours, so I will check them as they stand now.
    expect: Evening opening
  - read: src/rooms/booking.py
    expect: class Room
  - edit:
      path: src/rooms/booking.py
      old: |-
        <<<<<<<<<<<< HEAD
                if slot.start < OPENS or slot.end > CLOSES:
                    raise Unavailable("the building is closed")
        ============
                if people > self.seats:
                    raise Unavailable(f"{self.name} seats only {self.seats}")
        >>>>>>>>>>>> room-capacity
      new: |2-
                if slot.start < OPENS or slot.end > CLOSES:
                    raise Unavailable("the building is closed")
                if people > self.seats:
                    raise Unavailable(f"{self.name} seats only {self.seats}")
    note: The two checks are independent and each has a test, so both stay.
  - run: sh ci.sh
    note: Now the whole pipeline again.
    expect: CI PASSED
  - say: One side of the conflict refused bookings outside opening hours, and the other refused more people than seats. Room.book now does both, and CI passes.
