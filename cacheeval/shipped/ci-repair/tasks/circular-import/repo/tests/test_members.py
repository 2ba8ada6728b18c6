from library.members import Member, Refused


def test_visitors_borrow_for_a_week():
    assert Member(1, "visitor").loan_days == 7


def test_unknown_memberships_are_refused():
    try:
        Member(1, "gold")
    except ValueError:
        pass
    else:
        raise AssertionError("no ValueError")


def test_children_are_not_fined():
    child = Member(1, "child")
    child.charge(300)
    assert child.owes_cents == 0


def test_paying_too_much_gives_change():
    member = Member(1)
    member.charge(300)
    assert member.pay(500) == 200


def test_large_fines_stop_borrowing():
    member = Member(1)
    member.charge(1000)
    try:
        member.may_borrow()
    except Refused as error:
        assert "fines" in str(error)
    else:
        raise AssertionError("no Refused")
