from tiles.grid import cache_key, children, neighbour, parent


def test_the_world_has_no_parent():
    assert parent((0, 0, 0)) is None


def test_children_know_their_parent():
    assert {parent(child) for child in children((3, 5, 2))} == {(3, 5, 2)}


def test_the_map_wraps_eastwards():
    assert neighbour((2, 3, 1), 1, 0) == (2, 0, 1)


def test_the_map_ends_at_the_pole():
    assert neighbour((2, 3, 0), 0, -1) is None


def test_keys_have_a_digit_for_each_level():
    assert cache_key((3, 3, 5)) == "213"


def test_keys_start_with_the_parents():
    assert all(cache_key(child).startswith("213") for child in children((3, 3, 5)))
