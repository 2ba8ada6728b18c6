"""Whether this machine can confine an agent, and what to do where it cannot."""

import os
import subprocess
from functools import cache
from shutil import which

FLAGS = ("--unshare-all", "--die-with-parent", "--as-pid-1", "--cap-drop", "ALL", "--hostname", "localhost")
_NOBODY = ("--unshare-user", "--uid", "65534", "--gid", "65534")


def confinement_works() -> bool:
    return not why_unconfined()


def why_unconfined() -> str:
    """The cause and its fix, to follow "and". Empty where the sandbox works."""
    if os.environ.get("CACHEEVAL_SANDBOX", "").lower() == "off":
        return "CACHEEVAL_SANDBOX turns the sandbox off. Unset it"
    program = which("bwrap")
    return _refusal(program) if program else "bubblewrap is not installed. Install it"


def bubblewrap() -> str:
    return which("bwrap") or "bwrap"


def not_as_root() -> tuple[str, ...]:
    """Flags under which root's programs see another user id, with the same access. Databases refuse root."""
    return _NOBODY if os.getuid() == 0 and not _refusal(bubblewrap(), *_NOBODY) else ()


@cache
def _refusal(program: str, *flags: str) -> str:
    trial = [program, *FLAGS, *flags, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true"]
    try:
        done = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, timeout=20, check=False)
    except (OSError, subprocess.SubprocessError) as error:
        return f"{program} cannot be run ({type(error).__name__}). Install bubblewrap again"
    if not done.returncode:
        return ""
    said = done.stderr.decode(errors="replace").strip().partition("\n")[0][:200]
    return (
        f"bubblewrap is installed, but this machine refuses it the user namespaces that it needs ({said}). "
        "Allow them: on Ubuntu set the sysctl kernel.apparmor_restrict_unprivileged_userns to 0, "
        "and in a container relax its seccomp and AppArmor profiles"
    )
