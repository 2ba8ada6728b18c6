type: scenario
prompt: CI dies while importing the library. Work out why, but do not fix it yet.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
scenarios:
  - routing
repo_from: circular-import
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - circular import
      - CI FAILED
  - read: src/library/loans.py
    expect: class Desk
  - read: tests/test_loans.py
    expect: def test_fines_stop_at_the_cap
  - read: src/library/policy.py
    expect: FINE_LIMIT_CENTS
  - say: members.py and loans.py import each other. members.py needs only FINE_LIMIT_CENTS, which policy.py defines.
  - user: That is simple enough for the small model. Make the change.
    via: handoff
  - read: src/library/members.py
    expect: def may_borrow
  - edit:
      path: src/library/members.py
      old: from library.loans import FINE_LIMIT_CENTS
      new: from library.policy import FINE_LIMIT_CENTS
  - run: sh ci.sh
    note: Now the whole pipeline again.
    expect: CI PASSED
  - say: members.py imports the constant from policy.py, and CI passes.
