"""The Data tab: multiple files, workbooks, wide tables and cell edits. Each fit is a mean or a line."""

import io

import numpy as np
import pandas as pd
from playwright.sync_api import expect

LINE_CSV = "dose,score\n1,2.1\n2,3.9\n3,6.2\n4,30\n5,9.8\n6,12.1\n"
DOSE, SCORE = np.arange(1, 7), np.array([2.1, 3.9, 6.2, 30, 9.8, 12.1])


def fit_formula(app, dataset_label, formula):
    """Wait for the dataset labelled `dataset_label` to load, then fit `formula`."""
    app.expect_text("#dropzone", dataset_label)
    app.select_option("Model", "Your own formula")
    with app.expect_redraw():
        app.fill_input("Formula", formula)


def expect_slope(app, x, y):
    """Assert that `b` is the least-squares slope of `y` on `x`, rounded to two significant digits of its SE."""
    (slope, _), covariance = np.polyfit(x, y, 1, cov=True)
    decimal_places = 1 - int(np.floor(np.log10(np.sqrt(covariance[0, 0]))))
    app.expect_statistic("b", f"b {slope:.{decimal_places}f}")


def test_rows_can_be_excluded_and_cells_edited(app):
    app.upload_file("line.csv", LINE_CSV)
    fit_formula(app, "line.csv", "score ~ a + b*dose")
    expect_slope(app, DOSE, SCORE)
    with app.expect_redraw():
        app.page.mouse.click(*app.get_pixel_position("curve", 4, 30), delay=50)
    expect_slope(app, np.delete(DOSE, 3), np.delete(SCORE, 3))
    assert app.get_traces("curve", "left out")[0]["y"] == [30]

    app.open_tab("Data")
    app.expect_text(".counts", "= 5 fitted")
    expect(app.page.locator(".ag-row.unused").first).to_have_attribute("row-index", "3")
    app.get_grid_cell(3, "use").locator("input").click()
    app.expect_text(".counts", "= 6 fitted")
    expect(app.page.locator(".ag-row.unused")).to_have_count(0)
    app.get_grid_cell(3, "c1").dblclick()
    app.page.keyboard.press("Control+A")
    app.page.keyboard.type("8.1\n")
    expect_slope(app, DOSE, np.where(DOSE == 4, 8.1, SCORE))
    expect(app.page.locator(".ag-cell.edited")).to_have_text("8.1")
    app.click_button("Undo 1 edited")
    expect(app.get_grid_cell(3, "c1")).to_have_text("30")


def test_multiple_files_are_concatenated_filtered_trimmed_and_counted(app):
    rng = np.random.default_rng(1)
    tables = {
        f"p{number}.csv": pd.DataFrame(
            {"task": ["word", "colour"] * 30, "rt": np.append(rng.normal(600, 80, 59).round(), 90)}
        )
        for number in (1, 2, 3)
    }
    app.upload_files(
        {name: table.to_csv(index=False, sep=";" if name == "p2.csv" else ",") for name, table in tables.items()}
    )
    fit_formula(app, "180 rows", "rt ~ m")
    app.select_option("Rows", "All rows")
    app.open_tab("Data")
    for label in ("task: colour", "file: p1.csv", "file: p3.csv"):
        with app.expect_redraw():
            app.select_option("Keep only", label)
            app.page.keyboard.press("Escape")
    app.fill_input("Trim below", "200")
    app.expect_text(".counts", "= 58 fitted")
    expect(app.page.locator(".counts .removed").last).to_contain_text("−2 ")
    retained_times = pd.concat([tables["p1.csv"], tables["p3.csv"]]).query("task == 'colour' and rt >= 200").rt
    decimal_places = 1 if retained_times.sem() < 9.95 else 0
    app.expect_statistic("m", f"m {retained_times.mean():.{decimal_places}f}")
    with app.expect_redraw():
        app.fill_input("New columns", "speed = 1000 / rt")
    app.expect_text(".ag-header", "speed")


def test_workbook_sheet_can_be_selected_and_reshaped_to_long_format(app):
    wide = pd.DataFrame(
        {
            "participant": ["007", "008", "009"],
            "day 1": [9.0, 8.2, 8.9],
            "day 2": [7.1, 7.3, 6.6],
            "day 4": [3.2, 2.7, 3.3],
        }
    )
    content = io.BytesIO()
    with pd.ExcelWriter(content) as workbook:
        pd.DataFrame({"dose": DOSE, "score": SCORE}).to_excel(workbook, sheet_name="Pilot", index=False)
        wide.to_excel(workbook, sheet_name="Main", index=False)
    app.upload_file("study.xlsx", content.getvalue())
    app.expect_text("#dropzone", "6 rows")
    app.open_tab("Data")
    app.select_option("Sheet", "Main")
    app.expect_text(".counts", "9 rows")
    expect(app.get_grid_cell(0, "c0")).to_have_text("007")
    fit_formula(app, "study.xlsx", "value ~ a - b*condition")
    app.select_option("Rows", "All rows")
    expect_slope(app, np.repeat([1, 2, 4], 3), -wide.iloc[:, 1:].to_numpy().T.ravel())


def test_non_numeric_cell_and_ambiguous_number_offer_remedies(app):
    app.upload_file("stray.csv", LINE_CSV.replace("30", "absent"))
    app.expect_text(".error:not(:empty)", 'row 5: the column "score" holds "absent"')
    app.click_button("See the data")
    expect(app.page.locator(".ag-cell.stray")).to_have_text("absent")
    app.page.click(".ways-on button >> nth=0")
    app.expect_text("[data-finding=rows-dropped]", "row 5")

    app.upload_file(
        "commas.txt", "trial\trt\n" + "".join(f"{trial}\t1,{250 + 7 * trial**2}\n" for trial in range(1, 9))
    )
    app.expect_text(".error:not(:empty)", "1,257")
    app.page.locator(".ways-on button", has_text="1.257").click()
    app.expect_text(".ag-row-pinned >> text=1.257", "1.257 to 1.698")


def test_pasted_cells_are_fitted_and_alternative_models_suggested(app):
    cells = "delay\tcorrect\ttrials\n0\t48\t50\n2\t44\t50\n4\t39\t50\n8\t33\t50\n16\t27\t50\n"
    script = """text => {
        const clipboardData = new DataTransfer();
        clipboardData.setData("text/plain", text);
        document.body.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true}));
    }"""
    app.page.evaluate(script, cells)
    app.expect_text("#dropzone", "pasted cells")
    expect(app.get_control("Model")).to_have_value("Retention (decaying strength)")
    app.page.click("#study-card > summary")
    app.page.locator("#study-card .suggestion", has_text="Exponential").first.click()
    expect(app.get_control("Model")).to_have_value("Exponential")
