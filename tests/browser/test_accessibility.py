"""Accessibility: axe-core reports no serious or critical violation on any tab or dialog."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from components.panels import PANELS

# Plot SVGs are excluded: each is one labelled figure, and its thousands of elements would dominate the scan time.
AXE_SCAN_SCRIPT = """async (within) => {
    const {violations} = await axe.run({include: [within], exclude: [".plot svg"]}, {resultTypes: ["violations"]});
    return violations.filter(({impact}) => ["serious", "critical"].includes(impact))
        .flatMap(({id, nodes}) => nodes.map((node) => [id, node.html.slice(0, 160), node.failureSummary]));
}"""


def find_violations(app, selector="body"):
    """Return [rule, HTML, summary] for each serious or critical violation inside `selector`."""
    if not app.page.evaluate("'axe' in window"):
        app.page.evaluate(Axe().axe_script)
    return app.page.evaluate(AXE_SCAN_SCRIPT, selector)


def test_scan_detects_unlabelled_button(app):
    app.page.evaluate("document.body.insertAdjacentHTML('beforeend', '<p id=probe><button></button></p>')")
    violations = find_violations(app, "#probe")
    app.page.evaluate("probe.remove()")
    assert [rule for rule, *_ in violations] == ["button-name"]


def test_tabs_have_no_violations(app):
    app.load_sample("two-groups")
    with app.expect_redraw():
        app.dispatch_event({"merge": {"rivals": ["power"]}})
    app.page.evaluate("document.querySelectorAll('details').forEach((section) => (section.open = true))")
    violations = {"Explore": find_violations(app)}
    for title in [panel.title for panel in PANELS.values() if panel.title][1:]:
        app.open_tab(title)
        if title == "Data":  # the grid fetches its rows afterwards
            expect(app.get_grid_cell(1, "c1").first).to_be_visible()
        violations[title] = find_violations(app, "#results")
    assert {title: tab_violations for title, tab_violations in violations.items() if tab_violations} == {}


@pytest.mark.parametrize("name", ["Samples", "Lessons", "Share", "Export"])
def test_dialog_has_no_violations(app, name):
    app.click_button(name)
    expect(app.page.get_by_role("dialog")).to_have_css("opacity", "1")
    app.wait_until_idle()
    assert find_violations(app, "[role=dialog], dialog[open]") == []


@pytest.mark.parametrize(
    ("color_scheme", "step", "expected_text"), [("light", 4, "First"), ("dark", 3, "Wald interval unreliable")]
)
def test_lesson_with_pin_has_no_violations(app, color_scheme, step, expected_text):
    app.page.emulate_media(color_scheme=color_scheme)
    app.click_button("Lessons")
    app.page.click("[data-lesson='05-linear']")
    app.page.click(f"[aria-label^='Step {step}']")
    app.expect_text("#results", expected_text)
    app.click_button("Pin this state")
    app.wait_until_idle()
    violations = find_violations(app)
    app.click_button("Remove pin 1")
    app.page.emulate_media(color_scheme="light")
    assert violations == []
