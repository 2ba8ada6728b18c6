from library.loans import Desk
from library.members import Member, Refused


def test_a_loan_is_due_in_three_weeks():
    assert Desk().lend("atlas", Member(1), day=10).due == 31


def test_an_early_return_costs_nothing():
    assert Desk().lend("atlas", Member(1), day=0).fine(day=5) == 0


def test_fines_stop_at_the_cap():
    assert Desk().lend("atlas", Member(1), day=0).fine(day=400) == 750


def test_a_late_return_is_charged():
    desk, member = Desk(), Member(1)
    desk.lend("atlas", member, day=0)
    desk.take_back("atlas", day=25)
    assert (member.owes_cents, member.loans) == (100, [])


def test_holds_queue_in_order():
    desk = Desk()
    assert [desk.hold("atlas", Member(card)) for card in (1, 2, 3)] == [1, 2, 3]


def test_a_held_book_is_not_renewed():
    desk = Desk()
    desk.lend("atlas", Member(1), day=0)
    desk.hold("atlas", Member(2))
    try:
        desk.renew("atlas")
    except Refused as error:
        assert "waiting" in str(error)
    else:
        raise AssertionError("no Refused")


def test_a_held_book_goes_to_the_first_in_line():
    desk = Desk()
    desk.hold("atlas", Member(1))
    try:
        desk.lend("atlas", Member(2), day=0)
    except Refused as error:
        assert "held" in str(error)
    else:
        raise AssertionError("no Refused")
