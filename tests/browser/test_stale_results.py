"""A drawing that stays on screen after an error is of the current data and of the last good settings."""

from playwright.sync_api import expect


def open_tab_with_error(app, title, name):
    app.page.get_by_role("tab", name=title).click()
    app.page.wait_for_selector(f"#results[data-tab={name}][data-status=error]")


def test_tab_of_previous_data_is_hidden_after_an_error(app):
    app.open_tab("Intervals")
    app.open_tab("Explore")
    app.load_sample("ebbinghaus")
    app.click_label("WSSE")
    app.expect_text("#status", "last good fit")
    expect(app.page.locator("#map")).to_be_visible()

    open_tab_with_error(app, "Intervals", "intervals")
    expect(app.page.locator(".comparison-card table")).to_be_hidden()
    expect(app.page.locator("#profiles")).to_be_hidden()
    expect(app.page.locator('[data-figure="b"]')).to_be_visible()

    with app.expect_redraw():
        app.click_label("SSE")
    expect(app.page.locator(".comparison-card table")).to_be_visible()
    app.expect_text(".comparison-card table", "0.825")


def test_headline_of_previous_data_is_hidden_if_new_data_give_no_fit(app):
    app.dispatch_event({"changes": {"data": ["ebbinghaus"]}})
    app.expect_text("#status", "No results yet")
    for selector in ('[data-figure="gamma"]', ".verdict", "#map", "#curve", "#player"):
        expect(app.page.locator(selector)).to_be_hidden()


def test_tab_from_before_the_last_good_fit_is_hidden_after_an_error(app):
    app.open_tab("Intervals")
    app.open_tab("Explore")
    with app.expect_redraw():
        app.click_label("WSSE")
    app.fill_input("Lower gamma", "0,5")
    app.expect_text("#status", "last good fit")
    open_tab_with_error(app, "Intervals", "intervals")
    expect(app.page.locator(".comparison-card table")).to_be_hidden()
    app.expect_statistic("wsse", "14.81")
