"""How much to order so that stock lasts until the next delivery."""

from stock.shelves import Shelves

SAFETY_DAYS = 3


def daily_demand(sales: list[int]) -> float:
    """The mean of the last two weeks. Older sales say little about next week."""
    recent = sales[-14:]
    return sum(recent) / len(recent) if recent else 0.0


def reorder_point(sales: list[int], lead_days: int) -> int:
    return round(daily_demand(sales) * (lead_days + SAFETY_DAYS))


def order_size(shortfall: int, case_size) -> int:
    """Suppliers ship whole cases only."""
    if shortfall <= 0:
        return 0
    return -(-shortfall // case_size) * case_size


def advice(shelves: Shelves, sku: str, sales: list[int], lead_days: int, case_size: int) -> str:
    units = order_size(reorder_point(sales, lead_days) - shelves.on_hand(sku), case_size)
    if not units:
        return "enough in stock"
    urgency = "urgently " if shelves.find(sku) is None else ""
    return f"{urgency}order {units}"
