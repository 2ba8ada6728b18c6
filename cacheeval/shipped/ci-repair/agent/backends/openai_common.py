"""What OpenAI's two APIs share."""

import re

import openai

from backends import RETRIES
from conversation import AgentError, Image, Json

# One key for everything that shares the prefix: conversations, resumes and forks.
CACHE_KEY = "ci-repair"


def connect() -> openai.OpenAI:
    try:
        return openai.OpenAI(max_retries=RETRIES)
    except openai.OpenAIError as error:
        raise AgentError(error) from error


def generation(model: str) -> tuple[int, int]:
    """(5, 6) for gpt-5.6-sol, and (0, 0) for a model that is not a GPT."""
    found = re.search(r"gpt-(\d+)(?:\.(\d+))?", model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def marker(model: str) -> Json:
    """For the end of the shared part.

    From GPT-5.6 the only automatic entry is at the end of the request, which serves the next step however
    wide it is, but no other conversation. Earlier models need no marker and refuse one.
    """
    return {"prompt_cache_breakpoint": {"mode": "explicit"}} if generation(model) >= (5, 6) else {}


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"
