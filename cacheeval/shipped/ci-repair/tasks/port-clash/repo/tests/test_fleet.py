from fleet.definition import parse
from fleet.rollout import affected, waves

NEEDS = {"web": ["api"], "api": ["db", "cache"], "db": [], "cache": []}


def test_numbers_and_lists_are_converted():
    assert parse("# A note.\nport = 80\nneeds = a b") == {"port": 80, "needs": ["a", "b"]}


def test_a_repeated_key_is_refused():
    try:
        parse("port = 80\nport = 81")
    except ValueError as error:
        assert "line 2" in str(error)
    else:
        raise AssertionError("no ValueError")


def test_services_start_after_what_they_need():
    assert waves(NEEDS) == [["cache", "db"], ["api"], ["web"]]


def test_a_cycle_is_refused():
    try:
        waves({"a": ["b"], "b": ["a"]})
    except ValueError:
        pass
    else:
        raise AssertionError("no ValueError")


def test_an_outage_spreads_upwards():
    assert affected(NEEDS, "db") == ["api", "web"]


def test_returns_can_refund():
    assert "payments" in parse(read("services/returns.conf"))["needs"]
