from rooms.booking import Room, Unavailable, book_any
from rooms.slots import Slot, gaps

at = Slot.parse


def test_touching_slots_do_not_overlap():
    assert not at("9-10").overlaps(at("10-11"))


def test_gaps_skip_overlapping_slots():
    assert list(map(str, gaps(at("8-12"), [at("9-10"), at("9:30-11")]))) == ["08:00-09:00", "11:00-12:00"]


def test_the_night_is_closed():
    try:
        Room("Attic", 4).book(at("22-23"))
    except Unavailable as error:
        assert "closed" in str(error)
    else:
        raise AssertionError("no Unavailable")


def test_a_crowd_is_refused():
    try:
        Room("Attic", 4).book(at("9-10"), people=5)
    except Unavailable as error:
        assert "seats only 4" in str(error)
    else:
        raise AssertionError("no Unavailable")


def test_rooms_are_aired_between_meetings():
    try:
        Room("Attic", 4).book(at("9-10")).book(at("10:05-11"))
    except Unavailable as error:
        assert "taken" in str(error)
    else:
        raise AssertionError("no Unavailable")


def test_free_time_leaves_out_the_changeover():
    assert str(Room("Attic", 4).book(at("9-10")).free()[0]) == "08:00-08:50"


def test_the_smallest_room_that_fits_is_chosen():
    rooms = [Room("Hall", 40), Room("Attic", 4), Room("Studio", 8)]
    assert book_any(rooms, at("9-10"), 6).name == "Studio"
