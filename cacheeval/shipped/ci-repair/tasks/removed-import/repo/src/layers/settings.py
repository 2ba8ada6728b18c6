"""Named layers of settings, which can say where each value came from."""

from layers.merge import flatten, merge, nest

TRUE, FALSE = ("1", "true", "yes", "on"), ("0", "false", "no", "off")


def convert(text, like):
    """The environment holds only text, so the value being overridden decides the type."""
    if isinstance(like, bool):
        if text.lower() not in TRUE + FALSE:
            raise ValueError(f"{text} is neither true nor false")
        return text.lower() in TRUE
    if isinstance(like, (int, float)):
        return type(like)(text)
    if isinstance(like, list):
        return [part.strip() for part in text.split(",") if part.strip()]
    return text


class Settings:
    def __init__(self, defaults):
        self.layers = [("defaults", defaults)]

    def add(self, name, values):
        self.layers.append((name, values))
        return self

    def add_environment(self, environ, prefix="APP_"):
        """APP_DB__PORT sets db.port. A variable that matches no setting is a typing mistake."""
        known, found = flatten(self.tree()), {}
        for name, text in sorted(environ.items()):
            if name.startswith(prefix):
                key = name[len(prefix) :].lower().replace("__", ".")
                if key not in known:
                    raise KeyError(f"{name} matches no setting")
                found[key] = convert(text, known[key])
        return self.add("environment", nest(found))

    def tree(self):
        tree = {}
        for _, values in self.layers:
            tree = merge(tree, values)
        return tree

    def __getitem__(self, key):
        return flatten(self.tree())[key]

    def origin(self, key):
        return next(name for name, values in reversed(self.layers) if key in flatten(values))
