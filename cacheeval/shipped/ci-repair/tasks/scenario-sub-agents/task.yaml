type: scenario
prompt: The type check fails. Have sub-agents investigate, then make the fixes yourself.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
scenarios:
  - fork
  - parallel
repo_from: optional-return
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - 'typecheck: 2 problem(s)'
      - CI FAILED
  - parallel:
      - read: picks/march.csv
        expect: best_before
      - read: picks/april.csv
        expect: best_before
      - read: picks/may.csv
        expect: best_before
      - read: ci/run.py
        expect: def run_tests
    note: The pick lists will show what the code really returns.
  - parallel:
      - delegate: Read tests/test_stock.py and report what it expects of Shelves.find. Change nothing.
        steps:
          - read: tests/test_stock.py
            expect: def test_an_empty_bin_is_not_found
          - say: A test requires find to return None when no bin has the product.
      - delegate: Search src/stock for calls of find and report whether they handle None. Change nothing.
        steps:
          - run: grep -n -B2 -A4 'find(' src/stock/*.py
            expect: is not None
          - say: Both callers compare the result with None.
      - delegate: Search the code and tests for case_size and report its type. Change nothing.
        steps:
          - run: grep -n 'case_size\|order_size' src/stock/*.py tests/*.py
            expect: def order_size
          - say: Every caller passes an int.
    note: There are three questions, and none depends on another.
  - delegate: Read ci/typecheck.py and report which rules it enforces. Change nothing.
    note: One more sub-agent can find out what the checker wants.
    expect: returned constant must fit
    steps:
      - read: ci/typecheck.py
        expect: def problems
      - say: Every parameter and result needs a type other than Any or object, and a returned constant must fit the declared type.
  - read: src/stock/shelves.py
    expect: class Shelves
  - edit:
      path: src/stock/shelves.py
      old: '    def find(self, sku: str) -> Bin:'
      new: '    def find(self, sku: str) -> Bin | None:'
    note: Callers already test for None, so the annotation is what is wrong.
  - read: src/stock/reorder.py
    expect: def order_size
  - edit:
      path: src/stock/reorder.py
      old: 'def order_size(shortfall: int, case_size) -> int:'
      new: 'def order_size(shortfall: int, case_size: int) -> int:'
    note: A case holds a whole number of units.
  - run: sh ci.sh
    note: Now the whole pipeline again.
    expect: CI PASSED
  - say: find is declared to return Bin | None and case_size is an int. CI passes.
