"""Numbers that stand for a missing value, such as 999 or −1, in the response or an input."""

from collections.abc import Iterator

import numpy as np

from ..data.selection import INPUT_ROLE_PREFIX
from ..errors import AmbiguousDataError
from ..formatting import format_count
from ..models.definition import TARGET_ROLE
from ..numerics.arrays import BoolArray, FloatArray
from .columns import (
    NumericColumn,
    build_filter_remedy,
    format_exclusion_label,
    is_declared_time,
    is_response_time_model,
    is_separated_by_input,
    list_role_columns,
)
from .context import ScreeningContext
from .distributions import build_histogram, compute_gap_probability, is_material, subsample_rows
from .time_limits import is_cut_off

# These are common as real values too, so they need more evidence than the others.
_SMALL_CODES = frozenset((0.0, -1.0, -2.0, -3.0, -7.0, -8.0, -9.0, 9.0))
_NINES_FAMILY = [
    float(text)
    for length in range(2, 10)
    for text in ("9" * length, "8" * length, "7" * length, "9" * (length - 1) + "8", "9" * (length - 1) + "7")
]
_ROUND_CODES = frozenset((-100.0, -1000.0, -10000.0))
_LARGE_CODES = frozenset(
    sign * magnitude
    for magnitude in (*_NINES_FAMILY, 666, 9.99, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 32767, 32768, 65535)
    for sign in (1.0, -1.0)
) | {*_ROUND_CODES, 2.0**31 - 1, -(2.0**31), 2.0**32 - 1}
_CODES = _SMALL_CODES | _LARGE_CODES
_INTERIOR_CODES = (999.0, 99.0, 9999.0)

_MAX_CODES_PER_TAIL = 3
_MAX_CODE_FRACTION = 0.6
_MAX_GAP_PROBABILITY = 0.002
_MAX_SMALL_CODE_GAP_PROBABILITY = 0.0002
_MAX_SETTLED_GAP_PROBABILITY = 1e-6
_MIN_ROWS = 5
_MIN_SMALL_CODE_ROWS = 12
_MAX_DESIGN_LEVELS = 16
# A gap of this many times the range of the other values is beyond any design or effect.
_EXTREME_GAP_RATIO = 4
# A code within this fraction of the other values' range above them is the ceiling of a scale.
_MAX_CEILING_GAP_RATIO = 0.15
# Zeros in more than this fraction of the rows are real, if the other values reach below this fraction of their median.
_MIN_ZERO_INFLATION = 0.08
_MAX_AMOUNT_MINIMUM_RATIO = 0.55
_MIN_TREND_Z = 2.5
_MIN_SPIKE_COUNT = 5
_MIN_SPIKE_RATIO = 4
_SPIKE_NEIGHBOR_COUNT = 20


def check_missing_codes(context: ScreeningContext) -> Iterator[AmbiguousDataError]:
    """Ask about conventional codes that are detached from the other values of their column, or form a spike."""
    if len(context.selection.rows) < _MIN_ROWS:
        return
    for role in context.sources:
        is_measured_response = role == "y" and not _has_bounded_counts(context)
        if is_measured_response or role == TARGET_ROLE or role.startswith(INPUT_ROLE_PREFIX):
            for column in list_role_columns(context, role):
                yield from _check_column(context, role, column)


def _has_bounded_counts(context: ScreeningContext) -> bool:
    """Return whether the response counts categories or successes, which have their own validation."""
    return bool(context.model.categories) or ("n" in context.sources and context.spec.noise in ("", "binomial"))


def _check_column(context: ScreeningContext, role: str, column: NumericColumn) -> Iterator[AmbiguousDataError]:
    """Yield a question for each tail of `column` that ends in codes, and for a code that forms an interior spike."""
    values = column.values
    minimum, maximum = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if not maximum - minimum > 1 and minimum >= 0 and (role != "y" or maximum == 1):
        return
    for sign, extreme in ((1, maximum), (-1, minimum)):
        if extreme in _CODES and sign * extreme >= 0 and not (extreme == 0 and (sign > 0 or _is_zero_valid(values))):
            question = _check_tail(context, role, column, sign)
            if question:
                yield question
    for code in _INTERIOR_CODES:
        if minimum < code < maximum and role == "y" and _is_spike(values, code):
            yield _build_question(context, role, column, [code], values == code, "far more often than nearby values")


def _is_zero_valid(values: FloatArray) -> bool:
    """Return whether a minimum of 0 is plainly part of `values`, by a cheap test that most columns pass."""
    if len(values) < _MIN_SMALL_CODE_ROWS:
        return True
    sample = subsample_rows(values)
    nonzero = sample[sample > 0]
    return not nonzero.size or bool(nonzero.min() < 0.01 * nonzero.max()) or bool(nonzero.min() == 1)


def _check_tail(context: ScreeningContext, role: str, column: NumericColumn, sign: int) -> AmbiguousDataError | None:
    """Return the question about codes in the upper (`sign` 1) or lower (−1) tail of `column`, if there are any."""
    oriented = sign * column.values
    remaining = oriented[~np.isnan(oriented)]
    value_count = len(remaining)
    codes: list[float] = []
    question = None
    while len(codes) < _MAX_CODES_PER_TAIL and remaining.size:
        edge = float(remaining.max())
        if sign * edge not in _CODES or edge < 0:
            break
        codes.append(sign * edge + 0.0)
        remaining = remaining[remaining < edge]
        code_count = value_count - len(remaining)
        if code_count > _MAX_CODE_FRACTION * value_count or len(remaining) < _MIN_ROWS - 1:
            break
        # Codes in the opposite tail would inflate the range.
        minimum = remaining.min()
        others = remaining[remaining > minimum] if minimum < 0 and sign * minimum in _LARGE_CODES else remaining
        if len(others) < 2 or others.min() == others.max():
            break
        probability = compute_gap_probability(others, edge, code_count)
        code_mask = oriented >= edge
        if _is_code(context, role, column, codes[-1], code_mask, sign * others, probability):
            bounds = sorted((sign * others.min(), sign * others.max()))
            reason = f"but is otherwise from {bounds[0]:g} to {bounds[1]:g}"
            is_settled = probability < _MAX_SETTLED_GAP_PROBABILITY and codes[-1] != 0
            question = _build_question(context, role, column, codes, code_mask, reason, is_settled)
    return question


def _is_code(
    context: ScreeningContext,
    role: str,
    column: NumericColumn,
    code: float,
    code_mask: BoolArray,
    others: FloatArray,
    gap_probability: float,
) -> bool:
    """Return whether `code`, in the rows `code_mask`, is implausible among the `others` and would change the fit."""
    minimum, maximum = float(others.min()), float(others.max())
    is_small = code in _SMALL_CODES
    is_extreme = max(code - maximum, minimum - code) > _EXTREME_GAP_RATIO * (maximum - minimum)
    is_time = role == "y" and is_declared_time(context, column.name)
    is_impossible = is_time and code <= 0 and _excludes_zero(others)
    if is_small and (minimum < 0 or (len(others) < _MIN_SMALL_CODE_ROWS and not is_impossible)):
        return is_extreme and code == -9
    threshold = _MAX_SMALL_CODE_GAP_PROBABILITY if is_small else _MAX_GAP_PROBABILITY
    if not (
        gap_probability < threshold
        or (is_extreme and not is_small)
        or (is_impossible and len(others) >= _MIN_SMALL_CODE_ROWS)
    ):
        return False
    if role == "y":
        if not is_time and _is_scale_limit(context, code, code_mask, others):
            return False
        is_plain = is_impossible or (is_extreme and not is_small) or code < 0 <= minimum
        if not is_plain and is_separated_by_input(context, code_mask):
            return False
    elif not _is_input_code(context, code, code_mask, column.values, is_extreme):
        return False
    if context.model.density:  # a single row can decide a density's shift or tail
        return True
    is_present = ~np.isnan(column.values)
    return is_material(column.values[is_present], code_mask[is_present], context.selection.unit_indices[is_present])


def _is_scale_limit(context: ScreeningContext, code: float, code_mask: BoolArray, others: FloatArray) -> bool:
    """Return whether a response of `code` is a ceiling just above the `others`, or a true zero of a count or amount."""
    if code != 0:
        return bool(0 < code - others.max() < _MAX_CEILING_GAP_RATIO * np.ptp(others))
    if context.spec.noise == "poisson":
        return True
    is_zero_inflated = code_mask.mean() > _MIN_ZERO_INFLATION
    return bool(is_zero_inflated and others.min() < _MAX_AMOUNT_MINIMUM_RATIO * np.median(subsample_rows(others)))


def _excludes_zero(times: FloatArray) -> bool:
    """Return whether `times` begin well above zero, compared with both their median and their resolution."""
    levels = np.unique(subsample_rows(times))
    return len(levels) > 1 and bool(levels[0] > max(0.05 * np.median(levels), 3 * np.diff(levels).min()))


def _is_input_code(
    context: ScreeningContext, code: float, code_mask: BoolArray, values: FloatArray, is_extreme: bool
) -> bool:
    """Return whether a detached `code` among an input's `values` is not simply a level of the design."""
    if code in _ROUND_CODES and context.model.depends_on == "history":  # a large loss among a learner's rewards
        return False
    others = values[~code_mask & ~np.isnan(values)]
    levels = np.unique(subsample_rows(others))
    is_designed = len(levels) <= _MAX_DESIGN_LEVELS
    if code not in _SMALL_CODES:
        positive_levels = levels[levels > 0]
        if code > 0 and len(positive_levels) > 1:
            largest_ratio = np.max(positive_levels[1:] / positive_levels[:-1])
            if is_designed and code / levels[-1] < 2 * largest_ratio:  # logarithmic spacing
                return _breaks_trend(context, code, code_mask, values)
        if is_extreme or not is_designed or code < 0 <= levels[0]:
            return True
    elif code < 0 and (not is_designed or levels[0] > np.ptp(levels)):
        return True
    return _breaks_trend(context, code, code_mask, values)


def _breaks_trend(context: ScreeningContext, code: float, code_mask: BoolArray, values: FloatArray) -> bool:
    """Return whether the response has a trend in `values`, from which the rows `code_mask` revert to the mean."""
    selection = context.selection.values
    response = selection["y"] / selection["n"] if "n" in selection else selection["y"]
    other_mask = ~code_mask & ~np.isnan(values)
    distance, other_response = np.abs(values[other_mask] - code), response[other_mask]
    correlation = np.corrcoef(distance, other_response)[0, 1]
    if not abs(correlation) * np.sqrt(len(distance)) > _MIN_TREND_Z:
        return False
    nearest = other_response[distance <= np.quantile(distance, 0.25)]
    coded = response[code_mask]
    reversion = np.sign(correlation) * (coded.mean() - nearest.mean())
    standard_error = nearest.std() * np.sqrt(1 / len(coded) + 1 / len(nearest))
    # A curve with a peak or a period also reverts, but a level of its design has as many rows as the others.
    is_balanced = (
        len(coded) == np.count_nonzero(distance == distance.min()) == np.count_nonzero(distance == distance.max())
    )
    return bool(reversion > _MIN_TREND_Z * standard_error and not is_balanced)


def _is_spike(values: FloatArray, code: float) -> bool:
    """Return whether `code` occurs several times as often as any of the nearest distinct `values`."""
    sample = subsample_rows(values)
    count = np.count_nonzero(sample == code)
    if count < _MIN_SPIKE_COUNT:
        return False
    levels, counts = np.unique(sample[sample != code], return_counts=True)
    nearest = np.argsort(np.abs(levels - code))[:_SPIKE_NEIGHBOR_COUNT]
    return len(nearest) == _SPIKE_NEIGHBOR_COUNT and bool(count > _MIN_SPIKE_RATIO * np.sort(counts[nearest])[-2])


def _is_rejected_by_model(context: ScreeningContext, role: str, code: float) -> bool:
    """Return whether the model's validation rejects `code` in `role`, so that it cannot be offered as a value."""
    model = context.model
    if model.density and model.density.period:
        return abs(code) > 360
    if role == "y":
        return code <= 0 and is_response_time_model(context) and model.response.is_valid is not None
    is_rank = any(INPUT_ROLE_PREFIX + item.name == role and item.kind == "rank" for item in model.inputs)
    return is_rank and code in _LARGE_CODES


def _build_question(
    context: ScreeningContext,
    role: str,
    column: NumericColumn,
    codes: list[float],
    code_mask: BoolArray,
    reason: str,
    is_settled: bool = False,
) -> AmbiguousDataError:
    """Build the question about `codes` in the rows `code_mask` of `column`. `reason` completes its first sentence."""
    texts = [f"{code:.15g}" for code in codes]
    code_list, code_count = " or ".join(texts), int(np.count_nonzero(code_mask))
    others = column.values[~code_mask & ~np.isnan(column.values)]
    message = f"{column.name} is {code_list} in {format_count(code_count, 'row')}, {reason}. "
    if code_count == 1:
        location = context.table.format_row_location(context.selection.rows[code_mask.argmax()])
        message = f"{location}: {column.name} is {code_list}, {reason}. "
    message += "Is that a code for a missing value?"
    if role == "y" and is_declared_time(context, column.name) and is_cut_off(others, code_count):
        message += " The other times stop abruptly, so a fit without those rows describes only the faster responses."
    if context.sources[role].allows_missing:
        remedy = (f"Treat {code_list} as missing", {"missing": texts})
    else:
        condition = " and ".join(f"{column.expression} != {text}" for text in texts)
        remedy = build_filter_remedy(context, format_exclusion_label(code_count), condition)
    question = AmbiguousDataError(
        message,
        f"missing-code:{column.name}:{texts[0]}",
        [remedy],
        build_histogram(column.name, others, extra_bar=(code_list, code_count), is_extra_first=codes[0] <= 0),
        accept_label="" if _is_rejected_by_model(context, role, codes[0]) else "Use them as they are",
        is_settled=is_settled,
    )
    question.row_index = int(context.selection.rows[code_mask].min())
    return question
