"""Usage: run.py FEWEST_TESTS STAGE...

The stage `tests` calls each test_ function in tests/. Any other lists the problems() of ci/STAGE.py.
"""

import os
import sys

# Last, so that nothing in src can hide a module of the standard library.
sys.path.append("src")


def read(path):
    with open(path, encoding="utf-8") as file:
        return file.read()


def files(folder, suffix=""):
    found = [f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names]
    return sorted(path for path in found if path.endswith(suffix) and "__pycache__" not in path)


def load(path):
    names = {"__name__": path, "read": read, "files": files}
    exec(compile(read(path), path, "exec"), names)
    return names


def excerpt(path, number):
    lines = read(path).splitlines()[max(number - 10, 0) : number]
    start = max((index for index, line in enumerate(lines) if line.lstrip().startswith("def ")), default=0)
    lines = lines[start:]
    return [f"{path}:{number}", *(f"    {line}".rstrip() for line in lines[:-1]), f">   {lines[-1]}"]


def describe(error):
    """The project's own frames, and for a failed comparison what its left side came to."""
    lines, trace = [], error.__traceback__
    while trace:
        frame, path = trace.tb_frame, os.path.relpath(trace.tb_frame.f_code.co_filename)
        if path.startswith(("src/", "tests/")):
            lines += excerpt(path, trace.tb_lineno)
        trace = trace.tb_next
    if isinstance(error, SyntaxError):
        return [*lines, *excerpt(os.path.relpath(error.filename), error.lineno), f"E   SyntaxError: {error.msg}"]
    message = str(error).replace(f" ({error.path})", "") if isinstance(error, ImportError) else str(error)
    if isinstance(error, AssertionError) and lines and " == " in lines[-1]:
        left = lines[-1].partition("assert ")[2].partition(" == ")[0]
        message = f"got {eval(left, frame.f_globals, frame.f_locals)!r}"
    return [*lines, f"E   {type(error).__name__}: {message}"]


def run_tests(fewest):
    passed, failures = 0, []
    for path in files("tests", ".py"):
        try:
            tests = {name: test for name, test in load(path).items() if name.startswith("test_")}
        except BaseException as error:
            print(f"{path} ERROR")
            failures.append((f"collecting {path}", error))
            continue
        for name, test in tests.items():
            try:
                test()
            except BaseException as error:
                print(f"{path}::{name} FAILED")
                failures.append((name, error))
            else:
                print(f"{path}::{name} PASSED")
                passed += 1
    for name, error in failures:
        print("", f" {name} ".center(78, "_"), *describe(error), sep="\n")
    print(f"\n{passed} passed, {len(failures)} failed; at least {fewest} must pass")
    return not failures and passed >= fewest


def run_check(stage):
    problems = list(load(f"ci/{stage}.py")["problems"]())
    print("", *problems, f"{stage}: {len(problems)} problem(s)", sep="\n")
    return not problems


fewest, *stages = sys.argv[1:]
failed = []
for stage in stages:
    print(f" stage: {stage} ".center(78, "="))
    if not (run_tests(int(fewest)) if stage == "tests" else run_check(stage)):
        failed.append(stage)
print(f"Failed stages: {', '.join(failed)}" if failed else "All stages passed.")
sys.exit(1 if failed else 0)
