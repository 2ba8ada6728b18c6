"""Merging and walking nested mappings. No function here changes its arguments."""

from collections import Mapping

DELETE = object()
"""As a value in an upper layer, removes the key from those below."""


def merge(lower, upper):
    """Mappings merge key by key. Any other value, a list included, replaces the one below."""
    merged = dict(lower)
    for key, value in upper.items():
        if value is DELETE:
            merged.pop(key, None)
        elif isinstance(value, Mapping):
            below = merged.get(key)
            merged[key] = merge(below if isinstance(below, Mapping) else {}, value)
        else:
            merged[key] = value
    return merged


def flatten(tree, prefix=""):
    """{"db": {"port": 5432}} becomes {"db.port": 5432}."""
    flat = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def nest(flat):
    """The inverse of flatten."""
    tree = {}
    for dotted, value in flat.items():
        for key in reversed(dotted.split(".")):
            value = {key: value}
        tree = merge(tree, value)
    return tree


def differences(before, after):
    """Each dotted key whose value differs, with both values. None stands for an absent one."""
    old, new = flatten(before), flatten(after)
    keys = sorted(old.keys() | new.keys())
    return {key: (old.get(key), new.get(key)) for key in keys if old.get(key) != new.get(key)}
