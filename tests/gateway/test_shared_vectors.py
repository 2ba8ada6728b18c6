"""An index that a service builds in whichever task comes first."""

from cacheeval.core.exchange import Reply
from cacheeval.core.prompt import Prompt, make_block
from cacheeval.core.transcript import Task
from cacheeval.script.marks import Marks
from cacheeval.script.retrieval import Retrievals, as_recorded
from cacheeval.script.script import Script
from cacheeval.suite.model import Suite


def embedding(text):
    return Prompt(
        "embeddings", "e", (make_block("messages", "text", "user", "input", text, 5),), purpose="embed"
    )


def task(name, text, vector):
    return Task(name, "Go.", retrievals=(as_recorded(embedding(text), Reply("r", vectors=(vector,))),))


def test_a_task_gets_the_vectors_that_another_recorded_even_if_that_one_is_not_played():
    first, second = task("a", "Refunds take five days.", (1.0, 0.0)), task("b", "Where is it?", (0.0, 1.0))
    suite = Suite("s", ".", (first, second)).with_only([second])
    shared = Retrievals(suite.all_retrievals)
    script = Script((), Marks("00000010"), {}, reasons=False, task=second, others=shared)
    for text in ("Refunds take five days.", "Refunds take five working days."):
        assert script.cue(embedding(text)).reply.vectors == ((1.0, 0.0),)
