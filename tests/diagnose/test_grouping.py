import pickle

import pytest

from cacheeval.core.errors import InputError
from cacheeval.core.findings import Break, Excerpt
from cacheeval.diagnose import CAUSES, FindingTally, Sighting, explain, group_findings

TRIALS = {"old": 2, "new": 2}


def seen(version, cause="history-edited", where="messages[2].content[0], character 7", tokens=1000, **fields):
    fields.setdefault("lost_usd", tokens / 1000)
    return Sighting(version, "rounding", Break(cause, where, "it changes", tokens, **fields))


def test_repeats_are_one_finding_even_when_the_place_moves():
    sightings = [
        seen("new", where=f"messages[{at}].content[0], character {at}", tokens=1000 * at) for at in (2, 4)
    ]
    (finding,) = group_findings(sightings, trials=TRIALS, tasks_per_month=100)
    assert (finding.version, finding.calls, finding.lost_tokens, finding.tasks) == (
        "new",
        2,
        6000,
        ("rounding",),
    )
    assert (finding.lost_usd, finding.lost_usd_per_trial, finding.lost_usd_per_month) == (6, 3, 300)
    assert (finding.where, finding.fix) == (
        "messages[4].content[0], character 4",
        CAUSES["history-edited"].fix,
    )


def test_two_values_with_different_labels_are_two_findings():
    sightings = [
        seen("new", "dynamic-value", "system[0]", excerpt=Excerpt(label, "1", "2", ""))
        for label in ("Now: ", "Id: ")
    ]
    assert len(group_findings(sightings)) == 2


@pytest.mark.parametrize(
    ("new", "version"), [(10_000, "both"), (11_000, "both"), (100, "both"), (20_000, "new")]
)
def test_a_shared_finding_is_new_only_when_materially_worse(new, version):
    (finding,) = group_findings([seen("old", tokens=10_000), seen("new", tokens=new)], trials=TRIALS)
    assert (finding.version, finding.lost_tokens) == (version, new)


def test_versions_are_compared_per_trial():
    (finding,) = group_findings([seen("old"), *[seen("new")] * 4], trials={"old": 1, "new": 4})
    assert finding.version == "both"


def test_a_break_that_comes_out_from_behind_another_is_not_new():
    (finding,) = group_findings([seen("old", hidden=True), seen("new")], trials=TRIALS)
    assert (finding.version, finding.hidden) == ("both", False)


def test_findings_are_ranked_by_dollars_and_an_unknown_price_stays_unknown():
    sightings = [
        seen(None, "key-order", tokens=9000, lost_usd=0.1),
        seen(None, "unknown", lost_usd=None),
        seen(None, "unknown"),
        seen(None, "tool-order", lost_usd=0.5),
    ]
    ranked = [(each.cause, each.version, each.lost_usd) for each in group_findings(sightings)]
    assert ranked == [("tool-order", None, 0.5), ("key-order", None, 0.1), ("unknown", None, None)]


def test_tallies_from_other_processes_merge():
    first, second = FindingTally(), FindingTally()
    first.add(seen(None))
    second.add(seen(None, tokens=500))
    first.merge(pickle.loads(pickle.dumps(second)))
    assert first.findings() == group_findings([seen(None), seen(None, tokens=500)])


def test_endless_distinct_places_take_bounded_room_and_lose_no_tokens():
    findings = group_findings(seen(None, "parameter-changed", f"setting{number}") for number in range(5000))
    assert len(findings) <= 2001
    assert sum(each.lost_tokens for each in findings) == 5_000_000


def test_every_cause_has_a_page():
    assert len(CAUSES) == 32
    for name, cause in CAUSES.items():
        assert explain(name).startswith(
            f"# {name}\n\n{cause.summary}\n\n**Fix:** {cause.fix}\n\n## What it finds"
        )


@pytest.mark.parametrize(
    ("name", "hint"), [("tool-oder", "Did you mean tool-order"), ("../text", "lists them")]
)
def test_an_unknown_cause_is_bad_input(name, hint):
    with pytest.raises(InputError, match=hint):
        explain(name)
