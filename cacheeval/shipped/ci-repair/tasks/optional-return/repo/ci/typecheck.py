"""Checks that signatures are complete, and that returned constants fit them."""

import ast

TOO_LOOSE = {"Any", "object"}


def members(annotation):
    """The names in a union, without their parameters."""
    if isinstance(annotation, ast.BinOp):
        return members(annotation.left) | members(annotation.right)
    if isinstance(annotation, ast.Subscript):
        return members(annotation.value)
    return {annotation.id if isinstance(annotation, ast.Name) else str(getattr(annotation, "value", ""))}


def check(function):
    for argument in function.args.args + function.args.kwonlyargs:
        if argument.annotation is None and argument.arg != "self":
            yield argument.lineno, f"parameter {argument.arg} of {function.name} has no type [untyped-def]"
        elif argument.annotation and members(argument.annotation) & TOO_LOOSE:
            yield argument.lineno, f"parameter {argument.arg} accepts anything [too-loose]"
    if function.returns is None:
        yield function.lineno, f"{function.name} has no return type [untyped-def]"
        return
    declared = members(function.returns)
    if declared & TOO_LOOSE:
        yield function.lineno, f"{function.name} may return anything [too-loose]"
    for node in ast.walk(function):
        if isinstance(node, ast.Return) and isinstance(node.value, (ast.Constant, type(None))):
            value = node.value and node.value.value
            if (got := "None" if value is None else type(value).__name__) not in declared:
                expected = " | ".join(sorted(declared))
                yield node.lineno, f"{function.name} returns {got}, expected {expected} [return-value]"


def problems():
    for path in files("src", ".py"):
        functions = [node for node in ast.walk(ast.parse(read(path), path)) if isinstance(node, ast.FunctionDef)]
        print(f"{path}: {len(functions)} signatures")
        for function in functions:
            for number, message in check(function):
                yield f"{path}:{number}: error: {message}"
