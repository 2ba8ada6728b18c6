"""What a request adds to its bill that neither its usage nor the price list shows."""

from collections.abc import Mapping
from typing import NamedTuple

from cacheeval.core.prompt import Prompt
from cacheeval.dialects.wire import Body, dig

_OPTIMIZED_LATENCY = 1.5
"""Bedrock's listed surcharges are about a quarter."""
_CLAUDE_CONTAINER_USD = 0.005
"""Five minutes of code execution, which is the least that is billed."""


class Surcharge(NamedTuple):
    times: float = 1.0
    usd: float = 0.0


def surcharge_of(prompt: Prompt, headers: Mapping[str, str], body: bytes) -> Surcharge:
    latency = headers.get("x-amzn-bedrock-performanceconfig-latency")
    if prompt.dialect == "bedrock-converse":
        latency = dig(Body(body).get("performanceConfig"), "latency")
    runs_code = any('"code_execution_20' in block.text for block in prompt.blocks if block.kind == "tool")
    return Surcharge(_OPTIMIZED_LATENCY if latency == "optimized" else 1.0, runs_code * _CLAUDE_CONTAINER_USD)
