# The bundled agent on small repositories whose CI fails.
# Choose its API with AGENT_SDK=anthropic (the default), openai, openai-chat or gemini.
old: v1
new: v2

env: {PYTHON: "{python}"}
sandbox: {pass_env: [AGENT_SDK, AGENT_MODEL]}

versions:
  v1:
    root: agent
    command: "{python} {root}/agent.py --inbox {inbox} -- {prompt}"
    commands:
      resume: "{python} {root}/agent.py --inbox {inbox} --resume -- {prompt}"
      plan: "{python} {root}/agent.py --inbox {inbox} --resume --plan -- {prompt}"
      image: "{python} {root}/agent.py --inbox {inbox} --resume --image {image} -- {prompt}"
      handoff: "{python} {root}/agent.py --inbox {inbox} --resume --model small -- {prompt}"

  # A harmless release: one rule is reworded.
  v2: {like: v1, env: {AGENT_RULES: rules-v2.md}}

  # The rest break the cache. Each is a class in agent/mistakes.py.
  timestamp:
    root: agent
    env: {AGENT_MISTAKE: timestamp}
    command: "{python} {root}/mistakes.py --inbox {inbox} -- {prompt}"
    commands:
      resume: "{python} {root}/mistakes.py --inbox {inbox} --resume -- {prompt}"
      plan: "{python} {root}/mistakes.py --inbox {inbox} --resume --plan -- {prompt}"
      image: "{python} {root}/mistakes.py --inbox {inbox} --resume --image {image} -- {prompt}"
      handoff: "{python} {root}/mistakes.py --inbox {inbox} --resume --model small -- {prompt}"
  tool-order: {like: timestamp, env: {AGENT_MISTAKE: tool-order}}
  plan-swaps-tools: {like: timestamp, env: {AGENT_MISTAKE: plan-swaps-tools}}
  tools-grow: {like: timestamp, env: {AGENT_MISTAKE: tools-grow}}
  model-switch: {like: timestamp, env: {AGENT_MISTAKE: model-switch}}
  separate-summariser: {like: timestamp, env: {AGENT_MISTAKE: separate-summariser}}
  memory-in-middle: {like: timestamp, env: {AGENT_MISTAKE: memory-in-middle}}
