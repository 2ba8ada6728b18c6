"""A repair agent on pydantic-ai: `with_pydantic_ai.py MODEL PROMPT`. A second start resumes."""

import sys

from pydantic_ai import Agent, ModelMessagesTypeAdapter
from pydantic_ai.models.anthropic import AnthropicModelSettings
from repair import HISTORY, INSTRUCTIONS, TOOLS

model, prompt = sys.argv[1:]
# Claude caches nothing unless asked.
settings = AnthropicModelSettings(anthropic_cache_instructions=True, anthropic_cache=True)
agent = Agent(model, instructions=INSTRUCTIONS, tools=TOOLS, model_settings=settings)

history = ModelMessagesTypeAdapter.validate_json(HISTORY.read_bytes()) if HISTORY.exists() else None
result = agent.run_sync(prompt, message_history=history)
HISTORY.write_bytes(result.all_messages_json())
print(result.output)
