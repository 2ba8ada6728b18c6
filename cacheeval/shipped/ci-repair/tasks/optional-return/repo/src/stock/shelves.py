"""Bins of one product each, and the picking of orders from them."""


class OutOfStock(Exception):
    pass


class Bin:
    def __init__(self, place: str, sku: str, units: int, best_before: int) -> None:
        self.place = place
        self.sku = sku
        self.units = units
        self.best_before = best_before


class Shelves:
    def __init__(self, bins: list[Bin]) -> None:
        self.bins = sorted(bins, key=lambda each: (each.best_before, each.place))

    def on_hand(self, sku: str) -> int:
        return sum(each.units for each in self.bins if each.sku == sku)

    def find(self, sku: str) -> Bin:
        """The bin to pick from next: what expires first leaves first."""
        for each in self.bins:
            if each.sku == sku and each.units:
                return each
        return None

    def pick(self, sku: str, units: int) -> list[tuple[str, int]]:
        """Where to go and how many to take there. An order is filled whole or not at all."""
        if self.on_hand(sku) < units:
            raise OutOfStock(f"{units} of {sku} wanted, {self.on_hand(sku)} on hand")
        route = []
        while units and (source := self.find(sku)) is not None:
            taken = min(units, source.units)
            source.units -= taken
            units -= taken
            route.append((source.place, taken))
        return route

    def write_off(self, day: int) -> int:
        """Empties the bins that have expired, and says how many units that cost."""
        expired = [each for each in self.bins if each.best_before < day]
        self.bins = [each for each in self.bins if each.best_before >= day]
        return sum(each.units for each in expired)
