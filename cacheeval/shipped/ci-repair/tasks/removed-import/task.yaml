type: import-error
prompt: We moved CI to a newer Python and now no test even starts. Get the build green.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - 'ImportError: cannot import name'
      - CI FAILED
  - run: grep -n import src/layers/*.py
    note: Collection stops at the first bad import. I will look for others before fixing it.
    expect: from collections import Mapping
  - read: src/layers/settings.py
    note: Only one import is outdated, but I want to see how the result is used.
    expect: class Settings
  - read: tests/test_merge.py
    expect: def test_nested_keys_survive
  - read: src/layers/merge.py
    expect: def merge
  - edit:
      path: src/layers/merge.py
      old: from collections import Mapping
      new: from collections.abc import Mapping
    note: The alias left collections in Python 3.10. Its home is collections.abc.
  - run: sh ci.sh
    note: The tests should be collected now.
    expect:
      - test_lists_are_replaced_whole PASSED
      - CI PASSED
  - say: merge.py imported Mapping from collections, which newer Pythons no longer allow. It now comes from collections.abc, and CI passes.
