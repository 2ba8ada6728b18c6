"""A repair agent on openai-agents: `with_openai_agents.py MODEL PROMPT`. A second start resumes."""

import json
import sys

from agents import Agent, Runner, function_tool
from repair import HISTORY, INSTRUCTIONS, TOOLS

model, prompt = sys.argv[1:]
agent = Agent("repair", instructions=INSTRUCTIONS, model=model, tools=[function_tool(tool) for tool in TOOLS])

history = json.loads(HISTORY.read_text()) if HISTORY.exists() else []
# The default of ten turns is too few for a repair.
result = Runner.run_sync(agent, [*history, {"role": "user", "content": prompt}], max_turns=50)
HISTORY.write_text(json.dumps(result.to_input_list()))
print(result.final_output)
