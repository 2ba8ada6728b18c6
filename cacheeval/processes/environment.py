"""The variables that an agent, a check and a setup command see."""

import os
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from shutil import which

from cacheeval.suite.secrets import PROVIDER_KEY, SHORTEST_SECRET

GATEWAY = {
    "CACHEEVAL_GATEWAY": "{gateway}",
    "ANTHROPIC_BASE_URL": "{gateway}",
    "ANTHROPIC_API_KEY": "{key}",
    "OPENAI_BASE_URL": "{gateway}/v1",
    "OPENAI_API_KEY": "{key}",
    "GOOGLE_GEMINI_BASE_URL": "{gateway}",
    "GEMINI_API_KEY": "{key}",
    "AZURE_OPENAI_ENDPOINT": "{gateway}",
    "AZURE_OPENAI_API_KEY": "{key}",
    "ANTHROPIC_FOUNDRY_BASE_URL": "{gateway}/anthropic",
    "ANTHROPIC_FOUNDRY_API_KEY": "{key}",
    "AWS_ACCESS_KEY_ID": "{key}",
    "AWS_SECRET_ACCESS_KEY": "{key}",
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "{gateway}",
    "ANTHROPIC_BEDROCK_BASE_URL": "{gateway}",
    "ANTHROPIC_VERTEX_BASE_URL": "{gateway}/v1",
    # With a base URL that ends in any other way, google-genai forgets the project and its credentials.
    "GOOGLE_VERTEX_BASE_URL": "{gateway}/aiplatform.googleapis.com",
    # These clients ask for the same paths as others, so the first segment tells the gateway their host.
    "ANTHROPIC_BEDROCK_MANTLE_BASE_URL": "{gateway}/bedrock-mantle/anthropic",
    "AWS_BEDROCK_BASE_URL": "{gateway}/bedrock-mantle/openai/v1",
    "ANTHROPIC_AWS_BASE_URL": "{gateway}/aws-external-anthropic",
    "ANTHROPIC_GOOGLE_CLOUD_BASE_URL": "{gateway}/claude.googleapis.com",
    "AWS_ENDPOINT_URL_BEDROCK_AGENT_RUNTIME": "{gateway}",
    "CO_API_URL": "{gateway}",
    "CO_API_KEY": "{key}",
    "COHERE_API_KEY": "{key}",
    # LiteLLM reads this one. Voyage's own SDK reads none, and must be given it as `base_url`.
    "VOYAGE_API_BASE": "{gateway}/v1",
    "VOYAGE_API_KEY": "{key}",
    # An SDK that lacks credentials must not fetch the machine's own.
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
}
# What frameworks read in place of a provider's own variable. They are set only for an agent that needs
# them, as others give them another meaning: with OPENAI_API_BASE, LangChain refuses an Azure deployment.
OTHER_SPELLINGS = {
    "api.openai.com": {"OPENAI_API_BASE": "{gateway}/v1"},
    "api.anthropic.com": {"ANTHROPIC_API_BASE": "{gateway}", "ANTHROPIC_API_URL": "{gateway}"},
    "generativelanguage.googleapis.com": {"GEMINI_API_BASE": "{gateway}/v1beta"},
}
_PROXY = {"HTTPS_PROXY": "{gateway}", "HTTP_PROXY": "{gateway}", "NO_PROXY": "127.0.0.1,localhost,::1"}

# Tools that look for their installs under HOME, and the variable that tells each where else to look.
_TOOL_HOMES = {
    "PYENV_ROOT": ".pyenv",
    "NVM_DIR": ".nvm",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "VOLTA_HOME": ".volta",
    "RBENV_ROOT": ".rbenv",
    "RUSTUP_HOME": ".rustup",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
    "UV_TOOL_DIR": ".local/share/uv/tools",
}
_INHERITED = (
    *("JAVA_HOME", "GOROOT", "DOTNET_ROOT", "LD_LIBRARY_PATH"),
    # The clouds' SDKs make their paths and signatures of these, and none is a secret.
    *("AWS_REGION", "AWS_DEFAULT_REGION", "CLOUD_ML_REGION", "ANTHROPIC_VERTEX_PROJECT_ID"),
    *("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION", "OPENAI_API_VERSION"),
    *("ANTHROPIC_AWS_WORKSPACE_ID", "ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID"),
    *("ANTHROPIC_GOOGLE_CLOUD_PROJECT", "ANTHROPIC_GOOGLE_CLOUD_LOCATION"),
)
_RUNTIMES = ("python3", "node", "ruby")


def without_provider_keys(environ: Mapping[str, str], key_env: str | None = None) -> dict[str, str]:
    """Also drops a variable of any other name that carries one of those keys."""
    named = {name for name in environ if name == key_env or PROVIDER_KEY.fullmatch(name)}
    keys = [environ[name] for name in named if len(environ[name]) >= SHORTEST_SECRET]
    return {n: v for n, v in environ.items() if n not in named and not any(key in v for key in keys)}


def gateway_variables(environ: Mapping[str, str]) -> dict[str, str]:
    # Only where the user has one. A client with a key needs no boto3, but only a signature names its region.
    return GATEWAY | ({"ANTHROPIC_AWS_API_KEY": "{key}"} if environ.get("ANTHROPIC_AWS_API_KEY") else {})


def other_spellings(dialled: Iterable[str], own: Mapping[str, str]) -> dict[str, str]:
    """The variables still to try for an agent that dialled these `HOST:PORT`s and has set its `own`."""
    tables = (OTHER_SPELLINGS.get(address.partition(":")[0], {}) for address in dialled)
    return {name: value for table in tables for name, value in table.items() if name not in own}


def proxy_variables(own: Iterable[str]) -> dict[str, str]:
    """Sends attempts to dial out to the gateway, in both spellings, unless the version sets either."""
    taken = {name.upper() for name in own}
    return {n: v for name, v in _PROXY.items() if name not in taken for n in (name, name.lower())}


def tool_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """What keeps the user's installed programs working once HOME is somewhere else."""
    home = Path.home()
    places = {name: environ.get(name) or str(home / usual) for name, usual in _TOOL_HOMES.items()}
    found = {name: place for name, place in places.items() if os.access(place, os.X_OK)}
    user_base = Path(environ.get("PYTHONUSERBASE") or home / ".local")
    if any(user_base.glob("lib/python*")):
        found["PYTHONUSERBASE"] = str(user_base)
    return found | {name: environ[name] for name in _INHERITED if name in environ}


def search_path(environ: Mapping[str, str], project: Path, program: str) -> list[str]:
    """The user's PATH, with what each version manager selects for `project` ahead of its shims.

    A shim reads its choice from HOME or the current folder, and a trial has neither of the user's.
    cacheeval's own interpreter comes last, so that `python` always exists.
    """
    path = environ.get("PATH", os.defpath)
    folders: list[str] = []
    for folder in (Path(entry).absolute() for entry in path.split(os.pathsep) if entry):
        if folder.name == "shims" and (manager := _manager(folder, path)):
            shimmed = (name for name in (*_RUNTIMES, program) if "/" not in name and (folder / name).exists())
            folders += filter(None, (_selected(manager, name, project, path) for name in shimmed))
        folders.append(str(folder))
    return list(dict.fromkeys([*folders, str(Path(sys.executable).parent)]))


def _manager(shims: Path, path: str) -> str | None:
    name = shims.parent.name.lstrip(".")
    if name not in ("pyenv", "rbenv", "nodenv", "asdf", "mise"):
        return None
    return which(name, path=os.pathsep.join([path, str(shims.parent / "bin"), str(shims.parent / "libexec")]))


def answer_of(words: Sequence[str], cwd: Path, env: Mapping[str, str], seconds: float) -> str:
    """What one of the user's own tools prints. Empty if it fails."""
    try:
        done = subprocess.run(
            words,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=seconds,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return os.fsdecode(done.stdout.strip())


@cache
def _selected(manager: str, program: str, project: Path, path: str) -> str | None:
    env = without_provider_keys(os.environ) | {"PATH": path}
    folder = str(Path(answer_of([manager, "which", program], project, env, 20)).parent)
    # The choice may be "system", whose folder must keep its place on PATH.
    return folder if folder.startswith("/") and folder not in path.split(os.pathsep) else None
