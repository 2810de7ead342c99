"""Exported tables, the methods paragraph, the HTML report and notebook figures."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.stats import binom, chi2

import cogfit
from cogfit.csv_writer import convert_frame_to_rows
from cogfit.models import MODELS
from cogfit.reporting.result_tables import build_result_tables
from cogfit.reporting.table_formats import encode_excel, encode_latex

SAMPLE_DIRECTORY = Path(__file__).parents[2] / "sample_data"
COLUMNS = {"x": "delay_weeks", "y": "correct", "n": "trials"}
LABELS = ["+1+1", "-2+3", "=A1", "@SUM(A1)", "http://a.example", "{=B2}", "</script><img src=x>", "50%_\\input{x}"]


@pytest.fixture(scope="module")
def labeled_result():
    rows = [(label, x, index + x + (-1) ** x / 3) for index, label in enumerate(LABELS) for x in range(4)]
    return cogfit.fit(pd.DataFrame(rows, columns=["=id", "x", "y"]), "y ~ a - b*x", by="=id")


def test_exported_tables_escape_labels_and_keep_full_precision(labeled_result, tmp_path):
    for extension in ("csv", "xlsx", "tex"):
        labeled_result.save_table(tmp_path / f"table.{extension}")
    frame = labeled_result.to_frame()
    header, *rows = csv.reader(io.StringIO((tmp_path / "table.csv").read_text("utf-8-sig")))
    assert not any(row[0][0] in "=+-@" for row in [header, *rows])
    assert [row[0].removeprefix("'") for row in rows] == list(frame["=id"])
    assert [float(row[2]) for row in rows] == list(frame["estimate"])
    assert min(frame["estimate"]) < 0

    cells = list(openpyxl.load_workbook(tmp_path / "table.xlsx")["Estimates"].iter_rows(min_row=2))
    assert [(row[0].value, row[0].data_type, row[0].hyperlink) for row in cells] == [
        (t, "s", None) for t in frame["=id"]
    ]
    assert [row[2].value for row in cells] == pytest.approx(list(frame["estimate"]), rel=1e-15)

    latex = (tmp_path / "table.tex").read_text("utf-8")
    assert r"50\%\_\textbackslash{}input\{x\}" in latex
    assert latex.isascii()


def test_latex_rounds_to_standard_error_and_converts_symbols():
    latex = encode_latex({"G² of λ": [["name", "estimate", "se"], ["[γ]", -0.904206, 0.010564]]}).decode()
    assert r"\caption{G\textsuperscript{2} of $\lambda$}" in latex
    assert r"{[}$\gamma$] & $-$0.904 & 0.011 \\" in latex


def test_excel_sheet_names_are_valid_and_unique():
    titles = ["a/b: " + "long " * 10, "A/B: " + "LONG " * 10, "History", "'"]
    workbook = openpyxl.load_workbook(io.BytesIO(encode_excel({title: [["n"], [2**60]] for title in titles})))
    assert len({name.lower() for name in workbook.sheetnames}) == 4
    assert workbook.active["A2"].value == str(2**60)


def test_methods_paragraph_reflects_options(retention_result):
    default_methods = retention_result.methods()
    for phrase in ("binomial", "maximum likelihood", "95% Wald intervals, using z", "G²(9) = 15.81", "All 11 rows"):
        assert phrase in default_methods
    options = {"objective": "sse", "where": 'participant == "c1"', "fix": {"r": 3}, "optimizer": "bfgs", "seed": 4}
    options |= {"intervals": "bootstrap", "resamples": 120, "level": 0.9}
    custom_methods = cogfit.fit(
        SAMPLE_DIRECTORY / "simulated_two_groups.csv", "retention", **COLUMNS, **options
    ).methods()
    for phrase in (
        "by least squares",
        "Of 110 rows, 11 were",
        "r = 3 fixed",
        "BFGS",
        "seed 4",
        "90% bias-corr",
        "120 data",
    ):
        assert phrase in custom_methods
    assert not any(phrase in custom_methods for phrase in ("maximum likelihood", "Wald", "G²"))


def test_study_methods_paragraph_names_tests_and_random_effects():
    options = {"by": "participant", "group": "group", "hierarchical": True, "random": "r"}
    text = cogfit.participants(
        SAMPLE_DIRECTORY / "simulated_two_groups.csv", "retention", **COLUMNS, **options
    ).methods()
    for phrase in ("10 fits", "across group (Welch's t)", "r (log scale)", "gamma to be the same", "Gauss-Hermite"):
        assert phrase in text


def test_report_escapes_user_text_and_has_no_external_references(labeled_result, tmp_path):
    labeled_result.save_report(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text("utf-8")
    body_html = text[text.index("<body") : text.index("<script>", text.index('id="scene"'))]
    assert "<img src=x" not in body_html
    assert "&lt;/script&gt;&lt;img src=x&gt;" in body_html
    assert json.loads(re.search(r'id="scene">(.*?)</script>', body_html)[1])["plots"]["estimates"]
    assert not re.search(r"""(src|href)=["'](?!data:)""", body_html)


def test_report_uses_confidence_level_of_result(tmp_path):
    options = {"x": "delay_weeks", "y": "proportion_correct", "n": "trials", "level": 0.5}
    cogfit.fit(SAMPLE_DIRECTORY / "retention.csv", "retention", **options).save_report(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text("utf-8")
    assert "2.79 to 3.04" in text  # 2.916 ± 0.6745 × 0.1816
    assert "2.56 to 3.27" not in text


def test_notebook_figures_contain_search_path_and_confidence_ellipse(retention_result):
    figures = retention_result.figures()
    assert {"surface", "map", "curve"} <= set(figures)
    (path,), (*_, ellipse) = (list(figures["map"].select_traces({"name": name})) for name in ("path", "ellipse"))
    assert (path.x[-1], path.y[-1]) == pytest.approx((0.904206, 2.915944), abs=1e-4)
    assert np.ptp(ellipse.y) / 2 == pytest.approx(np.sqrt(chi2.ppf(0.95, 2)) * 0.1816, rel=0.01)
    (surface_path,) = figures["surface"].select_traces({"name": "path"})
    assert surface_path.z[-1] < 0.1 < surface_path.z[0]
    assert not re.search(r'"--[a-z]', "".join(figure.to_json() for figure in figures.values()))


@pytest.mark.parametrize("tab", ["optimizers", "intervals", "checks", "compare"])
def test_figures_are_nonempty_for_each_tab(retention_result, tab):
    figures = retention_result.figures(tab)
    assert figures
    assert all(figure.data for figure in figures.values())


def test_python_model_can_be_plotted_but_not_saved(tmp_path):
    @cogfit.model({"slope": (None, None)})
    def power(x, slope):  # Has the name of a library model.
        return slope * x

    original_models = dict(MODELS)
    result = cogfit.fit(pd.DataFrame({"x": [1, 2, 3], "y": [2.0, 4.5, 5.5]}), power)
    (path,) = result.figures()["line"].select_traces({"name": "path"})
    assert path.x[-1] == pytest.approx(27.5 / 14, abs=1e-5)
    assert original_models == MODELS
    with pytest.raises(cogfit.InputError, match="holds no code"):
        result.save(tmp_path / "a.cogfit")
    assert not list(tmp_path.iterdir())


def test_shrunken_estimates_are_exported_in_full():
    data, options = SAMPLE_DIRECTORY / "simulated_two_groups.csv", {"by": "participant", "group": "group", **COLUMNS}
    hierarchical_result = cogfit.fit(data, "retention", hierarchical=True, **options)
    study = cogfit.participants(data, "retention", hierarchical=True, **options)
    for result, population in ((hierarchical_result, hierarchical_result), (study, study.hierarchical)):
        assert build_result_tables(result)["Shrunken estimates"] == convert_frame_to_rows(population.people())
    assert "Shrunken estimates" not in build_result_tables(hierarchical_result.individual)


def test_comparison_tables_label_summed_and_pooled_scores(tmp_path):
    data = pd.DataFrame(
        {"subject": [1, 1, 1, 2, 2, 2], "x": [1, 2, 3] * 2, "correct": [30, 26, 28, 14, 9, 13], "trials": 40}
    )
    models = {"constant": "a", "line": "a + b*x"}
    result = cogfit.compare(data, models, y="correct", n="trials", by="subject", folds=0)
    result.save_table(tmp_path / "tables.xlsx")
    sheets = list(pd.read_excel(tmp_path / "tables.xlsx", sheet_name=None, engine="openpyxl").values())
    tables = dict(zip(build_result_tables(result), sheets, strict=True))
    assert list(tables) == [
        "Results, per participant",
        "Models, summed over participants",
        "Tests, summed over participants",
        "Models, pooled",
        "Tests, pooled",
    ]
    for title, parameter_count, probabilities in (
        ("Models, summed over participants", 2, np.repeat([0.7, 0.3], 3)),
        ("Models, pooled", 1, 0.5),
    ):
        expected = [parameter_count, binom.logpmf(data["correct"], 40, probabilities).sum()]
        assert tables[title].loc[0, ["k", "loglik"]].tolist() == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_pooled_recovery_figures_plot_true_values_of_result():
    result = cogfit.recover(SAMPLE_DIRECTORY / "simulated_two_groups.csv", "retention", **COLUMNS)
    plotted_values = [trace.x for figure in result.figures().values() for trace in figure.data if trace.x is not None]
    for true_values in result.true.T:
        assert any(
            len(x) == len(true_values) and np.allclose(np.sort(x), np.sort(true_values), rtol=1e-4)
            for x in plotted_values
        )
