"""What the cap counts where the true figure cannot be known: never less than the provider can bill."""

from cacheeval.core.prompt import Prompt
from cacheeval.core.usage import Rates, Usage

UNLISTED = Rates(15, 75)
"""For a model with no price. About one listed model in a hundred is dearer."""
ENGINES = ("llama.cpp", "vllm", "sglang")
"""On these a model with no price costs nothing. Any other address, loopback too, may be a proxy."""
PRICE_IT = "Add it under `prices`, name your own engine with --host, or give --soft-cap"
_DEAREST_WRITE = 2.5
_HIDDEN_TOKENS = 4000
"""The instructions that a provider puts in front of a prompt."""
_IMAGE_TOKENS = 50_000
"""The largest image takes a little less on gpt-4o-mini, and far less elsewhere."""
_MILLION = 1_000_000


def most_input(prompt: Prompt, window: int) -> int:
    """No token is shorter than a byte. A file's pages and seconds do not show in its bytes or its address."""
    written, attached = _HIDDEN_TOKENS, window if prompt.partial else 0
    for block in prompt.blocks:
        text = block.text
        # The estimate covers the framing, and sealed content for which the text only stands.
        written += block.tokens + (len(text) if text.isascii() else len(text.encode(errors="replace")))
        if block.kind == "media":
            attached += _IMAGE_TOKENS if text.startswith("[image") else window
    return max(written, min(window, written + attached))


def has_recording(prompt: Prompt) -> bool:
    """Sound and video have rates of their own."""
    return any(b.kind == "media" and b.text.startswith(("[audio", "[video")) for b in prompt.blocks)


def at_most(usage: Usage, rates: Rates) -> float:
    """The dollars, from the rates of plain input and output alone. An hour's storage counts as input."""
    tokens = usage.total + (_DEAREST_WRITE - 1) * usage.written + usage.stored_token_hours
    return (tokens * rates.input + (usage.output or 0) * rates.output) / _MILLION
