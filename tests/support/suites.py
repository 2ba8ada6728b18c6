"""Small suites on disk."""

from textwrap import dedent

import pytest

from cacheeval.core.errors import InputError
from cacheeval.suite.load import load_suite


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
    return folder


def load(cwd, suite="", task="prompt: Fix it.", **more):
    write(cwd / "mine", {"suite.yaml": suite, "tasks/one/task.yaml": task} | more)
    return load_suite("mine", cwd)


def refusal(function, *arguments, **keywords):
    with pytest.raises(InputError) as caught:
        function(*arguments, **keywords)
    return caught.value
