"""Tiles are (zoom, x, y), with y growing southwards."""


def parent(tile):
    zoom, x, y = tile
    return (zoom - 1, x // 2, y // 2) if zoom else None


def children(tile):
    zoom, x, y = tile
    return [(zoom + 1, 2 * x + east, 2 * y + south) for south in (0, 1) for east in (0, 1)]


def neighbour(tile, east, south):
    """The map wraps at the date line and ends at the poles."""
    zoom, x, y = tile
    return (zoom, (x + east) % 2**zoom, y + south) if 0 <= y + south < 2**zoom else None


def cache_key(tile):
    """A digit for each level, so a tile's key starts with its parent's."""
    zoom, x, y = tile
    return "".join(str((x >> bit & 1) + 2 * (y >> bit & 1)) for bit in reversed(range(zoom)))
