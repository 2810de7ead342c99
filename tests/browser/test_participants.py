"""The Participants tab, from an upload to a group comparison."""

import numpy as np
import pandas as pd
from playwright.sync_api import expect
from scipy import stats
from scipy.special import expit

import cogfit


def test_uploaded_study_shows_group_test_individual_fit_and_hierarchical_fit(app):
    rng = np.random.default_rng(3)
    delay = np.arange(11)
    gamma = expit(rng.normal(np.repeat([1.4, 2.2], 6), 0.3))[:, None]
    names = ["<b>x</b>", *(f"p{number}" for number in range(11))]
    table = pd.DataFrame({"subject": np.repeat(names, 11), "group": np.repeat(["old", "young"], 66)})
    correct = rng.binomial(100, expit(3 * gamma**delay)).ravel()
    table = table.assign(delay=np.tile(delay, 12), correct=correct, trials=100)
    estimates = cogfit.fit(table, "retention", x="delay", y="correct", n="trials", by=["subject", "group"]).to_frame()
    estimates = estimates[estimates.parameter == "gamma"]
    welch_test = stats.ttest_ind(
        *(estimates.estimate[estimates.group == name] for name in ("young", "old")), equal_var=False
    )

    with app.expect_redraw():
        app.upload_file("study.csv", table.to_csv(index=False))
    app.open_tab("Participants")
    app.expect_text(".groups-card", f"t({welch_test.df:.1f}) = {welch_test.statistic:.2f}".replace(".0)", ")"))
    app.expect_text(".approaches-card", "Hierarchical")
    expect(app.page.locator(".miniature")).to_have_count(12)
    app.expect_text("#roster", "<b>x</b>")

    app.click_button("Table")
    app.page.locator("#roster thead").get_by_role("button", name="γ").click()
    lowest = estimates.loc[estimates.estimate.idxmin()]
    app.expect_text("#roster tbody tr:first-child", lowest.subject)
    with app.expect_redraw():
        app.page.click("#roster tbody tr:first-child")
    app.expect_statistic("gamma", f"{lowest.estimate:.3f}")
    app.expect_statistic("r2", "11 of 132 rows")
    expect(app.get_control("Participant shown")).to_have_value(lowest.subject)
    expect(app.get_control("Rows")).to_have_value(f"subject is {lowest.subject}")

    with app.expect_redraw():
        app.click_button("All participants")
    expect(app.page.locator("#roster tbody tr")).to_have_count(12)
    with app.expect_redraw():
        app.click_label("Hierarchical")
    app.expect_text("#roster thead", "γ, shrunken")
    app.click_button("Pictures")
    app.expect_text(".groups-card", "χ²(2)")
    assert len(app.get_traces("estimates", "shrinkage")) == 2
    with app.expect_redraw():
        app.page.locator(".study-controls").get_by_role("button", name="r", exact=True).click()
    expect(app.page.locator(".groups-card")).not_to_contain_text("log r")
