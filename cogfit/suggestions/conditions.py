"""Find the experimental factors that affect a response, for the options `vary` and `by`."""

from collections.abc import Collection

import numpy as np
from scipy.special import betainc, chdtrc, logit

from ..data.selection import compute_combination_codes
from ..data.table import Table
from ..detection.column_roles import select_sample_rows
from ..detection.description import describe_study
from ..numerics.arrays import FloatArray, IndexArray
from ..spec import Spec
from .model_roles import get_categorical_levels
from .samples import DEFAULT_SPEC, encode_columns, get_participant_columns

_MAX_FACTOR_LEVELS = 8
_MIN_BIC_GAIN = 10  # "very strong" evidence on the scale of Kass and Raftery
_PROPORTION_MARGIN = 0.01
_MIN_DISPERSION = 3  # chi-square over its degrees of freedom; replications of one condition stay below it
_EPSILON = 1e-12
_MAX_CURVE_FACTORS = 3
_MAX_CURVE_P_VALUE = 0.001
_MIN_CURVE_LEVELS = 4  # distinct predictor values in each separately fitted curve
_MIN_CURVE_VARIANCE_FRACTION = 0.2  # of the pooled curve's residual variance


def list_factors(
    table: Table, excluded_names: Collection[str] = (), spec: Spec = DEFAULT_SPEC
) -> dict[str, IndexArray]:
    """Return the sampled level codes of each within-participant factor, and of each column that combines them.

    The factors are those of the rows that pass the filters of `spec`, other than `excluded_names`.
    """
    rows = select_sample_rows(len(table))
    factor_names = describe_study(table, spec).within_factors
    if not factor_names:
        return {}
    cell_codes = encode_columns(table, factor_names, rows)
    factors = {}
    for name, levels in get_categorical_levels(table).items():
        if name in excluded_names or len(levels) > _MAX_FACTOR_LEVELS:
            continue
        codes = encode_columns(table, (name,), rows)
        is_combination = table.get_column(name).kind == "text" and _is_nested(cell_codes, codes)
        if name in factor_names or is_combination:
            factors[name] = codes
    return factors


def find_strongest_factor(
    table: Table, factors: dict[str, IndexArray], response: FloatArray, min_variance_fraction: float = 0
) -> str:
    """Return the factor that best predicts `response` within participants by BIC, or "" if none clearly does.

    Args:
        table: The data.
        factors: The candidates, from `list_factors`.
        response: The values in the sampled rows. NaN marks a row to ignore.
        min_variance_fraction: The fraction of the within-participant variance that the factor must explain.
    """
    valid_mask = np.isfinite(response)
    if not factors or not valid_mask.any():
        return ""
    participants = encode_columns(table, get_participant_columns(table), select_sample_rows(len(table)))[valid_mask]
    deviations = response[valid_mask] - compute_level_means(participants, response[valid_mask])[participants]
    row_count = len(deviations)
    bic_gains = {}
    for name, all_codes in factors.items():
        codes = all_codes[valid_mask]
        variance_fraction = np.sum(compute_level_means(codes, deviations)[codes] ** 2) / np.sum(deviations**2)
        bic_gain = -row_count * np.log1p(-variance_fraction) - (len(np.unique(codes)) - 1) * np.log(row_count)
        # A column that determines the response is a recoding of it.
        if bic_gain > _MIN_BIC_GAIN and min_variance_fraction < variance_fraction < 0.98:
            bic_gains[name] = bic_gain
    return max(bic_gains, key=bic_gains.__getitem__, default="")


def find_curve_factors(
    table: Table,
    excluded_names: Collection[str],
    predictor: FloatArray,
    response: FloatArray,
    trials: FloatArray | None,
) -> list[str]:
    """Return the factors whose levels have clearly different curves of `response` against `predictor`.

    Factors are added in a forward selection, by F tests. Each curve is approximated by a quadratic in the rank of
    `predictor`, and a factor's levels differ in intercept and slope. If `response` is a proportion of `trials`, the
    levels are also compared point by point, which has more power.
    """
    valid_mask = np.isfinite(predictor + response)
    factors = list_factors(table, excluded_names)
    # In a table with one row for each point, conditions that are numbered in order look like blocks.
    for name in describe_study(table, DEFAULT_SPEC).block_columns:
        if name not in excluded_names and 1 < len(get_categorical_levels(table).get(name, ())) <= _MAX_FACTOR_LEVELS:
            factors[name] = encode_columns(table, (name,), select_sample_rows(len(table)))
    factors = {name: codes[valid_mask] for name, codes in factors.items()}
    if not factors or valid_mask.sum() < 2 * _MIN_CURVE_LEVELS:
        return []
    participants = encode_columns(table, get_participant_columns(table), select_sample_rows(len(table)))[valid_mask]
    ranks = np.unique(predictor[valid_mask], return_inverse=True)[1]
    proportions = response = response[valid_mask]
    is_proportion = response.min() >= 0 and response.max() <= 1
    if is_proportion:  # sigmoids become lines
        response = logit(np.clip(response, _PROPORTION_MARGIN, 1 - _PROPORTION_MARGIN))
    row_count = len(response)

    selected_names: list[str] = []
    unit_codes = compute_combination_codes([participants], row_count)
    for _ in range(_MAX_CURVE_FACTORS):
        # Each curve may have been sampled over its own range.
        scaled = ranks.astype(float) - compute_level_means(unit_codes, ranks.astype(float))[unit_codes]
        scaled = scaled / (np.sqrt(compute_level_means(unit_codes, scaled**2))[unit_codes] + _EPSILON)
        residual_sum = _compute_residual_sum(unit_codes, scaled, response)
        best_p, best_name, best_codes = _MAX_CURVE_P_VALUE, "", unit_codes
        for name, factor_codes in factors.items():
            codes = compute_combination_codes([unit_codes, factor_codes], row_count)
            point_indices = np.unique(compute_combination_codes([codes, ranks], row_count), return_index=True)[1]
            if np.bincount(codes[point_indices]).min() < _MIN_CURVE_LEVELS:
                continue
            ratio = np.divide(_compute_residual_sum(codes, scaled, response), residual_sum)
            added_count, residual_df = 2 * (codes.max() - unit_codes.max()), row_count - 2 * codes.max() - 3
            is_large_effect = added_count and ratio < 1 - _MIN_CURVE_VARIANCE_FRACTION
            p_value = betainc(residual_df / 2, added_count / 2, ratio) if is_large_effect else 1  # of the F test
            if is_proportion and trials is not None:
                points = compute_combination_codes([unit_codes, ranks], row_count)
                p_value = np.fmin(p_value, _test_homogeneity(points, factor_codes, proportions, trials[valid_mask]))
            if p_value < best_p:
                best_p, best_name, best_codes = p_value, name, codes
        if not best_name:
            break
        selected_names.append(best_name)
        unit_codes = best_codes
    return selected_names


def compute_level_means(codes: IndexArray, values: FloatArray) -> FloatArray:
    """Return the mean of `values` for each of `codes`, with 0 for an unused code."""
    return np.bincount(codes, values) / np.maximum(np.bincount(codes), 1)


def _compute_residual_sum(codes: IndexArray, x: FloatArray, response: FloatArray) -> float:
    """Return the residual sum of squares of `response`, with a line in `x` for each code and a shared quadratic."""
    centered_x = x - compute_level_means(codes, x)[codes]

    def detrend(values: FloatArray) -> FloatArray:
        """Subtract from `values` the regression line of each level."""
        slopes = np.bincount(codes, centered_x * values) / (np.bincount(codes, centered_x**2) + _EPSILON)
        return values - compute_level_means(codes, values)[codes] - slopes[codes] * centered_x

    residuals, quadratic = detrend(response), detrend(x**2)
    return float(residuals @ residuals - (residuals @ quadratic) ** 2 / (quadratic @ quadratic + _EPSILON))


def _test_homogeneity(points: IndexArray, levels: IndexArray, proportions: FloatArray, trials: FloatArray) -> float:
    """Return Pearson's p for equal `proportions` across `levels` at each of `points`, or 1 for a small difference."""
    cells = compute_combination_codes([points, levels], len(points))
    pooled, observed = (
        (np.bincount(codes, proportions * trials) / np.bincount(codes, trials))[codes] for codes in (points, cells)
    )
    chi_square = np.nansum(trials * (observed - pooled) ** 2 / (pooled * (1 - pooled) + _EPSILON))
    degrees_of_freedom = cells.max() - points.max()
    is_large_effect = degrees_of_freedom and chi_square > _MIN_DISPERSION * degrees_of_freedom
    return float(chdtrc(degrees_of_freedom, chi_square)) if is_large_effect else 1.0


def _is_nested(fine_codes: IndexArray, coarse_codes: IndexArray) -> bool:
    """Return whether `fine_codes` determine `coarse_codes`."""
    return bool(compute_combination_codes([fine_codes, coarse_codes], len(fine_codes)).max() == fine_codes.max())
