import io
import math

import pytest
from msgspec.structs import replace
from rich.console import Console

from cacheeval.core.findings import Alternative
from cacheeval.core.thresholds import Limit
from cacheeval.report import markdown, numbers, terminal
from support import reports
from support.reports import SAMPLES, make_report, make_trials, on_terminal


def first_screen(report):
    return markdown.render(report).partition("<details>")[0]


def with_new(report, **fields):
    return replace(report, about=report.about | {"new": replace(report.about["new"], **fields)})


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (0, "$0"),
        (0.0000412, "$0.0000412"),
        (0.09999, "$0.100"),
        (0.459, "$0.459"),
        (1.47, "$1.47"),
        (2578.9, "$2,579"),
    ],
)
def test_small_amounts_keep_their_digits(value, written):
    assert numbers.usd(value) == written


@pytest.mark.parametrize("write", [numbers.usd, numbers.rate, numbers.count, numbers.seconds])
@pytest.mark.parametrize("value", [None, math.nan, math.inf])
def test_unknown_is_never_zero(write, value):
    assert write(value) == "unknown"


def test_a_threshold_shows_its_direction_and_bounds():
    assert numbers.threshold("token_hit_rate", Limit(0.025, floor=0.8)) == "-2.5 pt, min 80.0%"
    assert numbers.threshold("ttft_p95", Limit(0.3, relative=True, ceiling=1500)) == "+30%, max 1,500 ms"
    assert numbers.threshold("lost_reuse", Limit()) == "off"


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("simulate", "simulated"),
        ("replay", "measured"),
        ("live", "measured"),
        ("audit", "unpaired production"),
    ],
)
def test_the_heading_says_what_kind_of_figures_follow(mode, kind):
    assert f"({kind}" in markdown.render(replace(reports.passing(), mode=mode)).splitlines()[0]


def test_no_success_differs_from_an_unknown_price():
    failed = [replace(trial, success=trial.side == "old") for trial in make_trials()]
    assert "| Cost per success | $0.0933 | no success |" in first_screen(make_report(failed, "regress", "x"))
    report = reports.passing()
    unpriced = replace(report, checks=(replace(report.checks[3], new=None, change=None),))
    assert "| Cost per success | $0.0933 | unknown |" in first_screen(unpriced)


def test_the_prefix_is_called_intact_only_when_lost_reuse_is_known_and_did_not_rise():
    more_input = reports.passing()
    assert "The prefix is intact" in first_screen(more_input)
    assert "intact" not in first_screen(reports.regressing())
    assert "intact" not in first_screen(make_report(make_trials(), "pass", "x"))

    def with_loss(loss):
        versions = {
            side: type(states)(*(replace(m, lost_reuse=loss) for m in (states.all, states.cold, states.warm)))
            for side, states in more_input.versions.items()
        }
        return first_screen(replace(more_input, versions=versions))

    assert "prefix" not in with_loss(None)
    assert "No new break in the prefix" in with_loss(0.3)


def test_a_new_finding_leads_even_when_an_existing_one_costs_more():
    dear = replace(reports.EXISTING, lost_usd=99.0)
    text = on_terminal(replace(reports.regressing(), findings=(dear, reports.FIXED, reports.TIMESTAMP)))
    assert text.index("(new)") < text.index("(existing, not blocking)") < text.index("(fixed)")


def test_a_hidden_finding_without_a_price_says_both():
    hidden = replace(reports.TIMESTAMP, hidden=True, lost_usd=None)
    expected = "Once the break before it is fixed, loses 448,500 tokens in 21 calls, at an unknown price."
    assert expected in first_screen(replace(reports.regressing(), findings=(hidden,)))


def test_caching_that_cannot_pay_differs_from_caching_that_is_broken():
    def said(actual, fixed):
        costs = {"actual": actual, "breaks fixed": fixed, "no cache": 1.0}
        ways = tuple(Alternative(way, 0.0, cost) for way, cost in costs.items())
        return first_screen(with_new(reports.passing(), alternatives=ways))

    assert "**Caching does not pay:**" in said(1.25, 1.25)
    assert "**Caching does not pay as it stands:**" in said(1.25, 0.3)
    assert "does not pay" not in said(0.4, 0.3)


def test_a_nearly_full_context_reaches_the_first_screen():
    assert "fills 95.0%" in first_screen(with_new(reports.passing(), peak_context_tokens=190_000))


def test_a_collapse_in_one_task_type_reaches_the_first_screen():
    report = reports.passing()
    scoped = replace(report.checks[1], scope="type lint", outcome="regress")
    text = first_screen(
        replace(report, checks=(*report.checks, scoped, replace(report.checks[1], scope="type ok")))
    )
    assert "Token hit rate, warm, type `lint`" in text
    assert "`ok`" not in text


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_ci_log_gets_80_columns_without_styles(sample):
    text = on_terminal(SAMPLES[sample](), verbose=True)
    assert max(map(len, text.splitlines())) <= 80
    assert "\x1b" not in text
    assert "…" not in text


def test_a_private_terminal_underlines_the_span_that_differs():
    console = Console(file=io.StringIO(), force_terminal=True, color_system="standard", width=80, _environ={})
    terminal.show_findings([reports.TIMESTAMP], console, private=True)
    assert "10:15:\x1b[1;4m08\x1b[0m" in console.file.getvalue()
    now, carets = on_terminal(reports.regressing(), private=True).partition("now:")[2].splitlines()[:2]
    assert f"  now:{now}"[carets.index("^") :].startswith("08")


def test_a_noisy_metric_with_no_detectable_size_is_not_passed_over():
    report = reports.inconclusive()
    blind = replace(report, checks=(replace(report.checks[0], detectable=None), report.checks[2]))
    assert "regression:** Token hit rate, cold unknown; Lost reuse +2.4 pt." in first_screen(blind)


def test_failed_trials_are_named_as_a_cause_of_a_lower_hit_rate():
    trials = [replace(t, success=False, calls=t.calls[:1]) if t.side == "new" else t for t in make_trials()]
    assert "so trials ended early, or" in first_screen(make_report(trials, "regress", "x"))


@pytest.mark.parametrize(("more_usd", "named"), [(0.03, False), (19.0, True), (None, True)])
def test_a_higher_cap_is_asked_for_only_where_more_pairs_may_not_fit_under_it(more_usd, named):
    report = SAMPLES["inconclusive"]()
    screen = first_screen(replace(report, spending=replace(report.spending, more_usd=more_usd)))
    assert ("--max-pairs" in screen, "--max-cost" in screen) == (True, named)


def test_a_clock_that_has_not_moved_is_shown_once():
    report = SAMPLES["regress"]()
    found = next(found for found in report.findings if found.excerpt)
    still = replace(
        found, detail="today's date changes", excerpt=replace(found.excerpt, was=found.excerpt.now)
    )
    shown = on_terminal(replace(report, findings=(still,)), private=True)
    assert (" now: " in shown, " was: " in shown, "Today's date" in shown) == (True, False, True)
