# Simulates each pull request against its base. It needs no key, so it also works for forks.
name: cacheeval

on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: cacheeval-${{ github.ref }}
  cancel-in-progress: true

jobs:
  simulate:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      # Install what your agent needs here, or give its version a `setup` in suite.yaml.
      - uses: OWNER/cacheeval@main
