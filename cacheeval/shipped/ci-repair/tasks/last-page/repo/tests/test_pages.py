from pager.pages import NoSuchPage, Pages


def test_a_remainder_gets_its_own_page():
    assert Pages(range(41)).count == 3


def test_full_pages_leave_no_empty_one():
    assert Pages(range(60)).count == 3


def test_an_empty_list_has_one_page():
    assert [page.caption() for page in Pages([])] == ["No results"]


def test_pages_cover_every_item_once():
    assert [item for page in Pages(range(7), 3) for item in page.items] == list(range(7))


def test_caption_counts_from_one():
    assert Pages(range(45)).page(3).caption() == "41 to 45 of 45"


def test_page_zero_does_not_exist():
    try:
        Pages(range(5)).page(0)
    except NoSuchPage:
        pass
    else:
        raise AssertionError("no NoSuchPage")


def test_a_huge_page_size_is_refused():
    try:
        Pages(range(5), 1000)
    except ValueError:
        pass
    else:
        raise AssertionError("no ValueError")


def test_nonsense_goes_to_the_first_page():
    assert Pages(range(50)).nearest("abc").number == 1


def test_too_far_goes_to_the_last_page():
    assert Pages(range(40)).nearest("99").caption() == "21 to 40 of 40"
