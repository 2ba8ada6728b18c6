type: failing-test
prompt: 'CI fails in the test stage: some invoices are a cent off. Find the cause and fix it.'
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - test_tax_rounds_half_up FAILED
      - CI FAILED
  - read: tests/test_invoice.py
    note: Every failure involves tax or a discount. First, what the tests promise.
    expect: def test_refund_mirrors_the_sale
  - read: src/billing/invoice.py
    note: Both go through the invoice, so I will see how it computes them.
    expect: class Invoice
  - read: src/billing/money.py
    note: The invoice leaves all rounding to percent_of.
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
  - say: percent_of floored its result. It now rounds half away from zero, as its docstring says, so a refund mirrors its sale. CI passes.
