from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from cacheeval.core.transcript import Task
from cacheeval.judging.schedule import schedule


def plan(tasks, seed, pairs):
    return schedule([Task(f"t{n}", "") for n in range(tasks)], ["old", "new"], ["warm", "cold"], seed, pairs)


@given(st.integers(1, 13), st.integers(0, 99), st.integers(1, 100))
def test_any_length_of_schedule_is_balanced(tasks, seed, pairs):
    made = plan(tasks, seed, pairs)
    states, firsts = Counter(pair.state for pair in made), Counter((p.state, p.order[0]) for p in made)
    assert abs(states["warm"] - states["cold"]) <= 1
    assert all(abs(firsts[state, "old"] - firsts[state, "new"]) <= 1 for state in states)
    per_cell = Counter((pair.task.name, pair.state) for pair in made[: pairs // (2 * tasks) * 2 * tasks])
    assert len(set(per_cell.values())) <= 1


@given(st.integers(1, 13), st.integers(0, 99))
def test_a_longer_schedule_begins_with_the_shorter_one(tasks, seed):
    assert plan(tasks, seed, 96)[:24] == plan(tasks, seed, 24)
