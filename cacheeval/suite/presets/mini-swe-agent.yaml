release: 2.4.6
model: anthropic/claude-sonnet-4-6
setup: "{python} -m venv .venv && .venv/bin/pip install --quiet --no-compile mini-swe-agent=={release}"
command: "{root}/.venv/bin/mini -y --exit-immediately -m {model} -t {prompt}"
env:
  MSWEA_CONFIGURED: "true"
  MSWEA_COST_TRACKING: ignore_errors
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
tools:
  # It ends on this command, never on plain text.
  say: {tool: bash, arguments: {command: echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT}}
