<?xml version="1.0" encoding="utf-8"?>
<testsuites name="cacheeval" tests="2" failures="2" errors="0" skipped="0">
  <testsuite name="cacheeval.audit.gate" time="0" tests="2" failures="2" errors="0" skipped="0">
    <testcase classname="cacheeval.audit.gate" name="Verdict" time="0">
      <failure message="Regression: Token hit rate fell from 83.2% to 4.4%.">Regression: Token hit rate fell from 83.2% to 4.4%.
Unpaired production traffic: the two sets may differ in more than the version.

dynamic-value (new) at system[0], character 13
A timestamp changes between calls.
Loses 448,500 tokens and $1.55 in 21 calls: $2,579 a month.
Fix: Move the value into the newest message, after the last cache_control marker.</failure>
    </testcase>
    <testcase classname="cacheeval.audit.gate" name="Token hit rate" time="0">
      <failure message="Token hit rate: 83.2% to 4.4% (-78.8 pt), threshold -5 pt, n = 24: regress.">Token hit rate: 83.2% to 4.4% (-78.8 pt), threshold -5 pt, n = 24: regress.</failure>
    </testcase>
  </testsuite>
</testsuites>
