<?xml version="1.0" encoding="utf-8"?>
<testsuites name="cacheeval" tests="4" failures="0" errors="1" skipped="3">
  <testsuite name="cacheeval.simulate.gate" time="0" tests="1" failures="0" errors="1" skipped="0">
    <testcase classname="cacheeval.simulate.gate" name="Verdict" time="0">
      <error message="Invalid run: Neither version reached the gateway: check that the agent reads ANTHROPIC_BASE_URL.">Invalid run: Neither version reached the gateway: check that the agent reads ANTHROPIC_BASE_URL.
Simulated: scripted replies and a model of the provider's cache. Compares new with old, on 3 tasks of ci-repair.
Failed in both versions: 6 of 6 trials: exited 1 before calling the gateway (rounding, missing-import, unused-name).
Refused hosts: both versions tried to reach api.anthropic.com.</error>
    </testcase>
  </testsuite>
  <testsuite name="cacheeval.simulate.tasks" time="0" tests="3" failures="0" errors="0" skipped="3">
    <testcase classname="cacheeval.simulate.tasks" name="rounding" time="0">
      <skipped message="New: 0 of 2 trials succeeded; exited 1 before calling the gateway">New: 0 of 2 trials succeeded; exited 1 before calling the gateway
Old: 0 of 2 trials succeeded; exited 1 before calling the gateway</skipped>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="missing-import" time="0">
      <skipped message="New: 0 of 2 trials succeeded; exited 1 before calling the gateway">New: 0 of 2 trials succeeded; exited 1 before calling the gateway
Old: 0 of 2 trials succeeded; exited 1 before calling the gateway</skipped>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="unused-name" time="0">
      <skipped message="New: 0 of 2 trials succeeded; exited 1 before calling the gateway">New: 0 of 2 trials succeeded; exited 1 before calling the gateway
Old: 0 of 2 trials succeeded; exited 1 before calling the gateway</skipped>
    </testcase>
  </testsuite>
</testsuites>
