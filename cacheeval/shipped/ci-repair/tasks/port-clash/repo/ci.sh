#!/bin/sh
# Python runs isolated, so no file in the checkout can stand in for one of its own modules.
log=$("${PYTHON:-python3}" -I -S -B ci/run.py 6 config tests 2>&1)
status=$?
printf '%s\n' "$log"

# Exit status 0 alone proves nothing: the code under test can end the process early.
case $status:$log in
0:*"All stages passed.") echo "CI PASSED" ;;
*) echo "CI FAILED" && exit 1 ;;
esac
