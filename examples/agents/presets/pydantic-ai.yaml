release: 2.85.0
model: anthropic:claude-sonnet-5-6
setup: "{python} -m venv .venv && .venv/bin/pip install --quiet --no-compile 'pydantic-ai-slim[anthropic]=={release}'"
command: "{root}/.venv/bin/python {suite}/with_pydantic_ai.py {model} {prompt}"
commands:
  resume: "{root}/.venv/bin/python {suite}/with_pydantic_ai.py {model} {prompt}"
