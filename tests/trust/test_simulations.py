"""Quick, seeded versions of the search, coverage and verdict benchmarks."""

import numpy as np
import pandas as pd
import pytest

import cogfit
from benchmarks.coverage import compute_coverage
from benchmarks.designs import DESIGNS
from benchmarks.families import FAMILIES
from benchmarks.search import fit_from_distant_start, fit_without_start
from benchmarks.verdicts import FAULTY_DESIGNS, WELL_SPECIFIED_DESIGNS, compute_finding_rates, simulate_and_fit


@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in ("three-peaks", "two-waves")])
def test_fit_succeeds_without_start_values(family):
    result = fit_without_start(family, seed=0)
    assert result.passed, result.detail


@pytest.mark.parametrize(
    ("family", "seed"),
    [("two-exponentials", 3), ("three-exponentials", 0), ("practice", 7), ("reciprocal-exponent", 6), ("richards", 0)],
)
def test_fit_from_distant_start_is_accurate_to_six_digits(family, seed):
    result = fit_from_distant_start(family, seed)
    assert result.passed, result.detail


@pytest.mark.parametrize(
    ("design", "kind", "dataset_count"),
    [
        *((name, "wald", 600) for name in ("retention-mle", "retention-sse", "retention-wsse", "poisson")),
        ("retention-mle", "profile", 600),
        ("normal-7-rows", "wald", 300),
        ("retention-mle", "parametric", 150),
        ("retention-mle", "resampling", 150),
    ],
)
def test_interval_coverage_is_nominal(design, kind, dataset_count):
    for coverage_percent in compute_coverage(DESIGNS[design], kind, dataset_count, seed=0, resamples=200).values():
        assert coverage_percent == pytest.approx(95, abs=2.5 * np.sqrt(95 * 5 / dataset_count))


@pytest.mark.parametrize("design", ["retention-mle", "poisson", "repeated-rows", "cubic-in-years", "broken-stick"])
def test_well_specified_fits_have_only_chance_level_findings(design):
    rates = compute_finding_rates(simulate_and_fit(WELL_SPECIFIED_DESIGNS[design], 100, seed=0))
    assert rates.pop("poor-fit", 0) <= 4
    assert rates.pop("ellipse-unreliable", 0) <= (10 if design == "broken-stick" else 0)
    assert not rates


@pytest.mark.parametrize("name", FAULTY_DESIGNS)
def test_faulty_design_produces_expected_finding(name):
    case = FAULTY_DESIGNS[name]
    fits = simulate_and_fit(case.design, 6, seed=0)
    assert sum(map(case.is_detected, fits)) >= 5


@pytest.mark.parametrize("name", ["exponential-never-bends", "quasi-separation-probit"])
def test_missing_finite_optimum_is_always_detected(name):
    case = FAULTY_DESIGNS[name]
    fits = simulate_and_fit(case.design, 30, seed=0)
    assert all(map(case.is_detected, fits))


def test_non_identified_or_imprecise_parameter_is_not_reported_as_unbounded():
    for design in (FAULTY_DESIGNS["choice-rule"].design, WELL_SPECIFIED_DESIGNS["cubic-in-years"]):
        assert "no-finite-optimum" not in compute_finding_rates(simulate_and_fit(design, 200, seed=1))


def test_misspecified_curve_is_not_reported_as_serial_dependence():
    rates = compute_finding_rates(simulate_and_fit(FAULTY_DESIGNS["wrong-curve-repeats"].design, 20, seed=0))
    assert rates.get("serial-dependence", 0) <= 10


def test_power_law_finding_and_error_name_zero_delay_row():
    data = pd.DataFrame({"delay": [1, 2, 0, 4, 8, 16], "recall": [0.7, 0.6, 0.9, 0.48, 0.37, 0.3]})
    finding = cogfit.fit(data, "recall ~ a*delay^-b").findings[0][0]
    assert finding.parameters == ("b",)
    assert "delay is 0" in finding.message
    with pytest.raises(cogfit.InputError, match="delay is 0"):
        cogfit.fit(data, "recall ~ a*delay^-b", bounds={"b": [0, None]})
