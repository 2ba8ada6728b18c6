"""Works out what the wheel would hold, and compares that with what the tests ran against."""

import os
import tomllib
from fnmatch import fnmatchcase

NEEDED = ("postcard/render.py", "postcard/text/wrap.py", "postcard/templates/receipt.txt")


def is_shipped(name, settings):
    folder = os.path.dirname(name)
    if name.endswith(".py"):
        return folder.replace("/", ".") in settings.get("packages", [])
    for package, patterns in settings.get("package-data", {}).items():
        if any(fnmatchcase(name, f"{package.replace('.', '/')}/{pattern}") for pattern in patterns):
            return True
    return False


def problems():
    project = tomllib.loads(read("pyproject.toml"))["project"]
    settings = tomllib.loads(read("wheel.toml"))["wheel"]
    print(f"planning {project['name']}-{project['version']}-py3-none-any.whl")
    names = [path.removeprefix("src/") for path in files("src")]
    for name in names:
        print(f"  {'adding  ' if is_shipped(name, settings) else 'skipping'} {name}")
    for name in sorted({*names, *NEEDED}):
        if name not in names or not is_shipped(name, settings):
            yield f"error: {name} would be missing from the wheel"
    for package in settings.get("packages", []):
        if f"{package.replace('.', '/')}/__init__.py" not in names:
            yield f"error: the package {package} is listed but does not exist"
    if not os.path.isfile(project["readme"]):
        yield f"error: the readme {project['readme']} does not exist"
