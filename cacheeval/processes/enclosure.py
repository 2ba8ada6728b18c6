"""Gives a forked process a sandbox of its own, the same as the one that bubblewrap made for the forker.

bubblewrap decides what shows and what is hidden, and locks that. This makes anew all that a program could
leave something in: every namespace, /proc, the terminals and the folders in memory. No program ever runs in
the forker's own sandbox, and the new one keeps no way back to it.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import posix
import stat
import sys

TYPE_CHECKING = False  # Whatever is imported here, every fork copies.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    _Step = tuple[Callable[..., object], *tuple[object, ...]]

_CLONE3 = 435
_NEW_NETWORK = 0x40000000
_NEW_OTHERS = 0x3E020000  # Users, processes, IPC, host name, control groups and mounts.
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC, _REMOUNT, _BIND, _RECURSIVE = 1, 2, 4, 8, 32, 4096, 16384
_DETACH = 2
_SET_INTERFACE_FLAGS, _INTERFACE_UP = 0x8914, 1
_DROP_FROM_BOUNDING_SET, _CAPABILITIES_VERSION = 24, 0x20080522


def _checked(name: str) -> Callable[..., None]:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)

    def call(*arguments: object) -> None:
        if function(*arguments):
            raise OSError(ctypes.get_errno(), name)

    return call


_syscall = ctypes.PyDLL(None, use_errno=True).syscall
_mount, _unmount, _pivot_root, _ioctl, _prctl, _capset = map(
    _checked, ("mount", "umount2", "pivot_root", "ioctl", "prctl", "capset")
)


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return file.read()


def _write(path: bytes, data: bytes) -> None:
    file = posix.open(path, posix.O_WRONLY)
    posix.write(file, data)
    posix.close(file)


def _new(kind: bytes, place: bytes, flags: int, options: bytes | None = None) -> _Step:
    return _mount, kind, place, kind, ctypes.c_ulong(_NO_SUID | flags), options


def _bind(source: bytes, place: bytes) -> _Step:
    """With all that is mounted inside it, each as read-only as it was."""
    return _mount, source, place, None, ctypes.c_ulong(_BIND | _RECURSIVE), None


def _seal(place: bytes, flags: int = 0) -> _Step:
    flags |= _REMOUNT | _BIND | _READ_ONLY | _NO_SUID | _NO_DEVICES
    return _mount, None, place, None, ctypes.c_ulong(flags), None


def _show(source: bytes, place: bytes) -> Iterator[_Step]:
    is_folder = stat.S_ISDIR(posix.stat(source).st_mode)
    yield (posix.mkdir, place, 0o755) if is_folder else (posix.mknod, place, 0o444)
    yield _bind(source, place)


class Enclosure:
    def __init__(self, stage: bytes, in_memory: Sequence[bytes], own_network: bool) -> None:
        """`stage` holds what only the forker may see. `in_memory` are the folders that bubblewrap made."""
        self._stage, self._in_memory, self._own_network = stage, in_memory, own_network
        self._user, self._group = (b"%d %d 1" % (own, own) for own in (posix.getuid(), posix.getgid()))
        namespaces = _NEW_OTHERS | (_NEW_NETWORK if own_network else 0)
        fields = (namespaces, 0, 0, 0, _signal.SIGCHLD, 0, 0, 0)
        self._clone = b"".join(field.to_bytes(8, sys.byteorder) for field in fields)
        self._mounts = _read("/proc/self/mountinfo")
        self._steps = [*self._copy(b""), *self._processes()]
        self._capabilities = range(int(_read("/proc/sys/kernel/cap_last_cap")) + 1)

    def is_stale(self) -> bool:
        """A file that is replaced outside loses the mount that hid it, or leaves the old one showing."""
        return _read("/proc/self/mountinfo") != self._mounts

    def _copy(self, folder: bytes) -> Iterator[_Step]:
        """The steps that make it again under the current folder."""
        device = posix.stat(folder + b"/").st_dev
        for path in (b"%s/%s" % (folder, name) for name in posix.listdir(folder + b"/")):
            status, place = posix.lstat(path), b"." + path
            mode = stat.S_IMODE(status.st_mode)
            if path in (self._stage, b"/proc"):
                continue
            if stat.S_ISLNK(status.st_mode):
                yield posix.symlink, posix.readlink(path), place
            elif path == b"/dev/pts":
                yield posix.mkdir, place, mode
                yield _new(b"devpts", place, _NO_EXEC, b"newinstance,ptmxmode=0666,mode=620")
            elif path in self._in_memory or status.st_dev == device:
                yield posix.mkdir, place, mode
                if path in self._in_memory:
                    yield _new(b"tmpfs", place, _NO_DEVICES, b"mode=%o" % mode)
                yield from self._copy(path)
            else:
                yield from _show(path, place)

    def _processes(self) -> Iterator[_Step]:
        yield posix.mkdir, b"proc", 0o755
        yield _new(b"proc", b"proc", _NO_DEVICES | _NO_EXEC)
        for place in dict.fromkeys(line.split()[4] for line in self._mounts.splitlines()):
            if place.startswith(b"/proc/") and place.count(b"/") == 2:
                yield _bind(b"." + place, b"." + place)
                yield _seal(b"." + place, _NO_EXEC)

    def fork(self) -> int:
        """The child is the first process in new namespaces. By `unshare` that would take a second fork."""
        child: int = _syscall(ctypes.c_long(_CLONE3), self._clone, ctypes.c_size_t(len(self._clone)))
        if child < 0:
            raise OSError(ctypes.get_errno(), "clone3")
        return child

    def enter(self, own: Sequence[tuple[str, str, str]]) -> None:
        """In that child, which has no privilege left afterwards."""
        _write(b"/proc/self/setgroups", b"deny")
        _write(b"/proc/self/uid_map", self._user)
        _write(b"/proc/self/gid_map", self._group)
        posix.setsid()
        if self._own_network:
            _raise_loopback()
        self._move_to_new_root(own)
        for capability in self._capabilities:
            _prctl(_DROP_FROM_BOUNDING_SET, capability, 0, 0, 0)
        _capset(_CAPABILITIES_VERSION.to_bytes(4, sys.byteorder) + bytes(4), bytes(24))

    def _move_to_new_root(self, own: Sequence[tuple[str, str, str]]) -> None:
        root = self._stage + b"/root"
        steps = [_new(b"tmpfs", root, _NO_DEVICES), (posix.chdir, root), (posix.chmod, root, 0o755)]
        steps += self._steps
        for kind, name, path in own:
            source, place = name.encode(), b"." + path.encode()
            steps += [(posix.symlink, source, place)] if kind == "--symlink" else _show(source, place)
        steps += [_seal(b"."), (_pivot_root, b".", b"."), (_unmount, b".", _DETACH), (posix.chdir, b"/")]
        mask = posix.umask(0)
        for function, *arguments in steps:
            function(*arguments)
        posix.umask(mask)


def _raise_loopback() -> None:
    request = b"lo".ljust(16, b"\0") + _INTERFACE_UP.to_bytes(2, sys.byteorder) + bytes(22)
    any_socket = _socket.socket()
    _ioctl(any_socket.fileno(), ctypes.c_ulong(_SET_INTERFACE_FLAGS), request)
    any_socket.close()
