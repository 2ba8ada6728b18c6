from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from cacheeval.core.transcript import SCENARIO, Task
from cacheeval.core.trial import Trial
from cacheeval.judging.priming import primers_of


def chained(customers, first_round, repeats=(), scenario=None):
    tasks = {
        str(n): Task(
            name=str(n), prompt="Go.", vars={"customer": name}, type=SCENARIO if n == scenario else "task"
        )
        for n, name in enumerate(customers)
    }
    names = [str(n % len(tasks)) for n in (*range(first_round), *repeats)]
    trials = [Trial(str(number), "new", name, pair=number) for number, name in enumerate(names)]
    return tasks, trials, primers_of(trials, first_round, tasks)


@given(st.lists(st.sampled_from("abc"), min_size=2, max_size=8), st.lists(st.integers(0, 7), max_size=20))
def test_another_task_and_where_there_is_one_another_customer_comes_before_each_trial(customers, repeats):
    tasks, trials, primers = chained(customers, 21, repeats)
    for trial in trials:
        assert primers[trial.tag]
        for primer in primers[trial.tag]:
            assert primer.task != trial.task
            assert (tasks[primer.task].vars != tasks[trial.task].vars) == (len(set(customers)) > 1)
    assert chained(customers, 21)[2].items() <= primers.items()


def test_no_trial_primes_many_even_while_one_task_is_played_again_and_again():
    _, _, primers = chained("aaa", 21, [0] * 14)
    assert max(Counter(first for first, *_ in primers.values()).values()) <= 3


def test_a_scenario_primes_nothing():
    _, _, primers = chained("aaa", 21, scenario=2)
    assert {primer.task for own in primers.values() for primer in own} == {"0", "1"}


def test_with_no_customer_named_a_trial_follows_one_that_sent_other_values():
    """Cases are often grouped by who asks, and a neighbour would share that person's prefix."""
    values = ({"holder": str(n // 25), "order": str(n), "plan": "basic"} for n in range(75))
    tasks = {str(n): Task(name=str(n), prompt="Go.", vars=own) for n, own in enumerate(values)}
    trials = [Trial(name, "new", name, pair=int(name)) for name in tasks]
    primers = primers_of(trials, len(trials), tasks, ["holder", "order", "plan"])
    assert all(int(first.task) // 25 != int(tag) // 25 for tag, own in primers.items() for first in own)
    assert len(primers) == 75
