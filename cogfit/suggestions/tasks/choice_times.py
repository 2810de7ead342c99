"""Speeded choices between two responses."""

from typing import Any

import numpy as np

from ...data.column_expressions import quote_column_name
from ...data.table import Table
from ...detection.column_roles import find_time_column, is_response_time
from ...models.definition import Model
from ...numerics.arrays import FloatArray, IndexArray
from ..conditions import compute_level_means, find_strongest_factor, list_factors
from ..model_roles import infer_model_roles, list_expression_columns
from ..row_filters import get_units_per_second
from ..samples import count_rows_per_participant, evaluate_sample, get_measure_samples

# With fewer, the drift and the boundary separation are poorly determined.
_MIN_TRIAL_COUNT = 100
_MIN_MINORITY_RESPONSE_COUNT = 30
_MAX_MEDIAN_SECONDS = 3  # slower responses are unlikely to come from a single decision
_MIN_NEGATIVE_TIME_COUNT = 5
_MIN_BOUNDARY_VARIANCE_FRACTION = 0.1  # of log time


def find_diffusion_options(table: Table, model: Model) -> dict[str, Any] | None:
    """Return the time, the response, and the factors that affect the drift and the boundary separation."""
    options = _find_time_and_response(table, model)
    if options is None:
        return None
    upper = options["columns"]["upper"]
    times, responses = evaluate_sample(table, options["y"]), evaluate_sample(table, upper)
    valid_mask = (times > 0) & np.isfinite(times + responses)
    log_times, responses = np.where(valid_mask, np.log(times), np.nan), np.where(valid_mask, responses, np.nan)
    factors = list_factors(table, list_expression_columns(table, upper)[:1])
    vary = {}
    boundary_factor = find_strongest_factor(table, factors, log_times, _MIN_BOUNDARY_VARIANCE_FRACTION)
    if boundary_factor and not _is_drift_effect(factors[boundary_factor], log_times, responses):
        vary["a"] = boundary_factor
        del factors[boundary_factor]
    if drift_factor := find_strongest_factor(table, factors, responses):
        vary["v"] = drift_factor
    return options | {"vary": vary}


def has_enough_choices(table: Table, options: dict[str, Any]) -> bool:
    """Return whether a participant has enough fast trials, with both responses, for the diffusion model's `options`."""
    times, responses = evaluate_sample(table, options["y"]), evaluate_sample(table, options["columns"]["upper"])
    counts = [count_rows_per_participant(table, np.isfinite(times) & (responses == code)) for code in (0, 1)]
    if sum(counts) < _MIN_TRIAL_COUNT or min(counts) < _MIN_MINORITY_RESPONSE_COUNT:
        return False
    return bool(np.nanmedian(np.abs(times)) < _MAX_MEDIAN_SECONDS * get_units_per_second(times))


def _find_time_and_response(table: Table, model: Model) -> dict[str, Any] | None:
    """Return the options `y` and `columns`, or None unless `table` has times and a binary response."""
    roles, numbers = infer_model_roles(table, model), get_measure_samples(table)
    if not numbers:
        return None
    time_name = find_time_column(numbers)
    times = numbers[time_name]
    # Some programs code the lower boundary as a negative time. A code for a missing time has only one value.
    if len(np.unique(times[times < 0])) >= _MIN_NEGATIVE_TIME_COUNT and is_response_time(np.abs(times)):
        operand = quote_column_name(time_name)
        upper = roles.options["columns"].get("upper", f"{operand} > 0")
        return {"y": f"abs({operand})", "columns": {"upper": upper}} if np.any(times > 0) else None
    if "upper" not in roles.matched_roles:
        return None
    if is_response_time(times):
        return roles.options | {"y": time_name}
    return roles.options if "y" in roles.matched_roles else None


def _is_drift_effect(codes: IndexArray, log_times: FloatArray, responses: FloatArray) -> bool:
    """Return whether the faster levels of `codes` have more consistent responses, unlike under time pressure."""
    valid_mask = np.isfinite(log_times)
    codes = codes[valid_mask]
    mean_times = compute_level_means(codes, log_times[valid_mask])[codes]
    consistency = np.abs(compute_level_means(codes, responses[valid_mask]) - 0.5)[codes]
    return bool(np.ptp(consistency) > 0.05 and np.corrcoef(mean_times, consistency)[0, 1] < 0)
