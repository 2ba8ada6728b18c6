# A fork's pull request cannot write comments, so this workflow posts its report afterwards.
# It reads the artifact `cacheeval`, which cacheeval's action uploads.
# It holds a write token: it must never check out or run the fork's code.
name: cacheeval comment

on:
  workflow_run:
    workflows: [cacheeval]
    types: [completed]

permissions:
  actions: read
  pull-requests: write

jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      github.event.workflow_run.conclusion != 'cancelled' &&
      (github.event.workflow_run.head_repository.full_name != github.repository ||
      github.event.workflow_run.actor.login == 'dependabot[bot]')
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - run: pipx install "$SOURCE"
        env:
          SOURCE: ${{ secrets.CACHEEVAL_SOURCE }} # What pip should install cacheeval from.
      - uses: actions/download-artifact@v8
        with:
          name: cacheeval
          path: ${{ runner.temp }}/untrusted
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      # The JSON is read as data and rendered afresh. The pull request is found from the run's commit.
      - run: cacheeval comment "$RUNNER_TEMP/untrusted/report.json"
        env:
          GITHUB_TOKEN: ${{ github.token }}
