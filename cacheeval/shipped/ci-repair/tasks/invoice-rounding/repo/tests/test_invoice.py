from billing.invoice import Invoice, Line
from billing.money import Money, parse

LAMP = Line("Desk lamp", parse("19.99"))
TEA = Line("Green tea", parse("4.20"), 3, "food")
STAMPS = Line("Stamps", parse("0.73"), 10, "exempt")


def test_subtotal_counts_quantities():
    assert Invoice([LAMP, TEA, STAMPS]).subtotal() == parse("39.89")


def test_exempt_goods_carry_no_tax():
    assert Invoice([STAMPS]).tax() == Money(0)


def test_tax_rounds_half_up():
    assert Invoice([TEA]).tax() == parse("0.32")


def test_tax_rounds_to_the_nearest_cent():
    assert Invoice([LAMP]).tax() == parse("1.65")


def test_discount_comes_before_tax():
    assert Invoice([LAMP], discount_basis_points=1000).total() == parse("19.47")


def test_refund_mirrors_the_sale():
    sale = Invoice([LAMP, TEA])
    assert sale.refund().total() + sale.total() == Money(0)


def test_instalments_add_up():
    invoice = Invoice([LAMP, TEA, STAMPS])
    assert sum(invoice.instalments(7), Money(0)) == invoice.total()


def test_total_is_the_last_row():
    assert Invoice([STAMPS]).render()[-1].split() == ["Total", "$7.30"]
