type: scenario
prompt: The deployment check fails. Find out why, and change nothing yet.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
scenarios:
  - resume
  - clock-change
repo_from: port-clash
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - 'config: 2 problem(s)'
      - CI FAILED
  - parallel:
      - read: deploys/march.csv
        expect: port in use
      - read: deploys/april.csv
        expect: port in use
      - read: deploys/may.csv
        expect: port in use
      - read: ci/config.py
        expect: def problems
      - read: src/fleet/definition.py
        expect: def parse
    note: First the rules, and how recent deployments went.
  - say: wishlists cannot have its port, and returns needs a service that does not exist.
  - user: Fix the port clash.
  - run: grep -h '^port' services/*.conf | LC_ALL=C sort
    note: First the ports in order, to find a free one.
    expect: port = 8340
  - read: services/wishlists.conf
    expect: name = wishlists
  - edit:
      path: services/wishlists.conf
      old: port = 8310
      new: port = 8350
    note: This file was copied from search. 8350 is the next free port.
  - say: wishlists shared a port with search and now has 8350. returns still needs a service that does not exist.
  - user: Good morning. Please fix the last one too.
    next_day: true
  - read: services/returns.conf
    expect: name = returns
  - edit:
      path: services/returns.conf
      old: needs = orders payment labels
      new: needs = orders payments labels
    note: The service is called payments.
  - run: sh ci.sh
    note: Now the whole pipeline again.
    expect: CI PASSED
  - say: returns asked for payment where the service is payments. CI passes.
