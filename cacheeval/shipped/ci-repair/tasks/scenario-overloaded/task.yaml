type: scenario
prompt: No test starts on the new Python. Fix the import.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
scenarios:
  - routing
repo_from: removed-import
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - 'ImportError: cannot import name'
      - CI FAILED
  - read: src/layers/settings.py
    expect: class Settings
  - fail: 529
  - read: tests/test_settings.py
    expect: def test_the_last_layer_wins
  - read: src/layers/merge.py
    expect: def merge
  - edit:
      path: src/layers/merge.py
      old: from collections import Mapping
      new: from collections.abc import Mapping
    note: The alias left collections in Python 3.10. Its home is collections.abc.
  - run: sh ci.sh
    note: Now the whole pipeline again.
    expect: CI PASSED
  - say: Mapping now comes from collections.abc, and CI passes.
