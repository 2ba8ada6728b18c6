<?xml version="1.0" encoding="utf-8"?>
<testsuites name="cacheeval" tests="11" failures="0" errors="1" skipped="2">
  <testsuite name="cacheeval.live.gate" time="0" tests="8" failures="0" errors="1" skipped="2">
    <testcase classname="cacheeval.live.gate" name="Verdict" time="0">
      <error message="Inconclusive: After 24 pairs, success rate could still be 10 points lower.">Inconclusive: After 24 pairs, success rate could still be 10 points lower.
Measured: the provider's own replies, usage and timing. Compares candidate at 9a8b7c6 with main at 1f2e3d4, on 3 tasks of ci-repair.
To settle it: about 48 more pairs, for $9.80. To go on, run cacheeval resume with a higher --max-pairs and --max-cost.
Failed in the new version: 1 of 24 trials: the check failed (missing-import).
Smallest detectable regression: Token hit rate, cold -5.4 pt; Token hit rate, warm -5.4 pt; Lost reuse +2.4 pt; Cost per success +21%; Success rate -14 pt; TTFT p50 +32%.</error>
    </testcase>
    <testcase classname="cacheeval.live.gate" name="Token hit rate, cold" time="0">
      <system-out>Token hit rate, cold: 72.7% to 72.7% (0.0 pt), 95% interval -0.4 to +0.4, threshold -5 pt, n = 12: pass.</system-out>
    </testcase>
    <testcase classname="cacheeval.live.gate" name="Token hit rate, warm" time="0">
      <system-out>Token hit rate, warm: 93.7% to 93.7% (0.0 pt), 95% interval -0.4 to +0.4, threshold -5 pt, n = 12: pass.</system-out>
    </testcase>
    <testcase classname="cacheeval.live.gate" name="Lost reuse" time="0">
      <system-out>Lost reuse: 0.0% to 0.0% (0.0 pt), 95% interval -0.4 to +0.4, threshold +2 pt, n = 24: pass.</system-out>
    </testcase>
    <testcase classname="cacheeval.live.gate" name="Cost per success" time="0">
      <system-out>Cost per success: $0.0933 to $0.0973 (+4.3%), 95% interval -6.7 to +15.3, threshold +10%, n = 24: pass.</system-out>
    </testcase>
    <testcase classname="cacheeval.live.gate" name="Success rate" time="0">
      <skipped message="Success rate: 100.0% to 95.8% (-4.2 pt), 95% interval -13.2 to +4.8, threshold -5 pt, n = 24: inconclusive.">Success rate: 100.0% to 95.8% (-4.2 pt), 95% interval -13.2 to +4.8, threshold -5 pt, n = 24: inconclusive.</skipped>
    </testcase>
    <testcase classname="cacheeval.live.gate" name="TTFT p50" time="0">
      <system-out>TTFT p50: 433 ms to 453 ms (+4.5%), 95% interval -7.5 to +16.5, threshold +20%, n = 24: pass.</system-out>
    </testcase>
    <testcase classname="cacheeval.live.gate" name="Task time p95" time="0">
      <skipped message="Task time p95: 7.10 s to 7.54 s (+6.3%), threshold +30%, n = 24: not gated. A p95 needs 40 samples.">Task time p95: 7.10 s to 7.54 s (+6.3%), threshold +30%, n = 24: not gated. A p95 needs 40 samples.</skipped>
    </testcase>
  </testsuite>
  <testsuite name="cacheeval.live.tasks" time="0" tests="3" failures="0" errors="0" skipped="0">
    <testcase classname="cacheeval.live.tasks" name="rounding" time="0">
      <system-out>New: 8 of 8 trials succeeded
Old: 8 of 8 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.live.tasks" name="missing-import" time="0">
      <system-out>New: 7 of 8 trials succeeded; the check failed
Old: 8 of 8 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.live.tasks" name="unused-name" time="0">
      <system-out>New: 8 of 8 trials succeeded
Old: 8 of 8 trials succeeded</system-out>
    </testcase>
  </testsuite>
</testsuites>
