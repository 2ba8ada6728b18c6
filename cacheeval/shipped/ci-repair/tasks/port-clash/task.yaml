type: configuration
prompt: The deployment check rejects our service definitions. Review all of them and fix what is wrong.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
scenarios:
  - wide-turn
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
  - parallel:
      - read: services/accounts.conf
        expect: name = accounts
      - read: services/audit.conf
        expect: name = audit
      - read: services/basket.conf
        expect: name = basket
      - read: services/catalogue.conf
        expect: name = catalogue
      - read: services/coupons.conf
        expect: name = coupons
      - read: services/delivery.conf
        expect: name = delivery
      - read: services/exports.conf
        expect: name = exports
      - read: services/fraud.conf
        expect: name = fraud
      - read: services/gateway.conf
        expect: name = gateway
      - read: services/images.conf
        expect: name = images
      - read: services/inventory.conf
        expect: name = inventory
      - read: services/invoices.conf
        expect: name = invoices
      - read: services/labels.conf
        expect: name = labels
      - read: services/ledger.conf
        expect: name = ledger
      - read: services/mailer.conf
        expect: name = mailer
      - read: services/notifier.conf
        expect: name = notifier
      - read: services/orders.conf
        expect: name = orders
      - read: services/payments.conf
        expect: name = payments
      - read: services/pricing.conf
        expect: name = pricing
      - read: services/reviews.conf
        expect: name = reviews
      - read: services/search.conf
        expect: name = search
      - read: services/sessions.conf
        expect: name = sessions
      - read: services/storefront.conf
        expect: name = storefront
      - read: services/tax.conf
        expect: name = tax
    note: To choose a free port I need every definition, so I will read the other 24 together.
  - read: services/wishlists.conf
    expect: name = wishlists
  - edit:
      path: services/wishlists.conf
      old: port = 8310
      new: port = 8350
    note: This file was copied from search. 8350 is the next free port.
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
  - say: wishlists shared port 8310 with search and now has 8350, and returns named payments wrongly. CI passes.
