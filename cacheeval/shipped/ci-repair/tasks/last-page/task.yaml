type: failing-test
prompt: The pagination tests fail since the last merge. Make CI pass without changing the tests.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
scenarios:
  - idle-gap
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - test_full_pages_leave_no_empty_one FAILED
      - CI FAILED
  - parallel:
      - read: tests/test_pages.py
        expect: def test_an_empty_list_has_one_page
      - read: tests/test_links.py
        expect: def test_no_next_link_on_the_last_page
    note: Two test files fail. I will read both.
  - read: src/pager/links.py
    note: The links may be wrong themselves, or only repeat a wrong count.
    expect: def link_header
  - wait: 6m
  - read: src/pager/pages.py
    note: They take the count as given, so the fault is in Pages.
    expect: def count
  - edit:
      path: src/pager/pages.py
      old: '        return self.total // self.size + 1'
      new: '        return max(1, -(-self.total // self.size))'
    note: Adding one is right only when there is a remainder. This needs a ceiling, and one page for an empty list.
  - run: sh ci.sh
    note: Now the whole pipeline again.
    expect: CI PASSED
  - say: Pages.count added an empty page whenever the total was a multiple of the page size. It now rounds up, and CI passes.
