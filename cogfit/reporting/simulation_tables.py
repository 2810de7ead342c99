"""Tables and paragraphs for simulated data, parameter recovery, model recovery and predictive checks."""

import math
from collections.abc import Iterator

from ..diagnostics.fit_result import OBJECTIVE_TITLES
from ..formatting import format_count, format_fixed, format_number, format_to_se_precision
from ..numerics.arrays import FloatArray
from ..simulation.experiment import Simulation
from ..simulation.model_recovery import ModelRecovery
from ..simulation.parameter_recovery import ParameterRecovery
from ..simulation.predictive_checks import PredictiveCheck
from .blocks import Block, Entry, Rows
from .phrases import MISSING_VALUE, format_percentage

MAX_PREVIEW_ROWS = 8
MAX_LISTED_POINTS = 12
OBJECTIVE_LABELS = {"sse": "SSE", "wsse": "WSSE", "mle": "Likelihood"}
EFFICIENCY_NOTE = (
    "Efficiency is the likelihood's mean squared error as a fraction of this objective's, on the same data sets. "
    "At 80%, it needs a quarter more trials to do as well."
)
CONFUSION_MATRIX_NOTE = (
    "A row of the first matrix says how often each model wins when that row's model is true. A column of the second "
    "says how often each model was the true one when that column's model won, given equal prior probabilities."
)
PREDICTIVE_CHECK_NOTE = (
    "p is the proportion of simulated data sets that lie as far from the model as the observed one, allowing for the "
    "fitting. It tests only these points, averaged over any participants, so a pass does not show that the model is "
    "true."
)
_NORMAL_CRITICAL_VALUE_95 = 1.96


def format_true_value_sources(sources: dict[str, str]) -> str:
    """Describe `sources`, the origin of each parameter's true value. One fit that supplied them all is named once."""
    descriptions = list(sources.values())
    if len(descriptions) > 1 and len(set(descriptions)) == 1 and "fit" in descriptions[0]:
        return descriptions[0]
    return ", ".join(f"{name} = {description}" for name, description in sources.items()) or "all fixed"


def build_simulation_blocks(simulation: Simulation) -> Iterator[Block]:
    """Build the summary of a simulated data set, with its first rows."""
    row_count = len(simulation.data)
    yield (
        f"Simulated from {simulation.model}: {format_count(len(simulation.truth), 'participant')}, {row_count:,} rows\n"
        f"True values: {format_true_value_sources(simulation.source)}"
    )
    yield build_preview_table(simulation, MAX_PREVIEW_ROWS)
    if row_count > MAX_PREVIEW_ROWS:
        yield f"… and {row_count - MAX_PREVIEW_ROWS:,} more. to_frame() and --output hold them all."


def build_preview_table(simulation: Simulation, row_count: int) -> Rows:
    """Build a table of the first `row_count` rows of the simulated data."""
    rows = [list(simulation.data.columns)]
    for row in simulation.data.head(row_count).to_numpy(dtype=object).tolist():
        rows.append([cell if isinstance(cell, str) else format_number(cell) for cell in row])
    return rows


def build_parameter_recovery_blocks(recovery: ParameterRecovery) -> Iterator[Block]:
    """Build the summary of a parameter recovery study, with relative efficiencies if several objectives apply."""
    result = recovery.to_dict()
    yield (
        f"Parameter recovery of {recovery.model}, by {OBJECTIVE_TITLES[result['objective']]}: "
        f"{len(recovery.true_values):,} "
        f"simulated participants, with {recovery.trials:,.0f} trials each\n"
        f"True values: {format_true_value_sources(recovery.source)}"
    )
    yield build_recovery_table(result)
    yield format_recovery_note(result)
    if len(recovery.recovered) > 1:
        yield _build_efficiency_table(result)
        yield EFFICIENCY_NOTE


def build_recovery_table(result: Entry) -> Rows:
    """Build the table of each parameter's bias, RMSE, correlation and coverage from a recovery's `to_dict`."""
    rows = [["", "True values", "Bias", "RMSE", "r", f"{result['level']:.0%} coverage", "No interval", "Failed"]]
    for name, entry in result["parameters"].items():
        bias_se = entry["bias_se"]
        bias = format_to_se_precision(entry["bias"], bias_se)
        if bias_se:
            bias += f" ± {format_to_se_precision(bias_se, bias_se)}"
        rows.append(
            [
                name,
                result["source"][name],
                bias,
                format_number(entry["rmse"], 3),
                format_fixed(entry["correlation"]),
                format_percentage(entry["coverage"], 1),
                f"{entry['no_interval']:,}",
                f"{entry['failures']:,}",
            ]
        )
    return rows


def format_recovery_note(result: Entry) -> str:
    """Describe the Monte Carlo error of the coverage and the other caveats of a recovery's `to_dict`."""
    participant_count, level = result["participants"], result["level"]
    margin = _NORMAL_CRITICAL_VALUE_95 * math.sqrt(level * (1 - level) / participant_count)
    note = (
        f"With {participant_count:,} participants, chance alone moves coverage by {100 * margin:.1f} points either way."
    )
    if any(entry["correlation"] is not None for entry in result["parameters"].values()):
        note += " r rises with the range of the true values, so report that range with it."
    if result["failures"]:
        note += (
            f" For {result['failures']:,}, a fit did not converge, had no finite optimum or left a parameter "
            "unidentified. The measures exclude those fits, and so are optimistic."
        )
    return note


def _build_efficiency_table(result: Entry) -> Rows:
    """Build the table of each parameter's RMSE and relative efficiency under each objective."""
    objectives = [name for name in OBJECTIVE_LABELS if name in result["objectives"]]
    rows = [["RMSE (efficiency)", *(OBJECTIVE_LABELS[name] for name in objectives)]]
    for name in result["parameters"]:
        entries = [result["objectives"][objective][name] for objective in objectives]
        rows.append([name, *(f"{format_number(entry['rmse'], 3)} ({_format_efficiency(entry)})" for entry in entries)])
    return rows


def _format_efficiency(entry: Entry) -> str:
    """Format a relative efficiency as a percentage, with its standard error if that is nonzero."""
    text = format_percentage(entry["efficiency"])
    if entry["efficiency_se"]:
        text += f" ± {100 * entry['efficiency_se']:.0f}"
    return text


def build_model_recovery_blocks(confusion: ModelRecovery) -> Iterator[Block]:
    """Build the summary of a model recovery study, with its confusion and inversion matrices."""
    lines = [
        f"Model recovery: {confusion.participants:,} simulated participants a model, "
        f"with {confusion.trials:,.0f} trials each"
    ]
    for label, sources in zip(confusion.labels, confusion.sources, strict=True):
        lines.append(f"{label}: {format_true_value_sources(sources)}")
    yield "\n".join(lines)
    yield confusion.conclusion
    yield _build_matrix_table("True ↓, winner →", confusion.labels, confusion.confusion_matrix)
    yield _build_matrix_table("Inverted", confusion.labels, confusion.inversion_matrix)
    note = CONFUSION_MATRIX_NOTE
    if any(confusion.failure_counts):
        note += f" {sum(confusion.failure_counts):,} participants had no winner, and are left out."
    yield note


def _build_matrix_table(corner_title: str, labels: list[str], proportions: FloatArray) -> Rows:
    """Build a table of percentages from `proportions`, of shape (models, models)."""
    rows = [[corner_title, *labels]]
    for label, row in zip(labels, proportions, strict=True):
        rows.append([label, *(MISSING_VALUE if math.isnan(value) else format_percentage(value) for value in row)])
    return rows


def build_predictive_check_blocks(check: PredictiveCheck) -> Iterator[Block]:
    """Build the summary of a predictive check, listing up to `MAX_LISTED_POINTS` points outside their 95% range."""
    result = check.to_dict()
    heading = f"Predictive check of {check.model}: {result['data_sets']:,} data sets simulated from the fit"
    if result["units"] > 1:
        heading += f", each of {result['units']:,} participants at their own estimates"
    yield heading
    yield f"{check.conclusion}\n{PREDICTIVE_CHECK_NOTE}"
    outlying_points = [point for point in result["points"] if point["outside"]]
    if outlying_points:
        yield build_outlying_points_table(result["x"], outlying_points[:MAX_LISTED_POINTS])


def build_outlying_points_table(x_label: str, points: list[Entry]) -> Rows:
    """Build the table of observed and expected values at `points`, entries of a predictive check's `to_dict`."""
    rows = [["Outside the range", "Observed", "Expected", "95% range"]]
    for point in points:
        x_value = point["x"] if isinstance(point["x"], str) else format_number(point["x"])
        label = ", ".join(filter(None, [point["series"], f"{x_label} {x_value}"]))
        observed, expected, lower, upper = (
            format_number(point[key], 3) for key in ("observed", "expected", "lower", "upper")
        )
        rows.append([label, observed, expected, f"{lower} to {upper}"])
    return rows
