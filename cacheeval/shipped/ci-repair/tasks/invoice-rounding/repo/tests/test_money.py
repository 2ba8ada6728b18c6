from billing.money import Money, parse, split


def test_parse_reads_thousands():
    assert parse("1,299.5") == Money(129950)


def test_parse_keeps_the_sign_below_one_unit():
    assert parse("-0.40") == Money(-40)


def test_fractions_of_a_cent_are_refused():
    try:
        parse("1.005")
    except ValueError:
        pass
    else:
        raise AssertionError("no ValueError")


def test_currencies_do_not_mix():
    try:
        Money(1) + Money(1, "CAD")
    except ValueError:
        pass
    else:
        raise AssertionError("no ValueError")


def test_amounts_print_with_their_symbol():
    assert repr(Money(-123456, "CAD")) == "-CA$1,234.56"


def test_split_loses_no_cent():
    assert split(Money(100), [1, 1, 1]) == [Money(34), Money(33), Money(33)]


def test_split_follows_the_weights():
    assert split(Money(5), [3, 7]) == [Money(2), Money(3)]
