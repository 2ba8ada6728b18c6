"""A real prefix cache with no key and no GPU: llama-server with SmolLM2, on loopback.

local_engine.py [ARGUMENTS]   set up, start, replay the local-engine suite with ARGUMENTS, stop
local_engine.py questions     the same with the local-questions suite, live; ARGUMENTS may follow
local_engine.py setup         only install the server and convert the model
local_engine.py serve         set up, start, print the address and wait for Ctrl-C

`scripts/engine --new timestamp --pairs 4` is enough to block; a pass takes more pairs, as times are noisy.
The model is too small to call a tool, so the local-engine suite is only for `replay`. All that is installed,
about 1.5 GB, goes in `.tools/`. Only llama.cpp's build 9222 on x86-64 Linux has been tested.
"""

import argparse
import contextlib
import http.client
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOOLS = HERE.parent / ".tools"
SERVER = TOOLS / "llama-server"
"""A link to the binary that setup chose."""
MODEL_NAME = "smollm2-135m-instruct"
MODEL = TOOLS / f"{MODEL_NAME}.gguf"

PACKAGE = "llama.cpp=9222=cpu*"
CHECKPOINT = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
START_SECONDS = 120

FLAGS = {
    "--alias": MODEL_NAME,
    # The model's own template drops tools without a word.
    "--chat-template-file": str(HERE / "chat_template.jinja"),
    "--ctx-size": "8192",
    "--parallel": "1",
    # Old and new take turns in the one slot, and the other's prefix waits in RAM.
    "--cache-ram": "1024",
    # Otherwise RAM is not searched when a prompt shares half of the one in the slot, which is then lost.
    "--slot-prompt-similarity": "0",
    # Halves the cost of reading a prompt, which is nearly all that replay asks for.
    "--flash-attn": "on",
}


class EngineError(Exception):
    pass


def is_set_up() -> bool:
    return SERVER.exists() and MODEL.exists()


def set_up(server: str | None = None) -> None:
    """Does only what is missing."""
    TOOLS.mkdir(exist_ok=True)
    if server or not SERVER.exists():
        binary = shutil.which(server) if server else shutil.which("llama-server") or _install_server()
        if not binary:
            raise EngineError(f"{server} is not a program")
        target = Path(binary).resolve()
        SERVER.unlink(missing_ok=True)
        SERVER.symlink_to(target)
    if not MODEL.exists():
        _build_model()


def _install_server() -> Path:
    if not shutil.which("micromamba"):
        raise EngineError("put micromamba or llama-server on PATH, or name a llama-server with --server")
    prefix = TOOLS / "llama.cpp"
    print(f"Installing {PACKAGE} in {prefix}", file=sys.stderr)
    command = ["micromamba", "create", "-qy", "-p", str(prefix), "--override-channels", "-c", "conda-forge"]
    if subprocess.run([*command, PACKAGE], stdout=sys.stderr).returncode:
        raise EngineError(f"micromamba could not install {PACKAGE}; name a llama-server with --server")
    return prefix / "bin" / "llama-server"


def _build_model() -> None:
    try:
        import convert_model
        from huggingface_hub import snapshot_download
    except ImportError as error:
        raise EngineError(f"{error}; run: pip install -e '.[engine]'") from error
    print(f"Downloading and converting {CHECKPOINT}", file=sys.stderr)
    # The model gets its name last, so an interrupted setup leaves nothing that looks finished.
    with tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
        snapshot_download(
            CHECKPOINT, revision=REVISION, allow_patterns=convert_model.FILES, local_dir=scratch
        )
        draft = Path(scratch, MODEL.name)
        convert_model.convert(Path(scratch), draft)
        draft.replace(MODEL)


@contextlib.contextmanager
def serving(*, port: int = 0, threads: int = 1) -> Iterator[str]:
    """Starts the server with an empty cache and gives its origin."""
    with socket.create_server(("127.0.0.1", port)) as probe:
        port = probe.getsockname()[1]
    flags = FLAGS | {"--model": MODEL, "--host": "127.0.0.1", "--port": port, "--threads": threads}
    command = [
        str(SERVER.resolve()),
        "--offline",
        "--no-ui",
        *(str(word) for f in flags.items() for word in f),
    ]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            if not _becomes_healthy(process, port):
                log.seek(0)
                raise EngineError(
                    f"llama-server did not start:\n{log.read()[-2000:].decode(errors='replace')}"
                )
            yield f"http://127.0.0.1:{port}"
        finally:
            # It holds nothing worth saving, and ignores SIGTERM in the middle of a prompt.
            process.kill()
            process.wait()


def _becomes_healthy(process: subprocess.Popen[bytes], port: int) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=5)
        with contextlib.suppress(OSError), contextlib.closing(connection):
            connection.request("GET", "/health")
            if connection.getresponse().status == 200:
                return True
        time.sleep(0.1)
    return False


def run_suite(origin: str, arguments: list[str]) -> int:
    suite, mode = HERE / "local-engine", "replay"
    if arguments[:1] == ["questions"]:
        suite, mode, arguments = HERE / "local-questions", "live", arguments[1:]
    command = [sys.executable, "-m", "cacheeval", "run", str(suite), "--mode", mode, "--upstream", origin]
    command.append("--measure-anyway")  # The engine is free, and its real cache is what this is for.
    # The server checks no key, so it is not shown a real one.
    keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), "local")
    with subprocess.Popen([*command, *arguments], env=os.environ | keys) as process:
        # cacheeval has agents to stop and a report to write. Ctrl-C reaches it from the terminal.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        return process.wait()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--server", default=os.environ.get("LLAMA_SERVER"), help="the llama-server to use")
    parser.add_argument("--port", type=int, default=0, help="default: a free one")
    parser.add_argument("--threads", type=int, default=1)
    options, arguments = parser.parse_known_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        set_up(options.server)
        if arguments == ["setup"]:
            return 0
        with serving(port=options.port, threads=options.threads) as origin:
            if arguments != ["serve"]:
                return run_suite(origin, arguments)
            print(origin, flush=True)
            signal.pause()
    except (EngineError, OSError, OverflowError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        pass
    return 130


if __name__ == "__main__":
    sys.exit(main())
