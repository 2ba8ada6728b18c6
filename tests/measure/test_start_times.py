"""A time that a service reads as it starts, against one that it reads for each request."""

import time

import pytest

from cacheeval.cache.rules import RuleBook
from cacheeval.core.exchange import Call
from cacheeval.core.forecast import Traffic
from cacheeval.core.prompt import Prompt, make_block
from cacheeval.core.usage import Usage
from cacheeval.diagnose import latent_clocks
from cacheeval.forecast.conversation import Conversation
from cacheeval.forecast.pauses import Pauses
from cacheeval.forecast.trace import trace
from cacheeval.measure.clock import Clocks, Served, fixed_at_start, on_virtual_clock, start_times

NOW = 1_798_890_121  # 2027-01-02 11:42:01 UTC
FORMS = ["Now: %Y-%m-%d %H:%M:%S", "Now: %Y-%m-%d %H:%M", "Started %H:%M:%S"]


def served(form, read):
    """Three instances, with three conversations each. `read` gives the time that one shows."""
    found = []
    for launched in (NOW, NOW + 2, NOW + 4):
        for began in (launched + 3, launched + 70, launched + 75):
            text = time.strftime(form, time.gmtime(read(launched, began))) + ". Be kind." * 900
            blocks = (make_block("system", "text", "system", "system[0]", text, 3000),)
            call = Call(
                "chat",
                "gpt-4o",
                prompt=Prompt("chat", "gpt-4o", blocks),
                at=began,
                step="0",
                usage=Usage(3000),
            )
            found.append(Served([call], began, (launched, launched + 3.5)))
    return found


def paced(each, clocks, start=0, instance=0):
    how = {"began": each.began, "service_start": each.service_start, "instance": instance}
    return on_virtual_clock(each.calls, [0], clocks, start=start, **how)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("delay", [1, 3], ids=["at import", "for the first request"])
def test_conversations_share_the_time_of_a_start(form, delay):
    conversations = served(form, lambda launched, _: launched + delay)
    clocks = Clocks(at_start=fixed_at_start(conversations))
    assert (
        len({paced(each, clocks, 61 * n)[0].prompt.blocks[0].text for n, each in enumerate(conversations)})
        == 1
    )


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("age", [0, 2], ids=["for each request", "in the background"])
def test_a_clock_that_is_read_again_is_no_start(form, age):
    assert not fixed_at_start(served(form, lambda _, began: began - age))


def test_fixed_text_that_matches_a_start_is_no_start():
    assert not fixed_at_start(served(FORMS[2], lambda *_: NOW + 1)[:3])


def test_each_instance_keeps_its_own_prefix_warm():
    first, *_ = conversations = served(FORMS[0], lambda launched, _: launched)
    clocks = Clocks(at_start=fixed_at_start(conversations))
    one, few = (
        trace(Conversation(paced(first, clocks), elsewhere=elsewhere), RuleBook(), Pauses(Traffic())).alive_s
        for elsewhere in ((), paced(first, clocks, instance=1))
    )
    assert one and few == {address: seconds / 3 for address, seconds in one.items()}
    [found] = latent_clocks(
        first.calls[0].prompt, first.began, start_times=lambda b: start_times(b, clocks, first.service_start)
    )
    assert "fixed when the service starts" in found.detail
    assert 0 < found.lost_tokens < 1000
