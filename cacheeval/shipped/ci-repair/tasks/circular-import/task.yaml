type: import-error
prompt: Since holds were added to the library system, CI dies while importing it. Find out why and fix it.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - circular import
      - CI FAILED
  - run: grep -n '^from\|^import' src/library/*.py
    note: Two modules import each other. I want the whole graph before I choose which edge to cut.
    expect: from library.loans import
  - parallel:
      - read: src/library/loans.py
        expect: class Desk
      - read: tests/test_loans.py
        expect: def test_fines_stop_at_the_cap
    note: The desk clearly needs members. Now, does a member need the desk's module?
  - read: src/library/members.py
    expect: def may_borrow
  - edit:
      path: src/library/members.py
      old: from library.loans import FINE_LIMIT_CENTS
      new: from library.policy import FINE_LIMIT_CENTS
    note: It wants one constant, which loans itself only takes from policy. Importing it from there ends the cycle.
  - run: sh ci.sh
    note: Now the whole pipeline again.
    expect: CI PASSED
  - say: members.py took FINE_LIMIT_CENTS from loans.py, which imports members.py. It now takes it from policy.py, where it is defined. CI passes.
