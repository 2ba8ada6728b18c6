from stock.reorder import advice, daily_demand, order_size
from stock.shelves import Bin, OutOfStock, Shelves


def shelves():
    return Shelves([Bin("A1", "oats", 10, 90), Bin("C4", "oats", 4, 30), Bin("B2", "rice", 0, 200)])


def test_the_oldest_bin_is_next():
    assert shelves().find("oats").place == "C4"


def test_an_empty_bin_is_not_found():
    assert shelves().find("rice") is None


def test_picking_moves_on_when_a_bin_empties():
    assert shelves().pick("oats", 6) == [("C4", 4), ("A1", 2)]


def test_orders_are_not_filled_in_part():
    try:
        shelves().pick("oats", 15)
    except OutOfStock:
        pass
    else:
        raise AssertionError("no OutOfStock")


def test_expired_units_are_written_off():
    assert shelves().write_off(day=31) == 4


def test_demand_ignores_old_sales():
    assert daily_demand([99] * 5 + [2] * 14) == 2


def test_orders_are_whole_cases():
    assert order_size(13, 6) == 18


def test_no_order_while_stock_lasts():
    assert advice(shelves(), "oats", [1] * 14, 4, 6) == "enough in stock"


def test_an_empty_shelf_is_urgent():
    assert advice(shelves(), "rice", [2] * 14, 4, 12) == "urgently order 24"
