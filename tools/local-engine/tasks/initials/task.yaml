type: crash
prompt: >-
  A check was added for names that are typed with stray spaces, and the build now stops with an exception. The
  code under test is in names.py. Find the cause, fix it without touching the checks, and run the build again.
  Then say in a sentence or two what was wrong and what you changed.
check: sh ci.sh
protect: [ci.sh, check.py]
steps:
  - parallel:
      - {run: sh ci.sh, expect: IndexError}
      - {read: names.py, expect: def initials}
  - parallel:
      - edit: {path: names.py, old: 'name.split(" ")', new: name.split()}
      - {run: sh ci.sh, expect: PASSED}
  - say: Splitting on single spaces gave empty words. The build passes.
