"""Optimizers' initial_axes steps against analytic values, and the reporting of failed searches."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime, minimize

import cogfit

LINEAR_DATA = pd.DataFrame({"x": [0, 1, 2], "y": [1, 3, 4]})


def compute_trace(*arguments, **options):
    return cogfit.fit(*arguments, **options, starts=1, trace=True).to_dict()["fits"][0]["trace"]


def get_point(step):
    return list(step["parameters"].values())


def test_steepest_descent_first_step_matches_closed_form():
    # At (0, 0) the gradient of SSE is −2(8, 11). Along (8, 11) the minimum is at 185/(8² + 19² + 30²).
    options = {"optimizer": "steepest-descent", "start": {"a": 0, "b": 0}}
    fixed_steps = compute_trace(
        LINEAR_DATA, "y ~ a + b*x", **options, settings={"units": "raw", "rule": "fixed", "size": 0.01}
    )
    assert get_point(fixed_steps[1]) == pytest.approx([0.16, 0.22])
    assert fixed_steps[1]["evaluations"] == 4  # the start, two for the gradient, and the new point
    line_search_steps = compute_trace(LINEAR_DATA, "y ~ a + b*x", **options, settings={"units": "raw"})
    assert get_point(line_search_steps[1]) == pytest.approx(np.array([8, 11]) * 185 / 1325)


@pytest.mark.parametrize(("optimizer", "curvature"), [("newton", 20 - 12), ("gauss-newton", 20)])
def test_newton_and_gauss_newton_first_steps_match_closed_form(optimizer, curvature):
    # For b²·x at b = 1, J and f″ are both (0, 2, 4) and the errors (1, 1, 2.5): Jᵀe = 12, JᵀJ = 20, Σ e·f″ = 12.
    steps = compute_trace(
        LINEAR_DATA.assign(y=[1, 2, 4.5]), "y ~ b^2*x", optimizer=optimizer, start={"b": 1}, settings={"rule": "full"}
    )
    assert get_point(steps[1]) == pytest.approx([1 + 12 / curvature])


def test_newton_solves_linear_model_in_one_step():
    steps = compute_trace(LINEAR_DATA, "y ~ a + b*x", optimizer="newton", start={"a": -7, "b": 20})
    assert get_point(steps[1]) == pytest.approx([7 / 6, 1.5])


def test_levenberg_marquardt_first_step_matches_closed_form():
    # JᵀJ = [[3, 3], [3, 5]] and Jᵀe = (2, 3) at (1, 1). With λ = 1 the diagonal doubles.
    steps = compute_trace(
        LINEAR_DATA, "y ~ a + b*x", optimizer="levenberg-marquardt", start={"a": 1, "b": 1}, settings={"damping": 1}
    )
    assert get_point(steps[1]) == pytest.approx(1 + np.linalg.solve([[6, 3], [3, 10]], [2, 3]))


def test_nelder_mead_steps_match_closed_form_and_scipy(retention_options, compute_g_squared):
    # SSE is 2 at (1, 1), 1.63 at (1.1, 1) and 1.45 at (1, 1.1). Reflecting gives 1.14 at (1.1, 1.1), so it expands.
    steps = compute_trace(LINEAR_DATA, "y ~ a + b*x", optimizer="nelder-mead", start={"a": 1, "b": 1})
    assert (steps[1]["move"], steps[1]["evaluations"]) == ("expand", 5)
    assert get_point(steps[1]) == pytest.approx([1.15, 1.15])
    steps = compute_trace(**retention_options, optimizer="nelder-mead", start={"gamma": 0.8, "r": 4})
    options = {"initial_simplex": [[0.8, 4], [0.88, 4], [0.8, 4.4]], "maxiter": 21, "return_all": True}
    scipy_result = minimize(compute_g_squared, [0.8, 4], method="Nelder-Mead", options=options)
    assert np.array([get_point(step) for step in steps[1:21]]) == pytest.approx(np.array(scipy_result.allvecs[1:21]))
    assert steps[20]["evaluations"] == scipy_result.nfev


def test_bfgs_ellipse_converges_to_inverse_hessian(retention_options, compute_g_squared):
    result = cogfit.fit(**retention_options, optimizer="bfgs", start={"gamma": 0.8, "r": 4}, starts=1, trace=True)
    steps = result.fit.solution.result.build_steps(0, 100)
    hessian = approx_fprime(steps[-1].point, lambda point: approx_fprime(point, compute_g_squared, 1e-6), 1e-5)
    initial_axes, final_axes = (step.shapes[0].points[1:] - step.point for step in (steps[0], steps[-1]))
    assert final_axes.T @ final_axes == pytest.approx(2 * np.linalg.inv(hessian), rel=0.05)
    assert initial_axes.T @ initial_axes != pytest.approx(2 * np.linalg.inv(hessian), rel=0.05)


def test_single_pass_grid_matches_exhaustive_search(retention_options, compute_g_squared):
    settings, bounds = {"points": 31, "passes": 1}, {"gamma": [0.8, 0.95], "r": [2, 4]}
    fit = cogfit.fit(
        **retention_options, optimizer="grid", settings=settings, bounds=bounds, start={"gamma": 0.8, "r": 4}
    )
    expected = min(
        ((gamma, r) for gamma in np.linspace(0.8, 0.95, 31) for r in np.linspace(2, 4, 31)), key=compute_g_squared
    )
    assert list(fit.to_frame().estimate) == pytest.approx(expected)
    assert fit.to_dict()["fits"][0]["evaluations"] == 1 + 31**2


def test_annealing_accepts_large_increases_only_at_high_temperature(retention_options):
    steps = compute_trace(**retention_options, optimizer="annealing", start={"gamma": 0.8, "r": 4})
    loss_changes = np.diff([step["objective"] for step in steps])
    assert loss_changes[:200].max() > 10
    assert loss_changes[-100:].max() < 0.01
    assert steps != compute_trace(**retention_options, optimizer="annealing", start={"gamma": 0.8, "r": 4}, seed=1)


@pytest.mark.parametrize(
    ("model", "options", "expected_text"),
    [
        ("y ~ a + b*x", {"optimizer": "steepest-descent", "settings": {"rule": "fixed", "size": 2}}, "diverged"),
        ("y ~ a + b*x", {"optimizer": "nelder-mead", "settings": {"most_steps": 2}}, "short of the optimum"),
        ("y ~ a + 1.5*x + (b^2 - 1)^2*x + (b + 1.2)^2*x/20", {"optimizer": "newton"}, "a local optimum"),
    ],
)
def test_failed_search_reports_last_point_as_not_converged(model, options, expected_text):
    data = pd.DataFrame({"x": [0, 1, 2, 3, 4], "y": [1, 2.6, 3.9, 5.4, 6.8]})
    fit = cogfit.fit(data, model, start={"a": 3, "b": 1.2}, starts=1, trace=True, **options).to_dict()["fits"][0]
    assert fit["findings"][0]["code"] == "not-converged"
    assert expected_text in fit["findings"][0]["message"]
    assert [entry["estimate"] for entry in fit["parameters"].values()] == get_point(fit["trace"][-1])
    assert [entry["se"] for entry in fit["parameters"].values()] == [None, None]


def test_only_derivative_free_optimizers_minimize_noisy_objective(retention_options, compute_g_squared):
    def fit_noisy_model(optimizer):
        result = cogfit.fit(
            **retention_options | {"model": "simulated-retention"},
            optimizer=optimizer,
            start={"gamma": 0.8, "r": 4},
            starts=1,
        )
        excess_g_squared = compute_g_squared(result.to_frame().estimate.to_numpy()) - 15.81
        return excess_g_squared, result.to_dict()["fits"][0]["findings"][0]["code"]

    for optimizer in ("newton", "bfgs"):
        assert fit_noisy_model(optimizer) == (pytest.approx(90, abs=40), "not-converged")
    for optimizer in ("nelder-mead", "genetic", "auto"):
        assert fit_noisy_model(optimizer) == (pytest.approx(0, abs=3), "no-standard-errors")
