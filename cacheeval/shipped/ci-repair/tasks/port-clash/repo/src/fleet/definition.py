"""Reads a service's file: lines of `key = value`, and comments."""

NUMBERS = ("port", "replicas", "memory_mb", "start_timeout_s")


def parse(text):
    settings = {}
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        key, equals, value = (part.strip() for part in line.partition("="))
        if not equals or key in settings:
            raise ValueError(f"line {number}: expected a new `key = value`")
        settings[key] = int(value) if key in NUMBERS else value
    settings["needs"] = settings.get("needs", "").split()
    return settings
