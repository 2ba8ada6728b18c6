<?xml version="1.0" encoding="utf-8"?>
<testsuites name="cacheeval" tests="109" failures="87" errors="0" skipped="0">
  <testsuite name="cacheeval.simulate.gate" time="0" tests="88" failures="87" errors="0" skipped="0">
    <testcase classname="cacheeval.simulate.gate" name="Verdict" time="0">
      <failure message="Regression: Warm token hit rate fell 97 points (97% to 0%); 5 are allowed.">Regression: Warm token hit rate fell 97 points (97% to 0%); 5 are allowed.
Simulated: scripted replies and a model of the provider's cache. Compares timestamp with v1, on 21 tasks of ci-repair.
Caching does not pay as it stands: the new version's requests cost $0.930 a task, and would cost $0.745 with no cache.
At deploy: 1 change to the stable prefix; 28,389 tokens are cached again once, for $0.0681.

dynamic-value (new) at mistakes.py:23: system[0], character 14
A timestamp changes between calls.
Loses 7,647,974 tokens and $18.16 in 231 calls: $0.865 a task.
Fix: Move the value into the newest message and leave it there, or fix it for the whole conversation after the shared part.

ttl-expired (existing, not blocking) at between calls
A pause outlasts the entry's lifetime of 5 minutes.
Loses 30,056 tokens and $0.0721 in 1 call: $0.00343 a task.
Fix: Ask for the longer lifetime if pauses are common enough to repay its price.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold" time="0">
      <failure message="Token hit rate, cold: 89.4% to 0.0% (-89.4 pt), threshold -5 pt, n = 21: regress.">Token hit rate, cold: 89.4% to 0.0% (-89.4 pt), threshold -5 pt, n = 21: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm" time="0">
      <failure message="Token hit rate, warm: 97.0% to 0.0% (-97.0 pt), threshold -5 pt, n = 21: regress.">Token hit rate, warm: 97.0% to 0.0% (-97.0 pt), threshold -5 pt, n = 21: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse" time="0">
      <failure message="Lost reuse: 0.0% to 93.2% (+93.2 pt), threshold +2 pt, n = 21: regress.">Lost reuse: 0.0% to 93.2% (+93.2 pt), threshold +2 pt, n = 21: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success" time="0">
      <failure message="Cost per success: $0.0996 to $0.930 (+834%), threshold +10%, n = 21: regress.">Cost per success: $0.0996 to $0.930 (+834%), threshold +10%, n = 21: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Success rate" time="0">
      <system-out>Success rate: 100.0% to 100.0% (0.0 pt), threshold -5 pt, n = 21: pass.</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, task scenario-compaction" time="0">
      <failure message="Token hit rate, cold, task scenario-compaction: 85.9% to 0.0% (-85.9 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, task scenario-compaction: 85.9% to 0.0% (-85.9 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, task scenario-compaction" time="0">
      <failure message="Token hit rate, warm, task scenario-compaction: 96.1% to 0.0% (-96.1 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, task scenario-compaction: 96.1% to 0.0% (-96.1 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, task scenario-compaction" time="0">
      <failure message="Lost reuse, task scenario-compaction: 0.0% to 91.0% (+91.0 pt), threshold +2 pt, n = 1: regress.">Lost reuse, task scenario-compaction: 0.0% to 91.0% (+91.0 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, task scenario-compaction" time="0">
      <failure message="Cost per success, task scenario-compaction: $0.0916 to $0.700 (+665%), threshold +10%, n = 1: regress.">Cost per success, task scenario-compaction: $0.0916 to $0.700 (+665%), threshold +10%, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, task scenario-handoff" time="0">
      <failure message="Token hit rate, cold, task scenario-handoff: 79.6% to 0.0% (-79.6 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, task scenario-handoff: 79.6% to 0.0% (-79.6 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, task scenario-handoff" time="0">
      <failure message="Token hit rate, warm, task scenario-handoff: 89.2% to 0.0% (-89.2 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, task scenario-handoff: 89.2% to 0.0% (-89.2 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, task scenario-handoff" time="0">
      <failure message="Lost reuse, task scenario-handoff: 0.0% to 84.4% (+84.4 pt), threshold +2 pt, n = 1: regress.">Lost reuse, task scenario-handoff: 0.0% to 84.4% (+84.4 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, task scenario-handoff" time="0">
      <failure message="Cost per success, task scenario-handoff: $0.0633 to $0.463 (+631%), threshold +10%, n = 1: regress.">Cost per success, task scenario-handoff: $0.0633 to $0.463 (+631%), threshold +10%, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, task scenario-image" time="0">
      <failure message="Token hit rate, cold, task scenario-image: 83.1% to 0.0% (-83.1 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, task scenario-image: 83.1% to 0.0% (-83.1 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, task scenario-image" time="0">
      <failure message="Token hit rate, warm, task scenario-image: 94.3% to 0.0% (-94.3 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, task scenario-image: 94.3% to 0.0% (-94.3 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, task scenario-image" time="0">
      <failure message="Lost reuse, task scenario-image: 0.0% to 89.0% (+89.0 pt), threshold +2 pt, n = 1: regress.">Lost reuse, task scenario-image: 0.0% to 89.0% (+89.0 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, task scenario-image" time="0">
      <failure message="Cost per success, task scenario-image: $0.0974 to $0.638 (+555%), threshold +10%, n = 1: regress.">Cost per success, task scenario-image: $0.0974 to $0.638 (+555%), threshold +10%, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, task scenario-interjection" time="0">
      <failure message="Token hit rate, cold, task scenario-interjection: 84.1% to 0.0% (-84.1 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, task scenario-interjection: 84.1% to 0.0% (-84.1 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, task scenario-interjection" time="0">
      <failure message="Token hit rate, warm, task scenario-interjection: 95.1% to 0.0% (-95.1 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, task scenario-interjection: 95.1% to 0.0% (-95.1 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, task scenario-interjection" time="0">
      <failure message="Lost reuse, task scenario-interjection: 0.0% to 89.6% (+89.6 pt), threshold +2 pt, n = 1: regress.">Lost reuse, task scenario-interjection: 0.0% to 89.6% (+89.6 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, task scenario-interjection" time="0">
      <failure message="Cost per success, task scenario-interjection: $0.0937 to $0.652 (+595%), threshold +10%, n = 1: regress.">Cost per success, task scenario-interjection: $0.0937 to $0.652 (+595%), threshold +10%, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, task scenario-late-tools" time="0">
      <failure message="Token hit rate, cold, task scenario-late-tools: 87.8% to 0.0% (-87.8 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, task scenario-late-tools: 87.8% to 0.0% (-87.8 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, task scenario-late-tools" time="0">
      <failure message="Token hit rate, warm, task scenario-late-tools: 96.3% to 0.0% (-96.3 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, task scenario-late-tools: 96.3% to 0.0% (-96.3 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, task scenario-late-tools" time="0">
      <failure message="Lost reuse, task scenario-late-tools: 0.0% to 92.1% (+92.1 pt), threshold +2 pt, n = 1: regress.">Lost reuse, task scenario-late-tools: 0.0% to 92.1% (+92.1 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, task scenario-late-tools" time="0">
      <failure message="Cost per success, task scenario-late-tools: $0.101 to $0.842 (+731%), threshold +10%, n = 1: regress.">Cost per success, task scenario-late-tools: $0.101 to $0.842 (+731%), threshold +10%, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, task scenario-overloaded" time="0">
      <failure message="Token hit rate, cold, task scenario-overloaded: 96.6% to 0.0% (-96.6 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, task scenario-overloaded: 96.6% to 0.0% (-96.6 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, task scenario-overloaded" time="0">
      <failure message="Token hit rate, warm, task scenario-overloaded: 98.6% to 0.0% (-98.6 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, task scenario-overloaded: 98.6% to 0.0% (-98.6 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, task scenario-overloaded" time="0">
      <failure message="Lost reuse, task scenario-overloaded: 0.0% to 97.6% (+97.6 pt), threshold +2 pt, n = 1: regress.">Lost reuse, task scenario-overloaded: 0.0% to 97.6% (+97.6 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, task scenario-overloaded" time="0">
      <failure message="Cost per success, task scenario-overloaded: $0.234 to $3.57 (+1,421%), threshold +10%, n = 1: regress.">Cost per success, task scenario-overloaded: $0.234 to $3.57 (+1,421%), threshold +10%, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, task scenario-plan-mode" time="0">
      <failure message="Token hit rate, cold, task scenario-plan-mode: 87.8% to 0.0% (-87.8 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, task scenario-plan-mode: 87.8% to 0.0% (-87.8 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, task scenario-plan-mode" time="0">
      <failure message="Token hit rate, warm, task scenario-plan-mode: 96.0% to 0.0% (-96.0 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, task scenario-plan-mode: 96.0% to 0.0% (-96.0 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, task scenario-plan-mode" time="0">
      <failure message="Lost reuse, task scenario-plan-mode: 0.0% to 91.9% (+91.9 pt), threshold +2 pt, n = 1: regress.">Lost reuse, task scenario-plan-mode: 0.0% to 91.9% (+91.9 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, task scenario-plan-mode" time="0">
      <failure message="Cost per success, task scenario-plan-mode: $0.104 to $0.864 (+728%), threshold +10%, n = 1: regress.">Cost per success, task scenario-plan-mode: $0.104 to $0.864 (+728%), threshold +10%, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, task scenario-resume" time="0">
      <failure message="Token hit rate, cold, task scenario-resume: 90.2% to 0.0% (-90.2 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, task scenario-resume: 90.2% to 0.0% (-90.2 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, task scenario-resume" time="0">
      <failure message="Token hit rate, warm, task scenario-resume: 97.1% to 0.0% (-97.1 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, task scenario-resume: 97.1% to 0.0% (-97.1 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, task scenario-resume" time="0">
      <failure message="Lost reuse, task scenario-resume: 0.0% to 93.6% (+93.6 pt), threshold +2 pt, n = 1: regress.">Lost reuse, task scenario-resume: 0.0% to 93.6% (+93.6 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, task scenario-resume" time="0">
      <failure message="Cost per success, task scenario-resume: $0.107 to $1.02 (+857%), threshold +10%, n = 1: regress.">Cost per success, task scenario-resume: $0.107 to $1.02 (+857%), threshold +10%, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, task scenario-sub-agents" time="0">
      <failure message="Token hit rate, cold, task scenario-sub-agents: 93.6% to 0.0% (-93.6 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, task scenario-sub-agents: 93.6% to 0.0% (-93.6 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, task scenario-sub-agents" time="0">
      <failure message="Token hit rate, warm, task scenario-sub-agents: 98.0% to 0.0% (-98.0 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, task scenario-sub-agents: 98.0% to 0.0% (-98.0 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, task scenario-sub-agents" time="0">
      <failure message="Lost reuse, task scenario-sub-agents: 0.0% to 95.8% (+95.8 pt), threshold +2 pt, n = 1: regress.">Lost reuse, task scenario-sub-agents: 0.0% to 95.8% (+95.8 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, task scenario-sub-agents" time="0">
      <failure message="Cost per success, task scenario-sub-agents: $0.139 to $1.64 (+1,085%), threshold +10%, n = 1: regress.">Cost per success, task scenario-sub-agents: $0.139 to $1.64 (+1,085%), threshold +10%, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, type build-config" time="0">
      <failure message="Token hit rate, cold, type build-config: 86.9% to 0.0% (-86.9 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, type build-config: 86.9% to 0.0% (-86.9 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, type build-config" time="0">
      <failure message="Token hit rate, warm, type build-config: 98.6% to 0.0% (-98.6 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, type build-config: 98.6% to 0.0% (-98.6 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, type build-config" time="0">
      <failure message="Lost reuse, type build-config: 0.0% to 92.7% (+92.7 pt), threshold +2 pt, n = 1: regress.">Lost reuse, type build-config: 0.0% to 92.7% (+92.7 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, type build-config" time="0">
      <failure message="Cost per success, type build-config: $0.0704 to $0.609 (+765%), threshold +10%, n = 1: regress.">Cost per success, type build-config: $0.0704 to $0.609 (+765%), threshold +10%, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, type configuration" time="0">
      <failure message="Token hit rate, cold, type configuration: 87.6% to 0.0% (-87.6 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, type configuration: 87.6% to 0.0% (-87.6 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, type configuration" time="0">
      <failure message="Token hit rate, warm, type configuration: 95.7% to 0.0% (-95.7 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, type configuration: 95.7% to 0.0% (-95.7 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, type configuration" time="0">
      <failure message="Lost reuse, type configuration: 0.0% to 91.7% (+91.7 pt), threshold +2 pt, n = 1: regress.">Lost reuse, type configuration: 0.0% to 91.7% (+91.7 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, type configuration" time="0">
      <failure message="Cost per success, type configuration: $0.111 to $0.881 (+692%), threshold +10%, n = 1: regress.">Cost per success, type configuration: $0.111 to $0.881 (+692%), threshold +10%, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, type cross-file" time="0">
      <failure message="Token hit rate, cold, type cross-file: 94.5% to 0.0% (-94.5 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, type cross-file: 94.5% to 0.0% (-94.5 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, type cross-file" time="0">
      <failure message="Token hit rate, warm, type cross-file: 98.6% to 0.0% (-98.6 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, type cross-file: 98.6% to 0.0% (-98.6 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, type cross-file" time="0">
      <failure message="Lost reuse, type cross-file: 0.0% to 96.6% (+96.6 pt), threshold +2 pt, n = 1: regress.">Lost reuse, type cross-file: 0.0% to 96.6% (+96.6 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, type cross-file" time="0">
      <failure message="Cost per success, type cross-file: $0.132 to $1.70 (+1,186%), threshold +10%, n = 1: regress.">Cost per success, type cross-file: $0.132 to $1.70 (+1,186%), threshold +10%, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, type dependencies" time="0">
      <failure message="Token hit rate, cold, type dependencies: 89.4% to 0.0% (-89.4 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, type dependencies: 89.4% to 0.0% (-89.4 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, type dependencies" time="0">
      <failure message="Token hit rate, warm, type dependencies: 98.7% to 0.0% (-98.7 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, type dependencies: 98.7% to 0.0% (-98.7 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, type dependencies" time="0">
      <failure message="Lost reuse, type dependencies: 0.0% to 94.1% (+94.1 pt), threshold +2 pt, n = 1: regress.">Lost reuse, type dependencies: 0.0% to 94.1% (+94.1 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, type dependencies" time="0">
      <failure message="Cost per success, type dependencies: $0.0777 to $0.769 (+889%), threshold +10%, n = 1: regress.">Cost per success, type dependencies: $0.0777 to $0.769 (+889%), threshold +10%, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, type failing-test" time="0">
      <failure message="Token hit rate, cold, type failing-test: 77.9% to 0.0% (-77.9 pt), threshold -5 pt, n = 2: regress.">Token hit rate, cold, type failing-test: 77.9% to 0.0% (-77.9 pt), threshold -5 pt, n = 2: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, type failing-test" time="0">
      <failure message="Token hit rate, warm, type failing-test: 91.2% to 0.0% (-91.2 pt), threshold -5 pt, n = 2: regress.">Token hit rate, warm, type failing-test: 91.2% to 0.0% (-91.2 pt), threshold -5 pt, n = 2: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, type failing-test" time="0">
      <failure message="Lost reuse, type failing-test: 0.0% to 84.5% (+84.5 pt), threshold +2 pt, n = 2: regress.">Lost reuse, type failing-test: 0.0% to 84.5% (+84.5 pt), threshold +2 pt, n = 2: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, type failing-test" time="0">
      <failure message="Cost per success, type failing-test: $0.104 to $0.537 (+418%), threshold +10%, n = 2: regress.">Cost per success, type failing-test: $0.104 to $0.537 (+418%), threshold +10%, n = 2: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, type import-error" time="0">
      <failure message="Token hit rate, cold, type import-error: 86.0% to 0.0% (-86.0 pt), threshold -5 pt, n = 2: regress.">Token hit rate, cold, type import-error: 86.0% to 0.0% (-86.0 pt), threshold -5 pt, n = 2: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, type import-error" time="0">
      <failure message="Token hit rate, warm, type import-error: 98.5% to 0.0% (-98.5 pt), threshold -5 pt, n = 2: regress.">Token hit rate, warm, type import-error: 98.5% to 0.0% (-98.5 pt), threshold -5 pt, n = 2: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, type import-error" time="0">
      <failure message="Lost reuse, type import-error: 0.0% to 92.3% (+92.3 pt), threshold +2 pt, n = 2: regress.">Lost reuse, type import-error: 0.0% to 92.3% (+92.3 pt), threshold +2 pt, n = 2: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, type import-error" time="0">
      <failure message="Cost per success, type import-error: $0.0675 to $0.569 (+743%), threshold +10%, n = 2: regress.">Cost per success, type import-error: $0.0675 to $0.569 (+743%), threshold +10%, n = 2: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, type lint" time="0">
      <failure message="Token hit rate, cold, type lint: 89.4% to 0.0% (-89.4 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, type lint: 89.4% to 0.0% (-89.4 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, type lint" time="0">
      <failure message="Token hit rate, warm, type lint: 98.7% to 0.0% (-98.7 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, type lint: 98.7% to 0.0% (-98.7 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, type lint" time="0">
      <failure message="Lost reuse, type lint: 0.0% to 94.1% (+94.1 pt), threshold +2 pt, n = 1: regress.">Lost reuse, type lint: 0.0% to 94.1% (+94.1 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, type lint" time="0">
      <failure message="Cost per success, type lint: $0.0778 to $0.770 (+890%), threshold +10%, n = 1: regress.">Cost per success, type lint: $0.0778 to $0.770 (+890%), threshold +10%, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, type merge-conflict" time="0">
      <failure message="Token hit rate, cold, type merge-conflict: 88.7% to 0.0% (-88.7 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, type merge-conflict: 88.7% to 0.0% (-88.7 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, type merge-conflict" time="0">
      <failure message="Token hit rate, warm, type merge-conflict: 96.7% to 0.0% (-96.7 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, type merge-conflict: 96.7% to 0.0% (-96.7 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, type merge-conflict" time="0">
      <failure message="Lost reuse, type merge-conflict: 0.0% to 92.7% (+92.7 pt), threshold +2 pt, n = 1: regress.">Lost reuse, type merge-conflict: 0.0% to 92.7% (+92.7 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, type merge-conflict" time="0">
      <failure message="Cost per success, type merge-conflict: $0.103 to $0.895 (+765%), threshold +10%, n = 1: regress.">Cost per success, type merge-conflict: $0.103 to $0.895 (+765%), threshold +10%, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, type test-isolation" time="0">
      <failure message="Token hit rate, cold, type test-isolation: 86.9% to 0.0% (-86.9 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, type test-isolation: 86.9% to 0.0% (-86.9 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, type test-isolation" time="0">
      <failure message="Token hit rate, warm, type test-isolation: 98.6% to 0.0% (-98.6 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, type test-isolation: 98.6% to 0.0% (-98.6 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, type test-isolation" time="0">
      <failure message="Lost reuse, type test-isolation: 0.0% to 92.8% (+92.8 pt), threshold +2 pt, n = 1: regress.">Lost reuse, type test-isolation: 0.0% to 92.8% (+92.8 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, type test-isolation" time="0">
      <failure message="Cost per success, type test-isolation: $0.0701 to $0.611 (+773%), threshold +10%, n = 1: regress.">Cost per success, type test-isolation: $0.0701 to $0.611 (+773%), threshold +10%, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, type types" time="0">
      <failure message="Token hit rate, cold, type types: 88.3% to 0.0% (-88.3 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, type types: 88.3% to 0.0% (-88.3 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, type types" time="0">
      <failure message="Token hit rate, warm, type types: 98.6% to 0.0% (-98.6 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, type types: 98.6% to 0.0% (-98.6 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, type types" time="0">
      <failure message="Lost reuse, type types: 0.0% to 93.4% (+93.4 pt), threshold +2 pt, n = 1: regress.">Lost reuse, type types: 0.0% to 93.4% (+93.4 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Cost per success, type types" time="0">
      <failure message="Cost per success, type types: $0.0744 to $0.691 (+829%), threshold +10%, n = 1: regress.">Cost per success, type types: $0.0744 to $0.691 (+829%), threshold +10%, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, model claude-haiku-5-5" time="0">
      <failure message="Token hit rate, cold, model claude-haiku-5-5: 74.6% to 0.0% (-74.6 pt), threshold -5 pt, n = 1: regress.">Token hit rate, cold, model claude-haiku-5-5: 74.6% to 0.0% (-74.6 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, model claude-haiku-5-5" time="0">
      <failure message="Token hit rate, warm, model claude-haiku-5-5: 74.6% to 0.0% (-74.6 pt), threshold -5 pt, n = 1: regress.">Token hit rate, warm, model claude-haiku-5-5: 74.6% to 0.0% (-74.6 pt), threshold -5 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, model claude-haiku-5-5" time="0">
      <failure message="Lost reuse, model claude-haiku-5-5: 0.0% to 74.6% (+74.6 pt), threshold +2 pt, n = 1: regress.">Lost reuse, model claude-haiku-5-5: 0.0% to 74.6% (+74.6 pt), threshold +2 pt, n = 1: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, cold, model claude-sonnet-5-6" time="0">
      <failure message="Token hit rate, cold, model claude-sonnet-5-6: 89.6% to 0.0% (-89.6 pt), threshold -5 pt, n = 21: regress.">Token hit rate, cold, model claude-sonnet-5-6: 89.6% to 0.0% (-89.6 pt), threshold -5 pt, n = 21: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Token hit rate, warm, model claude-sonnet-5-6" time="0">
      <failure message="Token hit rate, warm, model claude-sonnet-5-6: 97.3% to 0.0% (-97.3 pt), threshold -5 pt, n = 21: regress.">Token hit rate, warm, model claude-sonnet-5-6: 97.3% to 0.0% (-97.3 pt), threshold -5 pt, n = 21: regress.</failure>
    </testcase>
    <testcase classname="cacheeval.simulate.gate" name="Lost reuse, model claude-sonnet-5-6" time="0">
      <failure message="Lost reuse, model claude-sonnet-5-6: 0.0% to 93.5% (+93.5 pt), threshold +2 pt, n = 21: regress.">Lost reuse, model claude-sonnet-5-6: 0.0% to 93.5% (+93.5 pt), threshold +2 pt, n = 21: regress.</failure>
    </testcase>
  </testsuite>
  <testsuite name="cacheeval.simulate.tasks" time="0" tests="21" failures="0" errors="0" skipped="0">
    <testcase classname="cacheeval.simulate.tasks" name="circular-import" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="invoice-rounding" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="last-page" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="lint-gate" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="merge-leftovers" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="missing-package" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="optional-return" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="port-clash" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="removed-import" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="renamed-field" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="shared-state" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="stale-lock" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="scenario-compaction" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="scenario-handoff" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="scenario-image" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="scenario-interjection" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="scenario-late-tools" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="scenario-overloaded" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="scenario-plan-mode" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="scenario-resume" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
    <testcase classname="cacheeval.simulate.tasks" name="scenario-sub-agents" time="0">
      <system-out>New: 2 of 2 trials succeeded
Old: 2 of 2 trials succeeded</system-out>
    </testcase>
  </testsuite>
</testsuites>
