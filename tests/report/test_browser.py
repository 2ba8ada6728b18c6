"""The HTML report in a real Chromium."""

import shutil

import pytest
from msgspec.structs import replace

from cacheeval.core.findings import BlockSpan
from cacheeval.report import charts, html
from support import reports
from support.reports import SAMPLES

playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")


@pytest.fixture(scope="module")
def tab():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium).new_page(offline=True)


@pytest.fixture
def show(tab, tmp_path_factory):
    def opened(report, width=1100, scheme="light"):
        path = tmp_path_factory.mktemp("page") / "report.html"
        path.write_text(html.render(report), encoding="utf-8")
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(color_scheme=scheme)
        tab.goto(path.as_uri())
        return tab

    return opened


def test_the_page_loads_nothing_else_and_runs_no_name(tab, show):
    events = []
    tab.on("request", lambda request: events.append(request.url))
    tab.on("console", lambda message: events.append(message.text))
    page = show(reports.named("<img src=x onerror=console.log(1)>"))
    assert events == [page.url]
    assert "<img src=x" in page.locator(".task summary").first.inner_text()


@pytest.mark.parametrize("sample", [*SAMPLES, "long names"])
def test_a_phone_never_scrolls_sideways(show, sample):
    page = show(SAMPLES[sample]() if sample in SAMPLES else reports.named("w" * 300), width=360)
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate(
        "[...document.querySelectorAll('section')].every(s => s.scrollWidth <= s.clientWidth)"
    )


def test_the_page_follows_the_readers_colour_scheme(show):
    def brightness(scheme):
        colour = show(reports.passing(), scheme=scheme).evaluate(
            "getComputedStyle(document.body).backgroundColor"
        )
        return int(colour.removeprefix("rgb(").split(",")[0])

    assert brightness("dark") < 50 < 200 < brightness("light")


def test_clicks_lead_from_a_finding_to_a_task_to_where_reuse_ends(show):
    page = show(reports.regressing())
    task = page.locator(".task", has_text="unused-name")
    call = task.locator(".call").first
    assert not call.is_visible()
    page.get_by_role("link", name="unused-name").click()
    call.locator("summary").click()
    ends = [block.inner_text().splitlines()[0].strip() for block in call.locator(".map .end").all()]
    assert ends == ["messages[0]", "▼ system[0]"]
    task.locator("> summary").click()
    assert not call.is_visible()


def test_bars_are_to_scale_and_the_break_sits_where_reading_stops(show):
    old, new = show(reports.regressing()).locator(".call").first.locator(".bar").all()
    old_read, new_read = (bar.locator(".read").bounding_box() for bar in (old, new))
    assert new_read["width"] / old_read["width"] == pytest.approx(1200 / 20_200, rel=0.03)
    assert old.locator(".break").count() == 0
    assert new.locator(".break").bounding_box()["x"] == pytest.approx(
        new_read["x"] + new_read["width"], abs=2
    )


def test_only_measured_runs_draw_ttft(show):
    page = show(reports.inconclusive())
    cold, _, warm, _ = (mark.bounding_box()["x"] for mark in page.locator("#ttft .p95").all())
    assert cold > warm
    assert show(reports.passing()).locator("#ttft").count() == 0


def test_a_side_call_does_not_shift_the_rows_after_it():
    old = reports.make_calls("warm")
    side_call = replace(old[0], step="")
    rows = charts.side_by_side(old, (old[0], side_call, *old[1:]))
    assert rows == [(old[0], old[0]), (None, side_call), *zip(old[1:], old[1:], strict=True)]


@pytest.mark.parametrize(
    ("where", "marked"),
    [
        ("system[0], character 14", ["system[0]"]),
        ("tools[1]", ["tools[0-5]"]),
        ("messages[9].content[0], character 3", ["messages[2-9]"]),
        ("messages[9].content[1]", ["messages[9-10]"]),
        ("messages[10]", ["messages[9-10]"]),
        ("reasoning.effort", []),
    ],
)
def test_the_map_marks_the_block_that_holds_the_break(where, marked):
    paths = ["tools[0] to tools[5]", "system[0]", "messages[2].content[0] to messages[9].content[0]"]
    paths.append("messages[9].content[1] to messages[10].content[0]")
    blocks = tuple(BlockSpan("messages", path, 10) for path in paths)
    call = replace(reports.make_calls("cold")[0], where=where, blocks=blocks)
    assert [chip.path for chip in charts.prompt_map(call) if chip.holds_break] == marked
