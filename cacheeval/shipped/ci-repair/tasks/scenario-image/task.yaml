type: scenario
prompt: Which tests fail in CI?
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
scenarios:
  - images
repo_from: last-page
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - test_bar_ends_at_the_last_item FAILED
      - CI FAILED
  - say: Four pagination tests fail, each with a total that is a multiple of the page size.
  - user: This is the page bar for 60 items. The red page is empty. Please fix it.
    via: image
    image: docs/page-bar.png
  - parallel:
      - read: empty-pages/march.csv
        expect: page_size
      - read: empty-pages/april.csv
        expect: page_size
      - read: empty-pages/may.csv
        expect: page_size
      - read: src/pager/links.py
        expect: def page_bar
      - read: tests/test_pages.py
        expect: def test_full_pages_leave_no_empty_one
    note: The picture shows four pages where three would hold everything. I will see when else that happens.
  - read: src/pager/pages.py
    note: The bar only draws the count that it is given.
    expect: def count
  - edit:
      path: src/pager/pages.py
      old: '        return self.total // self.size + 1'
      new: '        return max(1, -(-self.total // self.size))'
    note: Adding one is right only when there is a remainder. This needs a ceiling, and one page for an empty list.
  - run: sh ci.sh
    note: Now the whole pipeline again.
    expect: CI PASSED
  - say: The count of pages now rounds up, so the empty fourth page is gone. CI passes.
