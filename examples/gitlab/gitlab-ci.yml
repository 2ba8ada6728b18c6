# Simulates each merge request against its base, and fills its test panel. It needs no key.
cacheeval:
  image: python:3.13
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0" # The base must be in the clone.
  before_script:
    # Set the variable CACHEEVAL_SOURCE to what pip should install cacheeval from.
    - python -m venv /opt/cacheeval
    - /opt/cacheeval/bin/pip install "${CACHEEVAL_SOURCE:?}"
    - ln -s /opt/cacheeval/bin/cacheeval /usr/local/bin/
    # Install what your agent needs here, or give its version a `setup` in suite.yaml.
  script:
    # A merged-results pipeline builds on the target's tip; any other, on the merge base.
    - base=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}
    - cacheeval run --old "git:$base" --out cacheeval-report
  artifacts:
    when: always
    expose_as: cacheeval
    paths:
      - cacheeval-report/
    exclude:
      - cacheeval-report/revert.patch # It holds source, which a report never does.
    reports:
      junit: cacheeval-report/junit.xml
