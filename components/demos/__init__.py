"""Demonstrations: interactive figures that lessons use and no tab draws. Their statistics come from the core."""

import numpy as np

from cogfit.errors import build_unknown_name_error

from ..services.analysis import AnalysisContext
from . import averaging, data_model, likelihood, manual_fit, replication
from .parts import Demonstration, Sliders

# The keys are the names that lesson files use.
DEMOS = {
    "ex-gaussian-surface": likelihood.build_ex_gaussian_demo,
    "binomial-surface": likelihood.build_binomial_demo,
    "prior": likelihood.build_prior_demo,
    "time-line": data_model.build_time_line_demo,
    "three-probabilities": data_model.build_three_probabilities_demo,
    "by-hand": manual_fit.build_manual_fit_demo,
    "objectives": manual_fit.build_objectives_demo,
    "reveal": manual_fit.build_true_values_demo,
    "efficiency": replication.build_efficiency_demo,
    "more-trials": replication.build_sample_size_demo,
    "repeats": replication.build_coverage_demo,
    "lack-of-fit": replication.build_power_demo,
    "midpoint": averaging.build_parameter_averaging_demo,
    "two-people": averaging.build_two_participants_demo,
    "all-or-none": averaging.build_all_or_none_demo,
}


def build_demonstration(context: AnalysisContext) -> tuple[Demonstration, Sliders]:
    """Return the demonstration that `settings.demo` names, and the sliders that it read. The result is cached.

    Raises:
        InputError: The name is unknown, or the demonstration does not apply to the current data and model.
    """
    values = context.settings.demo
    if values.get("name") not in DEMOS:
        raise build_unknown_name_error("demonstration", values.get("name", ""), DEMOS, "data")

    @np.errstate(all="ignore")
    def build_demo() -> tuple[Demonstration, Sliders]:
        """Run the demonstration's builder with new sliders."""
        sliders = Sliders(values)
        return DEMOS[values["name"]](context, sliders), sliders

    return context.server_context.get_or_compute_shared(context.compute_key("demo", values), build_demo)
