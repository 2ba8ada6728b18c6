release: 0.30.0
model: gpt-6.2-sol
setup: "{python} -m venv .venv && .venv/bin/pip install --quiet --no-compile openai-agents=={release}"
command: "{root}/.venv/bin/python {suite}/with_openai_agents.py {model} {prompt}"
commands:
  resume: "{root}/.venv/bin/python {suite}/with_openai_agents.py {model} {prompt}"
env:
  OPENAI_AGENTS_DISABLE_TRACING: 1
