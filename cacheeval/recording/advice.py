"""What to do about a trial that failed."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cacheeval.core.ci import in_ci
from cacheeval.core.trial import Trial
from cacheeval.dialects import provider_of
from cacheeval.processes.environment import other_spellings
from cacheeval.recording.lacks import hidden_settings, what_it_lacks
from cacheeval.store.runs import Plan
from cacheeval.suite.model import Suite, Version

_TAIL_LINES = 15
_NO_CONNECTION = re.compile(r"connect|resolv|getaddrinfo|unreachable|fetch failed", re.IGNORECASE)
_BASE_URLS = "ANTHROPIC_BASE_URL, OPENAI_BASE_URL and GOOGLE_GEMINI_BASE_URL"
_OWN_VARIABLE = (
    "If it has a setting of its own for the address, give that under the version's `env`, "
    'as in `LLM_URL: "{gateway}/v1"`; if the address is in its code, let the SDK read the variable.'
)


class Advice(NamedTuple):
    what: str
    fix: str = ""


def failure_lines(trial: Trial, output: str, plan: Plan, cwd: Path) -> Iterator[str]:
    what, fix = advise(trial, output, plan.suite, plan.versions[trial.side], cwd)
    yield f"The agent {what}."
    yield from end_of(output)
    if fix:
        yield f"Fix: {fix}"


def end_of(output: str) -> Iterator[str]:
    """The agent's output can hold prompt text, so a CI log gets none."""
    if not in_ci(os.environ) and (tail := output.strip().splitlines()[-_TAIL_LINES:]):
        yield "Its output ends:"
        yield from (f"  | {line}" for line in tail)


def own_cause(output: str, suite: Suite, version: Version, cwd: Path) -> str:
    """With its fix, where the output shows what the agent lacks in a trial."""
    return what_it_lacks(output, suite, version) or _relative_path_fix(output, cwd)


def advise(trial: Trial, output: str, suite: Suite, version: Version, cwd: Path) -> Advice:
    """A refused connection makes most agents crash, so the crash is the last thing to be blamed."""
    lacks = own_cause(output, suite, version, cwd)
    if trial.failure_kind == "not_started":
        fix = "Name a program that is on PATH, or give its path as {root}/PATH."
        return Advice(trial.ending, fix)
    if trial.failure_kind == "not_ready":
        fix = "It must listen on {port}, also given as $PORT. If it is slow, raise `limits.start_seconds`."
        return Advice(trial.ending, dialling_fix(trial) or lacks or fix)
    if "Read-only file system" in output or "EROFS" in output:
        return Advice(trial.ending or trial.failure, "Its own folder is read-only. It can write in {home}.")
    if trial.failure_kind == "no_session":
        return Advice(trial.ending, "Give `session` in `request` the place of the id, as in `session: $.id`.")
    is_reply = trial.failure_kind in ("bad_reply", "error_reply")
    if is_reply and (trial.calls or not (trial.dialled or trial.unserved)):
        fix = "Unless its log shows a fault of its own, check `path`, `body` and `answer` in `request`."
        return Advice(trial.ending, lacks or fix)
    if trial.calls and not (trial.unserved and trial.ending):
        return Advice(trial.failure, lacks or dialling_fix(trial))
    if trial.unserved:
        return Advice(
            f"asked the gateway for {', '.join(trial.unserved)}, which it does not serve",
            "It serves model calls: Messages, Chat Completions, Responses, Gemini and Bedrock. "
            "Turn that request off, or check that the agent does not add a path of its own to the base URL.",
        )
    if providers := [host for host in trial.dialled if provider_of(f"https://{host}")]:
        fix = _base_url_fix()
        if others := other_spellings(providers, version.env):
            fix += f" Some frameworks need `env: {json.dumps(others)}`."
        return Advice(f"ignores the base URL: it dialled {', '.join(providers)} itself", fix)
    if trial.dialled:
        return Advice(
            f"dialled {', '.join(trial.dialled)}, which was refused, and never reached the gateway",
            f"{dialling_fix(trial)} If that host is its model's, it ignores {_BASE_URLS}. {_OWN_VARIABLE}",
        )
    if trial.failure_kind == "wrong_key":
        fix = 'It must send the key in its environment. For a variable of its own, set `MY_KEY: "{key}"`.'
        return Advice("reached the gateway with a key of its own", fix)
    ending = trial.ending
    if lacks:
        return Advice(f"{ending or 'exited 0'} before its first call", lacks)
    # A service that ends has not yet been asked anything, so what it could not reach is no model.
    if not ending or (not version.serve and _NO_CONNECTION.search(output)):
        return Advice(
            f"{ending or 'exited 0'} with no call to the gateway: it ignores the base URL or asked no model",
            f"{_base_url_fix()} The prompt is in {{prompt}}, or else on standard input.",
        )
    usual = hidden_settings(suite, version) or (
        "If it works on your terminal, it may need a variable or a file that a trial lacks. "
        "In suite.yaml, `env` and `sandbox: {pass_env: [NAME], read: [PATH]}` give it those."
    )
    if trial.failure_kind == "timed_out":
        usual = "It must do one task and exit, not wait for a terminal or serve requests."
    return Advice(f"{ending} before its first call", usual)


def dialling_fix(trial: Trial) -> str:
    if not trial.dialled:
        return ""
    hosts = ", ".join(trial.dialled)
    return f"Only if it cannot work without {hosts}, set `sandbox: {{network: true}}` in suite.yaml."


def _base_url_fix() -> str:
    return f"cacheeval points it at the gateway with {_BASE_URLS}. {_OWN_VARIABLE}"


def _relative_path_fix(output: str, cwd: Path) -> str:
    """For an agent that opens its own files by relative paths."""
    # An interpreter that cannot find its script names it by the whole path.
    script = re.search(
        r"(?:can't open file|Cannot find module) '[^']*/workspace(?:-\d+)?/([^']{1,200})'", output[-4000:]
    )
    if script and (cwd / script[1]).exists():
        return f"It runs in the task's workspace, which lacks {script[1]}. Name that as {{root}}/{script[1]}."
    lines = re.findall(r".*(?:No such file|ENOENT).*", output[-4000:], re.IGNORECASE)
    names = (name for line in lines for name in re.findall(r"""['"]([\w.][\w./-]{0,200})['"]""", line))
    if name := next((name for name in names if (cwd / name).exists()), None):
        return (
            f"It runs in the task's workspace, which lacks {name}. Copy that into the task's repo/, or start "
            """it in its own folder: sh -c 'cd "$0" && exec "$@"' {root} COMMAND..."""
        )
    return ""
