type: scenario
prompt: No test starts on the new Python. Fix the import.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
scenarios:
  - mode-switch
repo_from: removed-import
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - 'ImportError: cannot import name'
      - CI FAILED
  - parallel:
      - read: hosts/test.csv
        expect: ImportError
      - read: hosts/staging.csv
        expect: ImportError
      - read: hosts/production.csv
        expect: ImportError
      - read: src/layers/settings.py
        expect: class Settings
      - read: tests/test_merge.py
        expect: def test_
    note: I will see which hosts have the new Python, and what else is imported.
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
  - user: Plan the release of this fix without touching any file.
    via: plan
  - read: README.md
    note: The plan has to fit how the package is used.
  - read: tests/test_settings.py
    expect: def test_the_last_layer_wins
  - say: 'The plan: release to staging first, restart the hosts that report an ImportError, and then do the same in production.'
