from postcard.render import render
from postcard.text.wrap import wrap

ORDER = {"order": "A-17", "customer": "Tools & Co", "total": "$12.00"}


def test_the_subject_is_the_first_line():
    assert render("receipt", **ORDER)[0] == "Receipt for order A-17"


def test_html_is_escaped():
    assert "Tools &amp; Co" in render("receipt", **ORDER)[2]


def test_text_is_not_escaped():
    assert "Tools & Co" in render("receipt", **ORDER)[1]


def test_a_value_cannot_add_a_header():
    assert "\n" not in render("receipt", **ORDER | {"order": "1\nBcc: x"})[0]


def test_a_missing_value_is_an_error():
    try:
        render("reset")
    except KeyError:
        pass
    else:
        raise AssertionError("no KeyError")


def test_template_names_are_not_paths():
    try:
        render("../render")
    except ValueError:
        pass
    else:
        raise AssertionError("no ValueError")


def test_lines_fit_the_width():
    assert wrap("one two three", 7) == "one two\nthree"


def test_long_links_stay_whole():
    assert wrap("see example.com/a/long/path", 10) == "see\nexample.com/a/long/path"


def test_tables_keep_their_shape():
    assert wrap("  a   1\n  b   2") == "  a   1\n  b   2"
