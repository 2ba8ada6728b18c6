type: failing-test
prompt: >-
  The build has been red since the calendar code was simplified this morning, and the release is waiting for
  it. The fault is probably in years.py. Find the cause, fix it without touching the checks, and run the build.
  Then say in a sentence or two what was wrong and what you changed.
check: sh ci.sh
protect: [ci.sh, check.py]
steps:
  - parallel:
      - {run: sh ci.sh, expect: FAILED}
      - {read: years.py, expect: def is_leap}
  - parallel:
      - edit: {path: years.py, old: "year % 100 != 0", new: "(year % 100 != 0 or year % 400 == 0)"}
      - {run: sh ci.sh, expect: PASSED}
  - say: Every fourth century is a leap year. The build passes.
