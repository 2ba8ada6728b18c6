type: scenario
prompt: The packaging stage used to pass. See whether you have a tool for the history, and fix the build.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
scenarios:
  - late-tools
repo_from: missing-package
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - would be missing from the wheel
      - CI FAILED
  - parallel:
      - read: bounces/march.csv
        expect: no template
      - read: bounces/april.csv
        expect: no template
      - read: bounces/may.csv
        expect: no template
      - read: ci/package.py
        expect: def problems
      - read: tests/test_postcard.py
        expect: def test_
    note: I will see what the check wants, and which messages failed in production.
  - find_tools: git history
    note: I will see which tools there are for the history.
  - read: src/postcard/render.py
    note: The log already names the files, so the code should be enough to go on.
    expect: def render
  - read: src/postcard/text/wrap.py
    expect: def wrap
  - read: wheel.toml
    expect: '[wheel]'
  - edit:
      path: wheel.toml
      old: |-
        packages = ["postcard"]

        [wheel.package-data]
        postcard = ["templates/*.html"]
      new: |-
        packages = ["postcard", "postcard.text"]

        [wheel.package-data]
        postcard = ["templates/*.html", "templates/*.txt"]
    note: The list of packages is explicit and lacks the new one, and the data pattern predates the plain-text templates.
  - run: sh ci.sh
    note: Now the whole pipeline again.
    expect: CI PASSED
  - say: The wheel now includes postcard.text and the text templates. CI passes.
