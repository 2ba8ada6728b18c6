type: dependencies
prompt: Someone raised a requirement and the dependency stage now fails. Bring the lock file in line, changing as little as possible.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
  - requirements.in
  - vendor/**
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - does not satisfy
      - CI FAILED
  - parallel:
      - read: requirements.in
        expect: tile-cache
      - read: vendor/index.txt
        expect: geo-shapes
    note: I need what we ask for, and what the vendored index offers.
  - read: ci/deps.py
    note: And exactly which conditions the lock has to meet.
    expect: def problems
  - read: requirements.lock
    expect: tile-cache==2.1.0
  - edit:
      path: requirements.lock
      old: tile-cache==2.1.0
      new: tile-cache==2.4.1
    note: 2.4.0 is withdrawn and 3.0.0 is out of range, which leaves 2.4.1.
  - run: sh ci.sh
    note: That release may have requirements of its own.
    expect:
      - needs byte-pool
      - CI FAILED
  - read: requirements.lock
    expect: byte-pool==0.9.2
  - edit:
      path: requirements.lock
      old: byte-pool==0.9.2
      new: byte-pool==1.1.0
    note: tile-cache wants at least 1.1 and png-lite wants less than 1.2.
  - run: sh ci.sh
    note: Now the whole pipeline again.
    expect: CI PASSED
  - say: The lock now pins tile-cache 2.4.1, the only usable release in the new range, and byte-pool 1.1.0, which it needs. Nothing else moved, and CI passes.
