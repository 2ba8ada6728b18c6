"""Harmless values for whatever a JSON Schema requires and a transcript does not say."""

from typing import Any

from cacheeval.core.prompt import Json

_DEEPEST = 8
_BY_TYPE: dict[str, Any] = {"string": "next step", "boolean": False, "null": None}


def example(schema: object, *, nullable: bool = True, root: Json | None = None, depth: int = 0) -> Any:
    """A value that `schema` accepts. Null is preferred, since it leaves a tool's own default in force."""
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return None
    root = root or schema
    if isinstance(reference := schema.get("$ref"), str):
        shared = root.get("$defs") or root.get("definitions") or {}
        return example(shared.get(reference.rpartition("/")[2]), root=root, depth=depth + 1)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        values = [example(choice, nullable=nullable, root=root, depth=depth + 1) for choice in choices]
        return None if nullable and None in values else next((v for v in values if v is not None), None)
    stated = schema.get("type", "object" if "properties" in schema else "string")
    types = stated if isinstance(stated, list) else [stated]
    if nullable and ("null" in types or schema.get("nullable")):
        return None
    for key in ("const", "default"):
        if schema.get(key) is not None:
            return schema[key]
    if schema.get("enum"):
        return schema["enum"][0]
    kind = next((kind for kind in types if kind != "null"), "null")
    if kind == "object":
        return fill_required({}, schema, root=root, depth=depth + 1)
    if kind == "array":
        return [example(schema.get("items"), root=root, depth=depth + 1)] * min(schema.get("minItems", 0), 9)
    if kind in ("integer", "number"):
        # A required number is usually a limit or a timeout, which a small value would trip.
        return min(max(1000, schema.get("minimum", 0)), schema.get("maximum", 1000))
    return _BY_TYPE.get(kind)


def least_answer(schema: Json) -> Any:
    """For a call that wants JSON. Its numbers are scores, and a high one may say that the agent is stuck."""
    answer = example(schema, nullable=False)
    if not isinstance(answer, dict):
        return answer
    properties = schema.get("properties") or {}
    scores = (name for name, value in answer.items() if type(value) is int and "enum" not in properties[name])
    return answer | {name: properties[name].get("minimum", 0) for name in scores}


def fill_required(arguments: Json, schema: Json, *, root: Json | None = None, depth: int = 0) -> Json:
    properties = schema.get("properties") or {}
    absent = [name for name in schema.get("required") or () if name not in arguments]
    return arguments | {
        name: example(properties.get(name, {}), root=root or schema, depth=depth) for name in absent
    }
