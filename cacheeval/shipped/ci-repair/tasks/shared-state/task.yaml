type: test-isolation
prompt: Each rate limiter test passes alone, but several fail when they run together. Find the real cause; do not reorder or skip tests.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - test_a_burst_is_allowed_at_once PASSED
      - test_tokens_come_back_with_time FAILED
      - CI FAILED
  - read: tests/test_limiter.py
    note: The first test passes and later ones fail, which points to state that outlives a test.
    expect: def test_limiters_do_not_share_clients
  - read: src/throttle/bucket.py
    note: Each test makes its own limiter and clock, so the leak is in the code.
    expect: class Bucket
  - run: grep -n '= {}\|= \[\]' src/throttle/*.py
    note: A bucket keeps all its state on the instance. I will look for shared containers.
    expect: buckets = {}
  - read: src/throttle/limiter.py
    expect: class Limiter
  - edit:
      path: src/throttle/limiter.py
      old: |2-
            buckets = {}

            def __init__(self, rate, burst, clock):
      new: |2-
            def __init__(self, rate, burst, clock):
                self.buckets = {}
    note: buckets is a class attribute, so every limiter in the process shares it. Each needs its own.
  - run: sh ci.sh
    note: Now the whole pipeline again.
    expect: CI PASSED
  - say: Limiter kept its buckets on the class, so all limiters shared them, in production too. They now belong to the instance, and CI passes.
