"""The search, against oracles that are plain functions. A line is a number."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cacheeval.culprit.search import NoLineError, Patience, lines_in, smallest_revert


def search(count, oracle, patience=None, size=1, **options):
    groups = [[tuple(range(n * size, (n + 1) * size))] for n in range(count)]
    return sorted(lines_in(smallest_revert(groups, oracle, patience or Patience(), **options)))


def faulty(*faults, needs=(), asked=None):
    """Each of `needs` is a line and one that it cannot run without."""

    def oracle(reverted):
        if asked is not None:
            asked.append(reverted)
        if any(needed in reverted and user not in reverted for user, needed in needs):
            return "broken"
        return "fine" if reverted >= set(faults) else "worse"

    return oracle


def test_one_fault_in_200_hunks_takes_at_most_12_plays():
    for fault in range(200):
        assert search(200, faulty(fault, asked=(asked := []))) == [fault]
        assert len(asked) <= 12


def test_a_right_guess_is_only_confirmed_and_a_wrong_one_is_passed_over():
    assert search(200, faulty(77, asked=(asked := [])), guesses=[(77,)]) == [77]
    assert len(asked) == 3
    assert search(200, faulty(77), guesses=[(5,)]) == [77]


@given(st.data())
def test_every_fault_is_found_and_nothing_else_whatever_does_not_run(data):
    lines = data.draw(st.permutations(range(data.draw(st.integers(12, 60)))))
    faults = lines[: data.draw(st.integers(1, 3))]
    needs = [lines[3 + 2 * n : 5 + 2 * n] for n in range(data.draw(st.integers(0, 4)))]
    assert search(len(lines), faulty(*faults, needs=needs)) == sorted(faults)


def test_a_hunk_that_the_revert_cannot_run_without_comes_with_it():
    assert search(40, faulty(30, needs=[(7, 30)])) == [7, 30]


def test_of_a_fault_that_takes_two_hunks_one_is_enough():
    assert search(40, lambda reverted: "fine" if reverted & {9, 31} else "worse") in ([9], [31])


@pytest.mark.parametrize(
    ("oracle", "lines"),
    [
        (faulty(133), [133]),
        (faulty(111, 133), [111, 133]),
        (faulty(130, 131, 133), [130, 131, 132, 133]),
        (faulty(133, needs=[(134, 133)]), [133, 134]),
        (faulty(133, needs=[(132, 134)]), [133]),
    ],
)
def test_a_hunk_is_cut_down_to_its_lines(oracle, lines):
    assert search(5, oracle, size=50) == lines


@pytest.mark.parametrize(
    ("oracle", "why"),
    [(lambda _: "worse", "elsewhere"), (lambda _: "broken", "does_not_run"), (faulty(*range(30)), "spread")],
)
def test_with_no_line_it_says_why(oracle, why):
    with pytest.raises(NoLineError, match=why):
        search(40, oracle)


@pytest.mark.parametrize("rate", [0.2, 0.5, 0.8])
def test_a_fault_that_strikes_at_random_gives_no_wrong_line(rate):
    right = []
    for seed in range(100):
        rng = random.Random(seed)
        fault = rng.randrange(60)

        def oracle(reverted, fault=fault, rng=rng):
            return "fine" if fault in reverted or rng.random() > rate else "worse"

        try:
            found = search(60, oracle, Patience.after(round(20 * rate), 20))
        except NoLineError:
            found = None
        assert found in ([fault], None)
        right.append(bool(found))
    assert sum(right) >= 95


def test_a_guess_that_does_not_run_alone_is_tried_with_its_group():
    groups = [[(n,)] for n in range(100)] + [[(100,), (101,)]] + [[(n,)] for n in range(102, 200)]
    oracle = faulty(100, needs=[(101, 100)], asked=(asked := []))
    assert lines_in(smallest_revert(groups, oracle, Patience(), guesses=[(100,)])) == {100, 101}
    assert all(reverted <= {100, 101} for reverted in asked)
