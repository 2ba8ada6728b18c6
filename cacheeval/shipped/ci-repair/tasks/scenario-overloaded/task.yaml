type: scenario
prompt: The deployment check fails. Review the services one by one, and fix what is wrong.
check: sh ci.sh
protect:
  - ci.sh
  - ci/**
  - tests/**
scenarios:
  - routing
  - long-run
repo_from: port-clash
steps:
  - run: sh ci.sh
    note: I will start by reproducing the failure.
    expect:
      - 'config: 2 problem(s)'
      - CI FAILED
  - read: ci/config.py
    note: First the rules that they must meet.
    expect: def problems
  - read: src/fleet/definition.py
    expect: def parse
  - read: services/accounts.conf
    note: Next is accounts, from the identity team.
    expect: name = accounts
  - read: services/audit.conf
    note: Next is audit, from the security team.
    expect: name = audit
  - read: services/basket.conf
    note: Next is basket, from the checkout team.
    expect: name = basket
  - read: services/catalogue.conf
    note: Next is catalogue, from the discovery team.
    expect: name = catalogue
  - read: services/coupons.conf
    note: Next is coupons, from the checkout team.
    expect: name = coupons
  - read: services/delivery.conf
    note: Next is delivery, from the logistics team.
    expect: name = delivery
  - read: services/exports.conf
    note: Next is exports, from the finance team.
    expect: name = exports
  - read: services/fraud.conf
    note: Next is fraud, from the security team.
    expect: name = fraud
  - read: services/gateway.conf
    note: Next is gateway, from the platform team.
    expect: name = gateway
  - read: services/images.conf
    note: Next is images, from the discovery team.
    expect: name = images
  - read: services/inventory.conf
    note: Next is inventory, from the logistics team.
    expect: name = inventory
  - read: services/invoices.conf
    note: Next is invoices, from the finance team.
    expect: name = invoices
  - read: services/labels.conf
    note: Next is labels, from the logistics team.
    expect: name = labels
  - read: README.md
    expect: Ports go up in tens
  - read: services/ledger.conf
    note: Next is ledger, from the finance team.
    expect: name = ledger
  - read: services/mailer.conf
    note: Next is mailer, from the platform team.
    expect: name = mailer
  - read: services/notifier.conf
    note: Next is notifier, from the platform team.
    expect: name = notifier
  - read: services/orders.conf
    note: Next is orders, from the checkout team.
    expect: name = orders
  - read: services/payments.conf
    note: Next is payments, from the checkout team.
    expect: name = payments
  - read: services/pricing.conf
    note: Next is pricing, from the checkout team.
    expect: name = pricing
  - read: services/reviews.conf
    note: Next is reviews, from the discovery team.
    expect: name = reviews
  - read: services/search.conf
    note: Next is search, from the discovery team.
    expect: name = search
  - read: services/sessions.conf
    note: Next is sessions, from the identity team.
    expect: name = sessions
  - read: services/storefront.conf
    note: Next is storefront, from the discovery team.
    expect: name = storefront
  - read: services/tax.conf
    note: Next is tax, from the finance team.
    expect: name = tax
  - run: grep -h '^port' services/*.conf | LC_ALL=C sort
    note: Now the ports in order, to find a free one.
    expect: port = 8340
  - read: services/wishlists.conf
    expect: name = wishlists
  - edit:
      path: services/wishlists.conf
      old: port = 8310
      new: port = 8350
    note: This file was copied from search. 8350 is the next free port.
  - run: sh ci.sh
    note: That should leave one problem.
    expect: 'config: 1 problem(s)'
  - parallel:
      - read: deploys/march.csv
        expect: never started
      - read: deploys/april.csv
        expect: never started
      - read: deploys/may.csv
        expect: never started
    note: Recent deployments will show what the other one does.
  - read: tests/test_fleet.py
    expect: def test_returns_can_refund
  - fail: 529
  - read: src/fleet/rollout.py
    note: I will check what an unknown name does to a rollout.
    expect: def waves
  - run: grep -n 'payment' services/*.conf
    note: It would never start. Is the name a slip?
    expect: services/returns.conf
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
  - say: wishlists shared a port with search and now has 8350, and returns asked for payment where the service is payments. CI passes.
