"""The order in which services start."""


def waves(needs):
    """Groups that can start together, each after all that its members need."""
    started, order = set(), []
    while waiting := needs.keys() - started:
        ready = sorted(name for name in waiting if started.issuperset(needs[name]))
        if not ready:
            raise ValueError(f"these can never start: {', '.join(sorted(waiting))}")
        order.append(ready)
        started.update(ready)
    return order


def affected(needs, name):
    """Every service that stops working, directly or not, when `name` is down."""
    down = {name}
    while more := {other for other, own in needs.items() if down & set(own)} - down:
        down |= more
    return sorted(down - {name})
