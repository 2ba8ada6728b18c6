type: scenario
prompt: Invoices are a cent off and CI fails. Study the billing code, then fix it.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
scenarios:
  - compaction
repo_from: invoice-rounding
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - test_tax_rounds_half_up FAILED
      - CI FAILED
  - parallel:
      - read: disputes/march.csv
        expect: tax_charged
      - read: disputes/april.csv
        expect: tax_charged
      - read: disputes/may.csv
        expect: tax_charged
      - read: tests/test_invoice.py
        expect: def test_refund_mirrors_the_sale
      - read: src/billing/invoice.py
        expect: class Invoice
    note: The disputed invoices should show a pattern.
  - fill: 99%
  - read: tests/test_money.py
    note: The tests of the arithmetic pass, so I will see what they leave out.
    expect: def test_split_loses_no_cent
  - run: grep -n 'percent_of' src/billing/*.py tests/*.py
    note: Nothing tests percent_of directly.
    expect: def percent_of
  - read: src/billing/money.py
    expect: def percent_of
  - edit:
      path: src/billing/money.py
      old: '    return Money(amount.cents * basis_points // 10_000, amount.currency)'
      new: |2-
            whole, rest = divmod(abs(amount.cents) * basis_points, 10_000)
            cents = whole + (rest >= 5_000)
            return Money(cents if amount.cents >= 0 else -cents, amount.currency)
    note: Floor division drops the fraction and pulls refunds the wrong way. I will round the magnitude and put the sign back.
  - run: sh ci.sh
    note: Now the whole pipeline again.
    expect: CI PASSED
  - say: percent_of now rounds half away from zero, and CI passes.
