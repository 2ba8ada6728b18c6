from rides.battery import drain, needs_swap
from rides.docks import HEADER, read_trips
from rides.fares import day_cents, fare_cents
from rides.receipts import receipt
from rides.trip import Trip
from rides.usage import due_for_service, net_flow, odometers

COMMUTE = Trip("b7", "Harbour", "Museum", 4200, 1000, climb=50)
PUT_BACK = Trip("b9", "Museum", "Museum", 0, 20)
UPLOAD = HEADER + "\nb7;Harbour;Museum;4.2;1000;50" * 2


def test_a_started_minute_counts():
    assert COMMUTE.minutes == 17


def test_fares_grow_with_distance():
    assert fare_cents(COMMUTE) == 311


def test_subscribers_pay_only_for_distance():
    assert fare_cents(COMMUTE, "annual") == 126


def test_a_false_start_is_free():
    assert fare_cents(PUT_BACK) == 0


def test_a_day_has_a_cap():
    assert day_cents([COMMUTE] * 9) == 1500


def test_climbing_drains_the_battery():
    assert round(drain(COMMUTE), 1) == 43.6


def test_a_low_battery_is_swapped():
    assert [needs_swap([COMMUTE] * count) for count in (7, 8)] == [False, True]


def test_receipts_show_kilometres():
    assert receipt(COMMUTE)[2].split() == ["Distance", "4.2", "km"]


def test_odometers_add_up():
    assert odometers([COMMUTE, COMMUTE]) == {"b7": 8400}


def test_rejected_bikes_go_to_the_workshop():
    assert due_for_service([COMMUTE] + [PUT_BACK] * 3) == ["b9"]


def test_docks_gain_and_lose_bikes():
    assert net_flow([COMMUTE]) == [("Museum", 1), ("Harbour", -1)]


def test_repeated_rows_are_dropped():
    assert len(read_trips(UPLOAD)) == 1


def test_imported_kilometres_become_metres():
    assert read_trips(UPLOAD)[0].metres == 4200
