"""Demonstrations of how SIMPLE makes a prediction, and how the data model turns a prediction into a likelihood."""

import numpy as np

from cogfit.diagnostics.point_evaluation import BinomialEvaluation
from cogfit.errors import InputError
from cogfit.expressions.typeset import format_symbol
from cogfit.formatting import format_fixed, format_number
from cogfit.inference.likelihood_slices import compute_binomial_pmf
from cogfit.models.library.serial_position import compute_item_ages, compute_temporal_similarity

from ..figures import theme
from ..figures.parts import Figure, build_line, build_markers
from ..services.analysis import AnalysisContext
from .parts import (
    DemoFigure,
    Demonstration,
    Readout,
    Sliders,
    build_bar_trace,
    build_chart,
    build_data_trace,
    build_model_trace,
    build_proportion_chart,
    get_binomial_fit,
    get_predictor_values,
    map_parameter_values,
)

_MAX_TRIALS = 5000
# A count is drawn if its probability is above this fraction of the mode's.
_MIN_RELATIVE_PROBABILITY = 1e-3


def build_time_line_demo(context: AnalysisContext, sliders: Sliders) -> Demonstration:
    """Show SIMPLE's similarity gradient around one item, and the serial position curve that follows from it."""
    problem = get_binomial_fit(context).problem
    if problem.model.name != "simple-serial" or problem.names != ("c",):
        raise InputError("This demonstration needs the model simple-serial, with c alone free.", "model")
    point, serial_positions = sliders.add_parameters(context), get_predictor_values(context)
    target = sliders.add_discrete("position", "Item to recall", 3, serial_positions.astype(int).tolist())
    list_length = int(problem.observations.inputs["list_length"].max())
    ages = compute_item_ages(list_length, target, problem.fixed["presentation_time"], problem.fixed["recall_time"])
    age_grid = np.sort(np.append(np.geomspace(ages[-1] / 1.15, ages[0] * 1.15, 200), ages))
    similarities = compute_temporal_similarity(ages, ages[target - 1], point[0])
    summed_similarity = similarities.sum()

    item_labels = [str(position) for position in range(1, list_length + 1)]
    label_style = {"mode": "markers+text", "text": item_labels, "textposition": "top center"}
    similarity_traces = [
        build_line(age_grid, compute_temporal_similarity(age_grid, ages[target - 1], point[0]), theme.SEARCH, 2.5),
        build_markers(ages, similarities, theme.FOREGROUND, 10, textfont={"size": 14, "color": theme.FOREGROUND})
        | label_style,
    ]
    log_axis = {"type": "log", "autorange": "reversed", "tickvals": [0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64]}
    similarity_chart = build_chart(
        similarity_traces, "seconds ago, on a log scale", "similarity", y_range=[-0.03, 1.1], xaxis=log_axis
    )
    predicted = BinomialEvaluation(problem, point).predicted
    recall_probability = predicted[serial_positions == target][0]
    curve_traces = [
        build_line(serial_positions, predicted, theme.FIT, 3),
        build_data_trace(context),
        build_markers([target], [recall_probability], theme.SEARCH, 13),
    ]
    curve_chart = build_proportion_chart(context, curve_traces)
    similarity_legend = [("dot", "items"), ("search", f"similarity to item {target}")]
    return Demonstration(
        [
            DemoFigure(f"The list, as item {target} is recalled", similarity_chart, similarity_legend),
            DemoFigure("Serial position curve", curve_chart, [("dot", "data"), ("fit", "SIMPLE")]),
        ],
        [
            Readout("Summed similarity", f"{summed_similarity:.3f}", "of all the items, itself included"),
            Readout("P(correct)", f"{recall_probability:.3f}", "one over that sum"),
        ],
        {"c": point[0], "position": target, "sum": summed_similarity, "predicted": recall_probability},
    )


def build_three_probabilities_demo(context: AnalysisContext, sliders: Sliders) -> Demonstration:
    """Distinguish the predicted probability, the observed proportion, and the probability of the observed count."""
    problem = get_binomial_fit(context).problem
    evaluation, x = BinomialEvaluation(problem, sliders.add_parameters(context)), get_predictor_values(context)
    index = sliders.add_discrete("condition", "Condition", 3, range(1, len(x) + 1)) - 1
    if evaluation.trials.max() > _MAX_TRIALS:
        raise InputError(
            f"This demonstration draws every possible score, so it needs at most {_MAX_TRIALS:,} trials a condition."
        )
    predicted, observed, trials = evaluation.predicted[index], evaluation.observed[index], evaluation.trials[index]
    score, score_probability = observed * trials, evaluation.data_probabilities[index]

    first_value = evaluation.point[:1]
    lower, upper = sliders.read_parameter_ranges(context)[0]
    parameter_grid = np.linspace(lower, upper, 120)
    log_likelihood = evaluation.compute_log_likelihood_slice(0, first_value)[0]
    log_likelihood_traces = [
        build_line(parameter_grid, evaluation.compute_log_likelihood_slice(0, parameter_grid), theme.FOREGROUND, 2.5),
        build_markers(first_value, [log_likelihood], theme.SEARCH, 12),
    ]
    numbers = {
        "predicted": predicted,
        "observed": observed,
        "probability": score_probability,
        "score": score,
        "trials": trials,
        "loglik": log_likelihood,
        "place": x[index],
    }
    legend = [("fit", "predicted"), ("dot", "observed"), ("bar", "data model")]
    return Demonstration(
        [
            DemoFigure("Three probabilities", _build_data_model_chart(context, evaluation), legend),
            DemoFigure(f"At {context.curve.label} {x[index]:g}", _build_condition_chart(evaluation, index)),
            DemoFigure(
                "All conditions together", build_chart(log_likelihood_traces, format_symbol(problem.names[0]), "ln L")
            ),
        ],
        [
            Readout("Predicted", f"{predicted:.3f}", "by the model"),
            Readout("Observed", f"{observed:.3f}", f"{score:.4g} of {trials:g}"),
            Readout("Of that score", format_number(score_probability, 2), "by the data model"),
            Readout("ln L", format_fixed(log_likelihood), "summed over conditions"),
        ],
        numbers | map_parameter_values(context, evaluation.point),
    )


def _build_data_model_chart(context: AnalysisContext, evaluation: BinomialEvaluation) -> Figure:
    """Build the model's curve and the data, with each condition's binomial pmf as horizontal bars."""
    x = get_predictor_values(context)
    min_spacing = np.diff(np.sort(x)).min()
    traces = []
    for index, trials in enumerate(evaluation.trials):
        scores = np.arange(trials + 1)
        pmf = compute_binomial_pmf(scores, trials, evaluation.predicted[index])
        bar_lengths = 0.75 * min_spacing * pmf / pmf.max()
        visible_mask = pmf > _MIN_RELATIVE_PROBABILITY * pmf.max()
        observed_mask = np.abs(scores - evaluation.observed[index] * trials) <= 0.5
        style = {"orientation": "h", "base": x[index], "width": 0.85 / trials, "hovertemplate": "", "hoverinfo": "skip"}
        for mask, color in ((visible_mask, theme.BAR), (observed_mask, theme.SEARCH)):
            traces.append(build_bar_trace(bar_lengths[mask], scores[mask] / trials, color, **style))
    traces += [build_model_trace(context, evaluation.point, theme.FIT), build_data_trace(context)]
    chart = build_proportion_chart(context, traces, 0.17)
    chart["layout"]["xaxis"]["range"][1] = x.max() + 0.85 * min_spacing
    chart["layout"]["barmode"] = "overlay"
    return chart


def _build_condition_chart(evaluation: BinomialEvaluation, index: int) -> Figure:
    """Build the binomial pmf of condition `index`, with its expected and observed scores."""
    trials, predicted = evaluation.trials[index], evaluation.predicted[index]
    observed_score, scores = evaluation.observed[index] * trials, np.arange(trials + 1)
    pmf = compute_binomial_pmf(scores, trials, predicted)
    traces = [
        build_bar_trace(scores, pmf, theme.BAR),
        build_bar_trace([observed_score], [evaluation.data_probabilities[index]], theme.SEARCH, width=0.8),
        build_line([trials * predicted] * 2, [0, 1.08 * pmf.max()], theme.FIT, 3),
        build_markers([observed_score], [0], theme.FOREGROUND, 10, cliponaxis=False),
    ]
    visible_scores = [*scores[pmf > _MIN_RELATIVE_PROBABILITY * pmf.max()], observed_score]
    x_range, y_range = [min(visible_scores) - 2, max(visible_scores) + 2], [0, 1.1 * pmf.max()]
    return build_chart(traces, f"number correct, of {trials:g}", "probability", x_range, y_range, barmode="overlay")
