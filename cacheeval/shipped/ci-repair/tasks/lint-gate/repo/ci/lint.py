"""The house rules. There is no way to silence one."""

import ast

LONGEST_LINE = 110


def unused_imports(tree):
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    for node in tree.body:
        for alias in node.names if isinstance(node, (ast.Import, ast.ImportFrom)) else ():
            if (alias.asname or alias.name).partition(".")[0] not in used:
                yield node.lineno, f"unused-import: {alias.name} is imported but never used"


def risky_code(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ExceptHandler) and node.type is None:
            yield node.lineno, "bare-except: name the exceptions that this handles"
        if isinstance(node, ast.FunctionDef):
            for default in node.args.defaults:
                if isinstance(default, (ast.List, ast.Dict, ast.Set)):
                    yield default.lineno, "mutable-default: every call shares this one object"


def layout(lines):
    for number, line in enumerate(lines, 1):
        if len(line) > LONGEST_LINE:
            yield number, f"long-line: {len(line)} characters, where {LONGEST_LINE} are allowed"
        if line != line.rstrip():
            yield number, "trailing-space: remove it"


def problems():
    for path in files("src", ".py"):
        text = read(path)
        tree, lines = ast.parse(text, path), text.splitlines()
        found = sorted([*unused_imports(tree), *risky_code(tree), *layout(lines)])
        print(f"{path:<40} {len(lines):>4} lines  {'FAILED' if found else 'ok'}")
        for number, message in found:
            yield f"{path}:{number}: {message}\n    | {lines[number - 1]}"
