"""The Compare and Recover tabs."""

import io

import numpy as np
import pandas as pd
from playwright.sync_api import expect
from scipy.special import expit


def add_candidate_model(app, text):
    """Add a model name or formula to the candidate models."""
    with app.expect_redraw():
        app.get_control("Candidate models").fill(text)
        app.page.keyboard.press("Enter")


def test_candidate_models_are_suggested_added_tested_and_rejected(app):
    app.load_sample("murdock")
    app.open_tab("Compare")
    with app.expect_redraw():
        app.click_button("+ Power law")
    app.expect_text(".scores-card h3", "AIC favours exponential, by 7.4 over power.")
    assert len(app.get_traces("models-overlaid", "model")) == 2
    add_candidate_model(app, "a*exp(-b*x) + c with c >= 0")
    app.expect_text(".ratios-card", "c is on a bound")
    app.expect_text(".ratios-card tbody", ".015")
    add_candidate_model(app, "<img src=x> + a")
    app.expect_text(".contest .contest-notes", "<img src=x> + a is not compared.")
    with app.expect_redraw():
        app.click_button("Remove it")
    expect(app.page.locator(".contest .finding")).to_have_count(0)
    app.click_label("SSE")
    app.expect_text(".sidebar", "Choose maximum likelihood.")
    expect(app.get_control("Candidate models")).to_be_editable()


def test_comparison_warns_when_averaging_changes_best_model(app):
    delays = np.arange(11)
    correct = np.round(5000 * expit([3 * 0.8**delays, 3.2 * 0.4**delays])).ravel()
    frame = pd.DataFrame({"participant": np.repeat(["A", "B"], 11), "delay": [*delays] * 2, "correct": correct})
    with app.expect_redraw():
        app.upload_file("two.csv", frame.assign(trials=5000).to_csv(index=False))
    app.open_tab("Compare")
    add_candidate_model(app, "retention")
    add_candidate_model(app, "power")
    app.expect_text(
        ".contest .contest-notes", "averaged data AIC favours power, but among individuals it favours retention"
    )
    app.expect_text(".votes-card", "2 (100%)")
    with app.expect_redraw():
        app.click_label("Pooled")
    app.expect_text(".scores-card h3", "Pooled: AIC favours power")


def test_recovery_error_falls_with_trial_count_and_invalid_range_is_reported(app):
    def compute_recovery_error():
        """Return the SD of the recovered minus the true values."""
        (points, _) = app.get_traces("recovery-main", "recovered")
        return np.std(np.subtract(points["y"], points["x"]))

    app.open_tab("Recover")
    initial_error = compute_recovery_error()
    for _ in range(2):
        with app.expect_redraw():
            app.page.get_by_role("slider", name="Trials a participant").press("ArrowRight")
    app.expect_text(".recovery-text-card h3", "with 8,800 trials each")
    assert 0.4 < compute_recovery_error() / initial_error < 0.6
    app.fill_input("True gamma", "0.5:2")
    app.expect_text(".recovery .contest-bar", "must be within its bounds")
    script = "header => getComputedStyle(header, '::after').content"
    assert app.page.locator(".recovery-main-card > header").evaluate(script) == '"Out of date"'
    with app.expect_redraw():
        app.fill_input("True gamma", "0.5:0.7")
    app.expect_text(".recovery-text-card", "0.5 to 0.7")


def test_simulated_design_can_be_downloaded_and_fitted(app):
    app.open_tab("Recover")
    with app.expect_redraw():
        app.click_label("Simulate")
    with app.expect_redraw():
        app.fill_input("Design", "delay_weeks = 0:6 by 2; trials = 1000000")
    with app.expect_redraw():
        app.fill_input("True r", "1.5")
    with app.page.expect_download() as download:
        app.click_button("Download as CSV")
    data = pd.read_csv(io.BytesIO(download.value.path().read_bytes()))
    assert list(data.delay_weeks) == [0, 2, 4, 6]
    app.click_button("Fit these data")
    app.expect_text("#dropzone", "simulated.csv")
    app.expect_statistic("r", "1.50")


def test_model_recovery_and_predictive_check_are_displayed(app):
    app.load_sample("murdock")
    app.open_tab("Recover")
    with app.expect_redraw():
        app.click_label("Model recovery")
    with app.expect_redraw():
        app.page.locator(".recovery").get_by_role("button", name="+ Power law").click()
    (matrix,) = app.get_traces("recovery-main", "shares")
    assert min(np.diagonal(matrix["z"])) > 0.8
    with app.expect_redraw():
        app.click_label("Predictive check")
    app.expect_text(".recovery-text-card h3", "of 6 points lie outside")
