type: build-config
prompt: Tests pass, but the packaging stage says that the wheel would be broken. Fix the build configuration.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - would be missing from the wheel
      - CI FAILED
  - read: ci/package.py
    note: The code is fine, so this is about what gets shipped. How is that decided?
    expect: def problems
  - run: find src -type f ! -name '*.pyc' | LC_ALL=C sort
    expect: src/postcard/text/wrap.py
  - parallel:
      - read: src/postcard/render.py
        expect: def render
      - read: src/postcard/text/wrap.py
        expect: def wrap
    note: Before shipping these files I will make sure that the package needs them.
  - read: wheel.toml
    note: It imports the subpackage and opens the text templates at run time.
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
  - say: wheel.toml left out the postcard.text subpackage and the .txt templates, so an installed copy would fail on import. Both are listed now and CI passes.
