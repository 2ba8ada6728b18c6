type: types
prompt: The type check fails on the stock service. Correct the annotations without weakening them.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - 'typecheck: 2 problem(s)'
      - CI FAILED
  - read: ci/typecheck.py
    note: I will see what the checker enforces.
    expect: def problems
  - run: grep -n -A2 'find(' src/stock/*.py tests/*.py
    note: find may return None. Whether to change the type or the behaviour depends on its callers.
    expect: def find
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
  - say: Shelves.find is now declared to return Bin | None, as its callers assume, and order_size annotates case_size. CI passes.
