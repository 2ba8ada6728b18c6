"""Judges seven pull requests against each service example, and prints each verdict and reason.

    tools/install_examples .tools/examples
    python benchmarks/service_examples.py .tools/examples FOLDER [EXAMPLE or PULL_REQUEST...]

Each is made in a repository of its own under FOLDER, where its output is kept. `live` asks a stand-in on
loopback. Two of them install packages. Exits 1 unless every verdict and reason is the expected one.
CACHEEVAL_SEARCH_SECONDS=0 leaves out the search for the line, which takes most of the time.
"""

import argparse
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import yaml

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.examples import AiSdk, Example, LangGraph
from support.project import QUICK, UNTIMED, Result
from support.provider import KEY as KEY
from support.shop_model import shop_provider

QUICK.clear()  # As many pairs as a user gets, and as long a search for the line.
QUICK["CACHEEVAL_SEARCH_SECONDS"] = os.environ.get("CACHEEVAL_SEARCH_SECONDS", "")

ABOUT_RETURNS = ("How long after delivery can unused items be returned?", "Can unused items be returned?")
OTHER_QUESTIONS = {
    "Where is my order A-1001?": "out for delivery",
    "Has A-1002 been sent yet?": "waiting for stock",
    "What became of A-1003?": "front desk",
    "Please look up A-9999.": "no such order",
    "Is return postage free?": "$6",
    "Can helmets be sent back?": "seal",
    "When is standard shipping free?": "$75",
    "What does express shipping cost?": "$14",
    "Are duties for Canada included?": "included",
    "When does a parcel count as lost?": "10 days",
    "What warranty do frames have?": "5 years",
    "For how long are motors and batteries covered?": "two years",
    "Do you accept PayPal?": "PayPal",
    "What does Club membership cost?": "$39",
    "Can I use more than one discount code?": "One discount code",
    "Does the support team work on weekdays?": "8:00 to 18:00",
}


def rewording(example: Example) -> Result:
    example.reword()
    return example.compare()


def customer_first(example: Example) -> Result:
    example.put_the_customer_first()
    return example.compare()


def doubled_prompt(example: Example) -> Result:
    file = example.folder / example.policy
    file.write_text(file.read_text() + more_rules(example))
    return example.compare()


def more_rules(example: Example) -> str:
    """As long as the policy, and no line of it."""
    lines = (example.folder / example.policy).read_text().splitlines()
    return "".join(f"\n{' '.join(reversed(line.split()))}" for line in lines)


def renamed_tool(example: Example) -> Result:
    example.edit(example.tools, "lookup", "find")
    return example.compare()


def other_provider(example: Example) -> Result:
    """Claude's marker after the policy is lost on the way, and this GPT needs one there too."""
    if isinstance(example, LangGraph):
        example.edit(example.agent, 'anthropic:claude-haiku-4-5"', 'openai:gpt-5-mini"')
        example.edit(
            example.agent, 'anthropic:claude-sonnet-5-6"', 'openai:gpt-6.2-sol", use_responses_api=True'
        )
        example.edit(example.agent, ", AnthropicPromptCachingMiddleware()", "")
        example.edit(example.agent, ', "cache_control": {"type": "ephemeral"}', "")
    else:
        npm_install(example, "@ai-sdk/openai@4.0.145")
        example.edit(
            example.agent, "{ anthropic } from '@ai-sdk/anthropic'", "{ openai } from '@ai-sdk/openai'"
        )
        example.edit(example.agent, "anthropic('claude-sonnet-5-6')", "openai('gpt-6.2-sol')")
    return example.compare()


def npm_install(example: Example, package: str) -> None:
    example.call(
        "npm",
        "install",
        "--offline=false",
        "--prefer-offline",
        "--save-exact",
        "-w",
        "packages/agent",
        package,
    )


def dependency(example: Example) -> Result:
    """Only the manifest and the lock file change. Both releases are committed beforehand."""
    texts = {"1.0.0": "\nSign as Spoke & Chain.", "2.0.0": more_rules(example)}
    (vendor := example.folder / "vendor").mkdir()
    if isinstance(example, LangGraph):
        releases = [write_wheel(vendor, *release) for release in texts.items()]
        example.edit(
            example.agent,
            "from langchain.agents import",
            "from house_style import STYLE\nfrom langchain.agents import",
        )
        example.edit(example.agent, ".read_text()", ".read_text() + STYLE")
        (example.folder / ".venv").unlink()
        cache = subprocess.check_output(["uv", "cache", "dir"], text=True).strip()
        example.env |= {"UV_CACHE_DIR": cache, "UV_COMPILE_BYTECODE": "1", "UV_PYTHON": sys.executable}
    else:
        releases = [write_tarball(vendor, *release) for release in texts.items()]
        example.edit(
            example.agent, "import { tools }", "import { style } from 'house-style';\nimport { tools }"
        )
        example.edit(example.agent, "'utf8')", "'utf8') + style")
    for release in releases:
        example.commit()
        if isinstance(example, LangGraph):
            example.call("uv", "add", f"vendor/{release.name}")
        else:
            npm_install(example, f"./vendor/{release.name}")
    return example.compare()


def write_wheel(folder: Path, version: str, text: str) -> Path:
    info = f"house_style-{version}.dist-info"
    with zipfile.ZipFile(file := folder / f"house_style-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("house_style.py", f"STYLE = {text!r}\n")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: house-style\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(
            f"{info}/RECORD", "".join(f"{name},,\n" for name in [*wheel.namelist(), f"{info}/RECORD"])
        )
    return file


def write_tarball(folder: Path, version: str, text: str) -> Path:
    files = {
        "package.json": json.dumps(
            {"name": "house-style", "version": version, "type": "module", "main": "index.js"}
        ),
        "index.js": f"export const style = {json.dumps(text)};\n",
        "index.d.ts": "export const style: string;\n",
    }
    with tarfile.open(file := folder / f"house-style-{version}.tgz", "w:gz") as tarball:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(content.encode())
            tarball.addfile(entry, io.BytesIO(content.encode()))
    return file


def commit_fifty_cases(example: Example) -> None:
    cases = {f"returns-{n}": (question, " 30 days", "c1") for n, question in enumerate(ABOUT_RETURNS)}
    for n, (question, answer) in enumerate(OTHER_QUESTIONS.items()):
        cases |= {f"other-{n}-{who}": (question, answer, who) for who in ("c1", "c2", "c3")}
    shutil.rmtree(tasks := example.folder / "suites/agent/tasks")
    for name, (question, answer, who) in cases.items():
        (tasks / name).mkdir(parents=True)
        task = {"prompt": question, "vars": {"customer": who}, "assert": [{"contains": answer}]}
        (tasks / name / "task.yaml").write_text(yaml.safe_dump(task))
    example.commit()


def two_wrong_answers(example: Example) -> Result:
    commit_fifty_cases(example)
    example.edit(example.policy, "within 30 days", "within 300 days")
    untimed = (f"--threshold={name}=off" for name in UNTIMED)
    with shop_provider() as provider:
        return example.compare("--mode", "live", "--upstream", provider.url, *untimed)


# The verdict, and a pattern for its reason.
EXPECTED = {
    rewording: ("pass", ""),
    customer_first: ("regress", r"Warm token hit rate fell.*dynamic-value"),
    dependency: ("regress", r"[Cc]ost per success.* rose"),
    renamed_tool: ("pass", ""),
    other_provider: ("regress", r"Warm token hit rate fell.*marker-missing"),
    doubled_prompt: ("regress", r"[Cc]ost per success.* rose"),
    two_wrong_answers: ("regress", r"returns-0.*returns-1"),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("installs", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("only", nargs="*")
    arguments = parser.parse_args()
    kinds = [kind for kind in (LangGraph, AiSdk) if kind.name in arguments.only] or [LangGraph, AiSdk]
    changes = [change for change in EXPECTED if change.__name__ in arguments.only] or EXPECTED
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # For uv.
    print("| pull request | example | verdict | reason | as expected |\n|---|---|---|---|---|")
    surprises = 0
    for change in changes:
        for kind in kinds:
            folder = arguments.folder.resolve() / f"{kind.name}-{change.__name__}"
            result = change(kind(folder, arguments.installs))
            folder.with_suffix(".txt").write_text(result.output)
            report = result.report or {"verdict": f"exit {result.status}", "reason": ""}
            verdict, reason = EXPECTED[change]
            right = report["verdict"] == verdict and re.search(reason, report["reason"])
            surprises += not right
            row = (change.__name__, kind.name, report["verdict"], report["reason"], "yes" if right else "no")
            print(f"| {' | '.join(row)} |", flush=True)
    return bool(surprises)


if __name__ == "__main__":
    sys.exit(main())
