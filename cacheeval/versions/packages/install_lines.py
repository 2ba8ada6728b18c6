"""The shell commands that install and build a project, by the files that it has."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from shlex import quote

from cacheeval.core.git import ask
from cacheeval.versions.packages.manifests import at, document, requirement_names
from cacheeval.versions.packages.python_packages import installed_versions

NODE_INSTALLS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
}
_INSTALL = "|".join(
    sorted({*NODE_INSTALLS.values(), "npm install", "pnpm install", "yarn install", "bun install"})
)
_INSTALL_STEP = re.compile(
    rf"(?m)(^|&&|[(;])\s*(?:{_INSTALL})(?: --(?:ignore-workspace|immutable|no-audit|no-fund))* *(?=$|&&|[);])"
)
_CHANGES_INSTALL = re.compile(r"prune|node_modules|--omit|--prod")
_CODE = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".py", ".sh")


def python_setup(
    folder: Path, venv: str, *, like: Path | None = None, itself: bool = False, portable: bool = False
) -> str:
    """It gets the extras of the environment `like`, and unless `portable` its interpreter too."""
    project, place = document(folder / "pyproject.toml"), quote(venv)
    have = installed_versions(like).keys() if like else set()
    offered = at(project, "project.optional-dependencies").items()
    extras = [quote(name) for name, lines in offered if lines and requirement_names(lines) <= have]
    base = quote(os.path.realpath(like / "bin/python")) if like and not portable else "{python}"
    if (folder / "uv.lock").exists():
        options = ["--all-packages"] if at(project, "tool.uv.workspace") else []
        options += [f"--extra {name}" for name in extras]
        options += (
            [f"--python {base}"] if base != "{python}" and not (folder / ".python-version").exists() else []
        )
        return " ".join(
            [*[f"UV_PROJECT_ENVIRONMENT={place}"] * (venv != ".venv"), "uv sync --frozen", *options]
        )
    create = f"{base} -m venv {place}"
    for tool, install in (("poetry", "install"), ("pdm", "sync"), ("pipenv", "sync")):
        if (folder / ("Pipfile.lock" if tool == "pipenv" else f"{tool}.lock")).exists():
            options = [f"--extras {name}" for name in extras if tool == "poetry"]
            # Asked first, so that nothing is made where the tool is missing.
            return " ".join(
                [f'{tool} --version && {create} && VIRTUAL_ENV="$PWD"/{place}', tool, install, *options]
            )
    if not like and (conda := next(folder.glob("environment.y*ml"), None)):
        return f"conda env create --yes --prefix {place} --file {quote(conda.name)}"
    files = sorted([*folder.glob("*requirements*.txt"), *folder.glob("requirements/*.txt")])
    # Beside the main file, another counts if the working tree has installed it.
    wanted = [
        file
        for file in files
        if file.name == "requirements.txt"
        or len(files) == 1
        or requirement_names(file.read_text("utf-8-sig", "replace").splitlines()) <= have
    ]
    what = [f"-r {quote(str(file.relative_to(folder)))}" for file in wanted]
    what += [f"-c {quote(file.name)}" for file in sorted(folder.glob("constraints*.txt"))]
    if (itself or not wanted) and (
        at(project, "project") or at(project, "tool.poetry") or (folder / "setup.py").exists()
    ):
        what.append("-e " + quote(f".[{','.join(extras)}]" if extras else "."))
    return f"{create} && {place}/bin/pip install {' '.join(what)}" if what else create


def has_build(package: Path) -> bool:
    return bool(at(document(package / "package.json"), "scripts.build"))


def runs_its_build(package: Path, words: Sequence[str], *, service: bool) -> bool:
    """Whether a command, with its paths from `package`, runs what that package builds.

    A launcher such as `next start` names no file. So a script or a service that names no source is taken
    to need the build, as one too many costs only time. A `dev` server does its own.
    """
    scripts, said, followed = at(document(package / "package.json"), "scripts"), list(words), set[str]()
    for word in said:
        if word in scripts and word not in followed:
            followed.add(word)
            said += re.findall(r"""[^\s"';&|]+""", str(scripts[word]))
    files = [package / word for word in said if Path(word).suffix in _CODE and "node_modules" not in word]
    if any(ask(package, "check-ignore", str(file)) for file in files if file.suffix.endswith("js")):
        return True
    launched = (service or bool(followed)) and "dev" not in said
    return launched and has_build(package) and not any(file.is_file() for file in files)


def node_setup(folder: Path, builds: list[Path]) -> str:
    install = next((line for lock, line in NODE_INSTALLS.items() if (folder / lock).exists()), "npm install")
    tool = install.split()[0]
    if tool == "pnpm" and not (folder / "pnpm-workspace.yaml").exists():
        install += " --ignore-workspace"  # It would look upwards, and find the working tree's.
    if builds and has_build(folder):
        return f"{install} && {tool} run build"
    ordered = _in_order(filter(has_build, builds))
    steps = (f"(cd {quote(str(p.relative_to(folder)))} && {tool} run build)" for p in ordered)
    return " && ".join([install, *steps])


def without_node_installs(setup: str) -> str:
    """The same script, for a project whose packages are in place. Unchanged if it also takes some away."""
    return setup if _CHANGES_INSTALL.search(setup) else _INSTALL_STEP.sub(r"\1 true ", setup)


def installs_from_sources(package: Path) -> bool:
    """Whether what an install leaves can depend on more than the manifests."""
    manifest = document(package / "package.json")
    scripts, wanted = at(manifest, "scripts"), at(manifest, "dependencies") or {}
    hooks = (scripts[name] for name in ("preinstall", "install", "postinstall", "prepare") if name in scripts)
    return any(not re.fullmatch(r"husky( install)?", str(hook)) for hook in hooks) or any(
        str(release).startswith("file:") for release in wanted.values()
    )


def _in_order(packages: Iterable[Path]) -> list[Path]:
    """Each after those that it depends on."""
    manifests = {package: document(package / "package.json") for package in packages}
    done: list[Path] = []
    while waiting := [package for package in manifests if package not in done]:
        names = {manifests[package].get("name") for package in waiting}
        needs = {
            p: {*at(manifests[p], "dependencies"), *at(manifests[p], "devDependencies")} for p in waiting
        }
        done += [package for package in waiting if names.isdisjoint(needs[package])] or waiting
    return done
