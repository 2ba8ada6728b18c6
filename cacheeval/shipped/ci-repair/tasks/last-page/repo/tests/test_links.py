from pager.links import link_header, page_bar, relations, with_page
from pager.pages import Pages


def test_bar_has_gaps_on_both_sides():
    assert page_bar(Pages(range(395)).page(10)) == [1, "...", 8, 9, 10, 11, 12, "...", 20]


def test_a_gap_never_hides_one_page():
    assert page_bar(Pages(range(130)).page(5)) == [1, 2, 3, 4, 5, 6, 7]


def test_bar_ends_at_the_last_item():
    assert page_bar(Pages(range(60)).page(3)) == [1, 2, 3]


def test_other_parameters_are_kept():
    assert with_page("/books?page=2&sort=year", 3) == "/books?sort=year&page=3"


def test_no_next_link_on_the_last_page():
    assert relations(Pages(range(40)).page(2)) == {"first": 1, "prev": 1, "last": 2}


def test_header_lists_each_relation():
    assert link_header(Pages(range(50)).page(2), "/books").count("rel=") == 4
