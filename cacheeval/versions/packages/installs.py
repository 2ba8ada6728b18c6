"""Which files and folders of this machine a named program needs in order to run."""

import os
import posixpath
import re
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from cacheeval.versions.packages.python_packages import LocalPackage, local_packages, sites_of

_ABSOLUTE = re.compile(r"(?<![\w.}/~-])/[^\s:;,'\"=()<>|&$`]+")
SCRIPTS = {".py", ".pyz", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".sh", ".pl", ".php", ".jar"}
_BESIDE_BIN = ("bin", "lib", "lib64", "libexec", "share", "include", "conf")
_WHOLE_INSTALL = ("pyvenv.cfg", "conda-meta", "shims", "Cellar", "pkg/tool", "release")
_SYSTEM_BIN = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_MAX_LINKS = 40


def paths_in(text: str) -> list[str]:
    """What may be absolute paths in an argument, a variable or a file."""
    whole = [part for part in (text, text.partition("=")[2], *text.split(":")) if part.startswith("/")]
    return list(dict.fromkeys([*whole, *_ABSOLUTE.findall(text)]))


def too_broad(folder: Path) -> bool:
    """Showing all of it would show the user's home, or what other programs keep there."""
    return (
        folder in _shared_folders(os.path.expanduser("~"), tempfile.gettempdir())  # noqa: PTH111
        or str(folder.parent) in ("/home", "/run/user")
        or folder.parts[1] in ("proc", "dev", "sys")
    )


@cache
def _shared_folders(home_name: str, temporary: str) -> frozenset[Path]:
    home = Path(home_name).resolve()
    shared = [home / name for name in (".local", ".local/share", ".config", ".cache")]
    shared += map(Path, ("/home", "/tmp", "/var", "/var/tmp", "/var/lib", "/run", "/run/user", "/mnt"))
    return frozenset((home, *home.parents, *shared, Path(temporary).resolve()))


def project_of(folder: Path) -> Path:
    """The top of the git repository that holds it, or else the folder itself."""
    for candidate in (folder, *folder.parents):
        if too_broad(candidate):
            break
        if os.path.lexists(candidate / ".git"):
            return candidate
    return folder


class Installs:
    """Gathers real paths, and the links on the way to them."""

    def __init__(self) -> None:
        self.paths: set[Path] = set()
        self.links: dict[Path, str] = {}
        self.sites: list[Path] = []
        """Python's package folders."""
        self.local: list[LocalPackage] = []
        """What those have installed from a folder of source."""
        self.named: set[Path] = set()
        """What was asked for by name, and what its wrapper scripts start."""
        self._seen: set[tuple[str, Path]] = set()

    def resolve(self, path: Path) -> Path:
        """Like realpath, but remembers each link so that the sandbox can have it too."""
        # As strings, because every link in every folder on PATH comes this way.
        real, ahead, hops = "/", list(reversed(path.absolute().parts[1:])), 0
        while ahead:
            name = ahead.pop()
            real = posixpath.dirname(real) if name == ".." else posixpath.join(real, name)
            if hops < _MAX_LINKS and os.path.islink(real):  # noqa: PTH114
                hops += 1
                target = (link := Path(real)).readlink()
                self.links[link] = str(target)
                ahead += reversed(target.parts)
                real = posixpath.dirname(real)
        return Path(real)

    def add(self, path: Path) -> None:
        """Just this file or folder. Never a socket or a device."""
        with suppress(OSError, ValueError):
            if (path.is_dir() or path.is_file()) and not too_broad(real := self.resolve(path)):
                self.paths.add(real)

    def add_named(self, path: Path) -> None:
        """Something that a command or variable names: a program, a script, or plain data."""
        with suppress(OSError, ValueError):
            if path.exists():
                self.named.add(path)
            if path.is_file() and (path.suffix in SCRIPTS or os.access(path, os.X_OK)):
                self._add_program(path)
            else:
                self.add(path)

    def add_search_folder(self, folder: Path) -> None:
        with suppress(OSError):
            if str(folder) in _SYSTEM_BIN or not folder.is_dir():
                return
            self._add_home_of(self.resolve(folder))
            self.add(folder)
            for entry in list(os.scandir(folder)):
                if entry.is_symlink() and (real := self.resolve(Path(entry))).is_file():
                    self.add(real)
                    self._add_home_of(real.parent)

    def _first(self, job: str, path: Path) -> bool:
        known = (job, path) in self._seen
        self._seen.add((job, path))
        return not known

    def _add_program(self, path: Path) -> None:
        if not self._first("program", path):
            return
        real = self.resolve(path)
        self.add(real)
        # A virtual environment's interpreter is a link, and both of its ends matter.
        for folder in (self.resolve(path.parent), real.parent):
            self._add_home_of(folder)
        if real.suffix in SCRIPTS:
            self._add_script(real)
        with real.open("rb") as file:
            head = file.read(2048)
        if head.startswith(b"#!"):
            lines = os.fsdecode(head).splitlines()
            wrapped = (line for line in lines if line.startswith("#!") or re.match(r"\W*exec\b", line))
            for name in (name for line in wrapped for name in _ABSOLUTE.findall(line)):
                self.add_named(Path(name))

    def _add_script(self, script: Path) -> None:
        if too_broad(script.parent):
            for sibling in script.parent.glob(f"[!.]*{script.suffix}"):
                self.add(sibling)
        elif "node_modules" not in script.parts and script.parent.name != "bin":
            self.add(project_of(script.parent))
        for folder in script.parents:
            self.add(folder / "node_modules")

    def _add_home_of(self, folder: Path) -> None:
        """The install that a folder of programs belongs to."""
        if str(folder) in _SYSTEM_BIN or not self._first("home", folder):
            return
        prefix = folder.parent
        if "node_modules" in folder.parts:
            self.add(Path(*folder.parts[: folder.parts.index("node_modules") + 1]))
        elif folder.name not in ("bin", "sbin", "shims"):
            self.add(folder)
        elif not too_broad(prefix) and any((prefix / sign).exists() for sign in _WHOLE_INSTALL):
            self.add(prefix)
            self.add_python(prefix)
        else:
            for name in (folder.name, *_BESIDE_BIN):
                self.add(prefix / name)
            self.add_python(prefix)

    def add_python(self, prefix: Path) -> None:
        if not self._first("python", prefix):
            return
        with suppress(OSError):
            settings = os.fsdecode((prefix / "pyvenv.cfg").read_bytes())
            for base in re.findall(r"(?m)^home\s*=\s*(.+?)\s*$", settings):
                self._add_home_of(self.resolve(Path(base)))
        for site in sites_of(prefix):
            self.add(site)
            self.sites.append(site)
            for package in local_packages(site):
                self.local.append(package)
                if not package.copied:
                    self.add(package.source)
                    self.add(project_of(package.source))


def uncompiled(site: Path) -> bool:
    """Whether its installer left packages without bytecode, as uv does."""
    return any(not (file.parent / "__pycache__").is_dir() for file in site.glob("*/__init__.py"))
